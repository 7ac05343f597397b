title: A Small Bias Steadies Regression on Correlated Inputs
year: 1970
domain: ml
topic: regression
split: validation
caption: >-
  Figure 1: Squared coefficient error of ridge regression and least squares as the number of training
  examples grows.
abstract: >-
  Least squares is unbiased, but its coefficients swing widely when the inputs nearly repeat one another. We
  add a constant to the diagonal of the normal equations. With ten strongly correlated inputs, this cuts the
  squared error of the coefficients more than fortyfold at 20 examples, and about threefold at 200.
sections:
  Introduction: >-
    When inputs move together, the data say much about the sum of their effects and little about the
    differences. Least squares fills in those differences with amplified noise. Shrinking the coefficients
    toward zero adds bias, but acts most strongly in just the directions that the data leave open. We
    measure how this trade changes with the amount of data.
  Methods: >-
    Let X hold the inputs, one example to a row, and let y hold the outputs. Both methods find the
    coefficients b by solving (X'X + λI) b = X'y, where X' is the transpose of X and I is the identity.
    Ridge regression uses λ = 4 at every sample size. Least squares uses λ = 0. Neither fits an intercept.
  Experiment: >-
    There are 10 Gaussian inputs with mean zero, unit variance and a correlation of 0.99 between every pair.
    The true coefficients are independent and Gaussian with standard deviation 0.5. An output is the true
    linear function plus standard normal noise. Each run draws 10 such problems and adds examples to each.
    We record the squared error, averaged over coefficients and problems, at 24 sample sizes from 20 to 200,
    and average over 20 seeds. The shaded bands span the middle 80% of the seeds.
  Results: >-
    Figure 1 shows the error on a logarithmic axis. Least squares starts near 10 and falls to about 0.5.
    That is still worse than guessing zero for every coefficient, which has an expected error of 0.25. Ridge
    regression starts near 0.21 and improves slowly to about 0.15. The gap narrows as data accumulate, but
    does not close in this range.
  Limitations: >-
    Our penalty is the ideal one, the noise variance divided by the coefficient variance. In practice it
    must be estimated. We measured the coefficients; predictions suffer far less from correlation.
