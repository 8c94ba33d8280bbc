"""The engine, seen from a stage that no other file knows of."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest
from distributed import get_worker

import keyreel
import servers
from footage import copy_to, crossing, number_in, numbered, write_video
from helpers import stamps, write_workflow
from keyreel.core.columns import Column
from keyreel.core.fingerprint import fingerprint
from keyreel.stages import registry
from keyreel.stages.base import Stage, Stored
from keyreel.store import table
from keyreel.video import helper


@dataclass(frozen=True)
class Bits(Stage):
    """Reads each key-frame again, and stores which of the bars that spell its number are white."""

    name = "bits"
    version = 1
    resources = {"GPU": 1}  # noqa: RUF012
    needs = ("keyframes",)
    table = "bits"

    @classmethod
    def for_request(cls, request):
        return cls() if request.summary else None

    def compute(self, context, inputs):
        chosen = [each["frame"] for each in inputs["keyframes"].notes["keyframes"]]
        spelled = {frame: number_in(rgb) for frame, rgb in context.video.read_frames(chosen)}
        columns = (
            Column("frame", "int64", "key-frame"),
            Column("bars", "uint8", "white", ragged=True),
        )
        bars = [np.flatnonzero([n >> bit & 1 for bit in range(12)]) for n in spelled.values()]
        notes = {"gpus": get_worker().state.total_resources.get("GPU")}
        return Stored(columns, {"frame": list(spelled), "bars": bars}, notes)


@pytest.fixture
def toy():
    registry.register(Bits)
    yield
    registry.STAGES.remove(Bits)


@pytest.fixture
def jobs(monkeypatch):
    """How often each job of the decoding helpers has run."""
    counts = Counter()

    def counted(job, *arguments, stream=helper.stream, **options):
        counts[job.rpartition(":")[2]] += 1
        return stream(job, *arguments, **options)

    monkeypatch.setattr(helper, "stream", counted)
    return counts


@pytest.mark.parametrize("videos", [1, 20], ids=["alone", "batched"])
def test_a_toy_stage_reads_chosen_frames_and_stores_rows_of_any_length(toy, tmp_path, videos):
    copy_to(
        write_video(tmp_path / "v.mp4", numbered(60)),
        *(tmp_path / f"in/{n}.mp4" for n in range(videos)),
    )
    results = keyreel.summarize(tmp_path / "in", tmp_path / "out", k=4, workers=2)
    for recording in results.results:
        stored = table.find(f"{tmp_path}/out/store/{recording.store}/bits")
        spelled = [sum(1 << int(bit) for bit in bars) for bars in stored.ragged("bars")]
        assert spelled == [each.frame for each in recording.keyframes] and len(spelled) == 4
        assert keyreel.open(tmp_path / "out")[recording.video].notes == {"bits": {"gpus": 1}}
    opened = results.features("0.mp4", "bits")
    assert (
        opened.bars_count.sum() == opened.sizes["bars_entry"]
        and len(set(opened.bars_count.values)) > 1
    )


def test_a_new_stage_or_version_redoes_that_stage_alone(clip, tmp_path, jobs, monkeypatch, request):
    keyreel.summarize(clip, tmp_path)
    before, _ = stamps(tmp_path, "st*/*/**/*"), jobs.clear()
    request.getfixturevalue("toy")
    assert len(keyreel.summarize(clip, tmp_path).new) == 1 and jobs == {"pixels": 2}
    assert keyreel.summarize(clip, tmp_path).new == []
    monkeypatch.setattr(Bits, "version", 2)
    assert len(keyreel.summarize(clip, tmp_path).new) == 1 and jobs == {"pixels": 4}
    assert before.items() <= stamps(tmp_path, "st*/*/**/*").items()


def test_a_stage_that_fails_costs_its_clip_alone(toy, tmp_path, monkeypatch):
    def compute(self, context, inputs, real=Bits.compute):
        return real(self, context, inputs) if context.name != "03.mp4" else 1 / 0

    monkeypatch.setattr(Bits, "compute", compute)
    for n in range(30):  # all different, or one might be given another's results
        write_video(tmp_path / f"in/{n:02d}.mp4", numbered(5 + n, (96, 64)))
    (failed,) = keyreel.summarize(tmp_path / "in", tmp_path / "out", workers=1).problems
    assert (
        failed.video == "03.mp4"
        and "ZeroDivisionError" in failed.message
        and failed.problem.retryable
    )


@pytest.fixture
def client():
    with servers.threaded_client(2) as running:
        yield running


def test_a_resource_that_no_worker_has_is_named(toy, clip, tmp_path, client):
    with pytest.raises(
        keyreel.KeyreelError, match=r"stage bits needs\. Start one with --resources 'GPU=1'"
    ):
        keyreel.summarize(clip, tmp_path)


def test_each_stage_is_a_named_task_and_summary_and_search_are_independent(
    taught, tmp_path, client
):
    from distributed.diagnostics.plugin import SchedulerPlugin

    needs = {}

    class Watcher(SchedulerPlugin):
        def update_graph(self, scheduler, *, tasks, **rest):
            needs.update(
                {key: {each.key for each in scheduler.tasks[key].dependencies} for key in tasks}
            )

    def ancestors(key):
        return needs[key].union(*map(ancestors, needs[key]))

    client.cluster.scheduler.add_plugin(Watcher())
    copy_to(taught / "archive/entrance/20260504_213000.mp4", tmp_path / "footage/v.mp4")
    keyreel.run(write_workflow(tmp_path, f'models = ["{taught}/waving.model"]'))
    named = {key[0].partition("-")[0]: key for key in needs if key[1:] == ("site/v.mp4",)}
    before = {
        name: {n for n, each in named.items() if each in ancestors(key)}
        for name, key in named.items()
    }
    assert before == {
        "index": set(),
        "decode": set(),
        "motion": {"decode"},
        "points": {"decode"},
        "pictures": {"decode"},
        "foreground": {"decode", "pictures"},
        "events": {"decode", "motion", "pictures", "foreground"},
        "actions": {"decode", "points"},
        "keyframes": {"decode", "motion", "pictures", "foreground", "events"},
        "stills": {"decode", "motion", "pictures", "foreground", "events", "keyframes"},
        "closeups": {"decode", "motion", "pictures", "foreground", "events", "keyframes", "stills"},
        "snapshots": {"decode", "pictures"},
        "evidence": {"decode", "points", "actions"},
        "record": set(named) - {"index", "record"},
    }


def test_a_slightly_higher_sensitivity_decodes_nothing_and_no_setting_of_a_summary_redoes_points(
    taught, tmp_path, jobs
):
    video = write_video(
        tmp_path / "v.mp4", crossing([(0.5, 1.5)], 2, (1280, 720), noise=4), crf="22"
    )
    options = {"model": taught / "waving.model", "action": "waving"}
    keyreel.summarize(video, tmp_path / "out", **options)
    points, _ = stamps(tmp_path, "out/store/*/points/**/*"), jobs.clear()
    assert len(keyreel.summarize(video, tmp_path / "out", sensitivity=1.1, **options).new) == 1
    assert not jobs["extract"]
    keyreel.summarize(video, tmp_path / "out", sensitivity=3, method="salient-svd", **options)
    assert jobs["extract"] and stamps(tmp_path, "out/store/*/points/**/*") == points != {}


def test_the_same_footage_is_decoded_once_under_any_name_glob_or_time(clip, tmp_path, jobs):
    copy_to(clip, tmp_path / "a/door/v.mp4", tmp_path / "copy/door/v.mp4", tmp_path / "renamed.mp4")
    store = {"store": tmp_path / "store"}
    first = keyreel.summarize(tmp_path / "a", tmp_path / "out", **store)
    jobs.clear()
    for inputs, out in [
        ("a/*/*.mp4", "out"),
        ("a/door", "other"),
        ("copy", "out"),
        ("renamed.mp4", "out"),
    ]:
        found = keyreel.summarize(tmp_path / inputs, tmp_path / out, **store)
        assert found.keyframes.frame.equals(first.keyframes.frame)
        assert found.features(found.videos.video[0]).equals(first.features("door/v.mp4"))
    assert not jobs["extract"]
    assert keyreel.open(tmp_path / "out").videos.video.tolist() == ["renamed.mp4", "door/v.mp4"]


def test_fingerprints_see_every_value_of_a_large_array():
    values = np.zeros(100_000)
    changed = values.copy()
    changed[50_000] = 1e-12
    assert repr(values) == repr(values.copy()) and fingerprint(values) == fingerprint(values.copy())
    others = changed, values.reshape(100, -1), values.view(np.int64)
    assert len({fingerprint(each) for each in (values, *others)}) == 4
