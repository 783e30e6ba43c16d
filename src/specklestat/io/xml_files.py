"""Parsing XML files within a limit on their nesting."""

from pathlib import Path
from xml.etree import ElementTree

from specklestat.core.errors import InputError

MAX_XML_DEPTH = 32  # Contour files have 6 levels. Searching a far deeper tree takes very long.


def parse_xml(path: Path) -> ElementTree.Element:
    """Return the root element of an XML file."""
    depth = 0
    with path.open("rb") as file:
        try:
            for event, element in ElementTree.iterparse(file, ("start", "end")):
                depth += 1 if event == "start" else -1
                if depth > MAX_XML_DEPTH:
                    raise InputError(f"its XML is nested deeper than the limit of {MAX_XML_DEPTH}.")
                root = element  # The root is the last element to end.
        except ElementTree.ParseError as error:
            raise InputError(f"it is not XML, or is truncated ({error}).") from None
    return root
