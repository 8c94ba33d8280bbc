"""The results under an output folder, as Python objects."""

import base64
import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from keyreel.core import files
from keyreel.core.errors import DamagedStoreError, KeyreelError, plain_errors
from keyreel.core.records import Recording, thumbnail_of
from keyreel.core.settings import unknown
from keyreel.migration import outputs
from keyreel.review import words
from keyreel.review.cards import Counts
from keyreel.store.catalog import Catalog
from keyreel.store.event_index import Entry, EventIndex

if TYPE_CHECKING:
    import pandas
    import xarray

    from keyreel.store.matrix import Matrix
    from keyreel.store.table import Table

_SHOWN_VIDEOS, _SHOWN_FRAMES = 12, 24


@dataclass(repr=False)
class Results:
    """An output's results, or those of one call. The tables are DataFrames with the CSV files' columns."""

    out: str
    new: Sequence[Recording] = ()
    """What the run that returned this did, as against found done."""
    problems: Sequence[Recording] = ()
    """The partial and failed videos that decide that run's exit status."""
    notices: Sequence[str] = ()
    removed: Sequence[str] = ()
    """The videos that it pruned."""
    covered: list[Recording] | None = None
    """A single call's recordings; None for the whole output."""
    ids: Mapping[str, str] = field(default_factory=dict)
    """Their ids, by the names that the call's inputs gave them."""

    @property
    def page(self) -> str:
        return f"{self.out}/index.html"

    @cached_property
    def results(self) -> list[Recording]:
        with plain_errors():
            return outputs.read(self.out, list) if self.covered is None else self.covered

    def __getitem__(self, video: str) -> Recording:
        """The recording with this id, or the latest with this name."""
        named = [each for each in self.results if each.id == self.ids.get(video, video)]
        if named := named or [each for each in self.results if each.video == video]:
            return max(named, key=lambda each: (each.file in ("present", "unverified"), each.run))
        raise KeyError(unknown("video", video, [result.video for result in self.results[:50]]))

    @property
    def videos(self) -> "pandas.DataFrame":
        return self._table("videos")

    @property
    def keyframes(self) -> "pandas.DataFrame":
        return self._table("keyframes")

    @property
    def events(self) -> "pandas.DataFrame":
        import pandas

        table = self._table("events")
        if self.covered is None or table.empty:
            return table.astype({"unusual": float})
        days = {(each.camera, each.day) for each in self.covered}

        def ranks(catalog: Catalog) -> dict[str, Entry]:
            return {k: v for day in days for k, v in EventIndex(catalog).of_day(*day).items()}

        with plain_errors():
            found = outputs.read(self.out, ranks)
        entries = [found.get(each) for each in table["event"]]
        return table.assign(
            unusual=pandas.Series([each and each.unusual for each in entries], dtype=float),
            reason=[each.reason if each else "" for each in entries],
        )

    @property
    def actions(self) -> "pandas.DataFrame":
        table = self._table("actions")
        return table.assign(detected=table["detected"] == "true")

    @property
    def hits(self) -> "pandas.DataFrame":
        return self._table("hits")

    @property
    def near_misses(self) -> "pandas.DataFrame":
        return self._table("near_misses")

    def features(self, video: str, name: str | None = None) -> "xarray.Dataset":
        """Those that its summary was chosen from, or the stored ones of this name."""
        recording = self[video]
        if name is None and not recording.codec and recording.duration_s:
            from keyreel.store.reading import matrix_as_dataset

            return matrix_as_dataset(self._matrix(recording))
        used = recording.summary.features if recording.summary else ""
        return self._stored(video, used if name is None else "" if name == "activity" else name)

    def matrices(self) -> "list[tuple[str, Matrix]]":
        """Each summarized video's name, with the features that were used. Nothing is read yet."""
        if found := [(each.video, self._matrix(each)) for each in self.results if each.summary]:
            return found
        raise KeyreelError(f"{self.out} holds no summary, and so no features. Summarize first.")

    def _matrix(self, recording: Recording) -> "Matrix":
        from keyreel.store.matrix import ReadyMatrix, StoredMatrix

        with plain_errors():
            if not recording.codec:
                return ReadyMatrix(recording.path.rstrip("/"))
            used = recording.summary.features if recording.summary else ""
            return StoredMatrix(self._find(recording, used))

    def saliency(self, video: str) -> "xarray.DataArray":
        return self._stored(video, "summary")["saliency"]

    def _table(self, name: str) -> "pandas.DataFrame":
        import pandas

        def rows_of(catalog: Catalog) -> pandas.DataFrame:
            columns, blocks = catalog.table(name)
            return pandas.DataFrame([row for block in blocks for row in block], columns=columns)

        with plain_errors():
            if self.covered is None:
                return outputs.read(self.out, rows_of)
            with contextlib.closing(Catalog.create(recordings=self.covered)) as catalog:
                return rows_of(catalog)

    def _find(self, recording: Recording, name: str) -> "Table":
        from keyreel.store import reuse

        if (found := reuse.latest(recording.groups_under(self.out), name)) is None:
            raise KeyreelError(
                f"No finished '{name or 'activity'}' table is stored for {recording.video}. "
                "Summarize it with those features."
            )
        return found

    def _stored(self, video: str, name: str) -> "xarray.Dataset":
        from keyreel.store import reading

        with plain_errors():
            try:
                return reading.as_dataset(self._find(self[video], name))
            except DamagedStoreError as error:
                raise KeyreelError(
                    f"{error} If it stays so, delete the recording's group and summarize it again."
                ) from None

    def __repr__(self) -> str:
        return f"<Keyreel results in {self.out}: {words.tally(Counts.of(self.results))}>"

    def _repr_html_(self) -> str:
        from keyreel.review import pages

        def inline(image: str) -> str:
            return (
                base64.b64encode(files.read(f"{self.out}/{thumbnail_of(image)}") or b"").decode()
                if image
                else ""
            )

        chosen = sorted(
            self.results, key=lambda result: result.status == "ok" and not result.keyframes
        )[:_SHOWN_VIDEOS]
        shown = [
            (
                result,
                [(each.time_s, inline(each.image)) for each in result.keyframes[:_SHOWN_FRAMES]],
            )
            for result in chosen
        ]
        headline = f"{words.tally(Counts.of(self.results))}. All are on {self.page}"
        return pages.render("notebook.html", headline=headline, shown=shown)


def open(out: files.PathLike) -> Results:
    """The results that an earlier run left under `out`."""
    path = files.absolute(out)
    if not outputs.is_output(path):
        raise KeyreelError(
            f"{path} holds no results. Give the folder that -o or `out` named, once a run has finished there."
        )
    return Results(path)
