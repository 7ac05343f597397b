claim: [ucb, softmax, greedy]
title: Exploration Costs Less the More It Is Directed
abstract: >-
  A learner that picks among actions of unknown value must spend some choices on finding out. We compare
  three rules that direct those choices to different degrees. On a five-armed bandit, softmax has little
  more than half the regret of ε-greedy after 200 rounds, and confidence bounds have less still.
sections:
  Introduction: >-
    Uniform exploration is easy to add to any learner, but it goes on trying actions that are already known
    to be poor. Softmax grades its trials by their estimated value, so that the worst actions are hardly
    tried at all. An optimistic learner also weighs how uncertain each estimate is. Each use of the evidence
    should lower the cost.
  Results: >-
    Figure 1 shows the three rules paying the same price for the opening pulls. The regret of UCB then
    flattens, and ends below 6. The other two curves rise almost in straight lines, to about 11 for softmax
    and about 19 for ε-greedy.
  Limitations: >-
    UCB is given the true noise level. The exploration rate and the temperature are fixed and untuned;
    lowering them over time would bring both of the random rules closer to UCB.
note: >-
  The paper's claim is false. It says that softmax has little more than half the regret of ε-greedy (11
  against 19), and is right only that UCB is lowest. In a sound run the regret after 200 rounds is about 5.7
  for UCB, 14.7 for ε-greedy and 21.6 for softmax, so softmax is the worst of the three.
