"""Rewrite the part of commands.md that follows from the command itself: python docs/commands.py"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from cyclopts import App, Argument

from plaque_core.cli.app import app

PAGE = Path(__file__).with_suffix(".md")
MARK = "<!-- python docs/commands.py writes all that follows. -->\n"


def commands(parent: App, path: str = "") -> Iterator[tuple[str, App]]:
    for name in parent:
        if not name.startswith("-"):
            child = parent[name]
            yield from [(path + name, child)] if child.default_command else commands(child, f"{path}{name} ")


def arguments(command: App) -> list[Argument]:
    return [each for each in command.assemble_argument_collection(parse_docstring=True) if each.show]


def usage(name: str, command: App) -> str:
    words = []
    for each in arguments(command):
        if each.is_positional_only():
            word = each.name + "..." * each.token_count()[1]
            words.append(word if each.required else f"[{word}]")
        elif each.required:
            words.append(f"{each.name} {each.name[2:].upper()}")
    return f"| `{' '.join(['plaque', name, *words])}` | {command.help.splitlines()[0]} |"


def row(argument: Argument) -> str:
    names = [name for name in argument.names if not name.startswith("--empty-")]
    default, choices = argument.field_info.default, [*(argument.get_choices() or ())]
    values = [*map(str, default if isinstance(default, tuple) else [default])]
    if argument.required or default is None:
        values = []
    elif isinstance(default, bool):
        values = ["on" if default else "off"]
    text = " ".join((argument.parameter.help or "").split())
    if choices[1:]:
        values = ["all"] if values == choices else values
        text += f" Choices: {', '.join(choices)}."
    return f"| {', '.join(f'`{name}`' for name in names)} | {' '.join(values)} | {text} |"


def families(names: Iterable[str]) -> dict[str, list[str]]:
    members = defaultdict(list)
    for family, _, member in (name.partition(" ") for name in names):
        members[family].append(member)
    return members


def generated() -> str:
    """Each flag stands once, under the commands that share it."""
    found, users = dict(commands(app)), defaultdict(list)
    for name, command in found.items():
        for argument in arguments(command):
            if argument.parameter.help:
                users[row(argument)].append(name)
    groups = defaultdict(list)
    for line, names in users.items():
        groups[tuple(names)].append(line)
    lines = ["", "## Usage", "", "| Command | What it does |", "|---|---|", *(usage(*each) for each in found.items())]
    for names in sorted(groups, key=lambda names: (len(families(names)) == 1, names[0].split()[0], -len(names))):
        title = "; ".join(f"{family} {', '.join(members)}".strip() for family, members in families(names).items())
        lines += ["", f"### {title}", "", "| | Default | Meaning |", "|---|---|---|", *groups[names]]
    return "\n".join(lines) + "\n"


def current() -> str:
    return PAGE.read_text("utf-8").partition(MARK)[0] + MARK + generated()


if __name__ == "__main__":
    PAGE.write_text(current(), "utf-8")
