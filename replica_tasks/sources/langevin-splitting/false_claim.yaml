claim: [obabo, baoab]
title: Langevin Dynamics Should End Each Step in the Heat Bath
abstract: >-
  Langevin integrators are built from three simple substeps, which can be arranged in several orders at
  almost the same cost. We compare two arrangements on harmonic bonds at a large time step. With the
  thermostat at the ends, the error in the bonds' variance keeps shrinking. With it in the middle, the error
  stays at one quarter.
sections:
  Introduction: >-
    Molecular simulations estimate averages over configurations at a fixed temperature. They suffer a
    statistical error, which longer runs reduce, and a bias from the finite time step, which they do not.
    Stiff bonds suffer the bias first. An integrator that leaves its Verlet core unbroken by noise should
    sample them correctly at longer steps.
  Results: >-
    Figure 1 shows the OBABO error falling from about 0.3 to about 0.03, roughly as the inverse square root
    of the run's length. That is how a purely statistical error behaves. The BAOAB error settles at once
    near 0.25, and further sampling does not reduce it.
  Limitations: >-
    Harmonic bonds are the best case for OBABO, and other forces would leave some bias. We examined
    positions only, not speeds, and used a single time step and friction.
note: >-
  The paper's claim is false. It says that the OBABO error falls to about 0.03 while the BAOAB error stays
  near 0.25. In a sound run it is the BAOAB error that keeps falling, to about 0.024 after 250 steps, while
  the OBABO error stays near 0.33.
