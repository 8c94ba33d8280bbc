import csv
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared" / "data"
BIN = Path(sys.executable).parent
KILLS = int(os.environ.get("KEYREEL_KILLS", 6))
"""Set it to 50 or more for the full run."""


def need(present, what):
    """Skip for a user who lacks something; in CI, fail."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def cli(*arguments, status=0, **options):
    done = subprocess.run(
        [BIN / "keyreel", *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=300,
        **options,
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def table(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def times_of(result):
    return [frame.time_s for frame in result.keyframes]


def assert_events(times, events, slack=0.0):
    """Every event holds a key-frame, and no key-frame lies outside them."""
    inside = [[start - slack <= time <= end + slack for time in times] for start, end in events]
    assert all(map(any, inside)), (times, events)
    assert all(any(row[place] for row in inside) for place in range(len(times))), (times, events)


def stamps(folder, pattern="**/*"):
    """When each file was last written."""
    return {
        str(path.relative_to(folder)): path.stat().st_mtime_ns
        for path in folder.glob(pattern)
        if path.is_file()
    }


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


def write_workflow(folder, text="", sources="footage"):
    path = folder / "nightly.toml"
    top, _, tables = text.partition("\n[")
    path.write_text(
        f'out = "review"\nsettle_s = 0\n{top}\n[sources.site]\npath = "{sources}"\n'
        + (f"[{tables}" if tables else "")
    )
    return path
