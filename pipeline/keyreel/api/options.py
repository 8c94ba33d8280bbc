"""The settings as keyword arguments, for editors and for `help()`. A test holds them to `settings.py`."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypedDict, get_type_hints

import msgspec

from keyreel.core.files import PathLike
from keyreel.core.settings import (
    ActionSettings,
    CameraSettings,
    ClusterSettings,
    ExportSettings,
    SearchSettings,
    SummarySettings,
    VisionSettings,
)

SETTINGS = (
    SummarySettings,
    CameraSettings,
    ExportSettings,
    ClusterSettings,
    ActionSettings,
    VisionSettings,
    SearchSettings,
)


class ClusterOptions(TypedDict, total=False):
    workers: int | None
    scheduler: str | None
    dashboard: str | None
    timeout_s: float


class VideoOptions(ClusterOptions, total=False):
    include: Sequence[Sequence[float]]
    ignore: Sequence[Sequence[float]]
    start_s: float | str
    end_s: float | str | None
    fps: float | None
    full_decode: bool
    quick: bool
    name_time: str | None
    timezone: str | None
    name_timezone: str | None
    clock_offset_s: float


class SearchOptions(VideoOptions, total=False):
    threshold: float


class TrainingOptions(VideoOptions, total=False):
    vision: bool
    embedder: PathLike
    variant: Literal["default", "saliency", "tuned", "plain"]
    trees: int
    leaves: int
    seed: int


class EvaluationOptions(VideoOptions, total=False):
    features: str | Callable[..., Any]
    sensitivity: float
    rate: float
    alpha: float
    smoothing_s: float
    mixtures: PathLike | None
    seed: int


class SummaryOptions(EvaluationOptions, total=False):
    k: int | None
    method: str | Callable[..., Any]
    model: PathLike | None
    action: str | None
    vision: bool
    detector: PathLike
    embedder: PathLike
    sheet: bool
    chapters: bool
    recap: Literal["video", "day"] | None


def shows_settings[F: Callable[..., Any]](options: type) -> Callable[[F], F]:
    """Spell out a function's `**options` in its signature and its docstring."""

    def decorate(function: F) -> F:
        types, signature = get_type_hints(options), inspect.signature(function)
        described: Any = msgspec.inspect.multi_type_info(SETTINGS)
        fields = {
            each.name: each for kind in described for each in kind.fields if each.name in types
        }
        spelled = [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=each.default, annotation=types[name]
            )
            for name, each in fields.items()
        ]
        own = list(signature.parameters.values())[:-1]
        function.__signature__ = signature.replace(parameters=[*own, *spelled])  # type: ignore[attr-defined]
        lines = (
            f"    {name}: {each.type.extra_json_schema['description']}"
            for name, each in fields.items()
        )
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Settings:", *lines])
        return function

    return decorate
