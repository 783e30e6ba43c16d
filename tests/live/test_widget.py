import os
import sys
import threading

import pytest

from specklestat.live.commands import SessionLog
from specklestat.live.session import LiveSession
from tests import scenes

napari = pytest.importorskip("napari")
has_screen = sys.platform != "linux" or os.getenv("DISPLAY")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not has_screen, reason="there is no screen")]


def test_button_takes_the_baseline_and_the_zone_and_a_painted_region_follow():
    from specklestat.live.widget import LivePanel

    zone, go_on, analysed = scenes.rounded_square(), threading.Semaphore(0), threading.Semaphore(0)

    def source():
        for number in range(3):
            yield scenes.speckle(1, 8 * zone * (number == 2), seed=number)
            analysed.release()
            assert go_on.acquire(timeout=60)

    def show_next():
        assert analysed.acquire(timeout=120)
        panel.show_latest()

    viewer, session = napari.Viewer(show=False), LiveSession(source(), {"kind": "envelope"})
    panel = LivePanel(viewer, session, SessionLog(session, None, None).follow())
    try:
        show_next()
        assert panel.layers["map"].data.mean() == pytest.approx(1, abs=0.1)
        panel.baseline_button.click()
        panel.layers["regions"].brush_size = 80
        panel.layers["regions"].paint((360, 110), 1)
        panel.show_latest()
        for _ in range(2):
            go_on.release()
            show_next()
        assert "Frame 1 was taken as the baseline" in panel.message.text()
        assert scenes.dice(panel.layers["outlines"].data == 2, zone) > 0.9
        assert panel.latest.findings.regions[0]["omega"] == pytest.approx(10**0.8, rel=0.3)
        panel.plot_history()
        assert panel.zone_axes.lines[0].get_ydata()[-1] == pytest.approx(zone.sum(), rel=0.1)
    finally:
        go_on.release(3)
        panel.stop()
        viewer.close()
    assert panel.error is None
