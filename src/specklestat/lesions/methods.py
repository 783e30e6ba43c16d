"""The sentences of a methods paragraph that describe how lesions were found."""

from specklestat.lesions.organs import load_shipped_organs
from specklestat.report.methods import Recorded

_SIMULATED = "neural networks trained on simulations and on public annotated images"


def of_lesions(settings: Recorded, *, has_liver: bool = False) -> str:
    """Describe how lesions were searched for, or how a user's own was outlined."""
    organs, name = load_shipped_organs(), str(settings.get("organ") or "")
    is_prompted = settings.get("seed") or settings.get("box")
    # The prompt network, which also refines every organ's outlines, was trained on all the images.
    keys = dict.fromkeys(key for organ in organs.values() for key in organ.citations)
    networks = " ".join([_SIMULATED, *(f"[@{key}]" for key in keys)])
    uses_speckle = "model" in settings and (
        is_prompted or name not in organs or organs[name].has_mask
    )
    how = networks + (", together with the speckle statistics" if uses_speckle else "")
    if given := " and a ".join(option for option in ("seed", "box") if settings.get(option)):
        tracked = ""
        if ":" in str(is_prompted):
            tracked = " It was followed through the other frames by template matching."
        return (
            f"The user placed a region by a {given}, and its border was drawn by {how}.{tracked} "
            "The networks did not judge whether it was a lesion."
        )
    within = " within a supplied search mask" if settings["search"] else ""
    if digest := settings.get("trained_model_sha256"):
        return (
            f"Candidate regions were searched for{within} by a model that was trained on the "
            "user's own images, on features of the frozen encoder DINOv2 [@oquab2023]. The SHA-256 "
            f"of its network begins with {str(digest)[:12]}."
        )
    if name not in organs:
        return f"Candidate lesions were searched for{within} by {how}."
    if not organs[name].has_mask:
        return f"Candidate {name} lesions were searched for{within} in the B-mode image by {how}."
    if has_liver:
        return f"The {name} was segmented, and searched for candidate masses{within}, by {how}."
    return f"No {name} was found by {networks}, so no mass was looked for."
