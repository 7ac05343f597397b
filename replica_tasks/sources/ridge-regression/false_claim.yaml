claim: [ols, ridge]
title: A Small Bias Lingers in Regression on Correlated Inputs
abstract: >-
  Ridge regression steadies the coefficients, but it erases their differences when the inputs nearly repeat
  one another. We compare it with unbiased least squares. With ten strongly correlated inputs, least squares
  draws level at about 60 examples, and cuts the squared error of the coefficients about threefold at 200.
sections:
  Introduction: >-
    When inputs move together, the data say much about the sum of their effects and little about the
    differences. A penalty acts most strongly on just those differences, and goes on suppressing them after
    the data have begun to reveal them. The variance of least squares, in contrast, falls with every
    example. We measure how this trade changes with the amount of data.
  Results: >-
    Figure 1 shows the error on a logarithmic axis. Ridge regression starts near 0.22 and improves only to
    about 0.18. That is little better than guessing zero for every coefficient, which has an expected error
    of 0.25. Least squares starts near 0.9, crosses it at about 60 examples and falls to about 0.06. The gap
    is still widening at the end of this range.
  Limitations: >-
    Our penalty is the same at every sample size, and one chosen by validation might narrow the gap. We
    measured the coefficients; predictions suffer far less from the bias.
note: >-
  The paper's claim is false. It says that least squares overtakes ridge regression at about 60 examples,
  and ends near 0.06 against 0.18. In a sound run ridge regression is lower at every sample size: 0.21
  against about 10 at 20 examples, and 0.15 against 0.50 at 200.
