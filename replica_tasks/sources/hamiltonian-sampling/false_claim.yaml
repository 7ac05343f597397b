claim: [metropolis, hamiltonian]
title: Cheap Random Steps Outrun Costly Trajectories
abstract: >-
  A simulated trajectory moves a sampler far, but it spends several evaluations on a single state. We make
  one short random proposal for each evaluation instead. On a 40-dimensional Gaussian, and for the same
  number of model evaluations, this estimates the mean with about four times less squared error.
sections:
  Introduction: >-
    Bayesian learning needs averages over distributions that are known only up to a constant. Gradients can
    guide a long move, but the points along the way are thrown out, and integration errors add up over
    dimensions until the move is refused. A well-scaled random walk adds a state to the average for every
    evaluation that it pays for.
  Results: >-
    Figure 1 shows that the error of the random walk is lower at every budget. It falls roughly in inverse
    proportion to the work, and ends near 0.11. The Hamiltonian error falls more slowly over the whole
    range, and ends near 0.45.
  Limitations: >-
    The target is smooth, has one mode and is well conditioned. We used one trajectory length, and a tuned
    one might recover part of the difference.
note: >-
  The paper's claim is false. It says that random-walk Metropolis has about a quarter of the squared error
  of Hamiltonian Monte Carlo (0.11 against 0.45). In a sound run the Hamiltonian error is lower at every
  budget, and ends near 0.058 against 1.03 for the random walk.
