"""Each setting, its default and its check, once: for the command line, workflows and Python."""

import difflib
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from keyreel.core import clock, name_pattern
from keyreel.core.errors import KeyreelError

METHODS = (
    "events",
    "salient-svd",
    "salient-local",
    "genetic",
    "kmeans",
    "sparse",
    "rpca",
    "uniform",
    "random",
)
FEATURES = ("activity", "fisher", "sift", "moments", "trajectories")
MAX_KEYFRAMES = 5000
DETECTOR, EMBEDDER = "facebook/detr-resnet-50", "facebook/dinov2-small"

type Share = Annotated[float, Meta(ge=0, le=1)]
type Region = tuple[Share, Share, Share, Share]
type Seconds = Annotated[float, Meta(ge=0, le=1e9)]
type Seed = Annotated[int, Meta(ge=0, lt=2**31, description="Seed of all random choices.")]


def _about(text: str) -> Meta:
    return Meta(description=text)


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class SummarySettings(Settings, frozen=True, kw_only=True):
    k: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_KEYFRAMES)] | None,
        _about("Exactly this many key-frames per video. Without it the count follows the content."),
    ] = None
    method: Annotated[str, _about(f"How frames are chosen: {', '.join(METHODS)}.")] = "events"
    features: Annotated[str, _about(f"How frames are described: {', '.join(FEATURES)}.")] = (
        "activity"
    )
    sensitivity: Annotated[
        float, Meta(ge=0.1, le=10), _about("Higher notices fainter motion and gives more frames.")
    ] = 1.0
    rate: Annotated[
        float, Meta(ge=0.1, le=120), _about("Frames a second that activity features describe.")
    ] = 5.0
    alpha: Annotated[Share, _about("Weight of saliency in the salient methods (α).")] = 0.25
    smoothing_s: Annotated[
        float, Meta(gt=0, le=3600), _about("Half the moving average taken off saliency (M).")
    ] = 2.0
    model: Annotated[str | None, _about("A trained model, to favour one of its actions.")] = None
    action: Annotated[str | None, _about("The action that the summary favours.")] = None
    mixtures: Annotated[
        str | None, _about("Gaussian mixtures for Fisher features, from another store.")
    ] = None
    seed: Seed = 0

    def __post_init__(self) -> None:
        for kind, value, known in (
            ("method", self.method, METHODS),
            ("features", self.features, FEATURES),
        ):
            if value not in known:
                raise ValueError(unknown(kind, value, known))
        if (self.model is None) != (self.action is None):
            raise ValueError("model and action go together: give both or neither")
        if self.model is not None and self.method not in ("events", "salient-svd"):
            raise ValueError("only the methods events and salient-svd can favour an action")


OFFSETS = ("start_s", "end_s")
"""Settings that may also be written as 1:02.5."""
CLOCK_SETTINGS = ("name_time", "timezone", "name_timezone", "clock_offset_s")


class CameraSettings(Settings, frozen=True, kw_only=True):
    include: Annotated[
        tuple[Region, ...], _about("Watch only this region: left,top,right,bottom, each 0 to 1.")
    ] = ()
    ignore: Annotated[tuple[Region, ...], _about("Ignore this region, given the same way.")] = ()
    start_s: Annotated[Seconds, _about("Begin this far into each video: 62.5 or 1:02.5.")] = 0.0
    end_s: Annotated[Seconds | None, _about("Stop this far into each video.")] = None
    fps: Annotated[
        Annotated[float, Meta(ge=1e-4, le=1e4)] | None,
        _about("Frame rate of matrices (otherwise 25) and of streams with no time stamps."),
    ] = None
    full_decode: Annotated[
        bool, _about("Decode every frame, even where nothing can have happened.")
    ] = False
    quick: Annotated[
        bool, _about("Decode only around I-frames that differ. Shorter events may be missed.")
    ] = False
    name_time: Annotated[
        str | None,
        _about(
            "Where paths have the start and the camera, if that is misread: {camera}_*_%Y%m%d%H%M%S."
        ),
    ] = None
    timezone: Annotated[
        str | None,
        _about("The zone of pages, and of names that have no other, such as Europe/Oslo."),
    ] = None
    name_timezone: Annotated[
        str | None, _about("The zone of times in names, such as UTC for Frigate.")
    ] = None
    clock_offset_s: Annotated[
        Annotated[float, Meta(ge=-1e9, le=1e9)],
        _about("Add this many seconds to the camera's clock."),
    ] = 0.0

    def __post_init__(self) -> None:
        for left, top, right, bottom in (*self.include, *self.ignore):
            if left >= right or top >= bottom:
                raise ValueError(
                    "a region is left,top,right,bottom, with left < right and top < bottom"
                )
        if self.quick and self.full_decode:
            raise ValueError("quick and full_decode are opposites: drop one")
        if self.end_s is not None and self.end_s <= self.start_s:
            raise ValueError("end_s must be later than start_s")
        for zone in (self.timezone, self.name_timezone):
            if zone is not None:
                clock.check_zone(zone)
        if self.name_time is not None:
            name_pattern.check(self.name_time)

    @property
    def clock_settings(self) -> tuple[str | None, str | None, str | None, float]:
        return self.name_time, self.timezone, self.name_timezone, self.clock_offset_s

    @property
    def window(self) -> tuple[float, float]:
        return self.start_s, float("inf") if self.end_s is None else self.end_s


