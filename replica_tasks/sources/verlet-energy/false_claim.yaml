claim: [midpoint, verlet, euler]
title: A Centred Slope Keeps a Pendulum's Energy
abstract: >-
  A frictionless system keeps its energy, but a simulation of it need not. We compare three explicit
  integrators on swinging pendulums. The energy error of the midpoint rule stays near 0.1 per cent, that of
  velocity Verlet is ten times larger, and forward Euler multiplies the energy many times over.
sections:
  Introduction: >-
    Simulations of molecules and planets run for very many steps, so a small error that always has the same
    sign will come to dominate. Velocity Verlet updates angle and speed in turn, so that one always lags the
    other. The midpoint rule moves both together, by the rates at the centre of the step. We test whether
    that balance matters at equal order.
  Results: >-
    Figure 1 shows the error on a logarithmic axis. The midpoint error settles near 0.001 and shows no
    drift. Velocity Verlet is also of second order, yet its error grows over the first few swings and
    reaches 0.01. The error of forward Euler passes 1 within 70 steps and ends near 12.
  Limitations: >-
    We used one fixed time step and one simple system. Keeping the energy does not mean keeping the phase,
    whose error we did not measure.
note: >-
  The paper's claim is false. It says that the midpoint rule's energy error stays near 0.001, a tenth of
  that of velocity Verlet, and is right only that forward Euler is worst. In a sound run the Verlet error
  settles near 0.0018, while the midpoint error grows steadily to about 0.042 after 500 steps and Euler's to
  about 12.
