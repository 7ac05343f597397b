title: Packing 26 circles in a square
functions: [pack]
seconds: 60
