title: Predicting growth in four regions
functions: [predict]
seconds: 30
margin: 0.01
