"""The physical limit: decode every frame of some videos with PyAV, on every core, and do nothing else."""

import os
import sys

import av


def decode_part(path: str, part: int, parts: int) -> None:
    with av.open(path) as container:
        track = container.streams.video[0]
        track.codec_context.thread_count = 1
        keys = [packet.pts for packet in container.demux(track) if packet.is_keyframe]
        start, stop = ([*keys, None][len(keys) * each // parts] for each in (part, part + 1))
        container.seek(start, stream=track)
        for packet in container.demux(track):
            if stop is not None and packet.pts == stop:
                break
            packet.decode()


if __name__ == "__main__":
    parts = len(os.sched_getaffinity(0))
    part = next((each for each in range(1, parts) if not os.fork()), 0)
    for video in sys.argv[1:]:
        decode_part(video, part, parts)
    for _ in range(0 if part else parts - 1):
        os.wait()
