"""Equal circles on a square grid."""

import math

import numpy as np


def pack(n):
    side = math.ceil(math.sqrt(n))
    centres = np.array([((k % side + 0.5) / side, (k // side + 0.5) / side) for k in range(n)])
    return centres, np.full(n, 0.5 / side - 1e-9)
