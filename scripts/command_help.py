"""A MkDocs hook that writes every command's own help into the reference."""

import typer
from typer.testing import CliRunner

from specklestat.cli import app

MARK = "<!-- the help of every command -->"


def on_page_markdown(markdown, **_):
    if MARK not in markdown:
        return markdown
    return markdown.replace(MARK, "\n".join(map(_section, _leaves(typer.main.get_command(app)))))


def _leaves(command, words=()):
    children = getattr(command, "commands", {})
    for name, child in children.items():
        yield from _leaves(child, (*words, name))
    if not children:
        yield words


def _section(words):
    shown = CliRunner().invoke(app, [*words, "--help"], prog_name="specklestat", color=False)
    return f"### specklestat {' '.join(words)}\n\n```text\n{shown.output.strip()}\n```\n"
