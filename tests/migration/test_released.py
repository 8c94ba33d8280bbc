"""What a release wrote, every later one must open. Never regenerate the files under released/."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys

import pytest

import keyreel
from helpers import ROOT, cli, stamps, table
from keyreel.review import marks
from keyreel.sources import labels

RELEASED = ROOT / "tests/released/format-1"
NIGHTLY = ROOT / "tests/released/format-1-nightly"
FORMAT_2 = ROOT / "tests/released/format-2"
TABLES = ("videos", "keyframes", "actions", "hits")


@pytest.fixture
def out(tmp_path):
    return shutil.copytree(RELEASED / "out", tmp_path / "out")


@pytest.fixture
def site(tmp_path):
    shutil.copy(RELEASED / "box.model", shutil.copytree(NIGHTLY, tmp_path / "site"))
    return tmp_path / "site"


def test_its_results_and_store_open_whole(out):
    before, results = stamps(out), keyreel.open(out)
    assert results.videos[["video", "status", "duration_s", "keyframes"]].values.tolist() == [
        ["box.mp4", "ok", 6.0, 1]
    ]
    assert results.hits.action.tolist() == ["box"]
    assert results.features("box.mp4").features.shape == (30, 1536)
    assert results.features("box.mp4", "points").descriptors.shape == (150, 32, 162)
    assert results.saliency("box.mp4").max() > 0
    assert "On record: 1 video" in cli("status", out).stdout
    assert stamps(out) == before


def test_its_model_finds_what_it_found(out, tmp_path):
    found = keyreel.actions.search(
        RELEASED / "box.model", RELEASED / "box.mp4", tmp_path / "again"
    ).hits
    columns = ["start_s", "end_s", "score"]
    assert found[columns].values == pytest.approx(keyreel.open(out).hits[columns].values, abs=0.25)


def assert_carried_over(out):
    for name in TABLES:
        old, new = table(NIGHTLY / f"review/{name}.csv"), table(out / f"{name}.csv")
        assert [{column: row[column] for column in old[0]} for row in new] == old
    for pattern in ("stills/*/*", "recaps/*", "chapters/*", "store/*/**/*"):
        for path in stamps(NIGHTLY / "review", pattern):
            assert (out / path).read_bytes() == (NIGHTLY / "review" / path).read_bytes()
    results, page = keyreel.open(out), (out / "index.html").read_text()
    assert results.videos.camera.tolist() == ["site/door"] * 2 + ["site/yard"] * 2
    assert results.events.image.tolist() == results.keyframes.image.tolist()
    assert results.features("site/yard/20260504_230000.mp4").sizes["frame"] == 20
    assert (
        all(each.name in page for each in out.glob("recaps/*"))
        and len(list(out.glob("days/site*"))) == 3
    )
    assert not list(out.glob("*.edited-*")) and not list(out.glob("ledger/*.shard.json"))


def test_an_output_whose_footage_is_gone_is_migrated_whole(site):
    shutil.rmtree(site / "footage")
    assert "Source site" in cli("run", site / "nightly.toml", status=1).stderr
    assert_carried_over(site / "review")
    assert (
        json.loads((site / "review/ledger/catalog.json").read_text())["format"] == 2
    )  # 0.1.0 refuses that


def test_footage_that_is_still_there_is_the_same_recording_though_moved_and_touched(site):
    before = keyreel.open(site / "review")
    ids, hits = before.videos.recording.tolist(), len(before.hits)
    for video in site.glob("footage/door/*/*"):
        os.utime(video, (1.7e9, 1.7e9))
    os.utime(
        site / "footage/yard/20260504_230000.mp4", (1777939300,) * 2
    )  # its packets are all alike
    after = keyreel.run(site / "nightly.toml")
    assert after.videos.recording.tolist()[:3] == ids[:3] and len(after.hits) == hits
    assert after.videos.status.tolist() == ["ok", "ok", "ok", "failed"]
    assert keyreel.run(site / "nightly.toml").new == []


def test_other_footage_under_a_migrated_name_is_another_recording(site):
    shutil.copy(RELEASED / "box.mp4", site / "footage/door/2026-05-04/20260504_235950.mp4")
    old = keyreel.open(site / "review").results[0]
    after = keyreel.run(site / "nightly.toml")
    assert after[old.id].summary == old.summary and after[old.video].id != old.id


KILLED_AT = """
import os, sys, keyreel
left = [int(sys.argv[1])]
def mortal(function):
    def run(*arguments):
        left[0] -= 1
        return function(*arguments) if left[0] >= 0 else os._exit(9)
    return run
