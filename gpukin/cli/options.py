"""Give a command the options that a dataclass declares."""

from collections.abc import Callable
from dataclasses import Field, fields
from inspect import Parameter, signature
from typing import Annotated, Any

from typer import Option
from typer.core import TyperCommand

from gpukin.cli.terminal import run
from gpukin.workflows.options import Options, flag


def command(
    kind: type[Options] = Options, without: tuple[str, ...] = ()
) -> Callable[[Callable[..., list[str]]], Callable[..., None]]:
    """Turn `work(..., given, stage)` into a command. `given` holds the options' texts."""

    def decorate(work: Callable[..., list[str]]) -> Callable[..., None]:
        own = list(signature(work).parameters.values())[:-2]
        inherited = [one for one in fields(kind) if one.name not in without]
        inherited.sort(key=lambda one: one.name in ("seed", "backend", "report"))
        parameters = [*own, *map(_parameter, inherited)]

        def wrapper(**values: Any) -> None:
            given = {one.name: values.pop(one.name) for one in inherited}
            given = {name: value for name, value in given.items() if value not in (None, [], ())}
            run(lambda stage: work(**values, given=given, stage=stage))

        wrapper.__name__, wrapper.__doc__ = work.__name__, work.__doc__
        wrapper.__signature__ = signature(work).replace(  # type: ignore[attr-defined]
            parameters=[one.replace(kind=Parameter.KEYWORD_ONLY) for one in parameters]
        )
        wrapper.__annotations__ = {one.name: one.annotation for one in parameters}
        return wrapper

    return decorate


class BidsCommand(TyperCommand):
    """Takes `--participant_label 01 02`, as BIDS apps do: several values, and either spelling."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spread: list[str] = []
        listing = ""
        for word in args:
            if word.startswith("-"):
                name, equals, value = word.partition("=")
                word = (
                    name.replace("_", "-").replace("session-id", "session-label") + equals + value
                )
                listing = word if word.endswith("-label") else ""
            elif listing and spread[-1] != listing:
                spread.append(listing)
            spread.append(word)
        return super().parse_args(ctx, spread)


def _parameter(one: Field[Any]) -> Parameter:
    kind: Any = list[str] if one.default == () else str
    name = flag(one.name)
    if isinstance(one.default, bool):
        kind, name = bool, f"{name}/--no-{name[2:]}" if one.default else name
    about = Option(name, metavar=one.metadata["metavar"] or None, help=one.metadata["about"])
    return Parameter(
        one.name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, about]
    )
