"""The one reader of label files: video,start_s,end_s,label,group."""

import csv
import io
import math
import os
import posixpath
import re
import unicodedata
from dataclasses import dataclass

from keyreel.core import files
from keyreel.core.clock import seconds_in
from keyreel.core.errors import KeyreelError
from keyreel.core.records import VERDICTS, Interval, Source
from keyreel.sources.listing import list_input

MAX_BYTES = 64 << 20
_HEADER_WITHIN = 30  # lines
_COLUMNS = ("video", "start_s", "end_s", "label", "group")
_OTHER_NAMES = {
    "video": "file filename file_name clip video_file video_name video_path path",
    "start_s": "start start_time start_sec begin from",
    "end_s": "end end_time end_sec stop to",
    "label": "action labels class",
    "group": "groups subject subject_id group_id person participant",
}
"""Headings that are read as ours, where ours is absent."""
_NO_LABEL = {"", "none", "n/a", "na", "null", "nan", "nothing", "negative", "-", "–", "—", "#n/a"}


@dataclass(frozen=True)
class Example:
    """A span of a video, or all of it, with every label that the file gives that span."""

    source: Source
    span: Interval
    labels: frozenset[str]
    group: str
    place: str
    """The file and line, for messages."""

    def check_within(self, duration_s: float) -> None:
        """An end that is rounded up is fine. One far past the video's is in another unit."""
        start, end = self.span
        if start >= duration_s or max(1.1 * duration_s, duration_s + 5) < end < math.inf:
            raise KeyreelError(
                f"{self.place}: the span {start:g} to {end:g} s lies outside {self.source.name}, which is "
                f"{duration_s:g} s long. Times are in seconds, and a matrix is (frame, feature) at --fps."
            )


def read(*paths: files.PathLike) -> list[Example]:
    """The examples in these files, as if they were one. An output stands for its verdicts."""
    examples: dict[tuple[str, Interval], Example] = {}
    sources: dict[str, Source] = {}
    for location in map(files.absolute, paths):
        is_output = files.exists(f"{location}/{VERDICTS}")
        _read_into(examples, f"{location}/{VERDICTS}" if is_output else location, sources)
    _refuse_near_twins(list(examples.values()))
    return list(examples.values())


def by_path(examples: list[Example]) -> dict[str, list[Example]]:
    found: dict[str, list[Example]] = {}
    for example in examples:
        found.setdefault(example.source.path, []).append(example)
    return found


def _read_into(
    examples: dict[tuple[str, Interval], Example], location: str, sources: dict[str, Source]
) -> None:
    reader, columns = _table(location)
    try:
        lines = [(f"{location}, line {reader.line_num}", cells) for cells in reader]
    except csv.Error as error:
        raise KeyreelError(
            f"{location}, line {reader.line_num}: {error}. Check its quotation marks."
        ) from None
    rows = [(place, row) for place, cells in lines if (row := _row(cells, columns, place))]
    if not rows:
        raise KeyreelError(f"{location} has no rows below its header. Add one per labelled span.")
    is_hits = "image" in columns
    videos = _Videos(location, sources, _stated_paths(rows) if is_hits else {})
    for place, row in rows:
        source = videos.find(row["video"], _own_path(row, place) if is_hits else "", place)
        span = _span(row["start_s"], row["end_s"], reader.dialect.delimiter, place)
        labels, group = _labels(row["label"]), row["group"] or source.name
        if (earlier := examples.get((source.path, span))) is not None:
            if row["group"] and earlier.group not in (group, source.name):
                raise KeyreelError(
                    f"{place}: this span is in group '{earlier.group}' above. Give it one group."
                )
            labels = labels | earlier.labels
            group = row["group"] or earlier.group
            place = earlier.place
        examples[source.path, span] = Example(source, span, labels, group, place)


def _own_path(row: dict[str, str], place: str) -> str:
    """A table of hits says where each video is, so that it can be saved anywhere and used any day."""
    path = row.get("path", "")
    if row.get("recording") and not path:
        raise KeyreelError(
            f"{place}: other footage has replaced this {row['video']}. Give a copy's path, or remove its rows."
        )
    # A row copied to note a miss in another video still has the first one's path.
    return path if os.path.basename(path) == os.path.basename(row["video"]) else ""


