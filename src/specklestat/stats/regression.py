"""Linear regression that adjusts for covariates, and allows for several lesions in one subject.

The estimates are those of least squares. Their standard errors are robust, so that, as in Welch's
t test, the groups need not have equal variances. With one observation for each subject these are
the HC3 errors. With several, they are those of generalised estimating equations (GEE) with an
independence working correlation and the bias correction of Mancl and DeRouen.

References
----------
Bell and McCaffrey (2002). Bias reduction in standard errors for linear regression with multi-stage
samples. Survey Methodology 28:169-181.

Mancl and DeRouen (2001). A covariance estimator for GEE with improved small-sample properties.
Biometrics 57:126-134.
"""

import numpy as np
import pandas as pd
from scipy import special

from specklestat.core.arrays import Array, Row
from specklestat.stats.intervals import t_interval, varies

LINEAR_REGRESSION, GEE = "linear regression", "GEE"
_TOLERANCE = 1e-8


def regress(measure: Array, terms: Array, covariates: Array, subjects: Array) -> Row:
    """Test whether a measure depends on some terms, when the covariates are held constant.

    Parameters
    ----------
    measure, subjects
        The value and the subject of each observation.
    terms, covariates
        A row for each observation, and a column for each variable. A term is, for example, 1 in
        one group and 0 in another. Observations that lack any value are left out.

    Returns
    -------
    dict
        For one term, its coefficient as `estimate`, with a t test. For several, the F `statistic`
        of a Wald test of them all. There is no `p` if the data cannot separate the terms from the
        covariates, or if a term rests on a single subject.
    """
    complete = np.isfinite(np.column_stack([measure, terms, covariates])).all(axis=1)
    rows = _drop_uninformative(np.flatnonzero(complete), covariates, subjects)
    measure, terms, clusters = measure[rows], terms[rows], _index_clusters(subjects[rows])
    is_clustered = len(clusters) < len(rows)
    row: Row = {"test": GEE if is_clustered else LINEAR_REGRESSION, "subjects": len(clusters)}
    row["observations"] = len(rows)
    if not varies(measure) or not all(map(varies, terms.T)):
        return row
    # Everything is standardised, so that tolerances do not depend on the units.
    design = np.column_stack([_standardise(terms), _find_orthonormal_basis(covariates[rows])])
    basis = _find_orthonormal_basis(design)
    if basis.shape[1] < design.shape[1] or any(_fits_itself(basis[each]) for each in clusters):
        return row
    standard = _standardise(measure)
    if np.abs(standard - basis @ (basis.T @ standard)).max() < _TOLERANCE:  # The fit is perfect.
        return row
    count = terms.shape[1]
    estimates, covariance = _fit(standard, design, subjects[rows] if is_clustered else None)
    estimates, covariance = estimates[:count], covariance[:count, :count]
    if np.linalg.eigvalsh(covariance)[0] < _TOLERANCE**2:
        return row
    weights = np.linalg.pinv(design)[:count]
    degrees = min(_compute_satterthwaite_degrees(each, basis, clusters) for each in weights)
    f = estimates @ np.linalg.solve(covariance, estimates) / count
    row |= {"p": special.fdtrc(count, degrees, f), "degrees_of_freedom": degrees}
    if count > 1:
        return row | {"statistic": f}
    unit = measure.std() / terms.std()
    error = unit * np.sqrt(covariance[0, 0])
    return row | t_interval(unit * estimates[0], error, degrees).columns("estimate")


def _fit(measure: Array, design: Array, subjects: Array | None) -> tuple[Array, Array]:
    """Return the coefficients and their robust covariance."""
    # statsmodels takes about a second to import, and most studies do not need it.
    from statsmodels.genmod.generalized_estimating_equations import GEE as EstimatingEquations
    from statsmodels.regression.linear_model import OLS

    if subjects is None:
        fit = OLS(measure, design).fit(cov_type="HC3")
    else:
        model = EstimatingEquations(measure, design, pd.factorize(subjects)[0])
        fit = model.fit(cov_type="bias_reduced")
    return fit.params, fit.cov_params()


def _compute_satterthwaite_degrees(weights: Array, basis: Array, clusters: list[Array]) -> float:
    """Return Bell and McCaffrey's degrees of freedom of the estimate ``weights @ measure``.

    They are far fewer than the subjects when one group is small, as they are in Welch's t test.
    """
    squares, projections = [], []
    for rows in clusters:
        leverage = basis[rows] @ basis[rows].T
        corrected = np.linalg.solve(np.eye(len(rows)) - leverage, weights[rows])
        squares.append(corrected @ corrected)
        projections.append(corrected @ basis[rows])
    gram = np.diag(squares) - np.array(projections) @ np.transpose(projections)
    return float(np.trace(gram) ** 2 / np.sum(gram**2))


def _drop_uninformative(rows: Array, covariates: Array, subjects: Array) -> Array:
    """Leave out subjects that the covariates single out, such as the only one from some site.

    Such a subject cannot be compared with any other, and its robust standard error is undefined.
    """
    while len(rows):
        basis = _find_orthonormal_basis(covariates[rows])
        alone = [each for each in _index_clusters(subjects[rows]) if _fits_itself(basis[each])]
        if not alone:
            break
        rows = np.delete(rows, np.concatenate(alone))
    return rows


def _fits_itself(basis_rows: Array) -> bool:
    """Return whether these rows have a leverage of 1, so that a coefficient is theirs alone."""
    return bool(np.linalg.eigvalsh(basis_rows @ basis_rows.T)[-1] > 1 - _TOLERANCE)


def _index_clusters(subjects: Array) -> list[Array]:
    """Return the row numbers of each subject."""
    return list(pd.Series(subjects).groupby(subjects).indices.values())


def _find_orthonormal_basis(variables: Array) -> Array:
    """Return a basis for a constant and these variables, which may be collinear."""
    columns = [_standardise(column) for column in variables.T if varies(column)]
    vectors, lengths, _ = np.linalg.svd(
        np.column_stack([np.ones(len(variables)), *columns]), full_matrices=False
    )
    return vectors[:, lengths > _TOLERANCE * lengths[0]]


def _standardise(values: Array) -> Array:
    return (values - values.mean(axis=0)) / values.std(axis=0)
