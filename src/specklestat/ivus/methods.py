"""The sentences of a methods paragraph that describe an IVUS analysis."""

from collections import Counter
from collections.abc import Iterable

import pandas as pd

from specklestat.ivus.composition import ADVENTITIA_BAND
from specklestat.ivus.cross_sections import WIDEST_HIDDEN_ARC
from specklestat.ivus.sampling import FrameSampling
from specklestat.ivus.summary import LESION_BURDEN, LESION_FRAMES, REFERENCE_REACH
from specklestat.report.methods import Recorded

_BORDER_SOURCES = {
    "given": "was supplied",
    "partly given": "was supplied in some frames and found by a network in the others",
    "estimated": "was found by a network trained on simulated arteries",
}


def describe_pullback(
    settings: Recorded, summary: pd.Series, sampling: FrameSampling, is_raw: bool
) -> list[str]:
    """Describe how a pullback was segmented, measured and classified."""
    sentences = describe_contours(settings)
    if summary.get("frames_in_guide"):
        sentences.append("Frames inside the guide catheter were left out.")
    sentences += describe_sampling(sampling)
    if summary.get("frames_used", 0) > 1:
        sentences.append(
            f"A lesion was {LESION_FRAMES} or more consecutive frames with a plaque burden of at "
            f"least {LESION_BURDEN:.0%}. Unless a reader chose them, the references were the "
            f"largest lumens within {REFERENCE_REACH:g} mm beyond its ends."
        )
    if "minimal_stent_area" in summary:
        sentences.append(
            "Stents were traced by a reader, and expansion was the minimal stent area over the "
            "mean reference lumen area."
        )
    reference = (
        "mean amplitude in a Gamma mixture [@vegas2014chapter]" if is_raw else "median grey level"
    )
    sentences.append(
        f"Plaque was called hypoechogenic or hyperechogenic against the {reference} of the "
        f"adventitia, {ADVENTITIA_BAND[0]} to {ADVENTITIA_BAND[1]} mm outside the wall."
    )
    if "components" in settings:
        family = settings["model"].removesuffix(" mixture").capitalize()
        sentences.append(
            f"A {family} mixture of {settings['components']} components [@vegas2014chapter] was "
            "fitted to each frame by expectation maximisation [@dempster1977], and its posterior "
            "probabilities were mapped."
        )
    elif "trained_on_simulation" in settings:
        source = "simulated" if settings["trained_on_simulation"] else "labelled"
        sentences.append(f"Plaque was classified by a model trained on {source} frames.")
    return sentences


def merge_descriptions(descriptions: Iterable[list[str]]) -> list[str]:
    """Describe a study's pullbacks together. A sentence that holds only for some gets a count."""
    # The order of the sentences must not depend on the order of the manifest.
    ordered = sorted(descriptions, key=lambda sentences: (-len(sentences), sentences))
    counts = Counter(sentence for sentences in ordered for sentence in sentences)
    return [
        sentence
        if count == len(ordered)
        else f"{sentence.removesuffix('.')} (in {count} of the {len(ordered)} pullbacks)."
        for sentence, count in counts.items()
    ]


def describe_contours(settings: Recorded, opening: str = "The") -> list[str]:
    """Describe where the contours came from, and which frames were gated."""
    lumen, wall = (_BORDER_SOURCES[settings[name]] for name in ("lumen", "wall"))
    sentences = [
        f"{opening} lumen's border {lumen}, and the vessel's "
        f"{'likewise' if wall == lumen else wall}.",
        "Areas and plaque burden follow the consensus definitions [@mintz2001]. The burden was not "
        f"measured where more than {WIDEST_HIDDEN_ARC} degrees of an estimated wall were hidden, "
        "or were uncertain and had not been accepted by a reader.",
    ]
    if settings["gated"]:
        sentences.append(
            f"{opening} pullback was gated from its images, and only frames at end diastole and "
            "frames that a reader singled out were used."
        )
    return sentences


def describe_sampling(sampling: FrameSampling) -> list[str]:
    """Describe which of the frames were used."""
    sentences = [
        "Only contours that a reader had drawn or accepted were used."
    ] * sampling.reviewed_only
    if sampling.interval:
        sentences.append(f"One frame was measured every {sampling.interval:g} mm.")
    return sentences


def describe_follow_up() -> list[str]:
    """Describe how visits were matched."""
    return [
        "Pullbacks of one artery were matched along and round the artery by dynamic programming on "
        "the shape of the wall, the thickness of the plaque and calcium, allowing for stretch and "
        "twist. Atheroma volumes were compared over the matched frames that were measurable at "
        "every visit."
    ]


def describe_classifier(parameters: Recorded, scans: int) -> str:
    """Describe how a plaque classifier was trained. `parameters` come from its `get_params`."""
    mixtures = (
        f"a {parameters['family'].capitalize()} mixture of {parameters['n_components']} components "
        "for each tissue [@vegas2014chapter]"
    )
    method = (
        f"Bayes' rule, sample by sample, with {mixtures}"
        if parameters["method"] == "bayes"
        else "a small neural network on each sample's brightness, texture and surroundings"
    )
    return f"Plaque was classified by {method}, trained on {scans} labelled scans."
