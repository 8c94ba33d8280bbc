"""Finding a recording's start in its path, however a recorder spells it and spreads it over folders."""

import functools
import re
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from typing import NamedTuple

MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()
FIRST_YEAR = 2001
"""An earlier date is that of a clock that was never set."""
_UNIX_TIMES = range(1_300_000_000, 2_500_000_000)  # 2011 to 2049; other numbers are serial numbers

_YEAR, _MONTH, _DAY = r"(?P<y>(?:19|20)\d\d)", r"(?P<m>\d\d?)", r"(?P<d>\d\d?)"
_NAMED = (
    r"(?P<m>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_GLUED = r"(?=(?:\d\d){0,3}(?!\d)|\d{9}(?!\d))"  # an hour, minutes and seconds may follow directly
_DATES: "Spellings" = [
    (re.compile(rf"(?<!\d){expression}", re.IGNORECASE), orders)
    for expression, orders in (
        (rf"{_YEAR}(?P<m>\d\d)(?P<d>\d\d){_GLUED}", ("ymd",)),
        (
            rf"{_YEAR}(?:(?P<s>[-_./ ])|[Y年]){_MONTH}(?:(?P=s)|[/M月]){_DAY}(?!\d)(?:日|D(?![a-z]))?",
            ("ymd",),
        ),
        (rf"{_YEAR}(?P<m>\d\d)/(?P<d>\d\d)(?!\d)", ("ymd",)),
        (rf"{_YEAR}[-_/](?P<m>\d\d)(?P<d>\d\d)(?!\d)", ("ymd",)),
        (rf"{_YEAR}[-_./ ]?{_NAMED}[-_./ ]?{_DAY}(?!\d)", ("ymd",)),
        (rf"{_DAY}[-_./ ]?{_NAMED}[-_./, ]*{_YEAR}(?!\d)", ("ymd",)),
        (rf"(?<![a-z]){_NAMED}[-_./ ]?{_DAY}(?:st|nd|rd|th)?[-_./, ]+{_YEAR}(?!\d)", ("ymd",)),
        (rf"{_DAY}(?P<s>[-_./ ]){_MONTH}(?P=s){_YEAR}(?!\d)", ("dmy", "mdy")),
        (rf"(?P<d>\d\d)(?P<m>\d\d){_YEAR}{_GLUED}", ("dmy", "mdy")),
        # With a two-digit year, only a whole time of day beside it shows that it is a date.
        (r"(?P<y>\d\d)(?P<m>\d\d)(?P<d>\d\d)(?=[-_ T/]\d{6}(?!\d)|\d{6}(?!\d))", ("short",)),
        (
            r"(?P<y>\d\d)([-_.])(?P<m>\d\d)\2(?P<d>\d\d)(?=[-_ T/]\d\d[-_.:]?\d\d[-_.:]?\d\d(?!\d))",
            ("short", "short dmy", "short mdy"),
        ),
    )
]
_ORDERS: dict[str, Callable[[int, int, int], tuple[int, int, int]]] = {
    "ymd": lambda y, m, d: (y, m, d),
    "dmy": lambda y, m, d: (y, m, d),
    "mdy": lambda y, m, d: (y, d, m),
    "short": lambda y, m, d: (2000 + y, m, d),
    "short dmy": lambda y, m, d: (2000 + d, m, y),
    "short mdy": lambda y, m, d: (2000 + d, y, m),
}
_AS_ZEROS = str.maketrans("123456789", "0" * 9)
_UNIX = re.compile(r"(?<![0-9a-f])(\d{10})(?:\.?(\d{3})\d{0,3})?(?![0-9a-f])")
_HALF = r"(?:[-_ \u202f]?(?P<half>[ap])\.?m(?![a-z]))?"
_ZONE = (
    r"(?P<zone>[-_ ]?(?:Z|UTC|GMT)(?![a-z+-])"
    r"|(?: ?(?:UTC|GMT)[+-]|\+)\d\d?(?:[:.]?\d\d)?(?!\d)|(?<=:\d\d)-\d\d:\d\d)?"
)
_WHOLE_TIME = re.compile(
    r"(?<!\d)(?:(?P<h>\d\d?)(?:(?P<s>[-_.: ])|h|时|時)(?P<m>\d\d)(?(s)(?P=s)|[m分])(?P<c>\d\d)[s秒]?"
    rf"|(?P<all>\d{{6}}))(?:\.?(?P<ms>\d{{3}}))?(?!\d){_HALF}{_ZONE}",
    re.IGNORECASE,
)
_TWO_FIELDS = re.compile(
    rf"(?<![\da-su-z])(\d\d?)[-_.:hm]?(\d\d)(?!\d)(?:[ms]\d*)?{_HALF}", re.IGNORECASE
)
_HOUR = re.compile(r"[-_ T]?(\d\d)H?(?=/)|.*?/(\d\d)H?(?=/)", re.IGNORECASE)
_MINUTE = re.compile(r"(?<=/)(\d\d)M?(?:/(\d\d)S?)?(?![\da-z])", re.IGNORECASE)

Span = tuple[int, int]
Spellings = list[tuple[re.Pattern[str], tuple[str, ...]]]


class PathTime(NamedTuple):
    moments: dict[str, datetime]
    """By the order of day and month. There are several if the path does not show which is meant."""
    spans: tuple[Span, ...]
    """The parts of the path that spell it."""


def find(stem: str) -> PathTime | None:
    """`stem` is a path without its suffix."""
    long_spellings, short_spellings = _possible(stem.translate(_AS_ZEROS))
    whole, short = _find(stem, long_spellings), short_spellings and _find(stem, short_spellings)
    if not whole or not short:
        return whole or short or None
    # Below a date's folder, 120101_120111 is a start and an end, unless it repeats that date.
    days = {each.date() for each in whole.moments.values()}
    same = {order: each for order, each in short.moments.items() if each.date() in days}
    return PathTime(same, short.spans) if same and "unix" not in same else whole


@functools.lru_cache(maxsize=4096)
def _possible(shape: str) -> tuple[Spellings, Spellings]:
    """The spellings, with whole and with short years, that paths of this shape can have."""
    fitting = [
        each for each in _DATES if re.search(each[0].pattern.replace("19|20", "00"), shape, re.I)
    ]
    return [each for each in fitting if each in _DATES[:-2]], [
        each for each in fitting if each in _DATES[-2:]
    ]


def _find(stem: str, spellings: Spellings) -> PathTime | None:
    """The date that lies deepest and has a time of day wins."""
    end, dates = len(stem), sorted(_dates(stem, spellings), key=lambda each: each[0][0])
    while end >= 0:
        start = stem.rfind("/", 0, end) + 1
        for span, days in dates:
            if start < span[1] <= end and (found := _time_of_day(stem, span)):
                clock, spans = found
                moments = {order: datetime.combine(day, clock) for order, day in days.items()}
                return PathTime(moments, (span, *spans))
        if (match := _UNIX.search(stem, start, end)) and int(match[1]) in _UNIX_TIMES:
            moment = datetime.fromtimestamp(float(f"{match[1]}.{match[2] or 0}"), UTC)
            return PathTime({"unix": moment}, (match.span(),))
        end = start - 1
    return None


def without_dates(text: str) -> str:
    for span, _ in _dates(text, _DATES):
        return without_dates(f"{text[: span[0]]} {text[span[1] :].lstrip('0123456789')}")
    return text


def _dates(stem: str, spellings: Spellings) -> Iterator[tuple[Span, dict[str, date]]]:
    for expression, orders in spellings:
        for match in expression.finditer(stem):
            if days := _days(match, orders):
                yield match.span(), days


def _days(match: re.Match[str], orders: tuple[str, ...]) -> dict[str, date]:
    month = int(match["m"]) if match["m"].isdigit() else MONTHS.index(match["m"][:3].lower()) + 1
    year, day, found = int(match["y"]), int(match["d"]), {}
    for order in orders:
        try:
            found[order] = date(*_ORDERS[order](year, month, day))
        except ValueError:
            continue
    return found


def _time_of_day(stem: str, day: Span) -> tuple[time, tuple[Span, ...]] | None:
    """From the file's name if that has all of it, and otherwise with the help of folders."""
    rest, name = "\0" * day[1] + stem[day[1] :], stem.rfind("/") + 1
    hour = _HOUR.match(rest, day[1])
    folder_hour = int(hour[hour.lastindex or 1]) if hour else None
    whole = _whole_time(rest, name)
    # After a date that ends in an hour, 05.35.12 with another hour is minutes, seconds and more.
    if whole and (hour is None or hour[2] or whole[0].hour == folder_hour):
        return whole
    if hour and folder_hour is not None and folder_hour < 24:
        own = hour.span(hour.lastindex or 1)
        if (pair := _TWO_FIELDS.search(rest, name)) and int(pair[1]) < 60 > int(pair[2]):
            return time(folder_hour, int(pair[1]), int(pair[2])), (own, pair.span())
        minute = _MINUTE.search(rest, own[1])
        if minute and int(minute[1]) < 60 > int(minute[2] or 0):
            return time(folder_hour, int(minute[1]), int(minute[2] or 0)), (own, minute.span())
    before = stem[: day[0]] + "\0" * (len(stem) - day[0])
    if whole := _whole_time(rest, day[1]) or _whole_time(before, name):
        return whole
    for pair in _TWO_FIELDS.finditer(rest, day[1]):
        is_beside = not re.search("[a-su-z]", rest[day[1] : pair.start()].replace(" at ", ""), re.I)
        is_count = pair[0].isdigit() and pair.start() > day[1] and len(pair[0]) < 4
        if is_beside and not is_count and (clock := _clock(pair[1], pair[2], "0", pair["half"])):
            return clock, (pair.span(),)
    return None


def _whole_time(text: str, start: int) -> tuple[time, tuple[Span, ...]] | None:
    for match in _WHOLE_TIME.finditer(text, start):
        digits, half = match["all"] or "".join(match.group("h", "m", "c")), match["half"]
        if (clock := _clock(digits[:-4], digits[-4:-2], digits[-2:], half)) is None:
            continue
        if match["ms"] or match["zone"]:
            clock = clock.replace(
                microsecond=1000 * int(match["ms"] or 0), tzinfo=_zone(match["zone"])
            )
        return clock, (match.span(),)
    return None


def _zone(text: str | None) -> tzinfo | None:
    if not text or not (offset := re.search(r"([+-])(\d\d?)[:.]?(\d\d)?$", text)):
        return UTC if text else None
    minutes = 60 * int(offset[2]) + int(offset[3] or 0)
    return timezone(timedelta(minutes=int(f"{offset[1]}{minutes}"))) if minutes <= 14 * 60 else None


def _clock(hour: str, minute: str, second: str, half: str | None) -> time | None:
    hours = int(hour) % 12 + 12 * (half in "pP") if half and int(hour) <= 12 else int(hour)
    is_valid = hours < 24 and int(minute) < 60 > int(second)
    return time(hours, int(minute), int(second)) if is_valid else None


def without_times(text: str) -> str:
    """What is left of a name without further dates and times, such as those of its end."""
    return _WHOLE_TIME.sub(" ", without_dates(_UNIX.sub(" ", text)))
