"""Reading a video's packets once, without decoding, to learn its frames, times and entries."""

import array
import errno
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

import av
import numpy as np
import xxhash
from av.container import InputContainer
from av.video.stream import VideoStream

from keyreel.core import files
from keyreel.core.arrays import Array
from keyreel.core.errors import VideoError
from keyreel.core.fingerprint import fingerprint
from keyreel.core.records import Content, Footage, Interval
from keyreel.video import bitstream, idle, index
from keyreel.video.container import open_video
from keyreel.video.frames import first_picture
from keyreel.video.index import FLAGS, MICROSECONDS, MISSING, NUMBER, STAMP, Flag, PacketRun

_WITH_INVENTED_STAMPS = ("mjpeg", "mpjpeg", "jpeg_pipe")
_TRAILERS = {"mpjpeg": re.compile(rb"\xff\xd9[\0\s]*(--\S*\s*)?$"), "hxvs": re.compile(b"HXFI")}
"""How a whole file ends. These demuxers call that invalid data, and say nothing of a cut."""
_LAST_PACKET_BYTES = 4 << 20
_LARGE_PIXELS, _FINE_BITS_PER_PIXEL = 1280 * 720, 0.05


@dataclass
class _Scan:
    packets: Array
    end_s: float
    """Where the last packet of any track ends, on the container's clock."""
    cut_short: bool
    read_to: int
    """The byte at which the last packet ends."""
    holes: list[int]
    """Packets that swallowed others. With no stamps, nothing else shows that those are gone."""
    hashes: dict[int, str]
    """Of the first so many packets."""


def probe(
    path: str, fps: float | None, lengths: Collection[int] = ()
) -> Iterator[tuple[Footage, Array, dict[int, str]] | None]:
    """Yield None as a sign of life, and last the footage and its packet table.

    With them come the hashes of its first packets, for each of `lengths`.
    """
    with open_video(path) as (container, track):
        for scan in _scan(container, track, lengths):  # noqa: B007
            yield None
        if scan is None or not (scan.packets[:, NUMBER] >= 0).any():
            raise VideoError("Holds no frames. Export it from the recorder again, or remove it.")
        if container.format.name == "jpeg_pipe" and len(scan.packets) == 1:
            raise VideoError("Is a picture and not a video. Remove it, or give the recording.")
        if container.format.name in _TRAILERS:
            scan.cut_short = not _ends_in(_TRAILERS[container.format.name], path, scan.read_to)
        if container.format.name in _WITH_INVENTED_STAMPS:
            scan.packets[:, STAMP] = MISSING
        packets, stamps = scan.packets, (scan.packets[:, STAMP], str(track.time_base))
        counted = _order_is_unknown(container, track, packets)
        step = _set_times(packets, track, fps, counted)
        times = index.frame_times(packets)
        duration = float(times[-1] + step)
        unread = _lost_stretches(packets, step)
        starts = (packets[scan.holes, MICROSECONDS].clip(min=0) / 1e6).tolist()
        unread += [(start, start + step) for start in starts]
        missing = _missing_tail(container, track, scan, duration, step)
        if missing:
            unread.append((duration, duration + missing))
        first = packets[packets[:, NUMBER] == 0, STAMP][0]
        origin_s = 0.0 if first == MISSING else max(0.0, float(int(first) * (track.time_base or 0)))
        codec, created = track.codec_context.name, container.metadata.get("creation_time", "")
        if (
            container.format.name == "dhav"
            and 0 < (first := container.start_time or 0) < 2**32 * av.time_base
        ):
            created = (datetime(1970, 1, 1) + timedelta(seconds=first / av.time_base)).isoformat()
    (width, height), *turns = first_picture(PacketRun(path, packets, 0, counted))
    if codec in bitstream.NAL_CODECS and not counted:
        packets[:, FLAGS] |= idle.idle_flags(packets, codec, width * height)
    # The same packets with other stamps, or turned, give other results.
    content = fingerprint(scan.hashes[len(packets)], stamps, width, height, turns, created)
    footage = Footage(
        frames=len(times),
        duration_s=duration + missing,
        width=width,
        height=height,
        codec=codec,
        created=created,
        counted=counted,
        origin_s=round(origin_s, 3),
        unread=tuple(unread),
        deblocking_matters=_deblocking_matters(packets, width * height),
        content=Content(content, len(packets), scan.hashes[len(packets) - 1]),
    )
    yield footage, packets, scan.hashes


