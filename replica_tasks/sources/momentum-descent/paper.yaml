title: Momentum Speeds Descent Along Shallow Directions
year: 1964
domain: ml
topic: optimisation
split: train
caption: >-
  Figure 1: Loss against gradient steps for momentum and plain descent on an ill-conditioned quadratic.
abstract: >-
  Gradient descent crawls when a loss is steep in some directions and shallow in others. We add a fraction
  of the previous step to each new one, and test this on a noisy quadratic. After 300 steps the loss is
  about a hundred times lower than that of plain descent at the same learning rate.
sections:
  Introduction: >-
    The steepest direction of a loss limits the learning rate, since a larger rate would diverge there. The
    shallowest direction then sets the time to converge. A heavy ball rolling on the same surface behaves
    differently: it gathers speed wherever the slope keeps its sign, and pushes that alternate in sign
    cancel. We ask how much this inertia helps.
  Methods: >-
    Both methods keep a velocity v, which starts at zero. Given a gradient g, they set v = βv − 0.5g and
    then move the weights w by v. Momentum uses β = 0.9. Plain descent uses β = 0, so that each step depends
    on the present gradient alone. Each method evaluates one gradient per step.
  Experiment: >-
    The loss is half the sum of c·w² over 100 coordinates, with curvatures c spaced geometrically from 0.002
    to 1. The starting weights are independent standard normal numbers. Every component of every gradient is
    disturbed by fresh Gaussian noise with standard deviation 0.001. We record the exact loss at 24 evenly
    spaced steps from 1 to 300, and average over 20 seeds. The shaded bands span the middle 80% of the
    seeds.
  Results: >-
    Figure 1 shows the loss on a logarithmic axis. Momentum is behind at first, because it overshoots along
    the steep directions. It has passed plain descent by step 40, and levels off a little above 0.0001,
    where the gradient noise stops further progress. Plain descent is still falling slowly at step 300, with
    a loss near 0.015.
  Limitations: >-
    The loss is convex and its curvature never changes. We used one learning rate for both methods and did
    not tune it. With stronger noise, the floor that momentum reaches would be higher.
