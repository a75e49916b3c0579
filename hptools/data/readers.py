"""Readers of the public data sets' own formats. Each turns a source into `Face` records."""

import io
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import scipy.io
from tqdm import tqdm

from hptools.data.poses_csv import add_landmarks, read_poses_csv
from hptools.data.record import Face
from hptools.data.sources import Source
from hptools.errors import InputError
from hptools.rotations import euler_to_matrix, matrix_to_euler, pan_tilt_to_matrix

_POINTING = re.compile(r"(?:.*/)?person(\d\d)\d{3}([-+]\d+)([-+]\d+)\.(?:jpg|txt)")
_BIWI = re.compile(r"(?:.*/)?(\d\d)/(frame_\d+)_(rgb\.png|pose\.txt|pose\.bin)")
_BIWI_SECOND_RECORDINGS = {"15": "03", "18": "05", "21": "02", "22": "07"}  # 24 sequences show 20 people
_BIWI_SEARCH_MM = 200


class UnknownLayout(InputError):
    """The files are in none of the known formats."""


def read_faces(source: Source, landmarks: bool = False) -> list[Face]:
    """Tell the format from the names of the files, and read every label."""
    tables = [name for name in source.names if posixpath.basename(name).casefold() == "poses.csv"]
    if len(tables) > 1:
        raise InputError(f"there are several tables: {', '.join(tables[:5])}. Give the folder of one")
    if tables:
        faces = read_poses_csv(source, tables[0])
        return add_landmarks(faces, source, tables[0]) if landmarks else faces
    if faces := read_biwi(source) or read_pointing04(source) or read_3ddfa(source, landmarks):
        return faces
    raise UnknownLayout("poses.csv is missing, and the files are not those of 300W-LP, AFLW2000, BIWI or Pointing'04")


@contextmanager
def _parsing(label: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # SciPy's reader alone raises a dozen kinds on damaged bytes
        raise InputError(f"{label} is damaged: {error!r}") from error


def read_3ddfa(source: Source, landmarks: bool = False) -> list[Face]:
    """Read 300W-LP or AFLW2000: a .mat beside each .jpg. AFLW2000 is marked as a test set."""
    names = [name for name in source.names if not {"Code", "landmarks"} & set(name.split("/"))]
    if not any(name.endswith(".mat") for name in names):
        return []
    faces = []
    stems = dict.fromkeys(name[:-4] for name in names if name.endswith((".jpg", ".mat")))
    for stem in tqdm(stems, "Reading labels", unit=" files", mininterval=1, delay=2):
        label = f"{stem}.mat"
        with _parsing(label):
            data = io.BytesIO(source.read(label))
            fields = scipy.io.loadmat(data, variable_names=["Pose_Para", "pt2d", "pt3d_68"])
            pitch, yaw, roll = np.degrees(fields["Pose_Para"][0, :3].astype(float))
            # AFLW2000's pt2d marks hidden points as -1, which would spoil the box.
            aflw2000 = "pt3d_68" in fields
            x, y = fields["pt3d_68" if aflw2000 else "pt2d"][:2]
            box = (x.min(), y.min(), x.max(), y.max())
        # 300W-LP: AFW_134212_1_0 is view 0 of face 1 in the photo AFW_134212.
        photo = "" if aflw2000 else re.sub(r"(_\d+)_.*", r"\1", posixpath.basename(stem))
        split = "test" if aflw2000 else ""
        points = np.column_stack([x, y]) if landmarks else None
        faces.append(Face(f"{stem}.jpg", (pitch, yaw, roll), label, box, person=photo, split=split, landmarks=points))
    return faces


def read_pointing04(source: Source) -> list[Face]:
    """Read Pointing'04: tilt and pan are in the name, and the box is in a .txt beside the picture."""
    matches = {name[:-4]: match for name in source.names if (match := _POINTING.fullmatch(name))}
    faces = []
    for stem, match in matches.items():
        label, (person, tilt, pan) = f"{stem}.txt", match.groups()
        with _parsing(label):
            x, y, width, height = map(float, source.read(label).split()[-4:])
        box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        rotation = pan_tilt_to_matrix([int(pan), int(tilt)])
        faces.append(Face(f"{stem}.jpg", tuple(matrix_to_euler(rotation)), label, box, person=person))
    return faces


def read_biwi(source: Source) -> list[Face]:
    """Read BIWI. Poses stay in the depth camera's frame, as in the paper; there are no boxes."""
    matches = [match for name in source.names if (match := _BIWI.fullmatch(name))]
    files = {match.groups(): match.string for match in matches}
    cameras: dict[str, np.ndarray] = {}
    faces = []
    for (sequence, frame, kind), name in files.items():
        if kind == "pose.txt" and (sequence, frame, "rgb.png") not in files:
            raise InputError(f"{name}: its picture {frame}_rgb.png is missing")
        if kind != "rgb.png":
            continue
        label = files.get((sequence, frame, "pose.txt")) or files.get((sequence, frame, "pose.bin"))
        if label is None:
            raise InputError(f"{name}: its label {frame}_pose.txt is missing")
        if sequence not in cameras:
            cameras[sequence] = _biwi_camera(source, posixpath.join(posixpath.dirname(name), "rgb.cal"))
        with _parsing(label):
            rotation, centre = _biwi_pose(source.read(label), binary=label.endswith(".bin"))
            x, y, depth = cameras[sequence] @ np.append(centre, 1)
            if not (np.allclose(rotation.T @ rotation, np.eye(3), atol=0.01) and depth > _BIWI_SEARCH_MM):
                raise InputError(f"{label} does not hold a rotation and a position in front of the camera")
        reach = cameras[sequence][0, 0] * _BIWI_SEARCH_MM
        search = tuple(np.array([x - reach, y - reach, x + reach, y + reach]) / depth)
        person = _BIWI_SECOND_RECORDINGS.get(sequence, sequence)
        faces.append(Face(name, tuple(matrix_to_euler(rotation)), label, search=search, person=person))
    return faces


def _biwi_camera(source: Source, name: str) -> np.ndarray:
    """Give the 3×4 projection from the depth camera's millimetres to the colour picture's pixels."""
    with _parsing(name):
        numbers = np.array(source.read(name).split(), float)
        intrinsics, rotation, shift = numbers[:9], numbers[13:22], numbers[22:25]
        return intrinsics.reshape(3, 3) @ np.column_stack([rotation.reshape(3, 3), shift])


def _biwi_pose(data: bytes, binary: bool) -> tuple[np.ndarray, np.ndarray]:
    if not binary:
        rows = np.array(data.split(), float).reshape(4, 3)
        return rows[:3], rows[3]
    centre, (a, b, c) = np.frombuffer(data, "<f4").astype(float).reshape(2, 3)
    return euler_to_matrix([a, -b, -c]).T, centre  # Rz(c)·Ry(b)·Rx(a)
