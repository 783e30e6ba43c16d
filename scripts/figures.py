"""Draw the manual's figures from simulated scans: python scripts/figures.py.

The image of the viewer needs its extra and a screen; xvfb-run provides one.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from matplotlib.figure import Figure
from PIL import Image

import specklestat as sst
from specklestat.changes.comparison import Comparison, read_frames
from specklestat.changes.report import write_comparison
from specklestat.despeckling.filters import Despeckling, prepare_despeckling
from specklestat.despeckling.report import despeckle_recording
from specklestat.papers.demo import run_demo
from specklestat.report.recording import Recording
from specklestat.scan.geometry import Geometry
from specklestat.spectra.figures import draw_main_maps

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def draw_overview(path):
    """Draw one panel for each of the four main jobs."""
    figure = Figure((13, 2.8), dpi=120, layout="constrained")
    tumour, fat, artery, ablation = figure.subplots(1, 4, width_ratios=(1.25, 1.25, 1, 1.1))
    scan = sst.simulate.liver(rng=0)[0]
    sst.plot(sst.locate(scan), "m", over=scan, alpha=0.6, ax=tumour)
    scan, phantom = sst.simulate.fatty_liver(1.0, rng=8)[0], sst.simulate.reference_phantom(rng=0)
    sst.plot(sst.spectral(scan, phantom, reference_attenuation=0.5), over=scan, ax=fat)
    scan = sst.simulate.pullback(20, rng=3)[0][10]
    sst.plot(sst.ivus.contours(scan), over=scan, colorbar=False, ax=artery)
    scan = sst.simulate.ablation(frames=8, baseline=3, rng=0)[0]
    sst.plot(sst.compare(scan[:3], scan[7]), "contrast_db", over=scan[7], ax=ablation)
    titles = (
        "A tumour, by Nakagami m",
        "Liver fat, by attenuation",
        "IVUS contours",
        "An ablation",
    )
    for axes, title in zip((tumour, fat, artery, ablation), titles, strict=True):
        axes.set_title(title)
    artery.set_ylabel("y (mm)")
    figure.savefig(path)


def draw_viewer(path):
    from qtpy.QtWidgets import QApplication

    from specklestat.toolkit.widgets.layers import create_scan_layers
    from specklestat.toolkit.widgets.open_scan import OpenScan
    from specklestat.viewer.panel import open_window

    panel = open_window(create_scan_layers(OpenScan(sst.simulate.liver(rng=0)[0])))
    panel.viewer.window.resize(1300, 800)
    panel.map.method.setCurrentText("nakagami, adaptive")
    panel.tab("Lesions").buttons["Locate"].click()
    while panel.busy:
        QApplication.processEvents()
    panel.viewer.layers["candidates"].contour = 3
    panel.viewer.layers["candidates"].opacity = 1
    panel.viewer.reset_view()
    panel.viewer.screenshot(str(path), canvas_only=False, flash=False)
    panel.viewer.close()


def draw_spectra(path):
    scan, truth = sst.simulate.fatty_liver(1.0, 8e-3, rng=8)
    phantom = sst.simulate.reference_phantom(rng=0)
    maps = sst.spectral(scan, phantom, reference_attenuation=0.5, frequency="3 MHz")
    envelope, box = sst.envelope(scan).values, truth["labels"].values
    draw_main_maps(maps, Geometry.of(scan), envelope, "B-mode (simulated)", box).savefig(path)


def draw_change(folder):
    scan, truth = sst.simulate.ablation(frames=8, baseline=3, rng=0)
    before, after = read_frames(scan[:3]), read_frames(scan[7])
    analysis = Comparison(before=before, after=after, tumour=truth.tumour[0])
    write_comparison(Recording(after, folder), analysis)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        run_demo(folder)
        frames = prepare_despeckling(sst.simulate.artery(rng=0)[0])
        despeckle_recording(Recording(frames, folder), Despeckling())
        draw_viewer(folder / "viewer.png")
        draw_change(folder)
        draw_spectra(folder / "spectra.png")
        draw_overview(folder / "overview.png")
        for name in (
            "overview",
            "change",
            "spectra",
            "methods",
            "maps",
            "ivus",
            "despeckled",
            "viewer",
        ):
            picture = Image.open(folder / f"{name}.png").convert("RGB")
            picture.save(IMAGES / f"{name}.jpg", quality=85, subsampling=0, optimize=True)
