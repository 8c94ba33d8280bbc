"""Seeded damage to every kind of input gives a result or a clear error, and leaves OUT whole."""

import contextlib
import io
import os
import random
import shutil
import zipfile

import numpy as np
import pytest

import keyreel
import servers
from footage import copy_to, crossing, write_video
from helpers import ROOT, table, write_workflow
from keyreel.api import nightly
from keyreel.sources import labels

CASES = int(os.environ.get("KEYREEL_MUTATIONS", 28))
"""For each kind of input. Set it to 400 for the full run."""
PIECES = [
    b"",
    b"\0",
    b'"',
    b"\n",
    b",",
    b";",
    b"-1",
    b"1e999",
    b"nan",
    b"[",
    b"]",
    b"=",
    b"\xff",
    b"%",
    b"../",
    b"9" * 30,
    b"0",
    b"null",
]


def mutated(content, seed):
    chance, content = random.Random(seed), bytearray(content)
    for _ in range(chance.choice([1, 1, 2, 8])):
        at = int(chance.random() ** chance.choice([1, 3]) * len(content))
        length = chance.choice([1, 1, 4, 1 + len(content) // 20])
        match chance.randrange(6):
            case 0:
                del content[at:]
            case 1:
                content[at : at + length] = bytes(length)
            case 2:
                content[at : at + length] = chance.randbytes(length)
            case 3:
                content[at:at] = content[at : at + length]
            case 4:
                content[at : at + 1] = str(chance.randrange(10)).encode()
            case _:
                content[at : at + length] = chance.choice(PIECES)
    return bytes(content)


def assert_whole(results):
    """No failure is one that the code did not expect, and the tables agree with the files."""
    unexpected = {
        each.video: each.message
        for each in results.results
        if each.message.startswith(("Processing failed", "Decoding failed", "The decoder"))
    }
    assert unexpected == {}
    assert len(table(f"{results.out}/videos.csv")) == len(results.results)
    assert all(
        os.path.isfile(f"{results.out}/{row['image']}")
        for row in table(f"{results.out}/keyframes.csv")
        if row["image"]
    )


@pytest.fixture
def client():
    with servers.threaded_client(1):
        yield


def test_videos_and_matrices(tmp_path):
    kinds = {
        "mp4": {"muxer": {"movflags": "faststart"}},
        "mkv": {"codec": "libx265"},
        "ts": {},
        "avi": {"codec": "mpeg4"},
        "h264": {},
        "flv": {},
    }
    originals = [
        write_video(tmp_path / f"v.{kind}", crossing([(1, 2)], 5, (96, 64)), gop=12, **options)
        for kind, options in kinds.items()
    ]
    np.save(tmp_path / "m.npy", np.random.default_rng(0).random((40, 6), np.float32))
    originals.append(tmp_path / "m.npy")
    (tmp_path / "in").mkdir()
    for seed in range(CASES):
        original = originals[seed % len(originals)]
        (tmp_path / f"in/{seed}{original.suffix}").write_bytes(mutated(original.read_bytes(), seed))
    for options in ({}, {"k": 30, "method": "salient-svd"}):
        assert_whole(keyreel.summarize(tmp_path / "in", tmp_path / "out", timeout_s=30, **options))


def test_label_and_workflow_files(tmp_path):
    for name in ("a.mp4", "footage/door/a.mp4"):
        copy_to(ROOT / "README.md", tmp_path / name)
    originals = {
        labels.read: b"video,start_s,end_s,label,group\na.mp4,1.5,1:02.5,fall,g\na.mp4,,,,\n",
        lambda path: list(nightly.dry_run(path)): b"".join(
            line.partition(b"#")[0] + b"\n"
            for line in (ROOT / "workflows/nightly.toml").read_bytes().splitlines()
        ),
    }
    for read, original in originals.items():
        accepted = 0
        for seed in range(5 * CASES):
            (tmp_path / "file").write_bytes(mutated(original, seed))
            with contextlib.suppress(keyreel.KeyreelError):
                accepted += bool(read(tmp_path / "file"))
        assert 0 < accepted < 5 * CASES


def test_models(taught, clip, tmp_path, client):
    with zipfile.ZipFile(taught / "waving.model") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    accepted = 0
    for seed in range(CASES):
        # Damage inside a member, under a correct checksum, reaches the checks behind the archive's own.
        content, victim = io.BytesIO(), random.Random(seed).choice([*members, "model.json", ""])
        with zipfile.ZipFile(content, "w") as archive:
            for name, member in members.items():
                archive.writestr(name, mutated(member, seed) if name == victim else member)
        (tmp_path / "model").write_bytes(
            content.getvalue() if victim else mutated(content.getvalue(), seed)
        )
        try:
            assert_whole(keyreel.actions.search(tmp_path / "model", clip, tmp_path / "out"))
        except keyreel.KeyreelError as error:
            assert str(tmp_path / "model") in str(error)
        else:
            accepted += 1
    assert 0 < accepted < CASES


def test_stores_and_catalogs(tmp_path, client):
    write_video(tmp_path / "footage/v.mp4", crossing([(1, 2)], 4, (96, 64)))
    out = tmp_path / "review"
    expected = keyreel.run(write_workflow(tmp_path, "\n[summary]\nk = 3")).keyframes
    keyreel.run(write_workflow(tmp_path))
    shutil.copytree(out, tmp_path / "pristine")
    workflow = write_workflow(tmp_path, "\n[summary]\nk = 3")
    victims = sorted(
        path
        for folder in ("store", "catalog")
        for path in (out / folder).rglob("*")
        if path.is_file()
    )
    for seed in range(CASES):
        victim = random.Random(seed).choice(victims)
        victim.write_bytes(mutated(victim.read_bytes(), seed))
        try:
            results = keyreel.run(workflow)
        except keyreel.KeyreelError as error:
            assert "format" in str(error) or "did not write" in str(error), (seed, victim)
        else:
            assert_whole(results)
            assert results.keyframes.equals(expected), (seed, victim)
        shutil.rmtree(out)
        shutil.copytree(tmp_path / "pristine", out)
