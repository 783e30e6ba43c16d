"""The texture of a lesion's image, and of a parametric map within the lesion.

First-order and co-occurrence features follow the Image Biomarker Standardisation Initiative (IBSI).
Each is marked with its IBSI identifier. In every function, NaN marks the pixels outside the region.
"""

import math

import numpy as np
from scipy import ndimage, special

from specklestat.core.arrays import Array, Row

BINS = 32
_NEIGHBOURS = (0, 1), (1, 1), (1, 0), (1, -1)  # rows and columns to a pixel's neighbours
_FEWEST_PAIRS = 20
_LAGS = np.array([1, 2, 4, 8])  # resolution cells
_GLIDING_BOX = 4  # resolution cells


def measure_texture(levels: Array, bins: int = BINS) -> Row:
    """Return the first-order and co-occurrence features of the known pixels of an image.

    The levels are divided into a fixed number of `bins` between their least and greatest value.
    """
    known = np.isfinite(levels)
    values = levels[known].astype(float)
    if not values.size:
        return {}
    deviations = values - values.mean()
    squares = deviations * deviations
    variance = squares.mean()
    features = {"level_mean": values.mean(), "level_sd": math.sqrt(variance)}  # Q4LE, root of ECT3
    if values.min() == values.max():
        return features
    binned = np.zeros(levels.shape, np.int16)
    binned[known] = np.minimum(bins * (values - values.min()) / np.ptp(values), bins - 1) + 1
    histogram = np.bincount(binned[known]) / values.size
    features |= {
        "level_skewness": squares @ deviations / values.size / variance**1.5,  # KE2A
        "level_kurtosis": squares @ squares / values.size / variance**2 - 3,  # IPH6
        "level_entropy": special.entr(histogram).sum() / math.log(2),  # TLU2
    }
    return features | _measure_cooccurrence(binned, bins)


def _measure_cooccurrence(binned: Array, bins: int) -> Row:
    """Use one symmetric matrix, merged over the four directions at a distance of one pixel."""
    counts = np.zeros((bins + 1) ** 2, int)
    for lag in _NEIGHBOURS:
        first, second = _pair_pixels(binned, *lag)
        counts += np.bincount((first * (bins + 1) + second).ravel(), minlength=counts.size)
    matrix = counts.reshape(bins + 1, bins + 1)[1:, 1:]  # bin 0 holds the pixels outside
    if not matrix.any():
        return {}
    joint = (matrix + matrix.T) / (2 * matrix.sum())
    marginal, numbers = joint.sum(axis=0), np.arange(bins)
    centred, difference = numbers - marginal @ numbers, np.abs(numbers - numbers[:, None])
    variance = marginal @ centred**2
    return {
        "glcm_contrast": np.sum(joint * difference**2),  # ACUI
        "glcm_correlation": centred @ joint @ centred / variance if variance else math.nan,  # NI2N
        "glcm_inverse_difference": np.sum(joint / (1 + difference)),  # IB1Z
    }


def estimate_fractal_dimension(values: Array, cell: tuple[float, float]) -> float:
    """Return the fractal dimension of a map as a surface: 2 if it is smooth, and 3 for noise.

    The mean absolute difference between two points of a fractional Brownian surface grows as their
    distance to the power H, and its dimension is 3 - H. H is fitted along each axis, and averaged.
    """
    exponents = []
    for axis, size in enumerate(cell):
        lags = _LAGS * max(round(size), 1)
        differences = [_compute_mean_difference(values.swapaxes(0, axis), lag) for lag in lags]
        if not np.all(np.greater(differences, 0)):
            return math.nan
        exponents.append(np.polyfit(np.log(lags), np.log(differences), 1)[0])
    return 3 - float(np.mean(exponents))


def estimate_lacunarity(values: Array, cell: tuple[float, float]) -> float:
    """Return the gliding-box lacunarity of a map: 1 if it is uniform, and more if it is patchy.

    It is the mean square over the squared mean of the sums in all boxes that lie within the region.
    """
    box, known = np.maximum(np.rint(_GLIDING_BOX * np.array(cell)), 1).astype(int), values > 0
    within = ndimage.minimum_filter(known, box, mode="constant")
    means = ndimage.uniform_filter(np.where(known, values, 0).astype(float), box)[within]
    return float(np.mean(means**2) / means.mean() ** 2) if means.size >= box.prod() else math.nan


def _compute_mean_difference(values: Array, lag: int) -> float:
    first, second = _pair_pixels(values, lag, 0)
    differences = np.abs(first - second)
    known = differences[np.isfinite(differences)]
    return float(known.mean(dtype=float)) if known.size >= _FEWEST_PAIRS else math.nan


def _pair_pixels(image: Array, rows: int, columns: int) -> tuple[Array, Array]:
    """Return two views of an image, the second displaced by so many rows down and columns right."""
    height, width = max(len(image) - rows, 0), max(image.shape[1] - abs(columns), 0)
    first, second = max(-columns, 0), max(columns, 0)
    return image[:height, first : first + width], image[rows:, second : second + width]
