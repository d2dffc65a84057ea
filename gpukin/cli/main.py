"""The `gpukin` command."""

import gc
import re
import sys
from argparse import ArgumentParser, BooleanOptionalAction, RawDescriptionHelpFormatter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pkgutil import resolve_name
from typing import Any, NoReturn

from gpukin.cli.commands import COMMANDS, Argument
from gpukin.cli.terminal import run
from gpukin.core.errors import suggest
from gpukin.core.options import Option, flag
from gpukin.core.version import __version__


def main(words: Sequence[str] | None = None) -> NoReturn:
    """Run the command in `words`, or else this process's own, and exit."""
    is_whole_process = words is None
    words = list(sys.argv[1:] if words is None else words)
    name = next((one for one in COMMANDS if words[: len(one.split())] == one.split()), None)
    if name is None:
        _without_command(words)
    command = COMMANDS[name]
    with _without_collecting() if is_whole_process else nullcontext():
        workflow = resolve_name(f"gpukin.workflows.{command.workflow}")
    options = workflow.__annotations__["options"]

    parser = ArgumentParser(f"gpukin {name}", description=command.about, allow_abbrev=False)
    parser.usage = " ".join(
        ["%(prog)s", *(one.name.replace("-o", "-o DIR") for one in command.arguments), "[options]"]
    )
    for argument in command.arguments:
        _add_argument(parser, argument)
    declared = options.declared()
    for key in sorted(declared, key=lambda key: key in ("seed", "backend", "report")):
        if key not in command.without:
            _add_option(parser, key, declared[key])
    given = vars(parser.parse_intermixed_args(_respelt(words[len(name.split()) :])))
    arguments = [given.pop(one.name.replace("-o", "output")) for one in command.arguments]
    sys.exit(run(lambda stage: workflow(*arguments, options.from_command_line(given), stage)))


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Modules last as long as the process, and searching them for garbage is slow."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _without_command(words: list[str]) -> NoReturn:
    parser = ArgumentParser(
        "gpukin",
        "%(prog)s COMMAND ...",
        "Voxelwise kinetic modelling for dynamic PET, on a GPU or a CPU.\n\ncommands:\n"
        + "\n".join(f"  {name:12} {command.about}" for name, command in COMMANDS.items()),
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"gpukin {__version__}")
    if unknown := parser.parse_known_args(words or ["--help"])[1]:
        parser.error(f"there is no command {unknown[0]!r}. {suggest(unknown[0], COMMANDS)}")
    parser.exit()


def _add_argument(parser: ArgumentParser, one: Argument) -> None:
    shared: dict[str, Any] = {"type": one.kind, "default": one.default, "help": one.about}
    if one.name == "-o":
        parser.add_argument("-o", "--output", metavar="DIR", required=not one.default, **shared)
    else:
        parser.add_argument(one.name, nargs=one.count, **shared)


def _add_option(parser: ArgumentParser, name: str, one: Option) -> None:
    """Values stay text: the options' own class reads them, as it does those of a settings file."""
    how: dict[str, Any] = {"metavar": one.metavar}
    if one.kind is bool:
        how = {"action": "store_true" if one.default is False else BooleanOptionalAction}
    elif one.repeats and name.endswith("_label"):  # BIDS apps take several after one flag
        how |= {"action": "extend", "nargs": "+"}
    elif one.repeats:
        how["action"] = "append"
    parser.add_argument(flag(name), default=None, help=one.help.replace("%", "%%"), **how)


def _respelt(words: list[str]) -> list[str]:
    """BIDS apps also write --participant_label. And argparse would take -5:5:11 for an option."""
    spelt: list[str] = []
    for word in words:
        if word.startswith("--"):
            name, equals, value = word.partition("=")
            word = name.replace("_", "-") + equals + value
        elif re.match(r"-[\d.]", word) and spelt and spelt[-1].startswith("--"):
            word = f"{spelt.pop()}={word}"
        spelt.append(word)
    return spelt
