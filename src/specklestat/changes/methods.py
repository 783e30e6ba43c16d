"""The sentences of a methods paragraph that describe a comparison of two scans."""

from specklestat.changes.comparison import Comparison


def describe_comparison(analysis: Comparison) -> list[str]:
    """Describe how two scans were compared."""
    sentences = []
    if analysis.by_slice:
        sentences.append("The two sweeps were compared slice by slice.")
    elif (count := analysis.baseline.frame_count) > 1:
        sentences.append(f"The baseline was the mean of {count} registered frames.")
    mapped = "The ratio of the Nakagami m [@shankar2000] and the change in mean intensity were"
    if analysis.is_bmode:
        mapped = "The change in grey level was"
    sentences += [
        "The earlier scan was registered to the later one by cross-correlation and iterative "
        "Lucas-Kanade optical flow [@lebesnerais2005], and the change of gain was estimated as a "
        "function of depth and removed.",
        f"{mapped} mapped, and regions whose change exceeded 6.5 standard errors were segmented "
        "with a Potts model.",
        "Darker regions that lay behind a zone or reached the end of the echo were classed as "
        "acoustic shadows and excluded from the zones, and so were shadows of the earlier scan "
        "that had disappeared.",
    ]
    if analysis.search is not None:
        sentences.append("Only zones within a given search region were counted.")
    if analysis.tumour is not None:
        sentences.append(
            "The tumour was outlined on the earlier scan and moved with the registration, and the "
            "minimal ablation margin was its shortest distance to the boundary of the zone within "
            "the imaged plane."
        )
    return sentences
