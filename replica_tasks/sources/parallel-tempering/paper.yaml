title: Hot Replicas Carry a Cold System over a Barrier
year: 1991
domain: science
topic: statistical physics
split: test
caption: >-
  Figure 1: Share of systems in the far well of a double-well potential, under parallel tempering and
  single-temperature Metropolis.
abstract: >-
  A cold simulation can stay in one energy minimum for far longer than we can afford to run it. We simulate
  hotter copies beside it and let them trade places. In a symmetric double well, this fills both wells
  equally within 100 sweeps, while the same number of cold moves leaves the far well almost empty.
sections:
  Introduction: >-
    The rate of crossing a barrier falls exponentially with its height over the temperature. Heating the
    system makes crossings common, but samples the wrong distribution. Exchanges between temperatures offer
    both: a configuration can cross while hot and then cool, and an acceptance rule keeps the equilibrium at
    each temperature exact.
  Methods: >-
    A Metropolis move at temperature T adds Gaussian noise with standard deviation 0.25·sqrt(T) to the
    position. It is accepted with probability min(1, exp(−D / T)), where D is the rise in energy. Parallel
    tempering keeps replicas at temperatures 1, 3 and 9. A sweep moves each once and then proposes to swap
    one randomly chosen pair of neighbours. The swap is accepted with probability min(1, exp(−B·C)), where B
    is the colder inverse temperature less the hotter, and C is the hotter replica's energy less the
    colder's. The single-temperature method makes three moves per sweep at T = 1.
  Experiment: >-
    The energy at position q is 7(q² − 1)², which has wells at −1 and 1. Each run has 100 independent
    systems, with every replica starting at −1. We record the share of systems whose coldest replica has a
    positive position, at 24 times from 1 to 100 sweeps. Curves are averages over 20 seeds. The shaded bands
    span the middle 80% of the seeds.
  Results: >-
    By symmetry, the share at equilibrium is one half. Figure 1 shows parallel tempering passing 0.3 within
    30 sweeps and reaching about 0.5 by the end. At a single temperature the share creeps up to about 0.04.
  Limitations: >-
    The system has one coordinate, so three widely spaced temperatures suffice. Large systems need many more
    replicas. We did not count the cost of the swaps.
