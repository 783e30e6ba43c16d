"""A MkDocs hook that writes every command's own help into the reference."""

from typer.testing import CliRunner

from specklestat.cli.app import build_app, list_commands

MARK = "<!-- the help of every command -->"


def on_page_markdown(markdown, **_):
    if MARK not in markdown:
        return markdown
    return markdown.replace(MARK, "\n".join(_section(name.split()) for name in list_commands()))


def _section(words):
    shown = CliRunner().invoke(
        build_app(), [*words, "--help"], prog_name="specklestat", color=False
    )
    return f"### specklestat {' '.join(words)}\n\n```text\n{shown.output.strip()}\n```\n"
