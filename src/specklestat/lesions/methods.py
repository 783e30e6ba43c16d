"""The sentences of a methods paragraph that describe how lesions were found."""

from specklestat.report.methods import Recorded

_NETWORKS = "neural networks trained on simulations and on public annotated pictures [@xu2022]"


def of_lesions(settings: Recorded, *, has_liver: bool = False) -> str:
    """How lesions were looked for, or how the user's own was outlined."""
    how = _NETWORKS + (", together with the speckle's statistics" if "model" in settings else "")
    if given := " and a ".join(name for name in ("seed", "box") if settings.get(name)):
        return (
            f"The user placed a region by a {given}, and its border was drawn by {how}. The "
            "networks did not judge whether it was a lesion."
        )
    within = " within a supplied search mask" if settings["search"] else ""
    if not settings.get("organ"):
        return f"Candidate lesions were searched for{within} by {how}."
    if has_liver:
        return f"The liver was outlined, and searched for candidate masses{within}, by {how}."
    return f"No liver was found by {_NETWORKS}, so no mass was looked for."
