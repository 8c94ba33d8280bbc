"""The `name_time` setting: a pattern that says where a path has its start and its camera."""

import functools
import re
from datetime import UTC, datetime

_CAMERA = "{camera}"
_DIRECTIVES = {
    "Y": r"\d{4}",
    "f": r"\d{1,6}",
    "s": r"\d{10}",
    "z": r"Z|[+-]\d\d:?\d\d",
    "p": "[AaPp][Mm]",
    "b": "[A-Za-z]{3}",
} | dict.fromkeys("ymdHIMS", r"\d\d")
_MOST_WILDCARDS = 4  # matching slows steeply with each


def check(pattern: str) -> None:
    """Raise ValueError, with the remedy, if it cannot be used."""
    used = re.findall("%-?(.?)", pattern)
    has = set(used)
    has_date = has & set("Yy") and has & set("mb") and "d" in has
    is_whole = used in (["s"], ["s", "f"]) or (has_date and ("H" in has or has >= set("Ip")))
    if (
        not (is_whole or (not used and _CAMERA in pattern))
        or has - _DIRECTIVES.keys()
        or len(has) < len(used)
    ):
        raise ValueError(
            f"name_time '{pattern}' needs %Y (or %y), %m (or %b), %d and %H (or %I and %p), each once, "
            "and may have %M, %S, %f and %z; or %s alone for Unix seconds"
        )
    if re.findall("{.*?}", pattern) not in ([], [_CAMERA]) or pattern.count("*") > _MOST_WILDCARDS:
        raise ValueError(
            f"name_time '{pattern}' may have {_CAMERA} once, no other field, and {_MOST_WILDCARDS} of *"
        )


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    def part(token: str) -> str:
        if token.startswith("%"):
            return f"(?P<{token[-1]}>{'[0-9]{1,2}' if '-' in token else _DIRECTIVES[token[-1]]})"
        return {"*": "[^/]*?", _CAMERA: "(?P<camera>[^/]+?)"}.get(token) or re.escape(token)

    parts = map(part, re.findall(rf"%-?.|{_CAMERA}|.", pattern, re.DOTALL))
    opening = "(?<![^/])" if pattern.startswith((_CAMERA, "*")) else r"(?<!\d)"
    closing = r"(?=/|\.[^./]*$|$)" if pattern.endswith(_CAMERA) else ""
    return re.compile(opening + "".join(parts) + closing)


def read(pattern: str, name: str) -> tuple[datetime | None, str | None]:
    """The start and the camera, as far as the pattern has them and fits."""
    if (match := _compiled(pattern).search(name)) is None:
        return None, None
    fields = match.groupdict()
    camera = fields.pop("camera", None)
    if "s" in fields:
        return datetime.fromtimestamp(float(f"{fields['s']}.{fields.get('f', 0)}"), UTC), camera
    try:
        moment = datetime.strptime(
            " ".join(fields.values()), " ".join(f"%{each}" for each in fields)
        )
    except ValueError:
        return None, None
    return moment if 1970 < moment.year < 2200 else None, camera
