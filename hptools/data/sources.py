"""One view of a data set's files, whether they lie in a folder, a zip or a tar archive."""

import gzip
import hashlib
import os
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hptools.data.folders import is_hidden, list_files
from hptools.errors import InputError

_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError)
_ZIP_SAYS_UTF8 = 0x800


class Source:
    """The sorted names of a data set's files, with forward slashes, and their bytes."""

    def __init__(self, names: Iterable[str], read: Callable[[str], bytes], unreadable: Iterable[str] = ()) -> None:
        self.names, self.unreadable = sorted(names), list(unreadable)
        self._known, self._read = set(self.names), read

    def __contains__(self, name: str) -> bool:
        return name in self._known

    def read(self, name: str) -> bytes:
        if name not in self:
            raise InputError(f"{name} is missing")
        try:
            return self._read(name)
        except (*_DAMAGE, OSError, RuntimeError) as error:  # RuntimeError: a zip with a password
            raise InputError(f"{name} cannot be read: {error}") from error


def folder_source(folder: Path) -> Source:
    names, unreadable = list_files(folder)
    return Source(names, lambda name: (folder / name).read_bytes(), unreadable)


def _zip_source(archive: zipfile.ZipFile) -> Source:
    entries = {}
    for entry in archive.infolist():
        name = entry.filename.replace("\\", "/")
        if not entry.flag_bits & _ZIP_SAYS_UTF8:  # macOS writes UTF-8 without saying so
            with suppress(UnicodeError):
                name = name.encode("cp437").decode()
        if name.startswith("/") or name[1:3] == ":/" or ".." in name.split("/"):
            raise zipfile.BadZipFile(f"the path {entry.filename!r} leaves its folder")
        if not name.endswith("/") and not any(map(is_hidden, name.split("/"))):
            entries[name] = entry
    return Source(entries, lambda name: archive.read(entries[name]))


def is_archive(path: Path) -> bool:
    return zipfile.is_zipfile(path) or tarfile.is_tarfile(path)


@contextmanager
def open_source(path: Path, scratch: Path | None = None) -> Iterator[Source]:
    """Open a folder or an archive. A tar can only be read front to back, so it is unpacked, in `scratch` if given."""
    try:
        if path.is_dir():
            yield folder_source(path)
        elif not is_archive(path):
            raise InputError("this is not a folder, or a whole zip or tar archive. Did a download stop early?")
        elif zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                yield _zip_source(archive)
        else:
            with tarfile.open(path) as tar, tempfile.TemporaryDirectory(dir=scratch) as folder:
                tar.extractall(folder, filter="data")  # refuses paths and links that leave the folder
                # tarfile takes a garbled header for the end; gzip's checksum is only compared at the real one.
                while tar.fileobj and tar.fileobj.read(2**20):
                    pass
                yield folder_source(Path(folder))
    except _DAMAGE as error:
        raise InputError(f"the archive is damaged or unsafe: {error}") from error


def fingerprint(path: Path) -> str:
    """Give a text that changes when the archive, or any file in the folder, is changed, added or removed."""
    files = [path / name for name in list_files(path)[0]] if path.is_dir() else [path]
    digest = hashlib.sha256()
    for file in filter(os.path.exists, files):
        status = file.stat()
        digest.update(repr((str(file), status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode())
    return digest.hexdigest()
