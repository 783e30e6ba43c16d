"""The viewer, against the same work called from Python and shown in a plain napari window.

It needs a screen, or ``xvfb-run -a -s "-screen 0 1600x1100x24"``. A time runs until the window has
been drawn and the panel is at rest, which includes the 40 ms that it waits for further changes.
"""

import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np

import specklestat as sst
from benchmarks.measuring import SIZES, rf, seconds

LINEAR = {"fs": "20MHz", "pitch": "0.2"}
SECTOR = {"fs": "20MHz", "probe_radius": "50", "sector_angle": "60"}
PULLBACKS = {"small": 4, "usual": 12, "large": 40}  # frames of 1024 x 256
_ROUNDS = 3  # the first only warms up
# napari opens a stack in its middle. Each timed step goes to a frame that was never shown.
_FRAMES, _MIDDLE = 2 * _ROUNDS + 1, _ROUNDS
_WINDOW = (1400, 950)
_LESION = (0.65, 0.7)  # the middle of the bright inclusion, in shares of the frame


class User:
    """Takes the actions in a window. Those that start with `before_` are not timed."""

    def __init__(self, viewer, path, frames):
        self.viewer, self.layers, self.path = viewer, viewer.layers, path
        self.pullback, truth = sst.simulate.artery(frames, rng=0)
        self.tissues = truth.labels.where(truth.frame == 0, 0).values
        viewer.window.resize(*_WINDOW)

    def use_probe(self, facts):
        self.facts, self.scan = facts, sst.read(self.path, **facts)
        self.painted = np.zeros(self.scan.shape, np.uint16)
        self.painted[_MIDDLE] = _disc(*self.scan.shape[1:])

    def busy(self):
        return False

    def rest(self):
        from qtpy.QtWidgets import QApplication

        for _ in range(2):  # an answer is drawn in the turn after it arrives
            QApplication.processEvents()
            while self.busy():
                time.sleep(0.002)
                QApplication.processEvents()

    def best_time(self, action):
        times = []
        for number in range(1 if action == "train" else _ROUNDS):  # training takes seconds
            self.round = number
            getattr(self, f"before_{action}", self.rest)()
            self.rest()
            times.append(seconds(lambda: (getattr(self, action)(), self.rest())))
        return min(times[1:] or times)

    def before_open_a_scan(self):
        self.layers.clear()

    def stroke(self):
        layer = self.layers["regions"]
        *_, rows, columns = layer.data.shape
        layer.brush_size = min(rows, columns) // 3
        layer.paint((_MIDDLE, rows // 2 + 9 * self.round, columns // 2)[-layer.ndim :], 1)

    def nudge(self):
        places = self.layers["contour handles"].data.copy()
        places[0] += 4
        self.layers["contour handles"].data = places


class WithPanel(User):
    def __init__(self, path, frames):
        from specklestat.viewer.panel import open_window

        self.panel = open_window(None)
        super().__init__(self.panel.viewer, path, frames)

    def busy(self):
        return self.panel.busy

    def rest(self):
        super().rest()
        if failed := [each.status.text() for each in self.panel.sections if each.status.failed]:
            raise RuntimeError(failed)

    def press(self, section, button, file=""):
        def chosen(*_):
            return str(file), ""

        dialogs = {"getOpenFileName": chosen, "getSaveFileName": chosen}
        with mock.patch.multiple("qtpy.QtWidgets.QFileDialog", **dialogs):
            section.buttons[button].click()

    def show(self, scan):
        from specklestat.toolkit.widgets.open_scan import OpenScan

        self.panel.map.method.setCurrentText("none")
        self.layers.clear()
        self.panel.scan.show_scan(OpenScan(scan))

    def open_a_scan(self):
        self.panel.scan.hints.setText(" ".join(map("=".join, self.facts.items())))
        self.press(self.panel.scan, "Open scan", self.path)

    def go_to(self, position):
        self.viewer.dims.set_current_step(0, position)

    def step_a_frame(self):
        self.go_to(_MIDDLE + 1 + self.round)

    def step_with_a_map(self):
        self.go_to(self.round)

    def step_with_contours(self):
        self.go_to(self.round + 1)

    def before_paint_and_measure(self):
        self.go_to(_MIDDLE)

    paint_and_measure, drag_a_contour = User.stroke, User.nudge

    def save_labels(self):
        self.press(self.panel.labels, "Save", self.path.with_name("painted.nc"))

    def before_open_a_mask(self):
        del self.layers[2:]

    def open_a_mask(self):
        self.press(self.panel.labels, "Open mask", self.path.with_name("painted.nc"))

    def before_despeckle(self):
        self.layers.selection.active = self.layers[0]
        for section in (self.panel.tab("Despeckle"), self.panel.map):
            section.method.setCurrentText("none")

    before_map_m = before_despeckle

    def despeckle(self):
        self.panel.tab("Despeckle").method.setCurrentText("nonlocal")

    def map_m(self):
        self.panel.map.method.setCurrentText("nakagami, adaptive")

    def before_locate(self):
        self.show(self.scan[0])

    before_outline_at_a_click = before_locate

    def locate(self):
        self.press(self.panel.tab("Lesions"), "Locate")

    def outline_at_a_click(self):
        picture = self.layers[0]
        self.panel.tab("Lesions").point(
            [picture.data_to_world(np.multiply(picture.data.shape, _LESION))]
        )

    def before_find_contours(self):
        self.show(self.pullback)
        self.rest()
        self.panel.tabs.setCurrentIndex(self.panel.tools.index(self.panel.tab("Contours")))

    def find_contours(self):
        self.press(self.panel.tab("Contours"), "Find")

    def before_train(self):
        self.layers["tissue labels"].data = self.panel.scan.opened.shown_labels(self.tissues)

    def train(self):
        self.press(self.panel.tab("Plaque"), "Train")

    def classify(self):
        self.press(self.panel.tab("Plaque"), "Classify")


class ByHand(User):
    """It hands napari one frame at a time, and draws no charts."""

    def __init__(self, path, frames):
        import napari
        from qtpy.QtWidgets import QApplication

        from specklestat.viewer.close_guard import guard_removals

        super().__init__(napari.Viewer(), path, frames)
        for window in QApplication.topLevelWidgets():
            guard_removals(self.viewer, window)

    def grey(self, frame):
        amplitude = sst.envelope(frame)
        if frame.attrs.get("geometry") in ("convex", "ivus"):
            amplitude = sst.scan_convert(amplitude, size=800)
        return 20 * np.log10(amplitude.values + 1e-6)

    def show(self, frame):
        self.layers.clear()
        self.viewer.add_image(self.grey(frame))

    def open_a_scan(self):
        picture = self.viewer.add_image(self.grey(sst.read(self.path, **self.facts)[0]))
        self.viewer.add_labels(np.zeros(picture.data.shape, np.uint16), name="regions")

    def step_a_frame(self):
        self.layers[0].data = self.grey(self.scan[_MIDDLE + 1 + self.round])

    def paint_and_measure(self):
        self.stroke()
        sst.region_statistics(self.scan[_MIDDLE], self.painted[_MIDDLE])

    def save_labels(self):
        sst.write_mask(self.painted, self.scan, self.path.with_name("painted.nc"), overwrite=True)

    def before_open_a_mask(self):
        del self.layers[2:]

    before_despeckle = before_map_m = before_open_a_mask

    def open_a_mask(self):
        self.viewer.add_labels(sst.read_mask(self.path.with_name("painted.nc"), self.scan)[_MIDDLE])

    def despeckle(self):
        self.viewer.add_image(20 * np.log10(sst.despeckle(self.scan[_MIDDLE]).values + 1e-6))

    def map_m(self):
        self.viewer.add_image(sst.nakagami(self.scan[_MIDDLE]).m.values, opacity=0.6)

    def step_with_a_map(self):
        frame = self.scan[self.round]
        self.layers[0].data, self.layers[-1].data = self.grey(frame), sst.nakagami(frame).m.values

    def before_locate(self):
        self.show(self.scan[0])

    before_outline_at_a_click = before_locate

    def locate(self, seed=None):
        self.viewer.add_labels(sst.locate(self.scan[0], seed=seed).labels.values)

    def outline_at_a_click(self):
        self.locate(np.multiply(self.scan.shape[1:], _LESION))

    def before_find_contours(self):
        self.show(self.pullback[0])

    def find_contours(self):
        self.contours = sst.ivus.contours(self.pullback)
        sst.ivus.measure(self.pullback, self.contours)
        self.viewer.add_points(np.full((32, 2), 400), name="contour handles")

    def step_with_contours(self):
        self.layers[0].data = self.grey(self.pullback[self.round + 1])
        self.nudge()

    def drag_a_contour(self):
        self.nudge()
        sst.ivus.measure(self.pullback, self.contours)

    def train(self):
        self.model = sst.PlaqueClassifier().fit([self.pullback], [self.tissues])

    def classify(self):
        self.viewer.add_labels(self.model.predict(self.pullback).values[0])


_LOOKING = ("open_a_scan", "step_a_frame", "paint_and_measure")
_ANALYSING = ("save_labels", "open_a_mask", "despeckle", "map_m", "step_with_a_map")
_OUTLINING = ("locate", "outline_at_a_click")
_OF_IVUS = ("find_contours", "step_with_contours", "drag_a_contour", "train", "classify")


def _times(kind, path, frames):
    """Each action's seconds. Later ones go on from what earlier ones left in the window."""
    user, times = kind(path, frames), {}
    for facts, note, actions in (
        (SECTOR, ", in a sector", _LOOKING),
        (LINEAR, "", _LOOKING + _ANALYSING + _OUTLINING + _OF_IVUS),
    ):
        user.use_probe(facts)
        times |= {action.replace("_", " ") + note: user.best_time(action) for action in actions}
    user.viewer.close()
    return times


def _disc(rows, columns):
    """About what `User.stroke` paints."""
    down, across = np.ogrid[:rows, :columns]
    return np.hypot(down - rows / 2, across - columns / 2) < min(rows, columns) / 6


def times_of(size):
    """Each window has a process of its own, so that neither inherits the other's garbage."""
    frame = rf(SIZES[size])
    with TemporaryDirectory() as scratch, ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        path = Path(scratch, "scan.npy")
        np.save(path, [np.roll(frame, number, axis=1) for number in range(_FRAMES)])
        ours, plain = pool.map(_times, (WithPanel, ByHand), [path] * 2, [PULLBACKS[size]] * 2)
    return {action: f"{own:.2f} s, {own / plain[action]:.1f}x" for action, own in ours.items()}


def speed():
    """Seconds, and their multiple of the time by hand."""
    times = {size: times_of(size) for size in SIZES}
    for action in times["usual"]:
        yield {"action": action} | {size: times[size][action] for size in SIZES}
