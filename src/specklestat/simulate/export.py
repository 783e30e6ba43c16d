"""The settings of the command `simulate`, and the files that it writes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr

from specklestat import simulate
from specklestat.core.errors import InputError, check_option
from specklestat.core.settings import Settings, setting
from specklestat.engine.analysis import Scale
from specklestat.io.reader import read
from specklestat.io.results import save
from specklestat.report.panels import Panels
from specklestat.scan.acquisition import Acquisition, amend_facts
from specklestat.scan.geometry import Geometry
from specklestat.scan.history import make_provenance
from specklestat.scan.model import as_scan, frame_at
from specklestat.signal.detection import envelope
from specklestat.simulate.steatosis import REFERENCE_FRAMES, reference_truth
from specklestat.simulate.thermal_ablation import ABLATION_FRAMES

PHANTOMS = (
    "liver",
    "fatty-liver",
    "reference",
    "artery",
    "pullback",
    "ablation",
    "texture",
    "walk",
)
_WITH_FRAMES = ("artery", "pullback", "reference", "ablation")
_PULLBACK_FRAMES = 40
FILES = ("scan.nc", "truth.nc", "scan.png")


@dataclass(kw_only=True)
class Phantom(Settings):
    """The settings of ``specklestat simulate``."""

    name: str
    seed: int
    frames: int | None = setting(
        None, "The number of frames of an artery, pullback, reference or ablation.", "N", int
    )
    visit: int = setting(0, "For pullback: each visit starts and turns differently.", "N", int)
    growth: float = setting(0.0, "For pullback: the plaque's gain in thickness.", "MM", float)
    picture: str = setting("islands", "For texture and walk: an image, or a built-in name.", "FILE")
    density: str = setting("dense", "For texture: dense or sparse.", "NAME")
    arrangement: str = setting("random", "For texture: random or periodic.", "NAME")
    scatterers: int = setting(50, "For walk: the steps in each sample.", "N", int)

    def generate(self) -> tuple[xr.DataArray, xr.Dataset]:
        """Simulate the scan, and return it with its ground truth."""
        check_option("phantom", self.name, PHANTOMS)
        if self.frames is not None and self.name not in _WITH_FRAMES:
            raise InputError(f"The phantom {self.name} has one frame.", "Leave out `frames=`.")
        if self.name == "liver":
            return simulate.liver(rng=self.seed)
        if self.name == "fatty-liver":
            return simulate.fatty_liver(rng=self.seed)
        if self.name == "reference":
            frames = REFERENCE_FRAMES if self.frames is None else self.frames
            scan = simulate.reference_phantom(frames, rng=self.seed)
            return scan, reference_truth(scan)
        if self.name == "artery":
            return simulate.artery(self.frames, rng=self.seed)
        if self.name == "ablation":
            frames = ABLATION_FRAMES if self.frames is None else self.frames
            return simulate.ablation(frames, baseline=frames // 4, rng=self.seed)
        if self.name == "pullback":
            return self._simulate_visit()
        if self.picture in simulate.TEXTURES:
            grey = simulate.texture(self.picture, rng=self.seed)
        else:
            grey = frame_at(read(self.picture, kind="bmode"), 0).values
        if self.name == "texture":
            return simulate.from_texture(
                grey, density=self.density, arrangement=self.arrangement, rng=self.seed
            )
        rms = 0.1 + (grey - np.min(grey)) / (np.ptp(grey) or 1)
        walk = simulate.random_walk(rms, scatterers=self.scatterers, rng=self.seed)
        scan = amend_facts(as_scan(walk, kind="envelope"), simulated=True)
        return scan, xr.Dataset({"omega": (scan.dims, rms**2)}, scan.coords)

    def _simulate_visit(self) -> tuple[xr.DataArray, xr.Dataset]:
        if self.visit < 0:
            raise InputError(f"`visit=` must be 0 or more; got {self.visit}.")
        rng = np.random.default_rng([self.seed, self.visit])
        return simulate.pullback(
            _PULLBACK_FRAMES if self.frames is None else self.frames,
            visit=self.visit,
            start=rng.uniform(0, 3),
            rotation=rng.uniform(0, 360),
            growth=self.growth,
            rng=self.seed,
        )


def write_phantom(folder: Path, phantom: Phantom) -> None:
    """Simulate a phantom, and write `FILES` into a folder."""
    scan, truth = phantom.generate()
    made = make_provenance({"phantom": phantom.name, "seed": phantom.seed})
    save(
        scan.drop_attrs(deep=False).to_dataset(name="scan").assign_attrs(scan.attrs | made),
        folder / "scan.nc",
    )
    save(truth.assign_attrs(made), folder / "truth.nc")
    panels = Panels(Geometry.of(scan), 1)
    if Acquisition.of(scan).kind == "bmode":
        panels.map(
            "B-mode (simulated)", frame_at(scan, 0).values, Scale("grey level", 0, 255, "gray")
        )
    else:
        panels.bmode("B-mode (simulated)", envelope(frame_at(scan, 0)).values)
    panels.figure.savefig(folder / "scan.png")
