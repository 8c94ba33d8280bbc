"""Seeded histories of commands, rotations, overwrites, outages and kills, against a model of what must remain."""

import itertools
import os
import random
import shutil
import threading
from pathlib import Path

import pytest

import keyreel
import servers
from footage import crossing, write_video
from helpers import ROOT, table
from keyreel.core import files
from keyreel.core.errors import TransientError
from keyreel.engine import opening
from keyreel.store.catalog import Catalog

HISTORIES = int(os.environ.get("KEYREEL_HISTORIES", 48))
GROUPS, STEPS = 4, 9
NAMES = ("door/0.mp4", "door/1.mp4", "yard/0.mp4")
MODEL = ROOT / "tests/released/format-1/box.model"


class Killed(BaseException):
    pass


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    """Each has a length of its own, by which the model knows it without asking Keyreel."""
    folder = tmp_path_factory.mktemp("films")
    return {
        frames / 10: write_video(
            folder / f"{frames}.mp4",
            crossing([(0.4, 1.6)], frames / 10, (64, 48), seed=frames, fps=10),
            fps=10,
        ).read_bytes()
        for frames in range(21, 27)
    }


@pytest.fixture
def faults(monkeypatch):
    """`writes` counts down to a kill, after which the client writes nothing; `outage` stops all reading."""
    state = {"writes": None, "outage": False}

    def mortal(function):
        def run(*arguments, **options):
            if (
                state["writes"] is not None
                and threading.current_thread() is threading.main_thread()
            ):
                state["writes"] -= 1
                if state["writes"] < 0:
                    raise Killed
            return function(*arguments, **options)

        return run

    def opened(*arguments, real=opening._open_video):
        if state["outage"]:
            raise TransientError("Reading failed.")
        return real(*arguments)

    for owner, name in (
        (os, "replace"),
        (files, "remove"),
        (files, "remove_tree"),
        (Catalog, "commit"),
        (Catalog, "put"),
    ):
        monkeypatch.setattr(owner, name, mortal(getattr(owner, name)))
    monkeypatch.setattr(opening, "_open_video", opened)
    with servers.threaded_client(1) as client:
        yield state, client


