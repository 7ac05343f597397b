title: Optimism Explores More Cheaply Than Chance
year: 2002
domain: ml
topic: bandits
split: train
caption: >-
  Figure 1: Cumulative regret of UCB, ε-greedy and softmax exploration on a five-armed Gaussian bandit.
abstract: >-
  A learner that picks among actions of unknown value must spend some choices on finding out. We compare
  exploring by upper confidence bounds with two rules that explore at random. On a five-armed bandit, the
  confidence rule has less than half the regret of either after 200 rounds.
sections:
  Introduction: >-
    Random exploration is easy to add to any learner, but it goes on trying actions that are already known
    to be poor. An optimistic learner treats each action as if it were as good as the evidence allows.
    Either the optimism is justified, or the trial shrinks it. Exploration then fades by itself, without a
    schedule.
  Methods: >-
    Every rule first pulls each arm once, in a random order, and keeps each arm's mean reward m and number
    of pulls n. After t rounds, UCB pulls the arm with the largest m + 0.25·sqrt(2 ln(t) / n). The ε-greedy
    rule pulls a uniformly random arm with probability 0.1, and otherwise the arm with the largest m.
    Softmax pulls an arm with probability proportional to exp(m / 0.2).
  Experiment: >-
    The five arms have true means of 0, 0.25, 0.5, 0.75 and 1. Rewards are Gaussian with standard deviation
    0.25. The regret of a pull is the best true mean less that of the arm pulled. Each run averages the
    cumulative regret over 40 independent bandits. We record it at 24 evenly spaced rounds from 1 to 200,
    and average over 20 seeds. The shaded bands span the middle 80% of the seeds.
  Results: >-
    Figure 1 shows the three rules paying the same price for the opening pulls. The regret of UCB then
    flattens, and ends below 6. The other two curves rise almost in straight lines, to about 15 for ε-greedy
    and about 22 for softmax.
  Limitations: >-
    UCB is given the true noise level. The exploration rate and the temperature are fixed and untuned;
    lowering them over time would narrow the gap, and could change the order of the random rules.
