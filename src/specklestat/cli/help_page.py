"""The layout of --help: plain text under headings, with a command's own options first."""

from collections import defaultdict
from typing import Any

from typer.core import TyperCommand, TyperGroup

_OWN_OPTIONS = "Options"


class HelpPage:
    """A mixin for Typer's commands. Typer's own page names Python types, such as <bool>."""

    def format_help(self: Any, ctx: Any, formatter: Any) -> None:
        """Write the usage, the summary and each section."""
        parameters = self.get_params(ctx)
        arguments = [each for each in parameters if each.param_type_name == "argument"]
        words = ["COMMAND"] if isinstance(self, TyperGroup) else map(_name_argument, arguments)
        formatter.write_usage(ctx.command_path, " ".join([*words, "[OPTIONS]"]))
        self.format_help_text(ctx, formatter)
        sections: dict[str, list[tuple[str, str]]] = defaultdict(list)
        if isinstance(self, TyperGroup):
            sections["Commands"] = [(name, each.help or "") for name, each in self.commands.items()]
        for each in arguments:
            sections["Arguments"].append((_name_argument(each), each.help or ""))
        options = [each for each in parameters if each not in arguments and not each.hidden]
        for each in sorted(options, key=lambda each: _find_heading(each) != _OWN_OPTIONS):
            sections[_find_heading(each)].append(_describe_option(each))
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)
        self.format_epilog(ctx, formatter)


class CommandWithHelp(HelpPage, TyperCommand):
    """A command that has this page."""


def _name_argument(argument: Any) -> str:
    name = argument.metavar or argument.name.upper()
    name += "" if argument.nargs == 1 else "..."
    return name if argument.required else f"[{name}]"


def _find_heading(option: Any) -> str:
    return getattr(option, "rich_help_panel", None) or _OWN_OPTIONS


def _describe_option(option: Any) -> tuple[str, str]:
    """Return an option's flags with the name of its value, and its help with its default."""
    flags = ", ".join([*sorted(option.opts, key=len), *option.secondary_opts])
    if not option.is_flag:
        flags += f" {option.metavar or 'VALUE'}"
    default = option.show_default
    if default is True:
        default = "on" if option.default is True else None if option.is_flag else option.default
    notes = [option.help, "Required." if option.required else ""]
    notes += [] if default in (None, "") or default is False else [f"Default: {default}."]
    return flags, " ".join(filter(None, notes))