class Site:
    def __init__(self, folder, films, faults, seed):
        self.folder, self.films, self.chance = folder, films, random.Random(seed)
        (self.faults, self.client), self.out = faults, folder / "review"
        self.footage, self.time, self.log = (
            folder / "footage",
            itertools.count(1_780_000_000, 100),
            [],
        )
        self.on_disk = {}
        """By name, the length of the film in each file; None for a broken one."""
        self.promised = {}
        """By (camera, file name, length): the rows and pictures that were once on record."""
        for name in NAMES:
            self.write(name)

    def write(self, name=None, is_broken=False):
        name, length = (
            name or self.chance.choice(NAMES),
            None if is_broken else self.chance.choice(list(self.films)),
        )
        (path := self.footage / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.films.get(length, b""))
        self.on_disk[name] = length
        self.touch(name)

    def empty(self):
        self.write(is_broken=True)

    def touch(self, name=None):
        if self.on_disk:
            os.utime(
                self.footage / (name or self.chance.choice(sorted(self.on_disk))),
                (next(self.time),) * 2,
            )

    def rotate(self):
        if self.on_disk:
            (self.footage / (name := self.chance.choice(sorted(self.on_disk)))).unlink()
            del self.on_disk[name]

    def move(self):
        self.footage = self.footage.rename(f"{self.footage}-")

    def damage_catalog(self):
        # Only one fault at a time: the last command has left both copies whole.
        if self.log[-2:-1] == ["finished"] and (self.out / "catalog/seal.json").exists():
            path = self.out / "catalog" / self.chance.choice(["catalog.sqlite", "copy.sqlite"])
            path.write_bytes(path.read_bytes()[: self.chance.randrange(50_000)])

    def run(self, more=""):
        workflow = self.folder / "nightly.toml"
        workflow.write_text(
            f'out = "review"\nsettle_s = 0\n{more}\n[sources.site]\npath = "{self.footage}"'
        )
        if self.command(keyreel.run, workflow, retry=True):
            assert {
                (*name.split("/"), length) for name, length in self.on_disk.items() if length
            } <= self.promised.keys()

    def run_while_a_camera_is_unmounted(self):
        hidden = [name for name in self.on_disk if name.startswith("door/")]
        away, lengths = (
            (self.footage / "door").rename(self.folder / "away"),
            [self.on_disk.pop(n) for n in hidden],
        )
        (self.footage / "door").mkdir()
        self.prune(spare=bool(hidden) and self.listed_last_night(hidden))
        away.replace(self.footage / "door")
        self.on_disk |= dict(zip(hidden, lengths, strict=True))

    def listed_last_night(self, names):
        found = (
            keyreel.open(self.out).results if (self.out / "catalog/catalog.sqlite").exists() else []
        )
        return any(
            r.source and r.file == "present" and r.has_results and r.video[5:] in names
            for r in found
        )

    def prune(self, spare=False):
        """Only what is no longer on the disk may go, and nothing of a camera that is out of reach."""
        present = {(*name.split("/"), length) for name, length in self.on_disk.items()}
        self.release(lambda key: key not in present and not (spare and key[0] == "door"))
        self.run("prune_after_days = 0")

    def summarize(self):
        if self.on_disk:
            self.command(keyreel.summarize, self.footage, self.out)

    def search(self):
        if self.on_disk:
            self.command(keyreel.actions.search, MODEL, self.footage, self.out)

    def forget(self):
        if (self.out / "index.html").exists() and "site/yard" in keyreel.open(
            self.out
        ).videos.camera.values:
            self.release(lambda key: key[0] == "yard")
            self.command(keyreel.forget, self.out, camera="site/yard")

    def release(self, may_go):
        self.promised = {key: rows for key, rows in self.promised.items() if not may_go(key)}

    def command(self, function, *arguments, **options):
        """Returns whether it finished with all footage readable."""
        fault = self.chance.choice(["kill", "outage", "", "", ""])
        self.faults.update(
            writes=self.chance.randrange(30) if fault == "kill" else None, outage=fault == "outage"
        )
        try:
            function(*arguments, **options)
        except Killed:
            self.log.append("killed")
            # A real kill would end the local workers too.
            self.client.submit(int, pure=False).result()
        else:
            self.log.append("finished")
        finally:
            self.faults.update(writes=None, outage=False)
        self.check()
        return self.log[-1] == "finished" and fault != "outage"

    def check(self):
        if not (self.out / "catalog/catalog.sqlite").exists():
            assert not self.promised
            return
        found, recordings = {}, keyreel.open(self.out).results
        for recording in recordings:
            rows = {
                (recording.id, each.image, (self.out / each.image).read_bytes())
                for each in recording.keyframes
            }
            rows |= {
                (recording.id, hit, (self.out / hit.image).read_bytes())
                for _, hit in recording.hits
            }
            rows |= {(recording.id, each) for each in recording.events}
            if rows:
                found.setdefault(
                    (*recording.video.split("/")[-2:], recording.duration_s), set()
                ).update(rows)
        for key, rows in self.promised.items():
            assert rows <= found.get(key, set()), key
        self.promised = found
        if self.log[-1] == "finished":
            assert {row["image"] for row in table(self.out / "keyframes.csv")} == {
                each.image for recording in recordings for each in recording.keyframes
            }
            for each in recordings if self.log[-2] != "forget" else ():
                if f"file://{each.path}" in (self.out / each.page).read_text() and os.path.exists(
                    each.path
                ):
                    assert Path(each.path).read_bytes() == self.films[each.duration_s], (
                        "it plays other footage"
                    )


ACTIONS = (
    *["write", "write", "empty", "touch", "rotate", "move", "damage_catalog"],
    *[
        "run",
        "run",
        "run",
        "summarize",
        "search",
        "prune",
        "forget",
        "run_while_a_camera_is_unmounted",
    ],
)


@pytest.mark.parametrize(
    "group", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, GROUPS))]
)
def test_no_result_goes_unless_it_was_forgotten_or_pruned(tmp_path, films, faults, group):
    for seed in range(group, HISTORIES, GROUPS):
        site = Site(tmp_path / f"{seed}", films, faults, seed)
        try:
            for action in ("run", *site.chance.choices(ACTIONS, k=STEPS), "run"):
                site.log.append(action)
                getattr(site, action)()
        except BaseException as error:
            error.add_note(f"History {seed}: {' '.join(site.log)}")
            raise
        shutil.rmtree(site.folder)
