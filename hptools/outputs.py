"""Writing results so that nothing is half written, and nothing older is lost."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hptools.errors import InputError
from hptools.locations import user_path

_DEVICE_FOLDERS = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))


def output_file(path: str | os.PathLike[str]) -> Path:
    """Refuse a folder where a file's name is needed."""
    if (file := user_path(path)).is_dir() or os.fspath(path).endswith(("/", os.sep)):
        raise InputError(f"{path} is a folder: give the name of a file in it")
    return file


def is_stream(path: Path) -> bool:
    """A pipe or a device is written into, never replaced. /dev/stdout is one even when it leads to a file."""
    return path.exists() and not path.is_dir() and (not path.is_file() or path.parent in _DEVICE_FOLDERS)


def move_aside(path: Path) -> Path:
    """Rename an existing file `name.ext` to the first free `name.old1.ext`, `name.old2.ext`, ...; give `path` back."""
    if output_file(path).exists() and not is_stream(path):
        names = (path.with_stem(f"{path.stem}.old{number}") for number in itertools.count(1))
        path.rename(next(name for name in names if not name.exists()))
    return path


def write_output(path: str | os.PathLike[str], content: bytes | str, keep_older: bool = True) -> Path:
    """Write a file whole or not at all."""
    path, content = output_file(path), content.encode() if isinstance(content, str) else content
    if is_stream(path):
        with open(path, "ab") as stream:
            stream.write(content)
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with open(partial, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        return partial.replace(move_aside(path) if keep_older else path)
    except OSError as error:  # a full disk's error names no file
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def only_writer(folder: Path, job: str) -> Iterator[None]:
    """Refuse at once if another process does the same job in `folder`. The system frees a killed one's lock."""
    from filelock import FileLock, Timeout

    try:
        folder.mkdir(parents=True, exist_ok=True)
        held = FileLock(folder / f".{job}.lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"another {job} is writing into {folder}. Wait for it, or choose another folder") from None
    except OSError as error:
        raise InputError(f"{folder} cannot be the folder of a {job}: {error.strerror}") from error
    with held:
        yield


def as_text(cell: str) -> str:
    """Put a ' in front of what a spreadsheet would run as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
