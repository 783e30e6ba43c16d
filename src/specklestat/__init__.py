"""Ultrasound speckle statistics. Research software, not a medical device.

The public names are listed in ``__init__.pyi`` and imported on first use.
"""

from typing import Any

import lazy_loader

_get_built_in, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    """Return a public name, or a function that an installed subject registered."""
    if name not in __all__ and not name.startswith("_"):
        from specklestat.engine import registry

        if function := registry.collect("functions").get(name):
            return registry.resolve(function)
    return _get_built_in(name)
