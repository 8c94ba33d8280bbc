"""Actions on real footage."""

import json

import numpy as np
import pytest

import keyreel
from helpers import cli, table


def test_room_reaches_its_floor(shared, tmp_path):
    found = json.loads(
        cli("actions", "evaluate", shared / "room/windows.csv", "--json", cwd=tmp_path).stdout
    )
    assert found["mean"]["default"]["mcc"] >= 0.37
    assert set(found["actions"]["walk"]["saliency"]["chosen"]) == {
        "C",
        "regime",
        "sigma_xy",
        "sigma_t",
    }
    assert found["actions"]["walk"]["prevalence"] == pytest.approx(71 / 157, abs=1e-3)


@pytest.mark.slow
def test_shuffled_labels_score_nothing(shared, tmp_path):
    windows = sorted(
        {(row["video"], row["start_s"], row["end_s"]) for row in table(shared / "room/windows.csv")}
    )
    chance = np.random.default_rng(0).random((len(windows), 4)) < 0.4
    rows = [
        f"{video},{start},{end},{f'a{n}' if has else ''}"
        for (video, start, end), row in zip(windows, chance, strict=True)
        for n, has in enumerate(row)
    ]
    for video in {video for video, _, _ in windows}:
        (tmp_path / video).symlink_to(shared / "room" / video)
    (tmp_path / "shuffled.csv").write_text("\n".join(["video,start_s,end_s,label", *rows]))
    means = keyreel.actions.evaluate(tmp_path / "shuffled.csv", store=tmp_path / "keyreel-store")[
        "mean"
    ]
    assert max(abs(each["mcc"]) for each in means.values()) < 0.1


@pytest.mark.slow
def test_hockey_reaches_its_floor(shared, tmp_path):
    assert (
        keyreel.actions.evaluate(shared / "hockey/labels.csv", store=tmp_path)["mean"]["default"][
            "mcc"
        ]
        >= 0.79
    )