def _ends_in(trailer: re.Pattern[bytes], path: str, read_to: int) -> bool:
    with files.open_binary(path) as file:
        file.seek(max(0, read_to - 32))
        return trailer.search(file.read(256)) is not None


def _deblocking_matters(packets: Array, pixels: int) -> bool:
    finely_coded = 8 * packets[:, index.SIZE].mean() >= _FINE_BITS_PER_PIXEL * pixels
    still = index.flagged(packets, Flag.QUIET).mean() > 0.25
    return not (pixels >= _LARGE_PIXELS and (finely_coded or still))


def _scan(
    container: InputContainer, track: VideoStream, lengths: Collection[int]
) -> Iterator[_Scan | None]:
    codec = track.codec_context.name
    prefix = bitstream.length_prefix(codec, track.codec_context.extradata)
    values, last_packets = array.array("q"), {}
    holes: list[int] = []
    running, hashes, before_last = xxhash.xxh3_64(), {}, ""
    parameters_changed = broke_off = False
    is_flv, read_to = container.format.name == "flv", 0
    # Demuxers step over damage silently, but for their log.
    av.logging.set_level(av.logging.ERROR)
    with av.logging.Capture() as log:
        try:
            for count, packet in enumerate(container.demux()):
                if not packet.size:
                    continue
                # The FLV demuxer passes over zeroed bytes without a word.
                passed_over = is_flv and (packet.pos or 0) - read_to > 256
                read_to = (packet.pos or 0) + packet.size
                last_packets[packet.stream_index] = packet
                if count % 2048 == 0:
                    yield None
                if packet.stream_index != track.index:
                    continue
                data, flags, shown = memoryview(packet), 0, not packet.is_discard
                before_last = running.hexdigest()
                if (length := len(values) // len(index.FIELDS)) in lengths:
                    hashes[length] = before_last
                running.update(data)
                if packet.is_keyframe and codec in bitstream.NAL_CODECS:
                    key = bitstream.inspect_key(codec, data, prefix)
                    stands_alone = key.intra and (key.has_parameters or not parameters_changed)
                    flags = Flag.KEY | Flag.ENTRY * stands_alone | Flag.CLOSED * key.closed
                    parameters_changed |= key.has_parameters and len(values) > 0
                elif packet.is_keyframe:
                    flags = Flag.KEY | Flag.ENTRY
                elif codec in ("vp8", "vp9"):
                    shown = not bitstream.is_hidden(codec, data)
                if codec in bitstream.NAL_CODECS and not prefix and bitstream.has_hole(data):
                    holes.append(length)
                if packet.is_corrupt or passed_over or _demuxer_complained(log, container):
                    flags |= Flag.SUSPECT
                stamp = MISSING if packet.pts is None else packet.pts
                position = -1 if packet.pos is None else packet.pos
                values.extend((shown - 1, 0, stamp, position, packet.size, flags))
        except (
            av.FFmpegError,
            IndexError,
        ) as error:  # PyAV indexes past a track that appears mid-file
            # Demuxers also call the end of a truncated file an I/O error.
            if isinstance(error, OSError) and (
                error.errno != errno.EIO or (container.size or 0) - read_to > _LAST_PACKET_BYTES
            ):
                raise
            broke_off = True
        broke_off |= _demuxer_complained(log, container)
    av.logging.set_level(None)
    ends = [
        float(((packet.pts or 0) + (packet.duration or 0)) * (packet.time_base or 0))
        for packet in last_packets.values()
    ]
    packets = np.array(values, np.int64).reshape(-1, len(index.FIELDS))
    hashes |= {len(packets) - 1: before_last, len(packets): running.hexdigest()}
    yield _Scan(packets, max(ends, default=0.0), broke_off, read_to, holes, hashes)


def _demuxer_complained(log: list[tuple[int, str, str]], container: InputContainer) -> bool:
    if not log:
        return False
    names = {name for _, name, _ in log}
    log.clear()
    return container.format.name in names


def _order_is_unknown(container: InputContainer, track: VideoStream, packets: Array) -> bool:
    """Whether frames are reordered with no stamps to say how, so that they must be counted."""
    stamps = packets[:, STAMP]
    may_lack_stamps = track.codec_context.name in bitstream.NAL_CODECS or container.format.name in (
        "avi",
        "asf",
    )
    in_file_order = may_lack_stamps and bool((stamps[1:] >= stamps[:-1]).all())
    return bool(track.codec_context.has_b_frames and (in_file_order or (stamps == MISSING).any()))


def _set_times(packets: Array, track: VideoStream, fps: float | None, counted: bool) -> float:
    """Fill in frame numbers, times and entries. Returns the length of a typical frame."""
    stamps, keys = packets[:, STAMP], index.flagged(packets, Flag.KEY)
    seconds = np.where(stamps == MISSING, np.nan, stamps * float(track.time_base or 0))
    nominal = 1 / (fps or float(track.codec_context.framerate or track.guessed_rate or 25))
    if len(np.unique(stamps[:100])) == 1:
        seconds[:] = np.nan
    step = nominal if np.isnan(seconds).any() else index.typical_step(seconds, nominal)
    seconds = index.fill_missing(seconds, step)
    if track.container.format.name == "dhav":
        # It takes the first frame to begin a second, and leaps ahead when the clock next ticks.
        tick = int(np.argmax(np.floor(seconds) > seconds[0]))
        if tick and step < (leap := seconds[tick] - seconds[tick - 1]) <= 1:
            seconds[:tick] += leap - step
    seconds = index.one_clock(seconds, keys & (not counted), step)

    # A recording cut in mid-stream opens with packets that no decoder can show.
    first_key = int(keys.argmax())
    if first_key and seconds[first_key] - seconds[0] <= 10:
        packets[:first_key, NUMBER] = -1
    else:
        first_key = 0
    if keys[first_key]:
        packets[seconds < seconds[first_key], NUMBER] = -1
    if counted:
        packets[~index.flagged(packets, Flag.CLOSED), FLAGS] &= ~int(Flag.ENTRY)
    packets[first_key, FLAGS] |= Flag.ENTRY

    shown = np.flatnonzero(packets[:, NUMBER] >= 0)
    if not len(shown):
        raise VideoError("Holds no frame that can be shown. Export it from the recorder again.")
    in_order = shown[np.argsort(seconds[shown], kind="stable")]
    packets[in_order, NUMBER] = np.arange(len(shown))
    packets[:, MICROSECONDS] = np.round((seconds - seconds[in_order[0]]) * 1e6)
    return step


def _lost_stretches(packets: Array, step: float) -> list[Interval]:
    """Gaps in time beside a packet that the container doubts. Other gaps are a variable rate."""
    times = index.frame_times(packets)
    doubted = np.sort(packets[index.flagged(packets, Flag.SUSPECT), NUMBER])
    gaps = np.flatnonzero(np.diff(times) > 1.5 * step)
    near = np.searchsorted(doubted, gaps + 8) > np.searchsorted(doubted, gaps - 8)
    return [(float(times[gap] + step), float(times[gap + 1])) for gap in gaps[near]]


def _missing_tail(
    container: InputContainer, track: VideoStream, scan: _Scan, duration: float, step: float
) -> float:
    """Seconds that the header promises and the file does not hold."""
    kind = container.format.name.split(",")[0]
    if kind == "mov":
        promised = duration + step * (len(track.index_entries) - len(scan.packets))
        slack = step / 2
    elif kind == "avi":
        promised, slack = track.frames * float(track.time_base or 0), max(0.5, 3 * step)
    elif kind in ("matroska", "flv"):
        promised = duration + (container.duration or 0) / av.time_base - scan.end_s
        slack = max(1.0, 5 * step)
    else:
        promised, slack = duration, 0.0
    if promised - duration > slack:
        return promised - duration
    return step if scan.cut_short else 0.0
