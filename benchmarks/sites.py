"""Outputs with long histories. Their recordings are copies of real ones whose footage is gone."""

import random
import sys
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from pathlib import Path

from msgspec.structs import replace

import keyreel
import material
from keyreel.api.output import Output, write_to
from keyreel.core.fingerprint import fingerprint
from keyreel.core.records import Recording, event_id
from measuring import ROOT

sys.path.append(str(ROOT / "tests"))
import nights

WORKFLOW = 'out = "review"\nsettle_s = 0\n[sources.site]\npath = "footage"\n[camera]\nname_time = "%Y%m%d_%H%M%S"\n'
CAMERAS = 50


def record(out: Path, recordings: Iterable[Recording]) -> None:
    def fill(output: Output) -> None:
        for each in recordings:
            output.catalog.put(each, is_shown=False)
            output.catalog.touch_day(each.camera, each.day)
        output.publish([], [], None)

    write_to(str(out), None, "fill", fill)


def copy_of(real: Recording, camera: str, began: datetime, **changes: object) -> Recording:
    name = f"{camera}/{began:%Y%m%d_%H%M%S}.mp4"
    key, real = fingerprint(name), replace(real, **changes)
    events = tuple(replace(each, id=event_id(key, each.frame)) for each in real.events)
    names = {"id": key, "video": name, "camera": camera, "path": f"/footage/{name}"}
    return replace(
        real, **names, file="gone", started=began, summary=replace(real.summary, events=events)
    )


def with_history(count: int) -> Path:
    """Recordings of five minutes from 50 cameras. Every third has an event."""

    def copies(real: Recording) -> Iterator[Recording]:
        chance, (seen, *_) = random.Random(0), real.events
        routine = (nights.recording_of(datetime.min, chance).events[0] for _ in range(997))
        summaries = [
            replace(real.summary, events=(replace(seen, track=e.track, box=e.box, look=e.look),))
            for e in routine
        ]
        quiet = replace(real.summary, events=(), keyframes=())
        for number in range(count):
            yield copy_of(
                real,
                f"site/camera{number % CAMERAS:02d}",
                datetime(2026, 1, 1) + timedelta(minutes=5 * (number // CAMERAS)),
                duration_s=300.0,
                summary=quiet if number % 3 else summaries[number % 997],
            )

    def make(folder: Path) -> None:
        material.copies(material.short_clip(), 40, folder / "footage")
        (folder / "nightly.toml").write_text(WORKFLOW)
        record(folder / "review", copies(keyreel.run(folder / "nightly.toml").results[0]))

    return material.once(f"site-{count}", make)
