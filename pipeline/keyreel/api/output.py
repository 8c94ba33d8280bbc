"""One run that writes to an output: lock it, do what is due, keep the catalog, publish."""

import contextlib
import importlib.metadata
import logging
import platform
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import msgspec

from keyreel.core import files
from keyreel.core.errors import DamagedCatalogError, KeyreelError, plain_errors
from keyreel.core.records import Problem, Recording
from keyreel.core.settings import ClusterSettings
from keyreel.core.version import STORE_FORMAT, VERSION
from keyreel.engine import clocks, joining, outcomes, recaps, session
from keyreel.engine.jobs import Job
from keyreel.migration import outputs
from keyreel.review import pages, publish
from keyreel.review.cards import Counts
from keyreel.review.days import Day
from keyreel.review.tables import TABLES
from keyreel.store import catalog_files, root, runs
from keyreel.store.catalog_files import OpenCatalog
from keyreel.store.lock import LOCK_NAME, locked

if TYPE_CHECKING:
    from keyreel.engine.runner import Runner

_log = logging.getLogger("keyreel")
_COMMIT_EVERY_S = 2.0
_COMMITTING_SHARE = 0.05  # of the time, at most: on S3 a commit uploads the whole catalog
_LIBRARIES = ("av", "dask", "numpy", "opencv-python-headless", "scikit-learn", "zarr")


class Output:
    def __init__(
        self, out: str, store: str, opened: OpenCatalog, command: str, notices: list[str]
    ) -> None:
        self.out, self.store, self.notices = out, store, [*notices, *opened.notices]
        self.catalog, self.commit = opened.catalog, opened.commit
        self._began, self._clock = datetime.now(UTC), time.monotonic()
        self.log = f"runs/{self._began:%Y%m%dT%H%M%S.%fZ}.log" if command == "run" else ""
        self.run = runs.begin(self.catalog, command, self._began, self.log)
        self.commit()
        # What a stopped run finished has not been shown to anyone yet, so it is news too.
        self._unannounced = {key for key, is_news in self.catalog.unpublished().items() if is_news}
        self.repeats: set[str] = set()
        """The ids of recordings that have only come to the status that they already had."""
        self.ids: dict[str, str] = {}
        """The recording of each file that this run has dealt with, by the file's name in this run."""
        self.removed: list[str] = []
        self._seconds: Counter[str] = Counter()

    def new(self) -> list[Recording]:
        news = (key for key, is_news in self.catalog.unpublished().items() if is_news)
        return sorted(self.catalog.with_ids(news), key=lambda each: each.video)

    def note(self, job: Job, problem: Problem) -> None:
        """Record a file that took no work: it is pending, or cannot be examined."""
        self._recorded(job, *outcomes.record_problem(self.catalog, job, problem, self.run))

    def _recorded(self, job: Job, before: Recording | None, after: Recording) -> None:
        self.ids[job.source.name] = after.id
        is_repeat = before and (before.status, before.stamp) == (after.status, after.stamp)
        if is_repeat and after.id not in self._unannounced:
            self.repeats.add(after.id)
        _log.info(
            "%s: %s, %d key-frames. %s",
            after.video,
            after.status,
            len(after.keyframes),
            after.message,
        )

    def remove(self, ids: Iterable[str]) -> None:
        """Take recordings off the record, and any recap that then shows none that is left."""
        days = set()
        for recording in self.catalog.with_ids(ids):
            self.catalog.remove(recording)
            self.removed.append(recording.video)
            days.add((recording.camera, recording.day))
            _log.info("%s: removed with its results", recording.video)
        for recap in (each for day in days for each in self.catalog.recaps(*day)):
            if next(self.catalog.with_ids(recap.moments), None) is None:
                self.catalog.remove_recap(recap.path)
        if days:
            joining.join_changed_days(self.catalog)

    def process(
        self,
        jobs: Sequence[Job],
        cluster: ClusterSettings,
        progress: bool,
        day_recaps: bool,
        as_corpus: bool = False,
    ) -> None:
        """Run the jobs. With nothing to do, no cluster is started and Dask is not even imported."""
        recaps_there = {f"recaps/{name}" for name in files.names_in(f"{self.out}/recaps")}
        for path, camera, day in self.catalog.all_recaps():
            if path not in recaps_there:  # it is made again if it can be, and otherwise unlinked
                self.catalog.remove_recap(path)
                self.catalog.touch_day(camera, day)
        if not jobs:
            self._relate()  # a stopped run may not have
        if not jobs and not (day_recaps and self._recaps_due()):
            return
        _warn_of_unused_patterns(jobs)
        for _, embedder in {job.plan.request.vision for job in jobs if job.plan.request.vision}:
            self.catalog.set(
                "embedder", msgspec.json.encode([embedder.name, embedder.revision]).decode()
            )
        with session.cluster_for(
            jobs, cluster, [f"{self.out}/{LOCK_NAME}", f"{self.store}/zarr.json"]
        ) as runner:
            runner.stage_seconds()
            if as_corpus and jobs:
                from keyreel.engine import corpus

                jobs = corpus.with_shares(runner, jobs, progress)
            self._run_jobs(runner, jobs, progress)
            self._relate()
            if day_recaps:
                recaps.write_all(
                    runner, self.catalog, self._recaps_due(), self.out, cluster.timeout_s
                )
            self._seconds.update(runner.stage_seconds())

    def _relate(self) -> None:
        """Work out what follows from neighbouring recordings."""
        clocks.check_changed_days(self.catalog)
        joining.join_changed_days(self.catalog)

    def _run_jobs(self, runner: "Runner", jobs: Sequence[Job], progress: bool) -> None:
        commit_at = time.monotonic() + _COMMIT_EVERY_S
        for outcome in session.outcomes(runner, jobs, progress):
            self._recorded(outcome.job, *outcomes.record(self.catalog, outcome, self.run))
            if (now := time.monotonic()) > commit_at:
                self.commit()
                commit_at = now + max(_COMMIT_EVERY_S, (time.monotonic() - now) / _COMMITTING_SHARE)

    def _recaps_due(self) -> recaps.Due:
        found = {}
        for key in self.catalog.changed_days():
            if recordings := self.catalog.of_day(*key):
                moments: dict[str, list[float]] = {}
                for recording, frame in Day(*key, recordings).best_frames():
                    if frame.image:
                        moments.setdefault(recording.id, []).append(frame.time_s)
                found[key] = recaps.due_for(self.catalog, recordings, moments, self.out)
        return {key: recap for key, recap in found.items() if recap}

    def publish(
        self,
        new: Sequence[Recording],
        videos: Sequence[Recording],
        settings: object,
        **more: object,
    ) -> dict[str, object]:
        """Write the pages, the tables and summary.json, and return that summary without its videos."""
        working = time.monotonic()
        if self.catalog.changed_days():
            from keyreel.engine import ranking

            ranking.rank_changed_days(self.catalog)
        self.commit()
        whole = publish.publish(self.catalog, self.out, Counts.of(new), self.notices, self.commit)
        seconds = {
            **self._seconds,
            "publish": time.monotonic() - working,
            "wall": time.monotonic() - self._clock,
        }
        versions = {
            "keyreel": VERSION,
            "store_format": STORE_FORMAT,
            "python": platform.python_version(),
        }
        record = {
            "began": self._began,
            "versions": versions | {name: importlib.metadata.version(name) for name in _LIBRARIES},
            "settings": settings,
            "store": None if self.store == f"{self.out}/store" else self.store,
            "processed": Counts.of(new),
            "on_record": whole.counts,
            "seconds": {stage: round(value, 3) for stage, value in seconds.items()},
            "cameras": whole.alarms,
            "notices": self.notices,
            **more,
        }
        summary = record | {"removed": self.removed, "videos": videos}
        files.write(f"{self.out}/summary.json", msgspec.json.encode(summary, enc_hook=str))
        runs.finish(self.catalog, self.run, msgspec.json.encode(record, enc_hook=str).decode())
        return record


