title: Two Estimators Curb the Optimism of Q-Learning
year: 2010
domain: ml
topic: reinforcement learning
split: train
caption: >-
  Figure 1: Share of agents that decline a losing gamble, by episode, under double Q-learning and
  Q-learning.
abstract: >-
  Q-learning values a state by the largest of several noisy estimates, and so tends to overvalue it. We let
  one table of values choose the action and another value it. In a small task with a losing gamble, nearly
  nine in ten such agents learn to decline, while most ordinary agents are drawn in.
sections:
  Introduction: >-
    The maximum of unbiased estimates is biased upward, because it selects for lucky errors. A learner that
    uses this maximum as its target passes the bias back to earlier decisions. If the choice and the
    valuation rest on separate experience, the luck that wins the choice does not also inflate the value.
  Methods: >-
    Q-learning moves an action's value a tenth of the way toward the reward plus the largest value in the
    next state. Double Q-learning keeps two tables, and updates one of them, picked at random, in each
    episode. Its target uses the other table's value for the action that the updated table ranks highest.
    Agents act greedily on the sum of their tables, but choose uniformly with probability 0.1. There is no
    discounting. Values start at zero, with tiny random offsets to break ties.
  Experiment: >-
    In each episode an agent either stops, which is known to be worth zero, or enters a second state for no
    reward. There it picks one of 8 gambles, each paying a Gaussian reward with mean −0.1 and standard
    deviation 1, and the episode ends. The value of entering is updated before that of the gamble. Each run
    has 100 independent agents. We record the share that stop at 24 episodes from 1 to 60, and average over
    20 seeds. The shaded bands span the middle 80% of the seeds.
  Results: >-
    Stopping is the better choice, and exploration limits its share to 0.95. Figure 1 shows both methods
    starting near one half. Double Q-learning passes 0.8 within about ten episodes and stays near 0.89.
    Q-learning gets worse with experience, falling to about 0.4.
  Limitations: >-
    The task was designed to provoke overestimation, and we study early learning only. Two tables can also
    underestimate, which happens to help here.
