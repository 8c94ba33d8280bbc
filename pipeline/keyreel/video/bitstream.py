"""What a packet's first bytes say, read without decoding it."""

import re
from dataclasses import dataclass

_START_CODE = re.compile(b"\x00\x00\x01")
_ZEROS = re.compile(b"\x00\x00\x00")
_HOLE = bytes(32)
_BROKEN_OFF = re.compile(rb"\x00{32}[^\x00\x01]")
_SEQUENCE_PARAMETERS = re.compile(rb"\x42\x01(.)", re.DOTALL)
NAL_CODECS = ("h264", "hevc")


@dataclass(frozen=True)
class KeyPacket:
    intra: bool
    """It decodes alone. A recovery point of a rolling refresh does not."""
    closed: bool
    """No later packet refers to anything before it."""
    has_parameters: bool


def length_prefix(codec: str, extradata: bytes | None) -> int:
    """Bytes in the length before each NAL unit, or 0 where start codes part them."""
    place = 4 if codec == "h264" else 21
    if not extradata or extradata[0] != 1 or len(extradata) <= place:
        return 0
    return (extradata[place] & 3) + 1


def unit_starts(data: memoryview, prefix: int) -> list[int]:
    """Where each NAL unit begins; nothing if the lengths do not add up to the packet."""
    if not prefix:
        return [match.end() for match in _START_CODE.finditer(data) if match.end() + 2 < len(data)]
    starts, place = [], 0
    while place + prefix < len(data):
        length = int.from_bytes(data[place : place + prefix])
        if not length:
            return []
        starts.append(place + prefix)
        place += prefix + length
    return starts if place == len(data) else []


def is_sound(data: memoryview, prefix: int) -> bool:
    """Whether the packet is whole NAL units with none of the zeros that a lost sector leaves."""
    starts = unit_starts(data, prefix)
    ends = [*(start - (prefix or 4) for start in starts[1:]), len(data)]
    return bool(starts) and not any(
        data[start] & 0x80 or _ZEROS.search(data, start, end)
        for start, end in zip(starts, ends, strict=True)
    )


def has_hole(data: memoryview) -> bool:
    """Whether a packet with start codes holds zeros that are no padding before the next unit."""
    content = bytes(data)
    start = content.find(_HOLE)
    return start >= 0 and _BROKEN_OFF.search(content, start) is not None


def inspect_key(codec: str, data: memoryview, prefix: int) -> KeyPacket:
    starts = unit_starts(data, prefix)
    if codec == "hevc":
        kinds = {data[start] >> 1 & 63 for start in starts}
        return KeyPacket(bool(kinds & set(range(16, 22))), bool(kinds & {19, 20}), 33 in kinds)
    kinds = {data[start] & 31 for start in starts}
    headers = [data[at + 1] for at in starts if data[at] & 31 == 1 and at + 1 < len(data)]
    # Exp-Golomb codes for "first macroblock 0" and then slice type 2 or 7.
    intra_slice = bool(headers) and (headers[0] >> 4 == 0b1011 or headers[0] == 0b10001000)
    return KeyPacket(5 in kinds or intra_slice, 5 in kinds, 7 in kinds)


def is_top_layer(codec: str, extradata: bytes | None, data: memoryview) -> bool:
    """In H.265, a higher temporal layer may refer to a picture that is marked as no reference."""
    if codec != "hevc":
        return True
    if not (found := _SEQUENCE_PARAMETERS.search(extradata or b"")):
        return False
    layers = (found[1][0] >> 1 & 7) + 1
    starts = unit_starts(data, length_prefix(codec, extradata)) if layers > 1 else []
    return all(data[at + 1] & 7 == layers for at in starts if data[at] >> 1 & 63 < 32)


def is_hidden(codec: str, data: memoryview) -> bool:
    """Whether a VP8 or VP9 packet only updates a reference and shows no frame."""
    if codec == "vp8":
        return not data[0] & 0x10
    if data[-1] & 0xE0 == 0xC0:  # a superframe always ends in a shown frame
        return False
    flags = data[0] << 1 if data[0] & 0x30 == 0x30 else data[0]
    return not flags & 0b1010
