"""One frame of a scan, and the one way in which its samples are prepared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Flag
from typing import Any, TypeVar

import numpy as np

from specklestat.core.arrays import Array, Pair
from specklestat.core.caching import lazy
from specklestat.core.errors import InputError, NoDataError
from specklestat.core.settings import Settings, parse_pair, setting
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.geometry import Geometry
from specklestat.scan.labels import mask_at
from specklestat.signal.annotations import blank_annotations
from specklestat.signal.clipping import exclude_heavy_clipping, find_clipped_samples
from specklestat.signal.detection import Band, Detector, measure_envelope_noise
from specklestat.signal.exclusion import exclude_echo_free
from specklestat.signal.quantisation import correct_quantisation, find_quantisation_step
from specklestat.signal.samples import Envelope
from specklestat.signal.validity import repeats_values

Note = TypeVar("Note")


@dataclass(kw_only=True)
class Preparation(Settings):
    """The options that decide which samples of a scan are analysed."""

    band: Band | None = setting(None, "Band-pass the RF, such as 2-5MHz.", "LOW-HIGH")
    cell: Pair | None = setting(
        None, "The resolution cell; measured if not given.", "SAMPLESxLINES"
    )
    exclude: bool = setting(True, "Leave out regions without usable echo.", type=bool)

    def __post_init__(self) -> None:
        if self.cell_size and not all(0 < side < np.inf for side in self.cell_size):
            raise InputError(
                f"`cell=` is two positive numbers, samples x lines; got {self.cell!r}."
            )

    @property
    def cell_size(self) -> tuple[float, float] | None:
        """The resolution cell that the user stated, in samples and lines."""
        return None if self.cell is None else parse_pair("cell", self.cell, "x")


class Screening(Flag):
    """The faults that a frame is checked for. Each is corrected, or else there is no estimate."""

    NONE = 0
    NOISE = 1
    ROUNDING = 2
    CLIPPING = 4
    ALL = NOISE | ROUNDING | CLIPPING


@dataclass(frozen=True)
class Recipe:
    """The facts and options that all frames of a scan share.

    It holds no samples, so it is cheap to send to another process.
    """

    acquisition: Acquisition  # The facts of the scan itself, before detection.
    geometry: Geometry
    preparation: Preparation
    detect: Detector  # It converts a frame's values to its envelope.
    mask: Array | None  # One mask for all frames, or one for each frame.
    screening: Screening
    band: tuple[float, float] | None  # The edges of the band-pass filter, in cycles per sample.


@dataclass
class Frame:
    """One frame as the scan holds it. Its envelope is computed when an analysis first needs it."""

    values: Array  # RF, IQ, an envelope or grey levels, with the axes (depth, line).
    recipe: Recipe
    position: int = 0  # Its index in the stack that was read.
    number: int = 0  # Its index in the whole recording, of which the stack may be a part.
    # The nearby frames in order, including this one. See `Analysis.reach`.
    neighbours: Sequence["Frame"] = ()
    notes: dict[type, Any] = field(default_factory=dict)  # The results of passes, by type.
    # Arrays, by output, that an analysis may fill and return. That saves copying them into a stack.
    destinations: Mapping[str, Array] = field(default_factory=dict)
    fault: InputError | None = None  # Why it could not be read. Its values are then blank.

    def noted_nearby(self, kind: type[Note]) -> dict[int, Note]:
        """Collect the notes of this type from the neighbours, by their distance in frames."""
        notes = {each.position - self.position: each.notes.get(kind) for each in self.neighbours}
        return {lag: note for lag, note in notes.items() if isinstance(note, kind)}

    @property
    def geometry(self) -> Geometry:
        """The positions of its samples."""
        return self.recipe.geometry

    @property
    def mask(self) -> Array | None:
        """The samples that the user wants analysed, or None for all of them."""
        return None if self.recipe.mask is None else mask_at(self.recipe.mask, self.position)

    @lazy
    def amplitude(self) -> Array:
        """The envelope in the scan's own units, with no sample left out."""
        return self.recipe.detect(blank_annotations(self.values, self.recipe.acquisition))

    @lazy
    def envelope(self) -> Envelope:
        """The samples for statistics, without padding, masked samples and echo-free regions."""
        preparation, pulse_length = self.recipe.preparation, self.recipe.acquisition.pulse_length
        amplitude, noise, corrections = self._screen_amplitude()
        envelope = Envelope.of(amplitude, self.geometry, preparation.cell_size, pulse_length)
        envelope.corrections = corrections
        if noise is not None:
            envelope.noise = noise / envelope.scale**2
        if self.mask is not None:
            if not (self.mask & envelope.usable).any():
                raise NoDataError(
                    "The mask keeps no usable samples.", "Check that it lies on the echo."
                )
            envelope = envelope.within(self.mask)
        return exclude_echo_free(envelope) if preparation.exclude else envelope

    def _screen_amplitude(self) -> tuple[Array, Array | None, tuple[str, ...]]:
        """Return the corrected amplitude, the noise intensity by row, and what was corrected."""
        kind, screening = self.recipe.acquisition.kind or "envelope", self.recipe.screening
        values, amplitude, step, noise = self.values, self.amplitude, None, None
        if kind == "bmode" or not screening:
            return amplitude, None, ()
        corrections = []
        repeats = repeats_values(values)
        if repeats and Screening.ROUNDING in screening:
            step = find_quantisation_step(values)
        if step is not None:
            amplitude = correct_quantisation(amplitude, step, kind)
        if amplitude is not self.amplitude:
            corrections.append("quantisation")
        if repeats and (at_limit := find_clipped_samples(values, kind)) is not None:
            corrections.append("clipping")
            values = np.where(at_limit, np.nan, values)  # Clipping would be measured as noise.
            if Screening.CLIPPING in screening:
                amplitude = exclude_heavy_clipping(amplitude, at_limit, kind)
        if Screening.NOISE in screening and kind != "envelope":
            noise = measure_envelope_noise(values, self.recipe.band)
        if noise is not None and step is not None:
            noise = np.maximum(noise - step[:, 0] ** 2 / 6, 0)  # Rounding is not such noise.
        return amplitude, noise, tuple(corrections)

    def region(self, labels: Array | None) -> Envelope:
        """Return the envelope within a mask, which may hold for all frames or for each frame."""
        if labels is None:
            return self.envelope
        return self.envelope.region(mask_at(labels, self.position) != 0)
