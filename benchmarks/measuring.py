"""What the benchmarks share: their folder, whole-process timing, and peak memory."""

import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import click
import psutil
from tabulate import tabulate

ROOT = Path(__file__).resolve().parents[1]
WORK = ROOT / ".bench"
DATA = ROOT.parent / "shared" / "data"
KEYREEL = [str(Path(sys.executable).with_name("keyreel"))]


def fresh(name: str) -> Path:
    """An empty place under the benchmarks' folder."""
    path = WORK / "runs" / name
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir(parents=True)
    return path


@dataclass
class Watch:
    """Seconds, and peak resident megabytes: of each process, and of all together."""

    seconds: float = 0.0
    total_mb: float = 0.0
    each_mb: dict[int, float] = field(default_factory=dict)


@contextlib.contextmanager
def watching(*pids: int, children: bool = True) -> Iterator[Watch]:
    watch, stop = Watch(), threading.Event()

    def sample() -> None:
        while not stop.wait(0.25):
            with contextlib.suppress(psutil.Error):
                tops = [psutil.Process(pid) for pid in pids]
                family = {
                    *tops,
                    *(child for top in tops if children for child in top.children(True)),
                }
                now = {each.pid: each.memory_info().rss / 1e6 for each in family}
                watch.total_mb = max(watch.total_mb, sum(now.values()))
                for pid, size in now.items():
                    watch.each_mb[pid] = max(size, watch.each_mb.get(pid, 0))

    threading.Thread(target=sample, daemon=True).start()
    started = time.perf_counter()
    try:
        yield watch
    finally:
        watch.seconds = time.perf_counter() - started
        stop.set()


def timed(command: Sequence[object], folder: Path | None = None) -> Watch:
    """Run a whole process, in an empty folder unless one is given."""
    process = subprocess.Popen(
        list(map(str, command)),
        cwd=folder or fresh("cwd"),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
    with watching(process.pid) as watch:
        _, errors = process.communicate()
    if process.returncode:
        raise click.ClickException(f"{command} failed:\n{errors.decode()[-2000:]}")
    return watch


def in_turn(contenders: dict[str, Callable[[], Watch]], repeats: int) -> dict[str, Watch]:
    """Each one's median, run alternately so that all meet the same machine."""
    rounds = [{name: run() for name, run in contenders.items()} for _ in range(repeats)]
    return {
        name: Watch(
            *(
                statistics.median(getattr(each[name], part) for each in rounds)
                for part in ("seconds", "total_mb")
            )
        )
        for name in contenders
    }


def called(function: Callable[[], object]) -> Watch:
    with watching(os.getpid()) as watch:
        function()
    return watch


def show(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(f"\n{title}\n\n{tabulate(rows, header, 'github', floatfmt='.3g')}", flush=True)


def show_race(title: str, results: dict[str, Watch]) -> None:
    """The first contender is ours."""
    ours = next(iter(results.values())).seconds
    rows = [
        [name, each.seconds, each.seconds / ours, round(each.total_mb)]
        for name, each in results.items()
    ]
    show(title, ["", "seconds", "times ours", "peak MB, all processes"], rows)


def main(benchmarks: Sequence[Callable[[int], None]]) -> None:
    by_name = {each.__name__: each for each in benchmarks}

    @click.command()
    @click.argument("names", nargs=-1, type=click.Choice(list(by_name)))
    @click.option("--repeats", default=3, show_default=True)
    def command(names: tuple[str, ...], repeats: int) -> None:
        """Run the named benchmarks, or all."""
        for name in names or by_name:
            by_name[name](repeats)

    command()
