"""Each comparison method on data with a planted answer."""

import itertools
import json

import numpy as np
import pytest

import keyreel
from helpers import cli
from keyreel.core.settings import METHODS
from keyreel.stages.keyframes import genetic, kmeans, rpca, salient_local, sparse

RANDOM = np.random.default_rng(0)


def test_local_saliency_marks_a_frame_unlike_its_neighbours_not_one_unlike_the_whole():
    features = np.r_[np.zeros((300, 4)), np.full((300, 4), 3.0)]
    features[100] = 3  # common in the video, but not there
    found = salient_local.saliency(features)
    distances = np.linalg.norm(features[:, None] - features, axis=2)
    weights = 1 / (1 + np.abs(np.arange(600)[:, None] - np.arange(600)))
    brute = (distances * weights).sum(axis=1) / weights.sum(axis=1)
    np.testing.assert_allclose(found, (brute - brute.min()) / np.ptp(brute), atol=1e-6)
    assert found.argmax() == 100 and found[500] < 0.2


def test_the_genetic_search_reaches_the_optimum_of_an_exhaustive_one():
    features = np.random.default_rng(1).normal(size=(40, 12)) * 0.7 ** np.arange(12)

    def error(rows):
        chosen = features[list(rows)]
        return np.linalg.norm(features - features @ np.linalg.pinv(chosen) @ chosen)

    assert tuple(genetic.choose(features, 3, 0)) == min(
        itertools.combinations(range(40), 3), key=error
    )


def test_kmeans_picks_the_frame_at_each_clusters_centre():
    centres = 20 * np.eye(3, 6)
    spokes = np.r_[np.eye(6), -np.eye(6)]
    features = np.concatenate(
        [
            centre + np.insert(spokes, place, 0, axis=0)
            for centre, place in zip(centres, (2, 7, 11), strict=True)
        ]
    )
    assert kmeans.choose(features, 3, 0).tolist() == [2, 20, 37]


def test_sparse_reconstruction_goes_by_percentage_and_stops_when_all_is_explained():
    features = RANDOM.random((80, 2)) @ np.eye(2, 9) + 0.1 * np.eye(1, 9)
    features[10], features[55] = (
        9 * np.eye(1, 9),
        0.01 * np.eye(1, 9, 5),
    )  # the farthest, and a faint new direction
    chosen = sparse.choose(features, 2, 0).tolist()
    assert chosen == [10, 55]
    assert len(sparse.choose(features, 7, 0)) == 3


def test_robust_pca_recovers_both_parts_and_picks_the_frames_with_foreground():
    low = RANDOM.normal(size=(120, 2)) @ RANDOM.normal(size=(2, 100)) * 0.1 + 5
    planted = np.zeros(low.shape)
    for frame in (15, 60, 100):
        planted[frame, RANDOM.permutation(100)[:10]] = 8
    found_low, found_sparse = rpca.separate(low + planted)
    np.testing.assert_allclose(found_low, low, atol=0.02)
    np.testing.assert_allclose(found_sparse, planted, atol=0.02)
    assert rpca.choose(low + planted, 3, 0).tolist() == [15, 60, 100]


def test_every_method_runs_on_video_and_on_a_black_matrix(clip, tmp_path):
    np.save(tmp_path / "black.npy", np.zeros((30, 5)))
    for method in METHODS:
        results = keyreel.summarize(
            [clip, tmp_path / "black.npy"], tmp_path / "out", method=method, k=4
        )
        assert results.videos.keyframes.tolist() == [4, 4], (
            method,
            results.videos.message.tolist(),
        )


def test_a_method_that_cannot_scale_refuses_and_names_one_that_can(tmp_path):
    np.save(tmp_path / "long.npy", RANDOM.random((7000, 3)))
    (result,) = keyreel.summarize(
        tmp_path / "long.npy", tmp_path / "out", method="genetic", k=3
    ).results
    assert (
        result.status == "failed"
        and "at most 6,000 rows" in result.message
        and "salient-svd" in result.message
    )


def test_evaluate_prints_both_tables_and_json(tmp_path):
    owner = np.repeat(np.arange(3), [10, 20, 120])
    features = np.eye(3, 8)[owner] + RANDOM.normal(0, 0.01, (150, 8))
    np.save(tmp_path / "m.npy", features)
    (tmp_path / "s.csv").write_text(
        "video,start_s,end_s,label\nm.npy,0,0.4,a\nm.npy,0.4,1.2,b\nm.npy,1.2,6,c\n"
    )
    done = cli("evaluate", "s.csv", "--method", "all", "--sweep-alpha", "--json", cwd=tmp_path)
    found = json.loads(done.stdout)["methods"]
    assert len(found) == len(METHODS) + 2 * 4 and done.stderr == ""
    assert [found[name]["ir"] for name in ("events", "kmeans", "salient-svd alpha=0.25")] == [
        100
    ] * 3
    even = features[[25, 75, 125]]
    assert found["uniform"]["ir"] == pytest.approx(200 / 3, abs=0.01)
    error = np.linalg.norm(features - features @ np.linalg.pinv(even) @ even) / np.linalg.norm(
        features
    )
    assert found["uniform"]["reconstruction_error"] == pytest.approx(error, abs=1e-3)
    printed = cli("evaluate", "s.csv", cwd=tmp_path).stdout
    assert all(
        word in printed
        for word in ("Independence Ratio", "m.npy", "mean", "ms a frame", "uniform", "random")
    )


def test_evaluate_keeps_namesakes_apart_and_refuses_segments_past_the_end(tmp_path):
    np.save(tmp_path / "m.npy", RANDOM.random((50, 4)))
    (labels := tmp_path / "s.csv").write_text(
        "video,start_s,end_s,label\nm.npy,0,1,a\nm.npy,1,2,b\n"
    )
    found = keyreel.evaluate(
        labels, [lambda *_: [0, 1], lambda *_: [0, 40]], store=tmp_path / "store"
    )
    assert [each["ir"] for each in found["methods"].values()][:2] == [50, 100]
    labels.write_text("video,start_s,end_s,label\nm.npy,0,25,a\nm.npy,25,50,b\n")
    with pytest.raises(
        keyreel.KeyreelError, match=r"line 2: the span 0 to 25 s lies outside m\.npy, which is 2 s"
    ):
        keyreel.evaluate(labels, store=tmp_path / "store")


def test_sparse_reconstruction_equals_a_least_squares_search(shared):
    """It scores below `random` here, so it is held to its definition on the same data."""
    features = np.load(shared / "matrices/mad_01_01.npy").astype(float)
    chosen = [np.linalg.norm(features - features.mean(axis=0), axis=1).argmax()]
    while len(chosen) < 10:
        rebuilt = features @ np.linalg.pinv(features[chosen]) @ features[chosen]
        chosen.append((np.linalg.norm(rebuilt, axis=1) / np.linalg.norm(features, axis=1)).argmin())
    assert sparse.choose(features, 10, 0).tolist() == sorted(chosen)
