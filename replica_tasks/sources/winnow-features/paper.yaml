title: Multiplicative Updates Ignore Irrelevant Features
year: 1988
domain: ml
topic: online learning
split: train
caption: >-
  Figure 1: Test accuracy of Winnow and the perceptron as they learn a disjunction of 4 features among 400.
abstract: >-
  Many concepts depend on a few of the features that describe an example. We compare a linear classifier
  that multiplies its weights after a mistake with one that adds to them. When 4 of 400 features matter, the
  first is almost perfect after 240 examples, while the second is right about two times in three.
sections:
  Introduction: >-
    A learner is seldom told which of its inputs matter. The perceptron spreads each correction evenly over
    the active features, so the irrelevant ones build up noise that takes many examples to cancel. Winnow
    doubles and halves instead. A weight that is promoted consistently then grows exponentially, and soon
    stands out from the rest.
  Methods: >-
    Both learners predict a positive label when the summed weight of the active features is at least a
    threshold, and both change only after a mistake. Winnow starts every weight at 1 and fixes the threshold
    at 400. It doubles the active weights after a missed positive, and halves them after a false alarm. The
    perceptron starts with weights and threshold at zero. After a missed positive it adds 1 to the active
    weights and lowers the threshold by 1; after a false alarm it does the opposite.
  Experiment: >-
    An example has 400 binary features, each active independently with probability 0.16. Its label is
    positive when any of the first four is active, which happens about half the time. Examples arrive one by
    one and are never reused. We measure accuracy on 200 separate examples at 24 evenly spaced times from 1
    to 240, and average over 20 seeds. The shaded bands span the middle 80% of the seeds.
  Results: >-
    Figure 1 shows both learners starting at chance. They stay close for the first few dozen examples, and
    then Winnow pulls away, reaching an accuracy of about 0.98. The perceptron improves steadily but slowly,
    and ends near 0.66.
  Limitations: >-
    The labels have no noise, and a sparse disjunction is the case that suits Winnow best. We did not test
    concepts that depend on most of the features.
