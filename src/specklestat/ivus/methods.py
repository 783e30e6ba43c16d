"""The sentences of a methods paragraph that describe an IVUS analysis."""

from specklestat.ivus.sections import WIDEST_HIDDEN_ARC
from specklestat.report.methods import Recorded

_BORDER_SOURCES = {
    "given": "was supplied",
    "partly given": "was supplied in some frames and found by a network in the others",
    "estimated": "was found by a network trained on simulated arteries",
}


def of_vessel(settings: Recorded) -> list[str]:
    """How an IVUS pullback was outlined, measured and classified."""
    lumen, wall = (_BORDER_SOURCES[settings[name]] for name in ("lumen", "wall"))
    said = [
        f"The lumen's border {lumen}, and the vessel's {'likewise' if wall == lumen else wall}.",
        "Areas and plaque burden follow the consensus definitions [@mintz2001], and the burden was "
        f"not measured where over {WIDEST_HIDDEN_ARC} degrees of an estimated wall were hidden.",
    ]
    if settings["gated"]:
        said.append("Only frames at end diastole, found from the images, count in the summary.")
    if "components" in settings:
        said.append(
            f"A {settings['model'].title().replace('Mixture', 'mixture')} of "
            f"{settings['components']} components [@vegas2014chapter] was fitted to each frame by "
            "expectation maximisation [@dempster1977], and its posterior probabilities were mapped."
        )
    elif "trained_on_simulation" in settings:
        source = "simulated" if settings["trained_on_simulation"] else "labelled"
        said.append(f"Plaque was classified by a model trained on {source} frames.")
    return said


def of_classifier(parameters: Recorded, scans: int) -> str:
    """How a plaque classifier was trained. `parameters` are its `get_params`."""
    mixtures = (
        f"a {parameters['family'].capitalize()} mixture of {parameters['n_components']} components "
        "for each tissue [@vegas2014chapter]"
    )
    how = (
        f"Bayes' rule, sample by sample, with {mixtures}"
        if parameters["method"] == "bayes"
        else "a small neural network on each sample's brightness, texture and surroundings"
    )
    return f"Plaque was classified by {how}, trained on {scans} labelled scans."
