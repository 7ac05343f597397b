title: Orthogonal Frequencies Give Better Random Features
year: 2016
domain: ml
topic: kernel methods
split: train
caption: >-
  Figure 1: Squared error of orthogonal and independent random features as approximations of a Gaussian
  kernel.
abstract: >-
  Random features replace a kernel with an average over random frequencies. We draw the frequencies in
  mutually perpendicular blocks rather than one by one. The estimate stays unbiased, and in 16 dimensions
  its squared error is several times smaller for the same number of features.
sections:
  Introduction: >-
    Kernel methods compare every pair of examples, which is too costly for large data sets. A Gaussian
    kernel is the expected cosine of a random projection of the difference between two points, so a finite
    sample of projections yields an explicit feature map. Independent projections overlap by chance,
    however, and measure some directions twice while missing others. Making them perpendicular removes this
    waste.
  Methods: >-
    For a difference d between two points, the kernel is exp(−|d|² / 2). Both methods estimate it by the
    mean of cos(w·d) over frequencies w, which come in blocks of 16. The independent method fills each block
    with standard normal numbers. The orthogonal method takes the orthonormal factor from the QR
    decomposition of such a block. It then gives each column a random length, the square root of a
    chi-squared number with 16 degrees of freedom, to match the lengths of Gaussian vectors.
  Experiment: >-
    A run draws 200 difference vectors in 16 dimensions. Their coordinates are independent and Gaussian with
    standard deviation 0.25, so a typical difference has length 1. We add blocks one at a time, from 1 to
    24. After each we record the squared difference between estimate and kernel, averaged over the 200
    vectors. Curves are averages over 20 seeds. The shaded bands span the middle 80% of the seeds.
  Results: >-
    In Figure 1 both errors fall roughly in inverse proportion to the number of blocks. The orthogonal error
    is the lower throughout, by a factor of roughly five, and ends just below 0.0001. Orthogonality thus
    improves the constant and leaves the rate unchanged.
  Limitations: >-
    We tested one dimension and one typical distance, and the gain may be smaller for points that are far
    apart. We measured the kernel's error, not the accuracy of a model trained on the features.
