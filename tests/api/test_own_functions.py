"""Descriptors and methods that users pass from Python."""

import functools
import importlib
import os
import subprocess
import sys
import threading

import numpy as np
import pytest

import keyreel
from footage import EVENTS, copy_to, write_video
from helpers import assert_events, times_of


def test_a_descriptor_and_a_method_of_ones_own(clip, tmp_path):
    def darkness(rgb):
        return [(rgb.max(axis=2) < 40).mean()]

    def darkest(features, count, seed):
        return np.argsort(-features[:, 0], kind="stable")[:count]

    copy_to(clip, tmp_path / "v.mp4")
    (result,) = keyreel.summarize(
        tmp_path / "v.mp4", tmp_path / "out", features=darkness, method=darkest, k=14
    ).results
    assert_events(times_of(result), EVENTS)
    with pytest.raises(keyreel.KeyreelError, match="must return row numbers"):
        keyreel.summarize(
            tmp_path / "v.mp4", tmp_path / "out", features=darkness, method=lambda *_: [0.5], k=1
        )


@pytest.mark.parametrize("pixels", ["yuv420p", "yuvj420p"])
def test_a_descriptor_sees_true_colours_and_ignored_regions_as_grey(tmp_path, pixels):
    def turned(container, track):
        track.set_display_rotation(90)

    def halves(rgb):
        return rgb[:, :160].mean(), rgb[:, 160:].mean()

    video = write_video(
        tmp_path / "v.mp4",
        [np.full((120, 160, 3), 240, np.uint8)] * 10,
        pixels=pixels,
        prepare=turned,
    )
    found = keyreel.summarize(video, tmp_path / "out", features=halves, ignore=[(0, 0, 0.5, 1)])
    np.testing.assert_allclose(found.features("v.mp4", "custom").features, [[128, 240]] * 2, atol=3)


@pytest.mark.parametrize("kind", ["features", "method"])
def test_a_module_that_the_cluster_lacks_is_named(clip, tmp_path, cluster, monkeypatch, kind):
    (tmp_path / "only_here.py").write_text("def first(*arguments):\n    return [0]\n")
    monkeypatch.syspath_prepend(tmp_path)
    function = {kind: importlib.import_module("only_here").first}
    with pytest.raises(
        keyreel.KeyreelError, match=r"cannot import your function first .*only_here"
    ):
        keyreel.summarize(clip, tmp_path / "out", scheduler=cluster.address, k=1, **function)


def test_editing_a_module_that_a_function_wraps_redoes_its_results(clip, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for value in (1, 20):
        (tmp_path / "edited.py").write_text(
            f"def times(rgb, factor):\n    return [{value} * factor]\n"
        )
        module = importlib.reload(importlib.import_module("edited"))
        features = functools.partial(module.times, factor=2)
        found = keyreel.summarize(clip, tmp_path / "out", features=features)
        assert found.features("clip.mp4", "custom").features[0, 0] == 2 * value


def test_a_function_that_cannot_work_is_refused_with_the_cause(clip, tmp_path):
    lock = threading.Lock()
    for cause, options in {
        "cannot be sent to workers": {"method": lambda *_: [lock.locked()]},
        "raised ZeroDivisionError.* at line [1-9]": {"method": lambda *_: 1 / 0},
        "raised IndexError": {"features": lambda rgb: rgb[999]},
        "must give an array of numbers": {"features": lambda rgb: "red"},
    }.items():
        with pytest.raises(keyreel.KeyreelError, match=cause):
            keyreel.summarize(clip, tmp_path / "out", k=1, **options)


def test_a_descriptor_may_take_batches_at_its_own_size_load_once_and_name_a_version(clip, tmp_path):
    log = tmp_path / "loads"

    def load():
        with open(log, "a") as file:
            file.write("loaded\n")
        return 7

    def described(version, factor):
        def shapes(images, model):
            return [[factor * model, *images.shape] for _ in images]

        descriptor = keyreel.Descriptor(shapes, size=(64, 32), batch=16, load=load, version=version)
        found = keyreel.summarize(clip, tmp_path / "out", features=descriptor, k=1, workers=1)
        return found.features("clip.mp4").features.values

    rows = described("a", 1)
    assert rows[0].tolist() == [7, 16, 32, 64, 3] and rows[-1, 1] == len(rows) % 16
    assert log.read_text() == "loaded\n"
    assert described("a", 2)[0, 0] == 7
    assert described("b", 2)[0, 0] == 14


def test_a_kept_decoder_never_has_an_older_environment(monkeypatch):
    from keyreel.video import helper

    def seen():
        helper.warm_up(1)
        (value,) = helper.stream("os:getenv", "KEYREEL_TEST_KEY", timeout_s=60)
        helper.close_idle_soon()
        return value

    for value in "ab":
        monkeypatch.setenv("KEYREEL_TEST_KEY", value)
        assert seen() == value


def test_the_decoders_that_start_early_are_the_ones_that_serve_every_call(clip, tmp_path):
    script = f"""
import sys, keyreel
started = []
sys.addaudithook(lambda name, what: name == "subprocess.Popen" and started.append(what[1][-1]))
for out in "ab":
    keyreel.summarize({str(clip)!r}, out, workers=2)
print(started.count("keyreel.video.helper"))
"""
    plain = {k: v for k, v in os.environ.items() if not k.startswith(("KMP_", "LD_LIBRARY"))}
    assert (
        subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=plain) == b"2\n"
    )