os.replace, os.remove = mortal(os.replace), mortal(os.remove)
keyreel.run("nightly.toml")
"""


@pytest.mark.parametrize("step", [4, pytest.param(1, marks=pytest.mark.slow)])
def test_a_migration_that_is_killed_at_any_write_loses_nothing(site, tmp_path, step):
    shutil.rmtree(site / "footage")
    for writes in range(0, 200, step):
        copy = shutil.copytree(site, tmp_path / f"{writes}")
        if subprocess.run([sys.executable, "-c", KILLED_AT, str(writes)], cwd=copy).returncode == 0:
            break
        assert len(keyreel.open(copy / "review").keyframes) == 3
        keyreel.run(copy / "nightly.toml")
        assert_carried_over(copy / "review")
    assert 20 < writes < 200 - step


def test_a_damaged_shard_is_named_and_the_rest_is_carried_over(site):
    shutil.rmtree(site / "footage")
    (shard := next(site.glob("review/ledger/site_yard*"))).write_text("[")
    (site / "review/ledger/catalog.json").write_text("{")
    results = keyreel.run(site / "nightly.toml")
    assert (
        f"{shard} was damaged" in results.notices[0] and len(results.videos) == 2 and shard.exists()
    )
    assert [len(table(each)) for each in site.glob("review/videos.edited-*")] == [4]


@pytest.mark.parametrize(
    "part", ["store/zarr.json", "ledger/catalog.json", "catalog/catalog.sqlite"]
)
def test_a_newer_format_is_refused_with_both_versions(out, part):
    if part.endswith(".json"):
        (out / part).write_text((out / part).read_text().replace('"format":1', '"format":3'))
    else:
        keyreel.forget(out, to="2000-01-01")
        sqlite3.connect(out / part).execute("PRAGMA user_version = 3").connection.close()
    with pytest.raises(keyreel.KeyreelError, match=r"store format 3, .* up to 2"):
        keyreel.summarize(RELEASED / "box.mp4", out)


def test_format_2_opens_whole_and_answers_without_its_footage(tmp_path):
    site = shutil.copytree(FORMAT_2, tmp_path / "site")
    out, before = site / "review", stamps(site)
    results = keyreel.open(out)
    assert results.videos.camera.tolist() == ["site/door"] * 2 + ["site/yard"] * 2
    rows = [results.features(each).sizes["frame"] for each in results.videos.video[:3]]
    assert rows == [30, 30, 20] and (out / f"store/{results.videos.store[2]}.zip").is_file()
    found = keyreel.events(out, region=(0, 0, 1, 1))
    assert [row["event"] for row in found] == [row["event"] for row in table(out / "events.csv")]
    assert keyreel.events(out, like=found[0]["event"]) and len(found) == 3
    assert keyreel.changes(out, camera="site/yard", region=(0, 0, 1, 1)) == []
    assert [mark.starred for mark in marks.read(str(out)).values()] == [True]
    assert [each.labels for each in labels.read(out)] == [{"box"}]
    assert stamps(site) == before
    for path in out.glob("*.csv"):
        path.unlink()
    keyreel.run(site / "nightly.toml")
    for name in (*TABLES, "events"):
        old, new = table(FORMAT_2 / f"review/{name}.csv"), table(out / f"{name}.csv")
        assert [{column: row[column] for column in old[0]} for row in new] == old


def test_a_model_of_format_2_finds_what_it_found(tmp_path):
    found = keyreel.actions.search(FORMAT_2 / "box.model", NIGHTLY / "footage/door", tmp_path).hits
    columns = ["start_s", "end_s", "score"]
    before = keyreel.open(FORMAT_2 / "review").hits
    assert found[columns].values == pytest.approx(before[columns].values, abs=0.25)
    assert len(found) == 3
