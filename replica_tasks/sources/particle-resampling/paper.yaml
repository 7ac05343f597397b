title: Resampling Keeps a Particle Filter on Track
year: 1993
domain: ml
topic: state estimation
split: train
caption: >-
  Figure 1: Running tracking error of the bootstrap filter and of importance sampling without resampling, on
  a noisy hidden state.
abstract: >-
  A cloud of weighted guesses can follow a hidden state through noisy readings. Left alone, the weight
  collects on a single guess and the estimate drifts away. We show that redrawing the cloud after each
  reading prevents this: the error stays level, while without redrawing it triples within 60 readings.
sections:
  Introduction: >-
    Exact filtering is possible for few models. Simulation is more general: move many particles by the
    model's own dynamics, and weight each by how well it explains the data. The weights are products over
    time, however, and so grow ever more unequal. Resampling moves the effort from unlikely particles to
    likely ones.
  Methods: >-
    Both filters use 100 particles, drawn at first from a standard normal distribution. At each step every
    particle moves by the model, and its weight is multiplied by the likelihood of the new reading. The
    estimate is the weighted mean of the particles. The bootstrap filter then draws 100 particles with
    replacement, in proportion to the weights, and makes the weights equal. Sequential importance sampling
    keeps its particles and weights as they are.
  Experiment: >-
    The hidden state starts as a standard normal number. At each step it is multiplied by 0.9 and receives
    standard normal noise. A reading is the state plus Gaussian noise with standard deviation 0.5. Each run
    follows 4 independent tracks. We record the root mean square difference between estimate and state, over
    all tracks and all steps so far, at 24 times from 1 to 60. Curves are averages over 20 seeds. The shaded
    bands span the middle 80% of the seeds.
  Results: >-
    The two filters agree at the first reading, as they must. Figure 1 shows that the bootstrap filter then
    holds an error near 0.47. The error of importance sampling passes the sensor's own noise within ten
    readings, and is above 1.5 and still rising at the end.
  Limitations: >-
    The model is linear, Gaussian and one-dimensional, so a Kalman filter would solve it exactly. In many
    dimensions, resampling alone does not keep the weights from collapsing.
