claim: [maruyama, milstein]
title: One Term Too Many for Noisy Population Growth
abstract: >-
  When the noise in a system depends on its state, it is usual to add a term for the change in the noise
  during a step. We find that under strong noise this term adds more scatter than it removes. For a randomly
  growing population, leaving it out makes the error about four times smaller at 25 steps.
sections:
  Introduction: >-
    Good and bad seasons change a population in proportion to its size. Milstein's correction for this is
    derived in the limit of short steps, and depends on the square of a Brownian increment. At practical
    step lengths that square has a heavy tail, and its errors compound from step to step. It averages to
    zero, but it spoils individual paths.
  Results: >-
    Figure 1 shows that Euler–Maruyama is the more accurate at every step count, and that the ratio of the
    errors holds steady. Its error falls from about 0.11 to 0.03. The Milstein error falls from about 0.42
    to 0.12. Two steps of the simpler scheme are thus as good as 25 Milstein steps.
  Limitations: >-
    There is a single source of noise, and it is strong; with far shorter steps, the correction may pay for
    itself. We measured errors of single paths, not of averages over paths.
note: >-
  The paper's claim is false. It says that Euler–Maruyama has about a quarter of Milstein's error (0.03
  against 0.12 at 25 steps). In a sound run Milstein's scheme is more accurate at every step count, and ends
  near 0.0096 against 0.089.
