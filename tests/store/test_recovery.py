"""A damaged catalog is restored, or its loss is counted."""

import os
import shutil
import sqlite3

import pytest

import keyreel
from helpers import cli, stamps, write_workflow
from keeping import film, shown, statuses


@pytest.fixture
def out(tmp_path):
    return tmp_path / "review"


def damage(path, how):
    content = path.read_bytes()
    if how == "deleted":
        path.unlink()
    elif how == "silently":  # as bit rot does, with no change of size or time
        before = path.stat()
        path.write_bytes(content.replace(b"/0000", b"/0100"))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    else:
        path.write_bytes(
            {"emptied": b"", "cut": content[: len(content) // 2], "garbage": b"{" * 5000}[how]
        )


@pytest.mark.parametrize("how", ["deleted", "emptied", "cut", "garbage", "silently"])
def test_a_damaged_catalog_is_restored_from_its_copy(tmp_path, out, how):
    gone, _ = film(tmp_path / "footage/gone.mp4"), film(tmp_path / "footage/kept.mp4", 1)
    frames = keyreel.run(workflow := write_workflow(tmp_path)).results
    before = shown(out)
    gone.unlink()
    shutil.rmtree(out / "runs")
    damage(out / "catalog/catalog.sqlite", how)
    assert keyreel.open(out).results == frames
    (notice,) = keyreel.run(workflow).notices
    assert "restored from its copy" in notice and shown(out) == before
    damage(out / "catalog/copy.sqlite", "garbage")
    assert keyreel.run(workflow).notices == []
    damage(out / "catalog/catalog.sqlite", "garbage")
    assert len(keyreel.run(workflow).keyframes) == 2


@pytest.mark.parametrize(
    ("how", "account"), [("row", "recovered: 1; lost: 1"), ("folder", "recovered: 0; lost: 2")]
)
def test_with_both_copies_damaged_the_loss_is_counted_and_no_file_is_deleted(
    tmp_path, out, how, account
):
    gone, _ = film(tmp_path / "footage/gone.mp4"), film(tmp_path / "footage/kept.mp4", 1)
    keyreel.run(workflow := write_workflow(tmp_path))
    pictures, rows = stamps(out, "stills/*/*"), (out / "keyframes.csv").read_bytes()
    gone.unlink()
    for path in out.glob("catalog/*.sqlite"):
        with sqlite3.connect(path) as connection:
            connection.execute("UPDATE keyframes SET frame = 7 WHERE image LIKE '%gone%'")
        connection.close()
    if how == "folder":
        shutil.rmtree(out / "catalog")
    assert account in cli("run", workflow, status=1).stderr
    assert statuses(out) == [("site/kept.mp4", "ok", "1")] and stamps(out, "stills/*/*") == pictures
    assert [each.read_bytes() for each in out.glob("keyframes.edited-*")] == [rows]
