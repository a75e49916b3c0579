"""The one reader of videos and GIFs, and their writer."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from fractions import Fraction
from os import PathLike
from pathlib import Path

import numpy as np
from PIL import Image

from hptools.errors import InputError

VIDEO_SUFFIXES = frozenset(
    (".3gp", ".asf", ".avi", ".flv", ".gif", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf",
     ".ogv", ".ts", ".webm", ".wmv")
)  # fmt: skip
_TICK = Fraction(1, 90_000)


def is_video(path: str | PathLike[str]) -> bool:
    return Path(path).suffix.casefold() in VIDEO_SUFFIXES


def read_video(path: str | PathLike[str]) -> Iterator[tuple[float, np.ndarray]]:
    """Stream (seconds since the first frame, RGB array), turned and stretched as a player would show it."""
    import av
    from av.video.reformatter import VideoReformatter

    reformatter, start, count = VideoReformatter(), None, 0
    try:
        # An absolute path, or FFmpeg would take a name such as 12:30.mp4 for an address.
        with av.open(str(Path(path).expanduser().absolute()), metadata_errors="ignore") as container:
            if (stream := container.streams.best("video")) is None or not isinstance(stream, av.VideoStream):
                raise InputError(f"{path} holds no pictures")
            for count, frame in enumerate(container.decode(stream), 1):
                time = frame.time if frame.time is not None else float((count - 1) / (stream.guessed_rate or 25))
                start = time if start is None else start
                width = round(frame.width * (stream.sample_aspect_ratio or 1))
                pixels = reformatter.reformat(frame, width, frame.height, "rgb24", threads=1).to_ndarray()
                yield time - start, np.rot90(pixels, round(frame.rotation / 90))
    except av.FFmpegError as error:
        place = f" past frame {count - 1}" if count else " as a video"
        raise InputError(f"{path} cannot be read{place}: {error.strerror}") from error
    if not count:
        raise InputError(f"{path} holds no pictures")


def read_ahead(frames: Iterator[tuple[float, np.ndarray]], count: int = 8) -> Iterator[tuple[float, np.ndarray]]:
    """Decode on another thread while the caller works."""
    with ThreadPoolExecutor(1) as pool:
        coming = deque(pool.submit(next, frames, None) for _ in range(count))
        while frame := coming.popleft().result():
            coming.append(pool.submit(next, frames, None))
            yield frame


@contextmanager
def video_writer(path: Path) -> Iterator[Callable[[float, Image.Image], None]]:
    """Give a function that adds (seconds, picture) to a silent H.264 file. Without a frame, there is no file."""
    import av

    with av.open(str(path.absolute()), "w") as container:
        stream = container.add_stream("libx264", options={"preset": "veryfast", "crf": "20"})
        stream.codec_context.time_base, last = _TICK, -1

        def write(time: float, image: Image.Image) -> None:
            nonlocal last
            if last < 0:  # H.264 needs even sides
                stream.width, stream.height = (side + side % 2 for side in image.size)
            frame = av.VideoFrame.from_image(image)
            frame.time_base = _TICK
            frame.pts = last = max(last + 1, round(time / _TICK))
            container.mux(stream.encode(frame))

        try:
            yield write
        finally:
            if last >= 0:
                container.mux(stream.encode())