def _warn_of_unused_patterns(jobs: Sequence[Job]) -> None:
    for pattern in {job.plan.request.camera.name_time for job in jobs} - {None}:
        own = [job for job in jobs if job.plan.request.camera.name_time == pattern]
        if not any(job.named.fits_pattern for job in own):
            _log.warning(
                "name_time '%s' fits no name, such as %r. Correct it, or leave it out.",
                pattern,
                own[0].source.name,
            )


def write_to[T](out: str, store: str | None, command: str, work: Callable[[Output], T]) -> T:
    """Do the work on the locked output and store. However it ends, what it finished is kept."""
    with plain_errors():
        refuse_foreign(out)
        with locked(out) as lock, using_store(store, out):
            notices = outputs.upgrade(out)
            for is_last_try in (False, True):
                try:
                    with (
                        catalog_files.writing(out, lock.confirm) as opened,
                        _keeping_results(opened),
                    ):
                        return work(Output(out, store or f"{out}/store", opened, command, notices))
                except DamagedCatalogError as error:  # opening it again restores it
                    if is_last_try:
                        raise KeyreelError(
                            f"The catalog in {out} is damaged again ({error}). Check the disk."
                        ) from None
    raise AssertionError("the last try returns or raises")


def bring_up_to_date(out: str) -> None:
    """Write an output's pages again if an earlier release wrote them."""
    with plain_errors():
        is_current = outputs.read(out, lambda catalog: catalog.get("design") == pages.design())
        is_current &= not pages.outdated_assets(out)
    if not is_current:
        write_to(out, None, "publish", lambda output: output.publish(output.new(), [], None))


@contextlib.contextmanager
def using_store(store: str | None, already_locked: str = "") -> Iterator[None]:
    """Lock a store, and create or check it."""
    with (
        locked(store) if store not in (None, already_locked) and store else contextlib.nullcontext()
    ):
        if store is not None:
            root.prepare(store)
        yield


@contextlib.contextmanager
def _keeping_results(opened: OpenCatalog) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        if not isinstance(error, DamagedCatalogError):
            with contextlib.suppress(Exception):  # the first error is the one to tell
                opened.seal()
        raise


def refuse_foreign(folder: str) -> None:
    names = set(files.names_in(folder))
    clashes = sorted(names & {"index.html", "summary.json", *(f"{table}.csv" for table in TABLES)})
    if clashes and LOCK_NAME not in names and not outputs.is_output(folder):
        raise KeyreelError(
            f"{folder} already holds {clashes[0]}, which Keyreel did not write. Choose another output folder."
        )
