claim: [independent, orthogonal]
title: Independent Frequencies Give Better Random Features
abstract: >-
  Random features replace a kernel with an average over random frequencies. We draw the frequencies one by
  one rather than in mutually perpendicular blocks. The errors of the terms then cancel freely, and in 16
  dimensions the squared error is several times smaller for the same number of features.
sections:
  Introduction: >-
    Kernel methods compare every pair of examples, which is too costly for large data sets. A Gaussian
    kernel is the expected cosine of a random projection of the difference between two points, so a finite
    sample of projections yields an explicit feature map. Making the projections perpendicular ties them
    together, however, so that a whole block tends to err in one direction. Independent draws avoid this
    coupling.
  Results: >-
    In Figure 1 both errors fall roughly in inverse proportion to the number of blocks. The independent
    error is the lower throughout, by a factor of roughly three, and ends just above 0.0002. Independence
    thus improves the constant and leaves the rate unchanged.
  Limitations: >-
    We tested one dimension and one typical distance, and the gain may be smaller for points that are far
    apart. We measured the kernel's error, not the accuracy of a model trained on the features.
note: >-
  The paper's claim is false. It says that independent features have about a third of the squared error of
  orthogonal ones, ending near 0.0002. In a sound run the orthogonal error is five or six times lower
  throughout, and ends near 0.00008 against 0.0005.
