claim: [importance, bootstrap]
title: Keeping Every Particle Keeps a Filter on Track
abstract: >-
  A cloud of weighted guesses can follow a hidden state through noisy readings. Redrawing the cloud after
  each reading discards guesses that may be needed later. We show that keeping the weights instead prevents
  this: the error stays level, while with redrawing it doubles within 60 readings.
sections:
  Introduction: >-
    Exact filtering is possible for few models. Simulation is more general: move many particles by the
    model's own dynamics, and weight each by how well it explains the data. Resampling adds noise at every
    step, however, and soon leaves all particles with one ancestor. Weights alone carry the same information
    and keep the cloud diverse.
  Results: >-
    The two filters agree at the first reading, as they must. Figure 1 shows that importance sampling then
    holds an error near 0.5. The error of the bootstrap filter passes 0.7 within twenty readings, and is
    near 1 and still rising at the end.
  Limitations: >-
    The model is linear, Gaussian and one-dimensional, so a Kalman filter would solve it exactly. In many
    dimensions, the weights may grow too unequal to do without resampling.
note: >-
  The paper's claim is false. It says that importance sampling holds an error near 0.5 while that of the
  bootstrap filter rises to about 1. In a sound run the bootstrap filter holds an error near 0.47, while
  that of importance sampling rises to about 1.56 after 60 readings.
