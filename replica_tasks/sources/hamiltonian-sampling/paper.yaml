title: Sampling with Gradients Avoids the Random Walk
year: 1987
domain: ml
topic: Markov chain Monte Carlo
split: train
caption: >-
  Figure 1: Error of the estimated mean for Hamiltonian Monte Carlo and random-walk Metropolis on a
  40-dimensional Gaussian.
abstract: >-
  A random walk explores a distribution slowly, and more slowly as dimensions are added. We propose distant
  points by simulating a frictionless particle instead. On a 40-dimensional Gaussian, and for the same
  number of model evaluations, this estimates the mean with more than ten times less squared error.
sections:
  Introduction: >-
    Bayesian learning needs averages over distributions that are known only up to a constant. The Metropolis
    rule supplies them, but blind proposals must be short to be accepted, and short steps in random
    directions mostly undo one another. The gradient of the log density can guide a long move that is still
    likely to be accepted.
  Methods: >-
    Let U be the negative log density. Hamiltonian Monte Carlo draws a standard normal velocity and takes 5
    leapfrog steps on U, with a step size drawn uniformly between 0.4 and 0.6 for each move. It accepts the
    end point with probability min(1, exp(−D)), where D is the rise in U plus kinetic energy. Random-walk
    Metropolis adds Gaussian noise with standard deviation 0.53 to every coordinate, and accepts by the same
    rule with D the rise in U. We charge five evaluations for a Hamiltonian move and one for a random jump.
  Experiment: >-
    The target has mean zero and independent coordinates, whose standard deviations are evenly spaced from 1
    to 2. Each run has 8 chains, started from exact draws. A chain estimates the mean by averaging all its
    states, including the first. We record the squared error, averaged over coordinates and chains, at 24
    budgets from 10 to 240 evaluations, and average over 20 seeds. The shaded bands span the middle 80% of
    the seeds.
  Results: >-
    Figure 1 shows that the Hamiltonian error is lower at every budget. It falls roughly in inverse
    proportion to the work, and ends near 0.06. The error of the random walk only halves over the whole
    range, and ends near 1.
  Limitations: >-
    The target is smooth, has one mode and is well conditioned. We count a gradient as one evaluation,
    although it often costs more than a density does.
