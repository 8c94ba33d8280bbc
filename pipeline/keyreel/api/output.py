"""One run that writes to an output folder: do what is due, keep the ledger, publish."""

import contextlib
import importlib.metadata
import logging
import platform
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import msgspec

from keyreel import clock, files
from keyreel.api import orders, session
from keyreel.errors import KeyreelError
from keyreel.graphs.job import Job, bare_result
from keyreel.records import Status, VideoResult
from keyreel.report import pages, publish
from keyreel.report.cards import Counts
from keyreel.report.tables import TABLES
from keyreel.settings import ClusterSettings
from keyreel.store import root
from keyreel.store.ledger import FOLDER, Ledger, Recipe
from keyreel.store.lock import LOCK_NAME, Lock, locked
from keyreel.version import STORE_FORMAT, VERSION

_log = logging.getLogger("keyreel")
_COMMIT_EVERY_S = 30.0
_LIBRARIES = ("av", "dask", "numpy", "opencv-python-headless", "scikit-learn", "zarr")


class Output:
    def __init__(self, out: str, store: str, lock: Lock) -> None:
        self.out, self.store, self._lock = out, store, lock
        self.ledger = Ledger(out)
        published = publish.published_serial(out)
        self.ledger.forget_trash(published)
        # What a stopped run finished has not been shown to anyone yet, so it is news too.
        self.unannounced = {result.video: result for result in self.ledger.changed_after(published)}
        self._new = dict(self.unannounced)
        self.notices: list[str] = []
        self.seconds: Counter[str] = Counter()
        self.day_recaps = False
        self._began, self._clock = datetime.now(UTC), time.monotonic()
        self._recipes: dict[int, Recipe] = {}

    @property
    def new(self) -> list[VideoResult]:
        return [result for name, result in self._new.items() if name in self.ledger.entries]

    def recipe(self, job: Job) -> Recipe:
        if id(job.order) not in self._recipes:
            self._recipes[id(job.order)] = orders.recipe_of(job.order)
        return self._recipes[id(job.order)]

    def note(self, job: Job, status: Status, message: str) -> None:
        """Record a result that took no work: a file that is pending or cannot be listed."""
        result = msgspec.structs.replace(
            bare_result(job, status, message), may_pass=status == "failed"
        )
        self._record(job, result)

    def _record(self, job: Job, result: VideoResult) -> None:
        self._new[result.video] = self.ledger.put(job.source, self.recipe(job), result)
        _log.info(
            "%s: %s, %d key-frames. %s",
            result.video,
            result.status,
            len(result.keyframes),
            result.message,
        )

    def process(self, jobs: Sequence[Job], cluster: ClusterSettings, progress: bool) -> None:
        """Run the jobs. With none, no cluster is started and Dask is not even imported."""
        if not jobs:
            return
        orders.share_models(jobs, self.out)
        _warn_of_unused_patterns(jobs)
        heavy = any(job.order.summary and job.order.summary.features != "activity" for job in jobs)
        paths = [f"{self.out}/{LOCK_NAME}", f"{self.store}/zarr.json"]
        asked = {job.source.name: job for job in jobs}
        with session.cluster_for(jobs, cluster, paths, heavy) as driver:
            from keyreel.graphs import recaps, video

            threading.Thread(target=pages.load_templates, daemon=True).start()
            driver.stage_seconds()
            committed = time.monotonic()
            for outcome in session.outcomes(
                driver, orders.with_descriptors(driver, jobs), video.process, progress
            ):
                self._record(
                    asked[outcome.job.source.name], video.result_of(outcome.job, outcome.value)
                )
                if time.monotonic() - committed > _COMMIT_EVERY_S:
                    self._commit()
                    committed = time.monotonic()
            if self.day_recaps:
                recaps.write_all(driver, self._day_digests(), self.store, cluster.timeout_s)
            self.seconds.update(driver.stage_seconds())

    def _day_digests(self) -> dict[str, list[tuple[VideoResult, float]]]:
        from keyreel.report.days import Day

        shards = sorted({self.ledger.entries[result.video].shard for result in self.new})
        days = [Day([record.result for record in self.ledger.records(shard)]) for shard in shards]
        return {
            f"{self.out}/{publish.day_recap(day.camera, day.date)}": [
                (result, frame.time_s) for result, frame in day.digest if frame.image
            ]
            for day in days
        }

    def _commit(self) -> None:
        self._lock.confirm()
        self.ledger.commit()

    def publish(
        self, results: Sequence[VideoResult], settings: object, **more: object
    ) -> dict[str, object]:
        """Write the pages, the tables and summary.json, and return that summary without its videos."""
        working = time.monotonic()
        while True:
            self.notices += [
                f"{path} was damaged, and its results are lost. Videos that still exist are read again by the next run."
                for path in self.ledger.damaged
            ]
            self.ledger.damaged.clear()
            self._commit()
            whole = publish.publish(self.ledger, self.new, self.notices, self.day_recaps)
            if not self.ledger.damaged:  # publishing reads shards, so it may find more
                break
        seconds = {
            **self.seconds,
            "publish": time.monotonic() - working,
            "wall": time.monotonic() - self._clock,
        }
        record = {
            "began": self._began,
            "versions": {
                "keyreel": VERSION,
                "store_format": STORE_FORMAT,
                "python": platform.python_version(),
            }
            | {name: importlib.metadata.version(name) for name in _LIBRARIES},
            "settings": settings,
            "store": None if self.store == f"{self.out}/store" else self.store,
            "processed": Counts.of(self.new),
            "on_record": whole.counts,
            "seconds": {stage: round(value, 3) for stage, value in seconds.items()},
            "cameras": whole.cameras,
            "notices": self.notices,
            **more,
        }
        files.write(
            f"{self.out}/summary.json",
            msgspec.json.encode(record | {"videos": results}, enc_hook=str),
        )
        return record


def _warn_of_unused_patterns(jobs: Sequence[Job]) -> None:
    for pattern in {job.order.camera.name_time for job in jobs} - {None}:
        names = [job.source.name for job in jobs if job.order.camera.name_time == pattern]
        if not any(clock.start_of(name, "", pattern, None) for name in names):
            _log.warning(
                "name_time '%s' fits no name, such as %r. Correct it to get clock times and gaps.",
                pattern,
                names[0],
            )


@contextlib.contextmanager
def writing(out: files.PathLike, store: files.PathLike | None) -> Iterator[Output]:
    """The locked output. However the run ends, what it finished is kept for the next."""
    folder = files.absolute(out)
    with session.plain_errors():
        refuse_foreign(folder)
        with locked(folder) as lock:
            output = Output(folder, files.absolute(store or f"{folder}/store"), lock)
            root.prepare(output.store)
            try:
                yield output
            except BaseException:
                with contextlib.suppress(Exception):  # the first error is the one to tell
                    output._commit()
                raise


def refuse_foreign(folder: str) -> None:
    names = set(files.names_in(folder))
    clashes = sorted(
        names
        & {"index.html", "summary.json", "stills", "recaps", *(f"{table}.csv" for table in TABLES)}
    )
    if clashes and LOCK_NAME not in names and not files.exists(f"{folder}/{FOLDER}/catalog.json"):
        raise KeyreelError(
            f"{folder} already holds {clashes[0]}, which Keyreel did not write. Choose another output folder."
        )
