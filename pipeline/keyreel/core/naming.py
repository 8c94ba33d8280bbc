"""Which camera a file belongs to and when it began, from its path and its neighbours' paths."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property, lru_cache
from itertools import islice

from keyreel.core import name_pattern, path_times
from keyreel.core.clock import unix_time
from keyreel.core.path_times import PathTime
from keyreel.core.records import Named

_SAMPLE = 2000  # names that are looked at to learn a recorder's habits
_WRITTEN_WITHIN_S = 2 * 86_400  # of its start, for a file's time to decide between two dates
_COUNTED_FROM = 6  # names that each occur once, from which they count files and name no cameras
_DATE_FOLDER = re.compile(r"(19|20)\d\d([-_.]?\d\d){0,2}([-_T ]?\d\d([-_.:]?\d\d){0,2})?")
_PART_OF_A_DATE = re.compile(r"\d\d[hH]?|\d{4,}|dav|mp4|h26[45]")
_KIND_OF_CLIP = re.compile(
    r"rec|record(ing)?|vid(eo)?|mov(ie)?|clip|seg(ment)?|part\d*|out(put)?|export|at|to|utc"
    r"|(md)?alarm|motion|events?|manual|timer|schedule[d]?|continuous|normal|person|vehicle|animal|copy"
    r"|\d{3,}|\d+(s|sec|min)|\d\dm\d\ds\d*|(?=.*\d.*\d)[0-9a-f]{6,}",
    re.IGNORECASE,
)
"""Words and numbers that change from file to file of one camera."""
_WORD = re.compile(
    r"\d{1,3}(?:\.\d{1,3}){3}|(?i:cam(?:era)?|ch(?:annel)?)[-_ ]\d{3,4}(?!\d)|[^\W_]+"
)
_STREAM = re.compile(r"(?<=\d) (main|sub)$", re.IGNORECASE)
_FOUR_DIGITS = re.compile(r"/(\d\d)(\d\d)$")
_FLAGS = re.compile(r"[\[(](?![^\])]*[^\W\d_]{2})[^\])]*[\])]")
_MARK = "\0"


class Naming:
    """Reads the names of one listing. Neighbours only settle what a name alone leaves open."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names

    def of(self, name: str, modified: float, pattern: str | None = None, source: str = "") -> Named:
        """`name` is a path below `source`, which opens its camera's name."""
        found = path_times.find(stem := _stem(name))
        folder, own = _camera(stem, found, self._channels if found else frozenset())
        camera = (
            folder if own and folder in self._counting else "/".join(filter(None, (folder, own)))
        )
        start, field = None, None
        if pattern:
            start, field = name_pattern.read(pattern, f"{source}/{name}" if source else name)
        camera = "/".join(filter(None, (source, field or camera)))
        if start or found is None or self._is_a_count(stem, found):
            return Named(camera, start, fits_pattern=bool(start or field))
        start = self._chosen(found.moments, modified)
        is_set = start and start.year >= path_times.FIRST_YEAR
        return Named(camera, start if is_set else None, start is None, bool(field))

    def _is_a_count(self, stem: str, found: PathTime) -> bool:
        """Below a date, 0001 is a time only among names that pass 0100 and never have a minute 60."""
        is_whole_time = len(found.spans) == 2 and found.spans[1] == (len(stem) - 4, len(stem))
        if not (is_whole_time and _FOUR_DIGITS.search(stem)):
            return False
        hours, minutes = self._largest_fields
        return max(hours, stem[-4:-2]) == "00" or minutes >= "60"

    @cached_property
    def _largest_fields(self) -> tuple[str, str]:
        found = list(filter(None, (_FOUR_DIGITS.search(_stem(name)) for name in self._names)))
        return max((m[1] for m in found), default="00"), max((m[2] for m in found), default="00")

    @cached_property
    def _sample(self) -> list[tuple[str, PathTime]]:
        stems = map(_stem, islice(self._names, 0, None, 1 + len(self._names) // _SAMPLE))
        return [(stem, found) for stem in stems if (found := path_times.find(stem))]

    @cached_property
    def _channels(self) -> frozenset[str]:
        """Two-digit folders below a date whose files are of other hours, so that they are no hours."""
        return frozenset(
            match[1]
            for stem, found in self._sample
            if (match := re.search(r"/(\d\d)/[^/]*$", _masked(stem, found)))
            and not {int(match[1])}
            & {n for at in found.moments.values() for n in (at.hour, at.day)}
        )

    @cached_property
    def _counting(self) -> frozenset[str]:
        """The folders in which what stands beside the time counts files or describes them."""
        starts: defaultdict[str, defaultdict[str, list[datetime]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for stem, found in self._sample:
            folder, own = _camera(stem, found, self._channels)
            starts[folder][own].append(min(found.moments.values()))
        alone = {
            folder: sorted(unix_time(each[0]) for each in names.values() if len(each) == 1)
            for folder, names in starts.items()
        }
        # Cameras that have one file each so far began them together.
        return frozenset(
            folder
            for folder, times in alone.items()
            if len(times) >= max(_COUNTED_FROM, len(starts[folder]) / 2)
            and len({round(each / 5) for each in times}) > 0.8 * len(times)
        )

    @cached_property
    def _orders(self) -> tuple[Counter[str], dict[str, float]]:
        """How often each order of day and month was the only one; and the time that each makes the files span."""
        sure, times = Counter[str](), defaultdict(list)
        for _, found in self._sample:
            sure.update(found.moments.keys() if len(found.moments) == 1 else ())
            for order, moment in found.moments.items():
                times[order].append(unix_time(moment))
        most = max(map(len, times.values()), default=0)
        return sure, {
            order: max(each) - min(each) for order, each in times.items() if len(each) == most
        }

    def _chosen(self, moments: dict[str, datetime], modified: float) -> datetime | None:
        if len(set(moments.values())) == 1:
            return next(iter(moments.values()))
        sure, spans = self._orders
        shortest = min(spans.values(), default=0)
        for fits in (
            lambda order: sure[order],
            lambda order: abs(modified - unix_time(moments[order])) < _WRITTEN_WITHIN_S,
            lambda order: spans.get(order) == shortest,
        ):
            if len(left := {moments[order] for order in moments if fits(order)}) == 1:  # type: ignore[no-untyped-call]
                return left.pop()
        return None


def _stem(name: str) -> str:
    stem, _, suffix = name.rpartition(".")
    is_suffix = (
        len(suffix) <= 5 and suffix.isalnum() and (not suffix.isdigit() or suffix in ("264", "265"))
    )
    return stem if stem and is_suffix else name


def _masked(stem: str, found: PathTime | None) -> str:
    for start, stop in found.spans if found else ():
        marks = "/".join(_MARK * len(part) for part in stem[start:stop].split("/"))
        stem = stem[:start] + marks + stem[stop:]
    return stem


def _camera(stem: str, found: PathTime | None, channels: frozenset[str]) -> tuple[str, str]:
    """Its folders but for those of dates and hours, and what its name has beside the time."""
    folders, _, name = _masked(stem, found).rpartition("/")
    folder = _folder(folders, channels)
    own = _beside_the_time(name, bool(folder)) if _MARK in name else ""
    return folder, "" if own.casefold() == folder.rpartition("/")[2].casefold() else own


@lru_cache(maxsize=4096)
def _folder(path: str, channels: frozenset[str]) -> str:
    folders = path.split("/")
    kept, is_in_date = list[str](), False
    for place, folder in enumerate(folders, 1):
        if _MARK in folder:
            kept.append(_beside_the_time(folder, bool(kept)))
        elif not (
            _DATE_FOLDER.fullmatch(folder)
            or (
                path_times.without_dates(folder).strip(" _-").lower() in ("", "h", "am", "pm")
                and any(map(str.isdigit, folder))
            )
            or (
                is_in_date
                and _PART_OF_A_DATE.fullmatch(folder)
                and not (place == len(folders) and folder in channels)
            )
        ):
            kept.append(folder)
            continue
        is_in_date = True
    return "/".join(filter(None, kept))


@lru_cache(maxsize=4096)
def _beside_the_time(text: str, has_folder: bool) -> str:
    first, last = text.index(_MARK), text.rindex(_MARK) + 1
    # One letter that touches the date marks the kind of clip, as in A231130 for an alarm.
    prefix = re.sub(r"(?<![^\W_])[^\W\d_]$", "", text[:first])
    suffix = re.sub(r"^[hH](?![^\W_])", "", text[last:])
    before, after = (
        [
            word
            for word in _WORD.findall(path_times.without_times(_FLAGS.sub(" ", each)))
            if not _KIND_OF_CLIP.fullmatch(word)
        ]
        for each in (prefix, suffix)
    )
    # A bare number after the time is a channel only if nothing else names the camera.
    if (before or has_folder) and all(map(str.isdigit, after)):
        after = []
    words = _STREAM.sub("", " ".join([*before, *after]))
    if not words and not has_folder and (serial := re.match(r"(\d{6,}|[1-9]\d\d)(?!\d)", prefix)):
        return serial[1]
    return words
