"""The spectral columns of the region table."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from specklestat.core.arrays import Array, Row
from specklestat.core.errors import NoDataError
from specklestat.engine.analysis import Fields
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.maps.regions.summaries import compute_percentiles
from specklestat.maps.regions.table import build_region_table, measure_regions
from specklestat.scan.labels import split_regions
from specklestat.spectra import relative_speckle
from specklestat.spectra.analysis import INTERVAL, REASON, SpectralAnalysis
from specklestat.spectra.relative_speckle import PhantomSpeckle


@dataclass(frozen=True)
class SpectralColumns:
    """The columns that regions get from their spectra, from a phantom's speckle, or from both."""

    analysis: SpectralAnalysis | None
    phantom: PhantomSpeckle | None
    percentiles: Sequence[float] = ()

    @property
    def names(self) -> list[str]:
        """The names of all the columns, in order."""
        names = []
        if self.analysis:
            names += [name + end for name in self.analysis.columns for end in INTERVAL]
            names += ["frequency_mhz", "spectral_fraction", REASON]
        return names + list(relative_speckle.COLUMNS if self.phantom else ())

    def measure_regions(self, frame: Frame, labels: Array | None) -> dict[int | str, Row]:
        """Return every column for each region of a frame, with NaN for what cannot be measured."""
        regions = split_regions(labels, frame.position, frame.geometry.shape)
        maps: Fields = {}
        try:
            found = self.analysis.region_rows(frame, regions) if self.analysis else {}
            if self.analysis and self.percentiles:
                fields = self.analysis.run(frame)
                maps = {name: fields[name] for name in self.analysis.columns}
        except NoDataError as error:
            found = {name: {REASON: str(error)} for name in regions}
        rows = {}
        for name, inside in regions.items():
            against = self.phantom.compare(frame.envelope, inside) if self.phantom else {}
            rows[name] = dict.fromkeys(self.names, float("nan")) | found.get(name, {}) | against
            rows[name] |= compute_percentiles(maps, inside, self.percentiles)
        return rows

    def rows(self, frame: Frame, labels: Array | None) -> list[Row]:
        """Return the frame's rows of the region table, with these columns added."""
        own = self.measure_regions(frame, labels)
        return [row | own[row["region"]] for row in measure_regions(frame, labels)]

    def table(self, frames: Frames, labels: Array | None) -> pd.DataFrame:
        """Return the region table of a scan, with these columns added."""
        return build_region_table(
            frames, labels, frames.each(lambda frame: self.rows(frame, labels))
        )
