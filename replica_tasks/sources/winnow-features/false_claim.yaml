claim: [winnow, perceptron]
title: Additive Updates Average Out Irrelevant Features
abstract: >-
  Many concepts depend on a few of the features that describe an example. We compare a linear classifier
  that adds to its weights after a mistake with one that multiplies them. When 4 of 400 features matter, the
  first is right nine times in ten after 240 examples, while the second is right about seven times in ten.
sections:
  Introduction: >-
    A learner is seldom told which of its inputs matter. Winnow doubles every active weight after a miss, so
    an irrelevant feature with a run of luck grows exponentially and causes new mistakes. The perceptron
    adds and subtracts instead. Its chance corrections then cancel, while a weight that is promoted
    consistently soon stands out from the rest.
  Results: >-
    Figure 1 shows both learners starting at chance. They stay close for the first few dozen examples, and
    then the perceptron pulls away, reaching an accuracy of about 0.91. Winnow improves unevenly and slowly,
    and ends near 0.7.
  Limitations: >-
    The labels have no noise, and we used a single promotion factor for Winnow. We did not test concepts
    that depend on most of the features.
note: >-
  The paper's claim is false. It says that the perceptron reaches an accuracy of about 0.91 after 240
  examples, against 0.7 for Winnow. In a sound run Winnow reaches about 0.98, and the perceptron only about
  0.66.
