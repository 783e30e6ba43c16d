"""Writing a phantom and its truth."""

from pathlib import Path

import numpy as np
import xarray as xr

from specklestat import simulate
from specklestat.errors import check_option
from specklestat.io.reading import read
from specklestat.io.results import save
from specklestat.report.panels import Panels
from specklestat.scan.geometry import Geometry
from specklestat.scan.model import as_scan, frame_at
from specklestat.signal.analysis import provenance
from specklestat.signal.detection import envelope

PHANTOMS = ("liver", "artery", "texture", "walk")
FILES = ("scan.nc", "truth.nc", "scan.png")


def write_phantom(
    folder: Path,
    phantom: str,
    *,
    seed: int,
    frames: int | None,
    picture: str,
    density: str,
    arrangement: str,
    scatterers: int,
) -> None:
    """Write `FILES`. `picture` is a file, or the name of a generated texture."""
    check_option("phantom", phantom, PHANTOMS)
    if phantom == "liver":
        scan, truth = simulate.liver(rng=seed)
    elif phantom == "artery":
        scan, truth = simulate.artery(frames, rng=seed)
    else:
        generated = picture in simulate.TEXTURES
        grey = (
            simulate.texture(picture, rng=seed)
            if generated
            else frame_at(read(picture, kind="bmode"), 0).values
        )
        if phantom == "texture":
            scan, truth = simulate.from_texture(
                grey, density=density, arrangement=arrangement, rng=seed
            )
        else:
            rms = 0.1 + (grey - np.min(grey)) / (np.ptp(grey) or 1)
            scan = as_scan(
                simulate.random_walk(rms, scatterers=scatterers, rng=seed), kind="envelope"
            )
            scan, truth = (
                scan.assign_attrs(simulated="yes"),
                xr.Dataset({"omega": (scan.dims, rms**2)}, scan.coords),
            )
    made = provenance({"phantom": phantom, "seed": seed})
    save(
        scan.drop_attrs(deep=False).to_dataset(name="scan").assign_attrs(scan.attrs | made),
        folder / "scan.nc",
    )
    save(truth.assign_attrs(made), folder / "truth.nc")
    panels = Panels(Geometry.of(scan), 1)
    panels.bmode("B-mode (simulated)", envelope(frame_at(scan, 0)).values)
    panels.figure.savefig(folder / "scan.png")
