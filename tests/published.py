"""Small published data sets, against whose printed results the statistics are checked."""

import numpy as np

# Student (1908): hours of sleep gained by ten patients under each of two drugs.
SLEEP = np.array(
    [
        [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0],
        [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4],
    ]
)
# Bland and Altman (1986): peak flow, twice by a Wright meter and once by a mini meter.
WRIGHT, WRIGHT_AGAIN, MINI = np.array(
    [
        [494, 395, 516, 434, 476, 557, 413, 442, 650, 433, 417, 656, 267, 478, 178, 423, 427],
        [490, 397, 512, 401, 470, 611, 415, 431, 638, 429, 420, 633, 275, 492, 165, 372, 421],
        [512, 430, 520, 428, 500, 600, 364, 380, 658, 445, 432, 626, 260, 477, 259, 350, 451],
    ],
    float,
)
# Shrout and Fleiss (1979): six targets and four judges.
JUDGED = np.array(
    [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]], float
)


def ends(row, name):
    """Return an estimate and the ends of its interval."""
    return [row[name + end] for end in ("", "_low", "_high")]