def _stated_paths(rows: list[tuple[str, dict[str, str]]]) -> dict[str, set[str]]:
    paths: dict[str, set[str]] = {}
    for place, row in rows:
        if path := _own_path(row, place):
            paths.setdefault(row["video"], set()).add(path)
    return paths


def _table(path: str) -> tuple["csv._reader", list[str]]:  # type: ignore[name-defined]
    """A reader placed just below the header, and the header's names."""
    try:
        with files.open_binary(path) as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise KeyreelError(
                f"{path} is larger than the limit of 64 MB for a label file. Split it."
            )
        text = content.decode("utf-8-sig")
    except OSError as error:
        raise KeyreelError(
            f"Cannot read {path} ({error.strerror or error}). Check the path."
        ) from None
    except UnicodeDecodeError as error:
        number = content[: error.start].count(b"\n") + 1
        raise KeyreelError(
            f"{path}, line {number}: not UTF-8 text. Save it as CSV UTF-8."
        ) from None
    lines = io.StringIO(text, newline="").readlines()
    for number, line in enumerate(lines[:_HEADER_WITHIN]):
        for delimiter in ",;\t":
            names = [
                re.sub(r"[\s-]+", "_", cell.strip().strip('"').strip().lower())
                for cell in line.split(delimiter)
            ]
            names = _in_our_words(names, f"{path}, line {number + 1}")
            if "video" in names and len(set(names) & {*_COLUMNS}) > 1:
                body = ["\n"] * (number + 1) + lines[number + 1 :]  # keeps line numbers true
                reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
                return reader, _checked_header(names, f"{path}, line {number + 1}")
    raise KeyreelError(f"{path} has no header. Its first line should be: {','.join(_COLUMNS)}")


def _in_our_words(names: list[str], place: str) -> list[str]:
    for ours, others in _OTHER_NAMES.items():
        found = [each for each in names if each in others.split()]
        if ours == "group" and ours not in names and len(found) > 1:
            raise KeyreelError(
                f"{place}: {' and '.join(found)} may each be the group. Rename one to 'group'."
            )
        if ours not in names and found:
            chosen = min(found, key=others.split().index)
            names = [ours if each == chosen else each for each in names]
    return names


def _checked_header(names: list[str], place: str) -> list[str]:
    for name in _COLUMNS:
        if names.count(name) > 1 or (name not in names and name != "group"):
            raise KeyreelError(
                f"{place}: the header needs exactly one '{name}' column, as in {','.join(_COLUMNS)}"
            )
    return names


def _row(cells: list[str], columns: list[str], place: str) -> dict[str, str] | None:
    cells = [cell.strip() for cell in cells]
    if not any(cells) or _in_our_words([cell.lower() for cell in cells[:2]], place) == columns[:2]:
        return None
    if any(cells[len(columns) :]):
        raise KeyreelError(
            f"{place}: {len(cells)} cells under {len(columns)} headings. "
            "Quote any value that holds a comma, or use decimal points."
        )
    if len(cells) <= columns.index("end_s"):
        raise KeyreelError(
            f"{place}: '{cells[0]}' has too few cells. Complete the row, or remove it."
        )
    row = dict.fromkeys(_COLUMNS, "") | dict(zip(columns, cells, strict=False))
    if re.search(r"[\x00-\x1f]", row.get("label", "")):
        raise KeyreelError(
            f"{place}: the label {row['label']!r} holds a control character. Retype it."
        )
    # Our own tables guard such cells against spreadsheets with an apostrophe.
    row = {name: re.sub(r"^'(?=[=+\-@])", "", cell) for name, cell in row.items()}
    return row | {name: _plain(row[name]) for name in ("label", "group")}


def _plain(text: str) -> str:
    """With single, ordinary spaces, and without marks that cannot be seen."""
    shown = "".join(each for each in text if unicodedata.category(each) != "Cf")
    return " ".join(unicodedata.normalize("NFC", shown).split())


def _labels(cell: str) -> frozenset[str]:
    named = (each.strip() for each in re.split("[,;|]", cell))
    return frozenset(each for each in named if each.casefold() not in _NO_LABEL)


def _span(start: str, end: str, delimiter: str, place: str) -> Interval:
    if bool(start) != bool(end):
        raise KeyreelError(
            f"{place}: one time is empty. Give both, or neither for the whole video."
        )
    span = (
        _seconds(start, delimiter, place) if start else 0.0,
        _seconds(end, delimiter, place) if end else math.inf,
    )
    if span[1] <= span[0]:
        raise KeyreelError(
            f"{place}: end_s ({end}) is not after start_s ({start}). Correct the times."
        )
    return span


