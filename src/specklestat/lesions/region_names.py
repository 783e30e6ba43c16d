"""What the name of a mask's region says about it: a lesion, plain tissue or something else.

Names reach this module in lower case.
"""

import re
from collections.abc import Mapping

LIVER, KIDNEY = "liver", "kidney"


def _compile_words(words: str) -> re.Pattern[str]:
    """Return a pattern for any of these words. Digits and underscores end a word too."""
    return re.compile(rf"(?<![a-z])({words})(?![a-z])")


_LESION = _compile_words("lesions?|tumou?rs?|mass(es)?|nodules?|benign|malignant|gtv")
_DIAGNOSIS = _compile_words(
    "cysts?|cancer|metastas[ie]s|mets?|neoplasm|abscess|polyp|hcc|fnh|dcis|(?!stroma)[a-z]{3,}oma"
)
# A name with one of these words means a part of a lesion, or the tissue beside it.
_NOT_WHOLE = _compile_words(
    "non|no|free|peri|around|surrounding|surroundings|adjacent|background|bed|core|cent(re|er)|rim"
    "|margin|border|edge|halo|capsule|wall|shadow|necrosis"
)
_SIDE, _PART = "((left|right|normal) )?", "( (parenchyma|cortex|tissue|roi))?"
_ORGANS = {
    LIVER: re.compile(f"{_SIDE}(liver|hepatic){_PART}"),
    KIDNEY: re.compile(f"{_SIDE}(kidney|renal){_PART}"),
}
_OTHER_TISSUE = re.compile(
    f"(liver )?box|fan|sector|{_SIDE}(normal|background|parenchyma|tissue|breast|thyroid){_PART}"
)


def select_other_regions(names: Mapping[int, str]) -> dict[int, str]:
    """Return the named regions of one mask that are not its lesions.

    A diagnosis, such as cyst, names the mask's lesion only if no region is called a lesion. Beside
    a tumour it is an incidental finding, which does not belong to the tumour's group.
    """
    whole = {label: name for label, name in names.items() if not _NOT_WHOLE.search(name)}
    lesions = [label for label, name in whole.items() if _LESION.search(name)]
    lesions = lesions or [label for label, name in whole.items() if _DIAGNOSIS.search(name)]
    return {label: name for label, name in names.items() if label not in lesions}


def is_organ(name: str, organ: str) -> bool:
    """Return whether a name, such as "right renal cortex", means the `LIVER` or the `KIDNEY`."""
    return _ORGANS[organ].fullmatch(_separate_words(name)) is not None


def is_tissue(name: str) -> bool:
    """Return whether a name means a sample of plain tissue, whose outline is arbitrary."""
    patterns = (*_ORGANS.values(), _OTHER_TISSUE)
    return any(pattern.fullmatch(_separate_words(name)) for pattern in patterns)


def _separate_words(name: str) -> str:
    return re.sub(r"[-_]", " ", name)
