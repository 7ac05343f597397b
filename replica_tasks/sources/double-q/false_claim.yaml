claim: [double, watkins]
title: One Table Learns to Decline Sooner Than Two
abstract: >-
  Double Q-learning splits its experience between two tables, and so learns each at half the speed. We
  compare it with a single table that is updated in every episode. In a small task with a losing gamble,
  more than eight in ten ordinary agents learn to decline, while the others stay close to chance.
sections:
  Introduction: >-
    A small expected loss takes many samples to detect under heavy noise. A learner with one table puts
    every sample to use, and soon corrects a lucky estimate by trying it again. If the choice and the
    valuation rest on separate experience, each sees half of the evidence, and bad news travels back slowly.
  Results: >-
    Stopping is the better choice, and exploration limits its share to 0.95. Figure 1 shows both methods
    starting near one half. Q-learning passes 0.7 within about twenty episodes and ends near 0.84. Double
    Q-learning gains little from experience, rising to about 0.57.
  Limitations: >-
    The task has only two states, and we study early learning only. A single table can also overestimate,
    which may matter more in longer tasks.
note: >-
  The paper's claim is false. It says that about 0.84 of Q-learning agents decline the gamble by episode 60,
  against 0.57 under double Q-learning. In a sound run the share is near 0.89 for double Q-learning, and
  falls to about 0.42 for Q-learning.
