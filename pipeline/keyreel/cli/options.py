"""Command-line options made from the settings, so that each is declared once."""

from collections.abc import Callable
from typing import Any

import click
import msgspec
from msgspec import inspect

from keyreel.core.settings import OFFSETS, Settings


class _RegionType(click.ParamType[tuple[float, ...]]):
    name = "L,T,R,B"

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[float, ...]:
        try:
            left, top, right, bottom = map(float, value.split(","))
        except ValueError:
            self.fail(f"'{value}' is not four numbers, such as 0,0,0.5,0.1", param, ctx)
        return left, top, right, bottom


def _kind(described: inspect.Type) -> dict[str, Any]:
    match described:
        case inspect.Metadata(type=inner) | inspect.UnionType(types=(inner, _)):
            return _kind(inner)
        case inspect.BoolType():
            return {"is_flag": True}
        case inspect.VarTupleType():
            return {"type": _RegionType(), "multiple": True}
        case inspect.LiteralType(values=values):
            return {"type": click.Choice(values)}
    plain: dict[type, type] = {inspect.IntType: int, inspect.FloatType: float}
    return {"type": plain.get(type(described), str)}


def settings_options[F: Callable[..., Any]](
    *kinds: type[Settings], without: tuple[str, ...] = ()
) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        described: Any = inspect.multi_type_info(kinds)
        for field in reversed(
            [field for kind in described for field in kind.fields if field.name not in without]
        ):
            flag = "-k" if field.name == "k" else f"--{field.name.replace('_', '-')}"
            about = field.type.extra_json_schema["description"]
            shown = (
                field.default not in (None, (), msgspec.NODEFAULT) and field.default is not False
            )
            command = click.option(
                flag,
                field.name,
                default=field.default,
                show_default=shown,
                help=about,
                **(
                    {"type": str, "metavar": "TIME"} if field.name in OFFSETS else _kind(field.type)
                ),
            )(command)
        return command

    return decorate


inputs = click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
out = click.option(
    "-o", "--out", required=True, metavar="OUT", help="Folder for the page and the tables."
)
as_csv = click.option("--csv", "as_csv", is_flag=True, help="Print one CSV table and nothing else.")
as_json = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON document and nothing else."
)


REGION = _RegionType()


def when[F: Callable[..., Any]](command: F) -> F:
    """The options that name a camera and a time."""
    for flags, metavar, about in (
        (["--to"], "TIME", "Only up to this time. A date alone is its first moment."),
        (["--from", "from_"], "TIME", "Only from this time on, such as '2026-05-24 18:00'."),
        (["--camera"], "NAME", "Only this camera, as videos.csv names it."),
    ):
        command = click.option(*flags, metavar=metavar, help=about)(command)
    return command


def store[F: Callable[..., Any]](default: str) -> Callable[[F], F]:
    return click.option(
        "--store", metavar="PATH", help=f"Where features are kept.  [default: {default}]"
    )


def example(*commands: str) -> str:
    return "\b\nExample:\n" + "\n".join(f"  keyreel {command}" for command in commands)


def start_decoder(settings: dict[str, Any]) -> None:
    """On another core, while this one imports. A remote cluster has its own."""
    from keyreel.video import helper

    helper.warm_up(0 if settings["scheduler"] else 1)
