"""Small videos with known content."""

import shutil
from fractions import Fraction

import av
import cv2
import numpy as np

SIZE = (320, 240)
EVENTS = [(2, 3.5), (6, 7.5)]


def scene(size=SIZE, seed=0):
    random = np.random.default_rng(seed)
    image = cv2.resize(
        random.integers(70, 200, (9, 12, 3), dtype=np.uint8), size, interpolation=cv2.INTER_CUBIC
    )
    for x, y, w, h in random.random((14, 4)) * (*size, size[0] / 6, size[1] / 6):
        cv2.rectangle(
            image,
            (int(x), int(y)),
            (int(x + w), int(y + h)),
            random.integers(60, 220, 3).tolist(),
            -1,
        )
    return image


def crossing(
    events=EVENTS,
    seconds=10,
    size=SIZE,
    box=(0.1, 0.25),
    travel=0.85,
    row=0.5,
    noise=1.5,
    seed=0,
    fps=25,
):
    """A textured scene with sensor noise, which a dark box crosses during each event."""
    still, random = scene(size, seed), np.random.default_rng(seed)
    grain = random.normal(0, noise, (size[1] + 40, size[0] + 40, 1)).round().astype(np.int16)
    for number in range(round(seconds * fps)):
        image = still.copy()
        for start, end in events:
            if start <= number / fps < end:
                x = int((0.02 + (number / fps - start) / (end - start) * travel) * size[0])
                y = int(row * size[1])
                image[y : y + int(box[1] * size[1]), x : x + int(box[0] * size[0])] = (25, 20, 20)
        top, left = random.integers(40, size=2)
        yield (
            (image + grain[top : top + size[1], left : left + size[0]])
            .clip(0, 255)
            .astype(np.uint8)
        )


def numbered(count, size=SIZE):
    """Each frame spells its number in twelve black or white bars."""
    for number in range(count):
        bars = np.array([[255 * (number >> bit & 1) for bit in range(12)]], np.uint8)
        image = scene(size)
        image[: size[1] // 2] = cv2.resize(
            bars, (size[0], size[1] // 2), interpolation=cv2.INTER_NEAREST
        )[:, :, None]
        yield image


def number_in(image):
    height, width = image.shape[:2]
    return sum(
        int(image[height // 4, int((bit + 0.5) * width / 12)].mean() > 128) << bit
        for bit in range(12)
    )


def write_video(
    path,
    images,
    codec="libx264",
    fps=25,
    gop=25,
    b_frames=2,
    pixels="yuv420p",
    times=None,
    prepare=None,
    muxer=None,
    **options,
):
    path.parent.mkdir(parents=True, exist_ok=True)
    options = {"g": str(gop), "bf": str(b_frames), **options}
    if codec in ("libx264", "libx265"):
        options = {
            "preset": "veryfast",
            "sc_threshold": "0",
            "x265-params": f"log-level=0:scenecut=0:bframes={b_frames}",
        } | options
    with av.open(str(path), "w", options=muxer or {}) as container:
        track = container.add_stream(codec, rate=fps, options=options)
        for number, image in enumerate(images):
            if number == 0:
                context = track.codec_context
                context.height, context.width, context.pix_fmt = *image.shape[:2], pixels
                context.thread_count = 1
                context.time_base = Fraction(1, 1000 if times else fps)
                if prepare:
                    prepare(container, track)
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="bgr24")
            frame.pts = round(1000 * times[number]) if times else number
            frame.time_base = track.codec_context.time_base
            container.mux(track.encode(frame))
        container.mux(track.encode())
    return path


def copy_to(video, *paths):
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(video, path)
