title: One More Term for Noisy Population Growth
year: 1974
domain: science
topic: stochastic dynamics
split: test
caption: >-
  Figure 1: Mean pathwise error of the Milstein and Euler–Maruyama schemes for a population growing in a
  noisy environment.
abstract: >-
  When the noise in a system depends on its state, the simplest time-stepping scheme converges slowly to the
  true path. We add one term that accounts for the change in the noise during a step. For a randomly growing
  population, this makes the error about nine times smaller at 25 steps.
sections:
  Introduction: >-
    Good and bad seasons change a population in proportion to its size. The Euler–Maruyama scheme holds the
    strength of this noise fixed during each step. Since a Brownian increment scales as the square root of
    the step, the neglected change is as large as the growth term itself. It averages to zero, but it spoils
    individual paths.
  Methods: >-
    The population N obeys the Itô equation dN = rN dt + σN dW, with r = 0.2 and σ = 0.8. For a step of
    length h, let z be the increment of the Brownian motion W, a Gaussian number with variance h.
    Euler–Maruyama multiplies N by 1 + rh + σz. Milstein's scheme multiplies it by 1 + rh + σz + σ²(z² − h)
    / 2. Both use one random number per step.
  Experiment: >-
    Every path starts at N = 1 and runs for one unit of time. The exact final population is exp(r − σ² / 2 +
    σW), where W is the sum of the same increments that the scheme used. For each number of steps from 2 to
    25, a run simulates 200 fresh paths and records the mean absolute difference from the exact value.
    Curves are averages over 20 seeds. The shaded bands span the middle 80% of the seeds.
  Results: >-
    Figure 1 shows that Milstein's scheme is the more accurate at every step count, and that the ratio of
    the errors grows. Its error falls from about 0.06 to 0.01. The Euler–Maruyama error falls from about
    0.26 to 0.09. Two Milstein steps are thus better than 25 steps of the simpler scheme.
  Limitations: >-
    There is a single source of noise; with several, the correction can need integrals that are hard to
    sample. We measured errors of single paths, not of averages over paths.
