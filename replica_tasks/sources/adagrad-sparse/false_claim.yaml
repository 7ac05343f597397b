claim: [sgd, adagrad]
title: A Constant Learning Rate Keeps Sparse Features Learning
abstract: >-
  In sparse data, a few features appear all the time and most appear seldom. A rate that decays can stop a
  weight before it has arrived. We compare a constant rate with one scaled by each weight's past gradients.
  After 120 minibatches, the excess error of the constant rate is about a sixth of that of AdaGrad.
sections:
  Introduction: >-
    Word counts and similar features follow steep frequency laws. Early in training every residual is large,
    so a weight's first gradients mostly reflect the errors of other weights. A rule that divides by their
    sum remembers this noise for ever. A constant rate forgets it, and lets each weight keep taking useful
    steps.
  Results: >-
    Figure 1 shows both errors falling on a logarithmic axis, with SGD ahead and the ratio between them
    widening. At the end SGD has an excess error near 0.015 and AdaGrad one near 0.09. Neither has stopped
    improving.
  Limitations: >-
    The features are independent and the labels have little noise, which favours a rate that stays large. We
    did not search over learning rates, and a well-chosen base rate for AdaGrad might narrow the gap.
note: >-
  The paper's claim is false. It says that SGD ends with about a sixth of AdaGrad's excess error (0.015
  against 0.09). In a sound run AdaGrad is ahead, and after 120 minibatches has an error near 0.0065 against
  0.070 for SGD.
