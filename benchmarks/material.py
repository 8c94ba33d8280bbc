"""The benchmarks' inputs and peers, each made once. Making footage needs the ffmpeg program."""

import compileall
import itertools
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import av
import numpy as np
import zarr

from measuring import DATA, KEYREEL, ROOT, WORK

_RELEASE = "2f0fbb8"
_WALKERS = "/usr/share/doc/opencv-doc/examples/data/vtest.avi"
WIDTH = 17_568
_PEERS = {"dvr-scan": "dvr-scan==1.8.2.1"}


def once(name: str, make: Callable[[Path], object]) -> Path:
    path, done = WORK / "inputs" / name, WORK / "inputs" / f".{name}.done"
    if not done.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        print(f"Making {name}", file=sys.stderr)
        make(path)
        done.touch()
    return path


def _ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)


def in_pieces(video: Path, folder: Path) -> None:
    """Coded again in files of 10 s."""
    folder.mkdir()
    cutting = (
        "-force_key_frames expr:gte(t,n_forced*10) -f segment -segment_time 10 -reset_timestamps 1"
    )
    _ffmpeg(
        "-i", video, *"-an -crf 20 -preset veryfast".split(), *cutting.split(), folder / "%03d.mp4"
    )


def peer(name: str) -> Path:
    """Set PEER_PYTHON to an older Python if a peer's NumPy has no wheel for this one."""
    home, python = WORK / "peers" / name, os.environ.get("PEER_PYTHON", sys.executable)
    if not (home / "bin" / name).exists():
        subprocess.run([python, "-m", "venv", home], check=True)
        subprocess.run([home / "bin/pip", "install", "--quiet", _PEERS[name]], check=True)
    return home / "bin" / name


def release() -> list[str]:
    """The command that runs 0.1.0, from this repository's history."""

    def make(path: Path) -> None:
        path.mkdir(exist_ok=True)
        source = subprocess.check_output(["git", "archive", _RELEASE, "pipeline"], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=source, cwd=path, check=True)
        compileall.compile_dir(path, quiet=1)

    return ["env", f"PYTHONPATH={once('release', make)}/pipeline", *KEYREEL]


def busy(seconds: int = 56) -> Path:
    """The lobby clip at 1080p, 25 frames a second and 4 Mbit/s with sensor noise, looped to length."""
    if seconds != 56:
        return looped(busy(), seconds)
    scale = "setpts=N/25/TB,scale=1920:1080,noise=c0s=4:c0f=t"
    coding = (
        "-r 25 -c:v libx264 -preset veryfast -bf 0 -g 50 -b:v 4M -maxrate 5M -bufsize 8M".split()
    )
    return once(
        "busy.mp4",
        lambda path: _ffmpeg("-i", DATA / "lobby/lobby.mp4", "-vf", scale, *coding, path),
    )


def short_clip() -> Path:
    """Two seconds of the lobby at 160 x 90, in which someone walks in."""
    return once(
        "short.mp4",
        lambda path: _ffmpeg(
            "-ss", 6, "-i", DATA / "lobby/lobby.mp4", "-t", 2, "-s", "160x90", "-an", path
        ),
    )


def looped(video: Path, seconds: int) -> Path:
    return once(
        f"{video.stem}-{seconds}s.mp4",
        lambda path: _ffmpeg("-stream_loop", -1, "-i", video, "-t", seconds, "-c", "copy", path),
    )


def night(
    rate: str, seconds: int, seed: int = 7, codec: str = "libx264", clock: bool = False
) -> Path:
    """Mostly idle 1080p; its four events are in the .csv beside it."""
    script = [sys.executable, DATA.parent / "tools/make_night.py"]
    options = f"--rate {rate} --seconds {seconds} --seed {seed} --codec {codec}".split()
    return once(
        f"night-{rate}-{seconds}-{seed}-{codec}{'-clock' * clock}.mp4",
        lambda path: subprocess.run([*script, path, *options, *["--clock"] * clock], check=True),
    )


