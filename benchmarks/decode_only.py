"""The physical limit: decode every frame of some videos with PyAV, in two processes, and do nothing else."""

import os
import sys

import av


def decode_half(path: str, half: int) -> None:
    with av.open(path) as container:
        track = container.streams.video[0]
        track.codec_context.thread_count = 1
        keys = [packet.pts for packet in container.demux(track) if packet.is_keyframe]
        middle = keys[len(keys) // 2]
        container.seek(middle * half, stream=track)
        for packet in container.demux(track):
            if not half and packet.pts == middle:
                break
            packet.decode()


if __name__ == "__main__":
    child = os.fork()
    for video in sys.argv[1:]:
        decode_half(video, int(child == 0))
    if child:
        os.wait()
