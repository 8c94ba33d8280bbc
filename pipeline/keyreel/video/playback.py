"""A helper job that codes a piece of footage for a browser, and sends it while it is being coded."""

import io
from collections.abc import Iterator, Sequence
from fractions import Fraction

import av

from keyreel.core.picture import Size, fit
from keyreel.video import clips
from keyreel.video.index import PacketRun

_PIXELS = 960 * 540
_MILLISECOND = Fraction(1, 1000)
_FORMATS = {
    "mp4": (
        "libx264",
        {"preset": "ultrafast", "tune": "zerolatency", "crf": "25"},
        {"movflags": "empty_moov+default_base_moof", "frag_duration": "250000"},
    ),
    "webm": (
        "libvpx",
        {"deadline": "realtime", "cpu-used": "12", "b": "2M", "lag-in-frames": "0"},
        {"live": "1", "cluster_time_limit": "250"},
    ),
}


class _Sink(io.RawIOBase):
    def __init__(self) -> None:
        self.blocks: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, content: object) -> int:
        self.blocks.append(bytes(content))  # type: ignore[call-overload]
        return len(self.blocks[-1])

    def take(self) -> bytes | None:
        content, self.blocks = b"".join(self.blocks), []
        return content or None


def stream(
    parts: Sequence[tuple[PacketRun, range]], source_size: Size, kind: str
) -> Iterator[bytes | None]:
    (codec, coding, muxing), size, sink = _FORMATS[kind], fit(source_size, _PIXELS), _Sink()
    with av.open(sink, "w", format=kind, options=muxing | {"flush_packets": "1"}) as container:
        track = container.add_stream(codec, rate=25, options=coding | {"threads": "1", "g": "50"})
        assert isinstance(track, av.VideoStream)
        context, stamp = track.codec_context, -1
        (context.width, context.height), context.time_base = size, _MILLISECOND
        for seconds, _, _, image in clips.end_to_end(parts, [size] * len(parts)):
            frame = av.VideoFrame.from_ndarray(image, format="bgr24")
            frame.pts = stamp = max(stamp + 1, round(seconds * 1000))
            frame.time_base = _MILLISECOND
            container.mux(track.encode(frame))
            yield sink.take()
        container.mux(track.encode())
    yield sink.take()
