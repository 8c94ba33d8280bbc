"""What a release wrote, every later one must open. Never regenerate the files under released/."""

import json
import shutil

import pytest

import keyreel
from helpers import ROOT, stamps

RELEASED = ROOT / "tests/released/format-1"


@pytest.fixture
def out(tmp_path):
    return shutil.copytree(RELEASED / "out", tmp_path / "out")


def test_its_results_and_store_open_whole(out):
    results = keyreel.open(out)
    assert results.videos[["video", "status", "duration_s", "keyframes"]].values.tolist() == [
        ["box.mp4", "ok", 6.0, 1]
    ]
    assert results.hits.action.tolist() == ["box"]
    assert results.features("box.mp4").features.shape == (30, 1536)
    assert results.features("box.mp4", "points").descriptors.shape == (150, 32, 162)
    assert results.saliency("box.mp4").max() > 0
    assert stamps(out).keys() == stamps(RELEASED / "out").keys()


def test_its_model_finds_what_it_found(out, tmp_path):
    found = keyreel.actions.search(
        RELEASED / "box.model", RELEASED / "box.mp4", tmp_path / "again"
    ).hits
    columns = ["start_s", "end_s", "score"]
    assert found[columns].values == pytest.approx(keyreel.open(out).hits[columns].values, abs=0.25)


@pytest.mark.parametrize("part", ["store/zarr.json", "ledger/catalog.json"])
def test_a_newer_format_is_refused_with_both_versions(out, part):
    (out / part).write_text((out / part).read_text().replace('"format":1', '"format":2'))
    assert json.loads((out / part).read_text())
    with pytest.raises(keyreel.KeyreelError, match=r"store format 2, .* up to 1"):
        keyreel.summarize(RELEASED / "box.mp4", out)
