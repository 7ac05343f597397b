title: A Learning Rate for Each Feature Helps the Rare Ones
year: 2011
domain: ml
topic: adaptive optimisation
split: validation
caption: >-
  Figure 1: Excess test error of AdaGrad and SGD on a linear regression whose features are mostly rare.
abstract: >-
  In sparse data, a few features appear all the time and most appear seldom. No single learning rate suits
  both kinds. We scale each weight's step by the history of its own gradients. After 120 minibatches, the
  excess error is about a tenth of that of stochastic gradient descent with a constant rate.
sections:
  Introduction: >-
    Word counts and similar features follow steep frequency laws. The learning rate must be small enough for
    the commonest feature to stay stable, and at that rate a rare feature needs many appearances to be
    learned. A rate that shrinks only when its own feature is seen lets the rare weights keep taking large
    steps.
  Methods: >-
    Both methods start from zero weights and follow the gradient of half the mean squared error on a fresh
    minibatch of 16 examples. Stochastic gradient descent (SGD) subtracts the gradient times a constant rate
    of 1. AdaGrad keeps, for each weight, the sum G of its squared gradients, including the present one. It
    subtracts the gradient times 0.5 / (sqrt(G) + 1e-8).
  Experiment: >-
    There are 100 binary features. Feature i is active independently with probability 1 / i. Each true
    weight is 1 or −1 with equal chance, and a label is the true linear function plus Gaussian noise with
    standard deviation 0.1. The excess test error is the expected squared difference between the learned and
    true functions, which we compute exactly from the frequencies. We record it at 24 times from 1 to 120
    minibatches, and average over 20 seeds. The shaded bands span the middle 80% of the seeds.
  Results: >-
    Figure 1 shows both errors falling on a logarithmic axis, with AdaGrad ahead and the ratio between them
    widening. At the end AdaGrad has an excess error near 0.007 and SGD one near 0.07. Neither has stopped
    improving.
  Limitations: >-
    The features are independent and the rare ones matter as much as the common ones, which favours a
    separate rate for each. We did not search over learning rates, and a well-chosen schedule for SGD might
    narrow the gap.
