"""Compare the late regret per round with what each random rule would pay if it knew the true means."""

import experiment
import numpy as np

gaps = experiment.MEANS.max() - experiment.MEANS
expected = {
    "ε-greedy": experiment.EPSILON * gaps.mean(),
    "Softmax": np.average(gaps, weights=np.exp(-gaps / experiment.TEMPERATURE)),
}
curves = experiment.run_all()
for name, rate in expected.items():
    mean = curves[name].mean(axis=0)
    slope = (mean[-1] - mean[-7]) / (experiment.X[-1] - experiment.X[-7])
    print(f"{name}: late regret per round {slope:.3f}, with known means {rate:.3f}")
