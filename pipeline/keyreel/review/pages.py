"""Rendering pages, chapters and notebook views from templates. Users' text is always escaped."""

import functools
import html
import math
import os
import posixpath
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import jinja2

from keyreel.core import files
from keyreel.core.clock import offset_text
from keyreel.core.records import Recording, thumbnail_of
from keyreel.review import words
from keyreel.review.cards import is_quiet
from keyreel.review.days import Mark, flaws_and_hits

ASSETS = Path(__file__).parent / "assets"
TEMPLATES = Path(__file__).parent / "templates"


def day_page(camera: str, date: str) -> str:
    return f"days/{files.slug(f'{camera} {date}')}.html"


def action_page(action: str) -> str:
    return f"actions/{files.slug(action)}.html"


def source_links(result: Recording, out: str) -> str:
    """Addresses at which a browser may find the video: relative to OUT, then on this disk."""
    if not result.playable_path:
        return ""
    if files.is_remote(result.path):
        same_bucket = files.is_remote(out) and out.split("/")[2] == result.path.split("/")[2]
        return quote(posixpath.relpath(result.path[4:], out[4:])) if same_bucket else ""
    relative = "" if files.is_remote(out) else quote(os.path.relpath(result.path, out))
    return f"{relative} file://{quote(result.path)}".strip()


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
        thumbnail=thumbnail_of,
        day_page=day_page,
        action_page=action_page,
        source_links=source_links,
        is_quiet=is_quiet,
        area=_area,
        video_marks=_video_marks,
        heights=_heights,
    )
    return environment


def load_templates() -> None:
    """Compiling them takes a tenth of a second, which can be spent while workers are busy."""
    for name in _environment().list_templates():
        _environment().get_template(name)


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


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