class ExportSettings(Settings, frozen=True, kw_only=True):
    sheet: Annotated[bool, _about("Write a contact sheet per video.")] = False
    chapters: Annotated[bool, _about("Write WebVTT chapters per video.")] = False
    recap: Annotated[
        Literal["video", "day"] | None,
        _about("Write a recap of the seconds around each key-frame, per video or camera and day."),
    ] = None


class ClusterSettings(Settings, frozen=True, kw_only=True):
    workers: Annotated[
        Annotated[int, Meta(ge=1, le=1024)] | None,
        _about("Workers of the local cluster. By default, the usable cores."),
    ] = None
    scheduler: Annotated[str | None, _about("Address of a running Dask scheduler.")] = None
    dashboard: Annotated[
        str | None, _about("Serve the local cluster's dashboard here, such as 127.0.0.1:8787.")
    ] = None
    timeout_s: Annotated[
        float,
        Meta(gt=0, le=86400),
        _about("How long to wait for a stalled decoder, or a first worker."),
    ] = 60.0

    def __post_init__(self) -> None:
        if self.scheduler and (self.workers or self.dashboard):
            raise ValueError(
                "workers and dashboard describe a local cluster: drop them or scheduler"
            )


class ActionSettings(Settings, frozen=True, kw_only=True):
    variant: Annotated[
        Literal["default", "saliency", "tuned", "plain"],
        _about("The classifier: ours, the paper's with saliency, or its plain SVM, tuned or not."),
    ] = "default"
    trees: Annotated[int, Meta(ge=1, le=64), _about("Trees in the vocabulary.")] = 10
    leaves: Annotated[int, Meta(ge=2, le=256), _about("Leaves of each tree.")] = 32
    seed: Seed = 0


class VisionSettings(Settings, frozen=True, kw_only=True):
    vision: Annotated[bool, _about("Use pretrained networks. It needs the vision extra.")] = False
    detector: Annotated[
        str, _about("The object detector: a name on the model hub, or a folder.")
    ] = DETECTOR
    embedder: Annotated[str, _about("The vision transformer, named the same way.")] = EMBEDDER

    def __post_init__(self) -> None:
        if not self.vision and (self.detector, self.embedder) != (DETECTOR, EMBEDDER):
            raise ValueError("detector and embedder have no effect without vision: add it")


class SearchSettings(Settings, frozen=True, kw_only=True):
    threshold: Annotated[
        float, Meta(ge=-0.5, le=10), _about("The score that a hit must pass. Higher gives fewer.")
    ] = 0.0


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    known = list(known)
    close = difflib.get_close_matches(name, known, 1)
    remedy = f"did you mean '{close[0]}'?" if close else f"choose from {', '.join(known)}"
    return f"unknown {kind} '{name}': {remedy}"


def check_keys(values: Iterable[str], known: Iterable[str], where: str = "") -> None:
    known = list(known)
    for key in values:
        if key not in known:
            raise KeyreelError(f"{where}{unknown('setting', key, known)}")


def build[S: Struct](kind: type[S], values: Mapping[str, Any], where: str = "") -> S:
    """Checked settings from plain values; `where` opens any message."""
    check_keys(values, kind.__struct_fields__, where)
    for name in (name for name in OFFSETS if isinstance(values.get(name), str)):
        try:
            values = {**values, name: clock.seconds_in(values[name])}
        except ValueError as error:
            raise KeyreelError(f"{where}{name} = {values[name]!r} {error}") from None
    try:
        plain = msgspec.to_builtins(dict(values), enc_hook=_plain, builtin_types=(bytes,))
        return msgspec.convert(plain, kind)
    except (msgspec.ValidationError, TypeError) as error:
        problem, _, place = str(error).partition(" - at `$.")
        name = re.split(r"[\[.`]", place)[0]
        subject = f"{name} = {values[name]!r}: " if name in values else ""
        if name in ("include", "ignore") and kind is CameraSettings:
            if "array" in problem:
                problem = "give a list of regions: [[left, top, right, bottom]]"
            elif "float" in problem:
                problem = (
                    "a region's sides are shares of the picture, from 0 to 1. "
                    "Divide pixels by the picture's width and height"
                )
        raise KeyreelError(f"{where}{subject}{problem}") from None


def _plain(value: Any) -> object:
    """NumPy numbers and paths, as callers from Python pass them."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def share_out(values: Mapping[str, Any], *kinds: type[Settings]) -> list[Any]:
    """One settings object of each kind, from keyword arguments that mix them."""
    check_keys(values, (name for kind in kinds for name in kind.__struct_fields__))
    return [
        build(kind, {name: values[name] for name in kind.__struct_fields__ if name in values})
        for kind in kinds
    ]
