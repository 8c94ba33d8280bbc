"""Rendering pages, chapters and notebook views from templates. Users' text is always escaped."""

import functools
import html
import math
import posixpath
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import quote, unquote

import jinja2
import msgspec

from keyreel.core import files
from keyreel.core.captions import Caption
from keyreel.core.clock import offset_text
from keyreel.core.fingerprint import fingerprint
from keyreel.core.records import LABELS, Recording
from keyreel.review import words
from keyreel.review.cards import is_quiet
from keyreel.review.days import Mark, flaws_and_hits
from keyreel.review.moments import Moment

ASSETS = Path(__file__).parent / "assets"
TEMPLATES = Path(__file__).parent / "templates"
_DATA_LAYOUT = 1  # of data/*.js and `_viewer_data`; raise it with any change to them
_LEAD_S = 1.0


def day_page(camera: str, date: str) -> str:
    return f"days/{files.slug(f'{camera} {date}')}.html"


def action_page(action: str) -> str:
    return f"actions/{files.slug(action)}.html"


@functools.cache
def design() -> str:
    """Changes with any template, and with the layout of the data that scripts read."""
    return fingerprint(_DATA_LAYOUT, [path.read_bytes() for path in sorted(TEMPLATES.iterdir())])


def outdated_assets(out: str) -> dict[str, bytes]:
    """The scripts and styles that an output lacks or has otherwise, by their paths there."""
    wanted = {f"{out}/assets/{path.name}": path.read_bytes() for path in ASSETS.iterdir()}
    return {path: content for path, content in wanted.items() if files.read(path) != content}


def _relative_link(path: str, out: str) -> str:
    """From OUT to a video, if one server can have both."""
    if files.is_remote(path) != files.is_remote(out):
        return ""
    if files.is_remote(path):
        return (
            quote(posixpath.relpath(path[4:], out[4:]))
            if out.split("/")[2] == path.split("/")[2]
            else ""
        )
    return quote(files.relative(path, out) or "")


def _file_url(path: str) -> str:
    return "" if files.is_remote(path) or not path else files.as_url(path)


def _viewer_data(moment: Moment, out: str) -> str:
    """What the larger view needs. Play begins just before an event or a hit, and at a key-frame."""
    result, path = moment.recording, moment.recording.playable_path
    from_s = moment.time_s if moment.kind == "frame" else max(0, moment.start_s - _LEAD_S)
    values = {
        "recording": result.id,
        "camera": result.camera,
        "action": moment.action,
        "box": moment.box,
        "start": moment.start_s,
        "end": moment.end_s,
        "from": round(from_s, 3),
        "offset": offset_text(from_s),
        "path": path,
        "relative": path and _relative_link(path, out),
        "url": _file_url(path),
        "origin": result.origin_s,
        "duration": result.duration_s,
        **{name: getattr(result, name) for name in ("size", "codec", "bytes")},
    }
    return msgspec.json.encode(values).decode()


def _area(values: Sequence[int]) -> str:
    """An SVG path for steps from 0 to 99, in a box of 1000 by 100."""
    changes = [
        (at, value) for at, value in enumerate(values) if value != (values[at - 1] if at else 0)
    ]
    return (
        "M0 100"
        + "".join(
            f"H{1000 * at / len(values):.0f}V{100 - max(value, 6 * bool(value))}"
            for at, value in changes
        )
        + "H1000V100Z"
    )


def _video_marks(result: Recording) -> list[Mark]:
    stretches = [("stretch", "Stretch", (each.start_s, each.end_s)) for each in result.keyframes]
    return [
        Mark(
            kind,
            start / (result.duration_s or 1),
            end / (result.duration_s or 1),
            f"{label} {offset_text(start)}–{offset_text(end)}",
        )
        for kind, label, (start, end) in (*stretches, *flaws_and_hits(result))
    ]


def _heights(values: Sequence[float]) -> list[float]:
    """Bar heights from 2 to 100 on a logarithmic scale."""
    low, high = math.log(values[-1]), math.log(values[0])
    return [2 + 98 * (math.log(value) - low) / (high - low or 1) for value in values]


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
    )
    environment.globals.update(
        words=words,
        offset=offset_text,
        day_page=day_page,
        action_page=action_page,
        caption=Caption.of,
        viewer_data=_viewer_data,
        home=lambda out: unquote(_file_url(out)).removeprefix("file://") + "/",
        labels=LABELS,
        is_quiet=is_quiet,
        area=_area,
        video_marks=_video_marks,
        heights=_heights,
    )
    return environment


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


def figure_maker(out: str) -> Callable[[Moment], str]:
    """For the overview."""
    macro = getattr(_environment().get_template("parts.html").module, "figure")  # noqa: B009
    return lambda moment: str(macro(moment, "", out))


def chapters(result: Recording) -> str:
    """WebVTT, one chapter for each key-frame's stretch."""

    def stamp(seconds: float) -> str:
        minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
        return f"{minutes // 60:02d}:{minutes % 60:02d}:{milliseconds / 1000:06.3f}"

    cues = ["WEBVTT"]
    for number, each in enumerate(result.keyframes, 1):
        actions = sorted(
            {
                action
                for action, hit in result.hits
                if hit.start_s < each.end_s and hit.end_s > each.start_s
            }
        )
        title = " ".join(
            f"{words.when(result, each.time_s)} {', '.join(actions) or f'Key-frame {number}'}".split()
        )
        cues.append(
            f"{number}\n{stamp(each.start_s)} --> {stamp(max(each.end_s, each.start_s + 0.001))}\n"
            f"{html.escape(title, quote=False)}"
        )
    return "\n\n".join(cues) + "\n"
