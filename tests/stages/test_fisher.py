from importlib.util import find_spec

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.mixture import GaussianMixture

import keyreel
from footage import crossing, scene, write_video
from helpers import need, stamps
from keyreel.core.picture import Picture
from keyreel.stages.fisher import moments
from keyreel.stages.fisher.descriptor import LocalDescriptors
from keyreel.stages.fisher.encoding import Mixture


@given(st.integers(0, 10**6))
def test_fisher_vectors_agree_with_scikit_image(seed):
    need(find_spec("skimage"), "scikit-image")
    from skimage.feature import fisher_vector

    random = np.random.default_rng(seed)
    fitted = GaussianMixture(
        3, covariance_type="diag", init_params="random_from_data", tol=1, random_state=0
    ).fit(random.normal(size=(90, 5)))
    descriptors = random.normal(0.3, 1.2, (20, 5))
    # scikit-image puts three weight terms first, and negates the variance block.
    expected = fisher_vector(descriptors, fitted)[3:] * np.repeat([1, -1], 15)
    expected = np.sign(expected) * np.sqrt(np.abs(expected))
    mixture = Mixture(fitted.weights_, fitted.means_, fitted.covariances_)
    in_parts = mixture.statistics(descriptors[:7]) + mixture.statistics(descriptors[7:])
    np.testing.assert_allclose(
        mixture.vector(in_parts), expected / np.linalg.norm(expected), atol=1e-5
    )
    assert not mixture.vector(mixture.statistics(descriptors[:0])).any()


def trajectories_in(frames):
    local = LocalDescriptors(frames[0].shape[::-1], ["trajectories"])
    return np.vstack([local.push(Picture((frame,) * 3))["trajectories"] for frame in frames])


def test_trajectories_match_the_original(shared):
    with av.open(str(shared / "reference/trajectories/person01_boxing_d1_uncomp.avi")) as video:
        ours = trajectories_in([frame.to_ndarray(format="gray") for frame in video.decode(video=0)])
    theirs = np.loadtxt(shared / "reference/trajectories/person01_boxing_d1.gz")[:, 10:]
    assert 1 / 1.5 <= len(ours) / len(theirs) <= 1.5
    for part in (slice(30, 126), slice(126, 234), slice(234, 426)):
        first, second = ours[:, part].mean(axis=0), theirs[:, part].mean(axis=0)
        assert first @ second / np.linalg.norm(first) / np.linalg.norm(second) >= 0.9


def test_a_panning_camera_makes_no_trajectories_but_what_moves_against_it_does():
    random = np.random.default_rng(0)
    ground, patch = (
        cv2.normalize(
            cv2.GaussianBlur(random.random(shape), (0, 0), 1.5),
            None,
            0,
            255,
            cv2.NORM_MINMAX,
            cv2.CV_8U,
        )
        for shape in ((120, 220), (30, 30))
    )
    frames = [ground[:, 2 * t : 2 * t + 160].copy() for t in range(20)]
    panning = len(trajectories_in(frames))
    for t, frame in enumerate(frames):
        frame[10 + 2 * t : 40 + 2 * t, 60:90] = patch
    found = trajectories_in(frames)
    assert len(found) > 20 + 5 * panning
    assert np.median(found[:, :30].reshape(-1, 15, 2).sum(axis=1), axis=0) == pytest.approx(
        [0.707, 0.707], abs=0.1
    )


def test_local_moments_are_the_moments():
    rgb = scene(moments.SIZE)
    found = moments.describe(rgb, np.zeros(moments.SIZE[::-1], np.float32))
    block = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)[:32, 48:] / 255
    shape = [
        np.arcsinh(stats.skew(block, None)) / 4,
        np.arcsinh(stats.kurtosis(block, None, fisher=False)) / 4,
    ]
    assert found.shape == (85, 72)
    assert found[2, :5] == pytest.approx(
        [block.mean(), block.std(), *shape, block.mean(axis=1).std()], abs=0.01
    )


@pytest.mark.slow
def test_fisher_features_stream_into_the_store_and_their_mixtures_stay_frozen(tmp_path):
    write_video(tmp_path / "in/a.mp4", crossing([(0.5, 2.5)], 3, (160, 120), (0.2, 0.4), 0.5))
    options = {"features": "fisher", "method": "salient-svd", "k": 3}
    first = (
        keyreel.summarize(tmp_path / "in", tmp_path / "out", **options)
        .features("a.mp4", "fisher")
        .features.values
    )
    assert first.shape == (75, 17_568)
    assert [
        np.linalg.norm(part) for part in np.split(first[35], [6816, 6816 + 6144])
    ] == pytest.approx([1, 1, 1])
    mixtures = stamps(tmp_path, "out/store/mixture-*/**/*")
    write_video(tmp_path / "in/black.mp4", [np.zeros((120, 160, 3), np.uint8)] * 20)
    later = keyreel.summarize(tmp_path / "in", tmp_path / "out", **options)
    assert later.videos.keyframes.tolist() == [3, 3]
    assert not later.features("black.mp4", "fisher").features.values[:, : 6816 + 6144].any()
    assert stamps(tmp_path, "out/store/mixture-*/**/*") == mixtures != {}
    for name, part in (("sift", slice(6816, 12960)), ("moments", slice(12960, None))):
        alone = keyreel.summarize(
            tmp_path / "in/a.mp4", tmp_path / name, features=name, mixtures=tmp_path / "out/store"
        )
        np.testing.assert_allclose(
            alone.features("a.mp4", name).features, first[:, part], atol=1e-6
        )


def test_an_ignored_region_does_not_reach_the_papers_features(tmp_path):
    busy, empty = (
        crossing(events, 1.2, (160, 120), row=0.6, noise=0) for events in ([(0, 1.2)], [])
    )
    for name, images in (("busy", busy), ("empty", empty)):
        write_video(tmp_path / f"in/{name}.mkv", images, "ffv1", b_frames=0)
    for ignore, same in (([], False), ([(0, 0.5, 1, 1)], True)):
        found = keyreel.summarize(
            tmp_path / "in", tmp_path / "out", features="moments", ignore=ignore
        )
        one, other = (found.features(f"{name}.mkv", "moments") for name in ("busy", "empty"))
        assert one.features.equals(other.features) == same
