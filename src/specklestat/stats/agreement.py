"""Repeatability of repeated scans, and agreement between operators or methods.

References
----------
Bland and Altman (1986). Statistical methods for assessing agreement between two methods of clinical
measurement. Lancet 1:307-310.

McGraw and Wong (1996). Forming inferences about some intraclass correlation coefficients. Psychol
Methods 1:30-46.
"""

import numpy as np
import pandas as pd
from scipy import special

from specklestat.core.arrays import Array, Row
from specklestat.stats.intervals import Interval, t_interval, varies

LIMIT = 1.96  # 95% of differences lie within this many standard deviations of their mean.
# The repeatability coefficient in within-subject standard deviations. A difference has two errors.
COEFFICIENT = LIMIT * np.sqrt(2)
_MIN_SUBJECTS = 3


def repeatability(values: pd.Series, subjects: pd.Series, relative: bool) -> Row:
    """Return ICC(1, 1), the within-subject standard deviation and the repeatability coefficient.

    The coefficient of variation is given only if the measure is `relative` to a true zero.
    """
    if not varies(values.to_numpy()) or (icc := one_way_icc(values, subjects)) is None:
        return {}
    scans = values.groupby(subjects.to_numpy()).agg(["size", "mean", "var"]).dropna()
    degrees = scans["size"] - 1
    within_sd = _compute_sd_interval(np.average(scans["var"], weights=degrees), degrees.sum())
    row: Row = icc.columns("icc") | within_sd.columns("within_sd")
    row |= Interval(*COEFFICIENT * np.array(within_sd)).columns("repeatability_coefficient")
    if relative and (scans["mean"] > 0).all():
        squared_cv = np.average(scans["var"] / scans["mean"] ** 2, weights=degrees)
        row |= _compute_sd_interval(100**2 * squared_cv, degrees.sum()).columns("within_cv_percent")
    return row


def reproducibility(ratings: Array, relative: bool) -> Row:
    """Return ICC(2, 1) and the within-subject standard deviation, which includes any bias.

    `ratings` has a row for each subject and a column for each operator.
    """
    if len(ratings) < _MIN_SUBJECTS or not any(map(varies, ratings)):
        return {}
    means, variances = ratings.mean(axis=1), ratings.var(axis=1, ddof=1)
    within_sd = np.sqrt(variances.mean())
    row: Row = _compute_two_way_icc(ratings).columns("icc")
    row |= {"within_sd": within_sd, "reproducibility_coefficient": COEFFICIENT * within_sd}
    if relative and (means > 0).all():
        row["within_cv_percent"] = 100 * np.sqrt(np.mean(variances / means**2))
    return row


def bland_altman(first: Array, second: Array) -> Row:
    """Return the bias (the second minus the first) and the 95% limits of agreement."""
    differences, count = second - first, len(first)
    if count < _MIN_SUBJECTS:
        return {}
    bias, sd = differences.mean(), differences.std(ddof=1)
    row: Row = t_interval(bias, sd / np.sqrt(count), count - 1).columns("bias")
    error = sd * np.sqrt(1 / count + LIMIT**2 / (2 * (count - 1)))
    for name, sign in (("lower_limit", -1), ("upper_limit", 1)):
        row |= t_interval(bias + sign * LIMIT * sd, error, count - 1).columns(name)
    return row


def one_way_icc(values: pd.Series, subjects: pd.Series) -> Interval | None:
    """Return the ICC(1, 1) of single scans, or None if fewer than two subjects have repeats."""
    groups = values.groupby(subjects.to_numpy())
    sizes = groups.size().to_numpy()
    degrees = len(sizes) - 1, len(values) - len(sizes)
    if (sizes > 1).sum() < 2:
        return None
    between = np.sum(sizes * (groups.mean().to_numpy() - values.mean()) ** 2) / degrees[0]
    within = np.sum((values - groups.transform("mean")) ** 2) / degrees[1]
    repeats = (len(values) - np.sum(sizes**2) / len(values)) / degrees[0]
    ratios = between / max(within, 1e-300) / np.r_[1, special.fdtri(*degrees, [0.975, 0.025])]
    return Interval(*map(float, (ratios - 1) / (ratios + repeats - 1)))


def _compute_two_way_icc(ratings: Array) -> Interval:
    """Return McGraw and Wong's ICC(A, 1). The symbols are theirs: n subjects and k operators."""
    n, k = ratings.shape
    subjects, operators = ratings.mean(axis=1), ratings.mean(axis=0)
    residuals = ratings - subjects[:, None] - operators + ratings.mean()
    rows, columns = k * subjects.var(ddof=1), n * operators.var(ddof=1)
    error = np.sum(residuals**2) / ((n - 1) * (k - 1))
    value = (rows - error) / (rows + (k - 1) * error + k * (columns - error) / n)
    a = k * value / (n * (1 - value))
    parts = np.array([a * columns, (1 + a * (n - 1)) * error])
    with np.errstate(invalid="ignore", divide="ignore"):  # Identical subjects give no interval.
        degrees = parts.sum() ** 2 / np.sum(parts**2 / [k - 1, (n - 1) * (k - 1)])
        f = special.fdtri(n - 1, degrees, [0.975, 0.025])
        ends = n * (rows - f * error) / (f * (k * columns + (k * n - k - n) * error) + n * rows)
    return Interval(value, *ends)


def _compute_sd_interval(variance: float, degrees: int) -> Interval:
    """Return a standard deviation with its chi-squared interval."""
    ratios = degrees / special.chdtri(degrees, [0.025, 0.975])
    return Interval(*np.sqrt(variance * np.r_[1, ratios]))
