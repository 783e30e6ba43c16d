"""Maps of the homodyned-K parameters."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array, Pair
from specklestat.core.kernels.compilation import NAN, contiguous, f32, fast_log, is_usable, kernel
from specklestat.core.kernels.sums import XU_MOMENTS, Window, Work, advance, sweep
from specklestat.engine.analysis import Fields, Output, Scale
from specklestat.engine.frames import Frames
from specklestat.maps.detrending import DetrendedSpeckle
from specklestat.maps.nakagami import OMEGA
from specklestat.maps.pooled_statistics import PooledMap
from specklestat.maps.window_estimators import count_required_samples
from specklestat.maps.windows import WindowSize
from specklestat.signal.detection import Band
from specklestat.signal.samples import Envelope
from specklestat.stats.homodyned import look_up, tabulate_inverse

# A fitted omega absorbs some of the speckle. In Rayleigh speckle, it biases X this many times as
# much as U.
_X_BIAS_RATIO = 2.4


def homodyned_k(
    envelope: ArrayLike,
    *,
    window: WindowSize | None = None,
    mask: ArrayLike | None = None,
    cell: Pair | None = None,
    band: Band | None = None,
    exclude: bool = True,
) -> xr.Dataset:
    """Map the homodyned-K parameters by the XU estimator.

    Parameters
    ----------
    envelope, mask, cell, band, exclude
        As for `nakagami`.
    window : (samples, lines) or str, optional
        Without a window, the intensity is divided by its local mean and samples are pooled within
        edges, as for the adaptive map of m. A window needs about 1,000 independent samples, or 20
        resolution cells per side, and any change of brightness inside it lowers alpha.

    Returns
    -------
    xarray.Dataset
        `alpha` (clustering; 1 / alpha is more stable), `kappa` (the ratio of coherent to diffuse
        power), `omega` (amplitude squared), and `saturated`: where alpha is at its upper bound,
        which is 80 or the value of the K distribution (kappa 0).

    References
    ----------
    Dutt and Greenleaf (1994). Ultrasound echo envelope analysis using a homodyned K distribution
    signal model. Ultrason Imaging 16(4). doi:10.1177/016173469401600404

    Destrempes, Poree and Cloutier (2013). Estimation method of the homodyned K-distribution based
    on the mean intensity and two log-moments. SIAM J Imaging Sci 6:1499-1530.

    Examples
    --------
    >>> model = sst.distribution("homodyned-k", alpha=2, kappa=1)
    >>> maps = homodyned_k(model.sample((512, 256), rng=0), window=(129, 65))
    >>> round(float(maps.alpha.median())), round(float(maps.kappa.median()))
    (2, 1)
    """
    analysis = HomodynedK.given(window=window)
    return Frames.of(envelope, mask, cell=cell, band=band, exclude=exclude).analysed(analysis)


@dataclass(kw_only=True)
class HomodynedK(PooledMap):
    """The settings of `homodyned_k`."""

    name = "homodyned-k"
    OUTPUTS: ClassVar = {
        "alpha": Output(
            "Homodyned-K alpha",
            Scale("alpha", 0.5, 80, log=True, ticks=(0.5, 2, 5, 20, 80), extend="min"),
            summarised=True,
        ),
        "kappa": Output(
            "Homodyned-K kappa",
            Scale("coherent / diffuse power", 0, 3, extend="max"),
            summarised=True,
        ),
        "saturated": Output(
            "Saturated",
            Scale("1 where alpha is at its bound", 0, 1, ticks=(0, 1), nearest=True),
            dtype=bool,
        ),
        "omega": OMEGA,
    }

    def block_terms(self, frame: Envelope, speckle: DetrendedSpeckle) -> Array:
        """Return each block's statistics -U and X of the intensity divided by omega."""
        cells, logs = speckle.cells, 2 * frame.logs
        weighted = cells.blocks.sums(np.nan_to_num(frame.amplitude**2 * logs))
        weighted = cells.margin.added(weighted) / np.maximum(cells.count, 1)
        ratio, log_omega = cells.intensity / speckle.omega, np.log(speckle.omega)
        mean_log = np.log(ratio) - cells.spread
        x = weighted / speckle.omega - ratio * log_omega - mean_log
        bias = speckle.gap - (ratio - 1 - mean_log)
        return np.array([speckle.gap, np.where(cells.count > 0, x + f32(_X_BIAS_RATIO) * bias, 1)])

    def of_terms(self, terms: Array) -> dict[str, Array]:
        found = np.empty((3, *terms.shape[1:]), np.float32)
        _solve(contiguous(terms), *tabulate_inverse(), found)
        return {"alpha": found[0], "kappa": found[1], "saturated": found[2]}

    def estimate(self, frame: Envelope, window: Window) -> Fields:
        maps, saturated = np.empty((3, *frame.shape), np.float32), np.empty(frame.shape, bool)
        sweep(_estimate_xu, frame.source, XU_MOMENTS, window, *tabulate_inverse(), maps, saturated)
        omega = frame.rescaled(maps[2], 2)
        return {"alpha": maps[0], "kappa": maps[1], "saturated": saturated, "omega": omega}


@kernel
def _solve(terms: Array, least: Array, table: Array, out: Array) -> None:
    for row in range(terms.shape[1]):
        for j in range(terms.shape[2]):
            alpha, kappa, bound = look_up(-terms[0, row, j], terms[1, row, j], least, table)
            out[0, row, j], out[1, row, j], out[2, row, j] = alpha, kappa, bound


@kernel
def _estimate_xu(
    work: Work,
    start: int,
    stop: int,
    least: Array,
    table: Array,
    maps: Array,
    saturated: Array,
) -> None:
    source, _, window = work[2:]
    for row in range(start, stop):
        sums = advance(work, row, start)
        fewest = count_required_samples(window, row)
        for j in range(source.shape[2]):
            kept = is_usable(source[row, 0, j]) & (sums[0, j] >= fewest) & (sums[1, j] > 0)
            mean, mean_log = sums[1, j] / sums[0, j], sums[2, j] / sums[0, j]
            u, x = mean_log - fast_log(mean), sums[3, j] / sums[1, j] - mean_log
            maps[0, row, j], maps[1, row, j] = u if kept else f32(-1), x if kept else f32(1)
            maps[2, row, j] = mean if kept else NAN
        for j in range(source.shape[2]):
            alpha, kappa, bound = look_up(maps[0, row, j], maps[1, row, j], least, table)
            kept = maps[2, row, j] > 0
            maps[0, row, j], maps[1, row, j] = alpha if kept else NAN, kappa if kept else NAN
            saturated[row, j] = bound & kept
