title: The Order of Substeps Matters in Langevin Dynamics
year: 2013
domain: science
topic: molecular simulation
split: test
caption: >-
  Figure 1: Error in the sampled variance of harmonic bonds under the BAOAB and OBABO Langevin integrators.
abstract: >-
  Langevin integrators are built from three simple substeps, which can be arranged in several orders at
  almost the same cost. We compare two arrangements on harmonic bonds at a large time step. With the
  thermostat in the middle, the error in the bonds' variance keeps shrinking. With it at the ends, the error
  stays at one third.
sections:
  Introduction: >-
    Molecular simulations estimate averages over configurations at a fixed temperature. They suffer a
    statistical error, which longer runs reduce, and a bias from the finite time step, which they do not.
    Stiff bonds suffer the bias first, and so limit the step. An integrator that samples them correctly
    allows longer steps.
  Methods: >-
    A bond has stretch q and speed v, with mass, stiffness, temperature and friction all equal to 1. Over a
    time s, substep A adds s·v to q, and substep B subtracts s·q from v. Substep O multiplies v by c =
    exp(−s) and adds Gaussian noise with variance 1 − c². The name of an integrator lists its substeps in
    order. The middle one lasts a full time step, and each of the others lasts half. We compare BAOAB with
    OBABO at a time step of 1.
  Experiment: >-
    Each run has 16 molecules of 16 independent bonds, with q and v drawn at first from standard normal
    distributions. For each molecule we average q² over its bonds and over all steps so far. The exact value
    is 1. We record the absolute error, averaged over molecules, at 24 times from 1 to 250 steps. Curves are
    averages over 20 seeds. The shaded bands span the middle 80% of the seeds.
  Results: >-
    Figure 1 shows the BAOAB error falling from about 0.3 to about 0.024, roughly as the inverse square root
    of the run's length. That is how a purely statistical error behaves. The OBABO error settles at once
    near 0.33, and further sampling does not reduce it.
  Limitations: >-
    Harmonic bonds are the best case for BAOAB, and other forces would leave some bias. We examined
    positions only, not speeds, and used a single time step and friction.
