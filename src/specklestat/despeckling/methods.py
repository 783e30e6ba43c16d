"""The sentence of a methods paragraph that describes despeckling."""

from specklestat.report.methods import Recorded

_FILTERS = {
    "nonlocal": "a non-local filter [@buades2005] adapted to speckle",
    "srad": "speckle-reducing anisotropic diffusion [@yu2002]",
    "osrad": "oriented speckle-reducing anisotropic diffusion [@krissian2007]",
    "posrad": "probabilistic-driven oriented diffusion [@vegas2010]",
    "admss": "anisotropic diffusion with memory, based on speckle statistics [@ramos2015]",
}


def describe_despeckling(settings: Recorded) -> str:
    """Describe the filter and its settings."""
    values = ", ".join(
        f"{name.replace('_', ' ')} {settings[name]:g}"
        for name in ("strength", "steps", "time_step")
        if name in settings
    )
    text = f"Speckle was reduced by {_FILTERS[settings['method']]}, with {values}."
    if settings.get("volume"):
        return f"{text} Each slice's result was then averaged with those of its neighbours."
    return text
