"""The sentences of a methods paragraph that describe a comparison of two scans."""

from specklestat.report.methods import Recorded


def of_change(settings: Recorded) -> str:
    """Describe how two scans were compared."""
    frames = settings["baseline_frames"]
    special = {"slice by slice": ", slice by slice", "1 of 1": ""}
    baseline = special.get(frames, f", using {frames} baseline frames")
    return (
        f"The earlier scan was registered to the later by a shift within their plane{baseline}, "
        "and the change of gain was taken out. The ratio of the Nakagami m [@shankar2000] and the "
        "change in brightness were mapped, and the zone that differed beyond the speckle's own "
        "variation was outlined."
    )
