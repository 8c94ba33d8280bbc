"""`keyreel forget`."""

import os
import subprocess
import sys

import pytest

import keyreel
from helpers import cli, stamps, table
from keeping import film, shown


@pytest.fixture
def out(tmp_path):
    return tmp_path / "review"


def test_forget_takes_what_lies_within_a_camera_and_times(tmp_path, out):
    names = [
        "door/20260504_235950",
        "door/20260504_235958",
        "door/20260505_080000",
        "yard/20260504_120000",
    ]
    for seed, name in enumerate(names):
        film(tmp_path / f"in/{name}.mp4", seed)
    keyreel.summarize(tmp_path / "in", out, name_time="%Y%m%d_%H%M%S", recap="day", sheet=True)
    before, when = stamps(out), ["--camera", "door", "--to", "2026-05-05"]
    assert cli("forget", out, *when, "--dry-run").stdout.splitlines()[1:] == [f"  {names[0]}.mp4"]
    assert stamps(out) == before
    assert cli("forget", out, *when).stdout.startswith("Forgot 1 recording")
    assert not list(out.rglob("*235950*")) and len(shown(out)) == 3
    assert keyreel.forget(out, from_="2026-05-05 08:00") == [f"{names[2]}.mp4"]
    for arguments, message in {
        ("--camera", "dor"): "did you mean 'door'",
        ("--from", "24/05/2026"): "Write 2026-05-24 18:00",
        ("--from", "2026-05-04", "--to", "2026-05-04"): "give the next day",
    }.items():
        assert message in cli("forget", out, *arguments, status=2).stderr
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"\n")
    asked = subprocess.run(
        [sys.executable, "-m", "keyreel", "forget", out],
        stdin=terminal,
        capture_output=True,
        text=True,
    )
    assert "all 2 recordings" in asked.stdout and asked.returncode == 1
    assert len(keyreel.forget(out)) == 2 and table(out / "videos.csv") == []
    assert [
        path
        for folder in ("stills", "videos", "days", "recaps", "sheets")
        for path in out.glob(f"{folder}/*")
    ] == []
    assert len(list(tmp_path.glob("in/*/*"))) == 4
