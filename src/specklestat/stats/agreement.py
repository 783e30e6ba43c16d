"""How closely repeated scans, and different operators, agree.

References
----------
Bland and Altman (1986). Statistical methods for assessing agreement between two methods of clinical
measurement. Lancet 1:307-310.

McGraw and Wong (1996). Forming inferences about some intraclass correlation coefficients. Psychol
Methods 1:30-46.
"""

import numpy as np
import pandas as pd
from scipy import stats

from specklestat.core.arrays import Array, Row
from specklestat.stats.cohorts import Interval, icc, t_interval, varies

LIMIT = 1.96  # standard deviations, within which 95% of differences lie
COEFFICIENT = LIMIT * np.sqrt(2)  # of the SD within subjects, since a difference has two errors


def repeatability(values: pd.Series, subjects: pd.Series, relative: bool) -> Row:
    """ICC(1, 1), the SD within subjects, and the repeatability coefficient.

    The coefficient of variation is given only if the measure is `relative` to a true zero.
    """
    if not varies(values.to_numpy()) or (found := icc(values, subjects)) is None:
        return {}
    scans = values.groupby(subjects.to_numpy()).agg(["size", "mean", "var"]).dropna()
    degrees = scans["size"] - 1
    spread = _deviation(np.average(scans["var"], weights=degrees), degrees.sum())
    row: Row = found.columns("icc") | spread.columns("within_sd")
    row |= Interval(*COEFFICIENT * np.array(spread)).columns("repeatability_coefficient")
    if relative and (scans["mean"] > 0).all():
        squared = np.average(scans["var"] / scans["mean"] ** 2, weights=degrees)
        row |= _deviation(100**2 * squared, degrees.sum()).columns("within_cv_percent")
    return row


def reproducibility(ratings: Array, relative: bool) -> Row:
    """ICC(2, 1) and the spread within subjects, bias included. A row holds one subject."""
    if len(ratings) < 3 or not any(map(varies, ratings)):
        return {}
    means, variances = ratings.mean(axis=1), ratings.var(axis=1, ddof=1)
    spread = np.sqrt(variances.mean())
    row: Row = _absolute_icc(ratings).columns("icc")
    row |= {"within_sd": spread, "reproducibility_coefficient": COEFFICIENT * spread}
    if relative and (means > 0).all():
        row["within_cv_percent"] = 100 * np.sqrt(np.mean(variances / means**2))
    return row


def bland_altman(first: Array, second: Array) -> Row:
    """The bias of the second against the first, and the 95% limits of agreement."""
    differences, count = second - first, len(first)
    if count < 3:
        return {}
    bias, spread = differences.mean(), differences.std(ddof=1)
    row: Row = t_interval(bias, spread / np.sqrt(count), count - 1).columns("bias")
    error = spread * np.sqrt(1 / count + LIMIT**2 / (2 * (count - 1)))
    for name, sign in (("lower_limit", -1), ("upper_limit", 1)):
        row |= t_interval(bias + sign * LIMIT * spread, error, count - 1).columns(name)
    return row


def _deviation(variance: float, degrees: int) -> Interval:
    """A standard deviation, with its chi-squared interval."""
    ratios = degrees / stats.chi2.ppf([0.975, 0.025], degrees)
    return Interval(*np.sqrt(variance * np.r_[1, ratios]))


def _absolute_icc(ratings: Array) -> Interval:
    """McGraw and Wong's ICC(A, 1), in their symbols: n subjects and k operators."""
    n, k = ratings.shape
    subjects, operators = ratings.mean(axis=1), ratings.mean(axis=0)
    residuals = ratings - subjects[:, None] - operators + ratings.mean()
    rows, columns = k * subjects.var(ddof=1), n * operators.var(ddof=1)
    error = np.sum(residuals**2) / ((n - 1) * (k - 1))
    value = (rows - error) / (rows + (k - 1) * error + k * (columns - error) / n)
    a = k * value / (n * (1 - value))
    parts = np.array([a * columns, (1 + a * (n - 1)) * error])
    with np.errstate(invalid="ignore", divide="ignore"):  # if all subjects are alike, it has none
        degrees = parts.sum() ** 2 / np.sum(parts**2 / [k - 1, (n - 1) * (k - 1)])
        f = stats.f.ppf([0.975, 0.025], n - 1, degrees)
        ends = n * (rows - f * error) / (f * (k * columns + (k * n - k - n) * error) + n * rows)
    return Interval(value, *ends)
