title: A Reversible Integrator Keeps a Pendulum's Energy
year: 1967
domain: science
topic: classical mechanics
split: test
caption: >-
  Figure 1: Relative energy error of the velocity Verlet, explicit midpoint and forward Euler integrators on
  frictionless pendulums.
abstract: >-
  A frictionless system keeps its energy, but a simulation of it need not. We compare three explicit
  integrators on swinging pendulums. The energy error of velocity Verlet stays near 0.2 per cent, that of
  the midpoint rule grows steadily, and forward Euler multiplies the energy many times over.
sections:
  Introduction: >-
    Simulations of molecules and planets run for very many steps, so a small error that always has the same
    sign will come to dominate. The order of a method describes a single step and says little about this.
    Velocity Verlet is reversible in time and preserves area in phase space. We test whether that structure
    matters more than order.
  Methods: >-
    A pendulum has angle q, speed v and acceleration a = −sin(q). All methods use a time step h = 0.15.
    Velocity Verlet adds h·a / 2 to v, adds h·v to q, and adds h·a / 2 to v again at the new angle. Forward
    Euler advances q and v together, from their old values. The explicit midpoint rule takes half an Euler
    step, and uses the rates found there for a full step from the old values.
  Experiment: >-
    Each run has 32 pendulums. Starting angles are uniform between 0.5 and 1.5 radians, and starting speeds
    are uniform between −0.8 and 0.8. The energy is v² / 2 + 1 − cos(q). We record the absolute change in
    energy, relative to its starting value and averaged over pendulums, at 24 times from 1 to 500 steps.
    Curves are averages over 20 seeds. The shaded bands span the middle 80% of the seeds.
  Results: >-
    Figure 1 shows the error on a logarithmic axis. The Verlet error settles near 0.002 and shows no drift.
    The midpoint rule is also of second order, yet its error grows about in proportion to time and reaches
    0.04. The error of forward Euler passes 1 within 70 steps and ends near 12.
  Limitations: >-
    We used one fixed time step and one simple system. Keeping the energy does not mean keeping the phase,
    whose error we did not measure.
