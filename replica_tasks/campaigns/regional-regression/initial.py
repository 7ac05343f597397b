"""One linear model for all regions."""

import numpy as np


def features(x):
    return np.column_stack([np.ones(len(x)), x])


def predict(x_train, region_train, y_train, x, region):
    weights = np.linalg.lstsq(features(x_train), y_train, rcond=None)[0]
    return features(x) @ weights
