"""Turns any data set into memory-mapped crops, once."""

import hashlib
import io
import math
import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock
from PIL import Image
from tqdm import tqdm

from hptools.data import rendered
from hptools.data.catalogue import RENDERED, cache_folder, locate, public_set
from hptools.data.crop import CropRule, visible_margin
from hptools.data.detector import face_in_middle, main_face
from hptools.data.faceset import CROPS_FILE, FORMAT_VERSION, FaceSet
from hptools.data.images import read_image
from hptools.data.readers import read_faces
from hptools.data.record import Box, Face
from hptools.data.sources import Source, fingerprint, open_source
from hptools.errors import InputError

_TASK = 12  # faces for a thread at a time: handing over each alone costs a tenth more
_IN_FLIGHT = 64  # tasks, which bounds the memory
_DEFAULT_RULE = CropRule()


class _Cut(NamedTuple):
    face: Face
    box: Box
    crop: np.ndarray
    photo_id: int
    visible_margin: float
    whole_picture: bool = False


def prepare(
    dataset: str | os.PathLike[str], rule: CropRule = _DEFAULT_RULE, share: float = 1.0, landmarks: bool = False
) -> FaceSet:
    """Give the faces of a known name, archive or folder, cropped by `rule`; `share` takes a random part.

    With `landmarks`, those of 300W-LP or of a landmarks.csv are kept too.
    The result is cached, and made again if the source or the rule has changed.
    """
    if not 0 < share <= 1:
        raise InputError(f"share must be above 0 and at most 1, not {share}")
    path = None if str(dataset).casefold() == RENDERED else locate(dataset)
    version = fingerprint(path) if path else rendered.VERSION
    settings = _digest(FORMAT_VERSION, str(path), rule.size, float(rule.margin), rule.colour, float(share))
    home = cache_folder() / f"{path.name[:40] if path else RENDERED}-{settings}{'-landmarks' * landmarks}"
    folder = home / _digest(version)
    home.mkdir(parents=True, exist_ok=True)
    with FileLock(home / "lock"):
        if not folder.exists():
            partial = home / "partial"  # only a finished set gets its real name
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            try:
                _build(path, rule, share, landmarks, partial)
                partial.rename(folder)
            except OSError as error:  # a full disk's error names no file
                raise OSError(error.errno, error.strerror or str(error), error.filename or str(home)) from error
            finally:
                shutil.rmtree(partial, ignore_errors=True)
            for outdated in set(filter(Path.is_dir, home.iterdir())) - {folder}:
                shutil.rmtree(outdated, ignore_errors=True)
        faces = FaceSet.load(folder)
    if not (entry := public_set(dataset)) or share < 1:
        return faces
    if len(faces.pixels) != entry.count:
        note = f"A whole {entry.title} has {entry.count:,} pictures, and this copy has {len(faces.pixels):,}."
        return replace(faces, notes=(*faces.notes, note))
    return replace(faces, name=entry.title)


def prepare_for_training(
    dataset: str | os.PathLike[str], rule: CropRule, share: float = 1.0, landmarks: bool = False
) -> FaceSet:
    """Prepare with `rule`, its margin cut down to what the set's typical picture can fill.

    A network that only ever saw black round the face would be lost when a new photo shows hair there.
    """
    faces = prepare(dataset, rule, share, landmarks)
    visible = max(0, math.floor(np.median(faces.visible_margins) * 20 + 1e-6) / 20)
    return faces if rule.margin <= visible else prepare(dataset, replace(rule, margin=visible), share, landmarks)


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:12]


def _build(path: Path | None, rule: CropRule, share: float, landmarks: bool, folder: Path) -> None:
    if path is None:
        count = math.ceil(share * rendered.COUNT)
        pictures = rendered.rendered_faces(count)
        # Known by name, because another machine may round a pixel differently.
        cuts = (_cut(face, box, image, face.file.encode(), rule) for face, box, image in pictures)
        _write(RENDERED, rule, cuts, count, folder)
        return
    try:
        with open_source(path, folder) as source:
            faces = read_faces(source, landmarks)
            chosen = np.random.default_rng(0).permutation(len(faces))[: math.ceil(share * len(faces))]
            faces = [faces[index] for index in sorted(chosen)]
            name = path.name if share == 1 else f"{share * 100:g}% of {path.name}"
            _write(name, rule, _cut_all(source, faces, rule), len(faces), folder)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _cut(face: Face, box: Box, image: Image.Image, content: bytes, rule: CropRule) -> _Cut:
    photo_id = int.from_bytes(hashlib.sha256(content).digest()[:8], signed=True)
    return _Cut(face, box, rule.cut(image, box), photo_id, visible_margin(image, box))


def _cut_all(source: Source, faces: list[Face], rule: CropRule) -> Iterator[_Cut | None]:
    def cut_one(face: Face) -> _Cut | None:
        try:
            content = source.read(face.file)
            image = read_image(io.BytesIO(content), face.file, grey_will_do=bool(face.box) and not rule.colour)
            box = face.box or (face_in_middle(image, face.search) if face.search else main_face(image))
            if box:
                return _cut(face, box, image, content, rule)
            if face.search:
                return None
            return _cut(face, (0, 0, *image.size), image, content, rule)._replace(whole_picture=True)
        except InputError as error:
            raise InputError(f"{face.origin}: {error}") from error

    workers = os.cpu_count() or 1
    size = min(_TASK, math.ceil(len(faces) / workers / 8))
    tasks = [faces[start : start + size] for start in range(0, len(faces), size)]
    with ThreadPoolExecutor(workers) as pool:  # Pillow decodes and resizes without the GIL
        for start in range(0, len(tasks), _IN_FLIGHT):
            for cuts in pool.map(lambda task: list(map(cut_one, task)), tasks[start : start + _IN_FLIGHT]):
                yield from cuts


def _write(name: str, rule: CropRule, cuts: Iterator[_Cut | None], count: int, folder: Path) -> None:
    blank = np.zeros((rule.channels, rule.stored_size, rule.stored_size), np.uint8)
    kept: dict[int, _Cut] = {}
    # Plain writes, because a full disk under a memory map kills the process instead of raising an error.
    with open(folder / CROPS_FILE, "wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (count, *blank.shape)}
        np.lib.format.write_array_header_1_0(file, header)
        for row, cut in enumerate(tqdm(cuts, f"Preparing {name}", count, unit=" faces", mininterval=1, delay=1)):
            file.write((cut.crop if cut else blank).tobytes())
            if cut:
                kept[row] = cut._replace(crop=blank)
    if not kept:
        raise InputError("the detector found no face in any picture")
    notes = []
    if missed := count - len(kept):
        notes.append(f"Left out, because the detector found no face: {missed:,} of {count:,} pictures.")
    if whole := sum(cut.whole_picture for cut in kept.values()):
        notes.append(f"Used whole, with no box given or detected: {whole:,} of {count:,} pictures.")
    faces, boxes, _, photo_ids, margins, _ = zip(*kept.values(), strict=True)
    FaceSet(
        name,
        rule,
        tuple(notes),
        files=np.array([face.file for face in faces]),
        angles=np.array([face.angles for face in faces], float),
        boxes=np.array(boxes, float),
        people=np.array([face.person for face in faces]),
        splits=np.array([face.split for face in faces]),
        photo_ids=np.array(photo_ids, np.int64),
        visible_margins=np.array(margins),
        pixels=blank,
        rows=np.array(list(kept)),
        landmarks=np.array([np.empty((0, 2)) if face.landmarks is None else face.landmarks for face in faces]),
    ).save_labels(folder)