def _seconds(text: str, delimiter: str, place: str) -> float:
    if delimiter != ";" and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise KeyreelError(
            f"{place}: in '{text}' the comma may mark decimals or thousands. Write it with a point."
        )
    try:
        return seconds_in(text.replace(",", "."))
    except ValueError as error:
        raise KeyreelError(f"{place}: '{text}' {error}") from None


def _refuse_near_twins(examples: list[Example]) -> None:
    """Two spellings would split an action, or put one subject in both halves of a split."""
    spellings: dict[tuple[str, str], str] = {}
    for example in examples:
        names = [("label", re.sub("[ _-]", "", each), each) for each in sorted(example.labels)]
        if example.group != example.source.name:
            names.append(("group", example.group, example.group))
        for column, bare, name in names:
            key = unicodedata.normalize("NFKC", bare).casefold().rstrip(".")
            if (first := spellings.setdefault((column, key), name)) != name:
                raise KeyreelError(
                    f"{example.place}: '{name}' is spelled '{first}' elsewhere. Use one spelling."
                )


class _Videos:
    """Finds the videos that rows name: where the file says, beside it, or where a run in its folder read them."""

    def __init__(
        self, label_path: str, by_path: dict[str, Source], stated: dict[str, set[str]]
    ) -> None:
        self._folder, self._stated = os.path.dirname(label_path), stated
        self._found: dict[tuple[str, str], Source] = {}
        self._by_path, self._taken = by_path, {source.name for source in by_path.values()}

    def find(self, name: str, path: str, place: str) -> Source:
        if (name, path) not in self._found:
            source = self._locate(name, path, place)
            self._found[name, path] = self._by_path.setdefault(source.path, source)
            self._taken.add(source.name)
        return self._found[name, path]

    def _locate(self, name: str, path: str, place: str) -> Source:
        if not name or "\0" in name:
            raise KeyreelError(f"{place}: the row names no video. Fill in the video in every row.")
        if path or name in self._stated:
            return self._read_earlier(name, {path} if path else self._stated[name], place)
        slashed = name.replace("\\", "/")
        spellings = (
            name,
            slashed,
            *(unicodedata.normalize(form, slashed) for form in ("NFC", "NFD")),
        )
        for spelling in dict.fromkeys(spellings):
            if files.exists(path := self._resolve(spelling)):
                return self._source(posixpath.normpath(spelling), path, place)
        if paths := self._recorded_paths(slashed):
            return self._read_earlier(slashed, paths, place)
        raise KeyreelError(
            f"{place}: there is no video {self._resolve(slashed)}. "
            "Paths are absolute, or relative to the label file."
        )

    def _read_earlier(self, name: str, paths: set[str], place: str) -> Source:
        path, *others = sorted(paths)
        if others or not path:
            raise KeyreelError(
                f"{place}: more than one recording has been called {name}. Give the full path of the one that you mean."
            )
        if "\0" in path or not files.exists(path := self._resolve(path)):
            raise KeyreelError(
                f"{place}: {name} is no longer at {path}. Restore it, correct the path, or remove its rows."
            )
        return self._source(name, path, place)

    def _resolve(self, name: str) -> str:
        if files.is_remote(self._folder) and not files.is_remote(name) and not os.path.isabs(name):
            return "s3://" + posixpath.normpath(f"{self._folder[5:]}/{name}")
        return files.absolute(name, self._folder)

    def _recorded_paths(self, name: str) -> set[str]:
        from keyreel.migration import outputs

        if not outputs.is_output(self._folder):
            return set()
        found = outputs.read(self._folder, lambda catalog: catalog.of_file(name, ""))
        return {each.playable_path for each in found}

    def _source(self, name: str, path: str, place: str) -> Source:
        listing = list_input(path.rstrip("/"))
        if [source.path.rstrip("/") for source in listing.sources] != [
            path.rstrip("/")
        ] or listing.problems:
            cause = listing.problems.get(path, "It is a folder. Name one video in each row.")
            raise KeyreelError(f"{place}: {name}: {cause}")
        source = listing.sources[0]
        # An earlier file may use the same name for another video.
        return Source(
            files.printable(path) if name in self._taken else name,
            source.path,
            source.size,
            source.modified,
        )