def as_recorded(video: Path) -> Path:
    """The same packets in files of 10 s, named by their start."""

    def make(folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        _ffmpeg(
            "-i",
            video,
            *"-c copy -f segment -segment_time 10 -reset_timestamps 1".split(),
            folder / "%d.mp4",
        )
        for path in list(folder.iterdir()):
            minutes, tens = divmod(int(path.stem), 6)
            path.rename(folder / f"20260524_21{minutes:02d}{tens}0.mp4")

    return once(f"{video.stem}-10s", make)


def weather(seed: int) -> Path:
    maker = [sys.executable, DATA.parent / "tools/make_weather.py", _WALKERS, "--seed", str(seed)]
    return once(f"weather-{seed}", lambda path: subprocess.run([*maker, path], check=True))


def faint_night(codec: str, b_frames: int, gop: int, height: int, seed: int) -> Path:
    """The empty lobby, in which small objects dart or creep. Their times are in the .csv beside it."""

    def make(path: Path) -> None:
        random, size = np.random.default_rng(seed), (height * 16 // 9, height)
        with av.open(str(DATA / "lobby/lobby.mp4")) as lobby:
            frames = itertools.islice(lobby.decode(video=0), 45)
            empty = np.mean([f.reformat(*size, "yuv420p").to_ndarray() for f in frames], axis=0)
        empty, spans = empty.astype(np.uint8), []
        preset = "veryfast" if codec == "libx264" else "superfast"
        coding = (
            f"-f rawvideo -s {size[0]}x{height} -r 25 -i - -vf noise=c0s={random.choice([2, 4])}:c0f=t "
            f"-c:v {codec} -preset {preset} -crf 25 -bf {b_frames} -g {gop} -sc_threshold 0 "
            f"-x265-params log-level=0:scenecut=0:bframes={b_frames}"
        )
        command = ["ffmpeg", "-v", "error", "-y", *coding.split(), path]
        with subprocess.Popen(command, stdin=subprocess.PIPE) as encoder:
            written = 0
            while written < max(5000, 40 * gop):
                pause = max(125, 2 * gop) + random.integers(gop)
                length = random.choice([8, 12, 20, 30, 75, 150])
                # In pixels of a picture 432 high, in which the dart of the other nights is 48 x 24.
                side = random.choice([3, 4, 6, 8, 12, 20])
                travel = random.choice([4, 10, 30, 100, 300])
                box = (
                    side,
                    side * random.uniform(0.6, 1.5),
                    *random.integers((10, 50), (740 - travel, 390)),
                )
                wide, high, left, top, travel = (round(n * height / 432) for n in (*box, travel))
                shade = random.choice([0.25, 0.5, 0.7])
                for step in range(-pause, length):
                    frame = empty if step < 0 else empty.copy()
                    if step >= 0:
                        patch = frame[top : top + high, left + step * travel // length :][:, :wide]
                        patch[:] = 16 + (patch - 16.0) * shade
                    encoder.stdin.write(frame)
                written += pause + length
                spans.append(f"{(written - length) / 25},{written / 25},{side}")
            for _ in range(2 * gop):
                encoder.stdin.write(empty)
        path.with_suffix(".csv").write_text("\n".join(["start_s,end_s,width", *spans]))

    return once(f"faint-{codec}-b{b_frames}-g{gop}-{height}p-{seed}.mp4", make)


def copies(video: Path, count: int, folder: Path, cameras: int = 40, first: int = 0) -> Path:
    """Many files with the same pictures. The encoder's banner differs, so none is reused for another."""
    content = video.read_bytes()
    assert b"Copyleft" in content
    for number in range(first, first + count):
        copy = folder / f"camera{number % cameras:02d}" / f"{number:06d}.mp4"
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(content.replace(b"Copyleft", b"%08d" % number, 1))
    return folder


def spectrum(rows: int) -> np.ndarray:
    return np.arange(1, min(rows, WIDTH) + 1) ** -0.5


def power_law_matrix(rows: int) -> Path:
    """A (rows, 17,568) float32 Zarr matrix whose singular values are exactly i^-0.5.

    Each 200-row chunk holds rows of a random-sign cosine basis, so it is dense and is written alone.
    """
    from scipy.fft import dct

    def make(path: Path) -> None:
        random = np.random.default_rng(0)
        array = zarr.create_array(
            str(path), shape=(rows, WIDTH), chunks=(200, WIDTH), dtype="float32", overwrite=True
        )
        order = random.permutation(rows)
        waves = random.permutation(rows - 1)[:WIDTH] + 1
        signs = random.choice([-1, 1], WIDTH)
        scale = (spectrum(rows) * signs * np.sqrt(2 / rows)).astype(np.float32)
        for start in range(0, rows, 200):
            phase = np.outer(2 * order[start : start + 200] + 1, waves) % (4 * rows)
            left = np.cos(phase.astype(np.float32) * np.float32(np.pi / (2 * rows)))
            array[start : start + 200] = dct(
                (left * scale)[:, np.random.default_rng(1).permutation(WIDTH)], norm="ortho"
            )

    return once(f"power-law-{rows}.zarr", make)
