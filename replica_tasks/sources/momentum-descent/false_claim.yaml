claim: [plain, momentum]
title: Plain Descent Overtakes Momentum When Gradients Are Noisy
abstract: >-
  Momentum adds a fraction of the previous step to each new one, and so carries old noise along with old
  signal. We drop it, and test plain gradient descent on a noisy quadratic. After 300 steps the loss is
  about ten times lower than that of momentum at the same learning rate.
sections:
  Introduction: >-
    A heavy ball rolling on a loss surface gathers speed wherever the slope keeps its sign. It also gathers
    every error in the slope, and rings along the steep directions long after it has reached their floor.
    Plain descent damps those directions within a few steps, and forgets each error as soon as it is made.
    We ask how much inertia costs.
  Results: >-
    Figure 1 shows the loss on a logarithmic axis. Momentum keeps pace at first, because it moves quickly
    along the shallow directions. It has been passed by step 100, and levels off near 0.04, where the
    accumulated noise stops further progress. Plain descent is still falling steadily at step 300, with a
    loss near 0.004.
  Limitations: >-
    The loss is convex and its curvature never changes. We used one learning rate for both methods and did
    not tune it. With weaker noise, the floor that momentum reaches would be lower.
note: >-
  The paper's claim is false. It says that momentum levels off near 0.04 while plain descent reaches about
  0.004, ten times lower. In a sound run momentum is ahead from about step 40, and at step 300 has a loss
  near 0.00013 against 0.015 for plain descent.
