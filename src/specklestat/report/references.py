"""The publications that a methods paragraph cites. Their entries are in references.bib."""

import codecs
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from specklestat.core.version import __version__

SOFTWARE_KEY = "specklestat"
_VENUE_FIELDS = ("journal", "booktitle", "howpublished")
_UNLISTED_AUTHORS = "others"  # BibTeX's word for "et al."
_MOST_AUTHORS_NAMED = 2  # in a citation within a sentence


@dataclass(frozen=True)
class Reference:
    """One publication, as pybtex parsed it."""

    entry: Any

    @property
    def label(self) -> str:
        """Return the citation within a sentence, such as "Yu and Acton, 2002"."""
        surnames = [author.split(",")[0] for author in self._authors]
        if len(surnames) > _MOST_AUTHORS_NAMED or _UNLISTED_AUTHORS in surnames:
            authors = f"{surnames[0]} et al."
        else:
            authors = " and ".join(surnames)
        year = self._field("year")
        return f"{authors}, {year}" if year else authors

    @property
    def text(self) -> str:
        """Return the entry in a list of references."""
        authors = "; ".join(self._authors).replace(f"; {_UNLISTED_AUTHORS}", " et al.")
        if year := self._field("year"):
            authors += f" ({year})"
        pages = self.entry.fields.get("pages", "").replace("--", "-")
        place = ":".join(filter(None, (self._field("volume"), pages)))
        venue = " ".join(filter(None, (*map(self._field, _VENUE_FIELDS), place)))
        text = ". ".join(filter(None, (authors, self._field("title"), venue)))
        doi = self.entry.fields.get("doi")
        return f"{text}. doi:{doi}" if doi else f"{text}."

    @property
    def bibtex(self) -> str:
        """Return the entry in BibTeX, with accents in LaTeX notation."""
        from pybtex.database import BibliographyData
        from pybtex.database.output.bibtex import Writer

        return Writer(encoding="ascii").to_string(BibliographyData({self.entry.key: self.entry}))

    @property
    def _authors(self) -> list[str]:
        return [_decode_latex(str(person)) for person in self.entry.persons["author"]]

    def _field(self, name: str) -> str:
        return _decode_latex(self.entry.fields.get(name, ""))


def _decode_latex(text: str) -> str:
    import latexcodec  # noqa: F401  Importing it registers the codec "ulatex".

    return codecs.decode(text, "ulatex").replace("{", "").replace("}", "")  # type: ignore


@cache
def load_references() -> dict[str, Reference]:
    """Read every reference, by its citation key."""
    from pybtex.database.input.bibtex import Parser

    text = files(__package__).joinpath("references.bib").read_text(encoding="utf-8")
    entries = Parser().parse_string(text).entries
    entries[SOFTWARE_KEY].fields["howpublished"] += f", version {__version__}"
    return {key: Reference(entry) for key, entry in entries.items()}


def resolve_citations(text: str) -> tuple[str, dict[str, Reference]]:
    """Spell out each "[@key]". Return the text, and what it cites in alphabetical order."""
    cited = {key: each for key, each in sorted(load_references().items()) if f"[@{key}]" in text}
    for key, reference in cited.items():
        text = text.replace(f"[@{key}]", f"({reference.label})")
    return text, cited
