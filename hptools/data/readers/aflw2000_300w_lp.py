"""The reader of AFLW2000 and 300W-LP, which share a format."""

import io
import posixpath
import re
from typing import Any

import numpy as np
import scipy.io
from tqdm import tqdm

from hptools.data.readers.record import Face, parsing
from hptools.data.sources import Source
from hptools.errors import InputError

_MIRROR_SUM = 451  # of a point's x and its mirror's: pictures are 450 wide, and the set counts from 1
_MIRROR_ORDER = np.r_[  # which of the 68 points each becomes in a mirror
    16:0:-1, 0,  # jaw
    26:16:-1,  # brows
    27:31, 35:30:-1,  # nose
    45:41:-1, 47, 46, 39:35:-1, 41, 40,  # eyes
    54:47:-1, 59:54:-1, 64:59:-1, 67:64:-1,  # lips
]  # fmt: skip


def read_aflw2000_or_300w_lp(source: Source, landmarks: bool = False) -> list[Face]:
    """Read the .mat beside each .jpg. AFLW2000 is marked as a test set."""
    names = [name for name in source.names if not {"Code", "landmarks"} & set(name.split("/"))]
    if not any(name.endswith(".mat") for name in names):
        return []
    faces = []
    stems = dict.fromkeys(name[:-4] for name in names if name.endswith((".jpg", ".mat")))
    for stem in tqdm(stems, "Reading labels", unit=" files", mininterval=1, delay=2):
        label = f"{stem}.mat"
        with parsing(label):
            fields = _read_mat(source, label, "Pose_Para", "pt2d", "pt3d_68")
            pitch, yaw, roll = np.degrees(fields["Pose_Para"][0, :3].astype(float))
            # AFLW2000's pt2d marks hidden points as -1, which would spoil the box.
            aflw2000 = "pt3d_68" in fields
            x, y = fields["pt3d_68" if aflw2000 else "pt2d"][:2]
            box = (x.min(), y.min(), x.max(), y.max())
        # 300W-LP: AFW_134212_1_0 is view 0 of face 1 in the photo AFW_134212.
        photo = "" if aflw2000 else re.sub(r"(_\d+)_.*", r"\1", posixpath.basename(stem))
        split = "test" if aflw2000 else ""
        points = None if not landmarks else np.column_stack([x, y]) if aflw2000 else _landmarks_of_view(source, stem)
        faces.append(Face(f"{stem}.jpg", (pitch, yaw, roll), label, box, person=photo, split=split, landmarks=points))
    return faces


def _read_mat(source: Source, name: str, *fields: str) -> dict[str, Any]:
    return scipy.io.loadmat(io.BytesIO(source.read(name)), variable_names=fields)


def _landmarks_of_view(source: Source, stem: str) -> np.ndarray:
    """300W-LP's pt2d is the source photo's in every view. A view's own points lie apart, and its mirror has none."""
    folder, view = posixpath.split(stem)
    root, part = posixpath.split(folder)
    name = posixpath.join(root, "landmarks", part.removesuffix("_Flip"), f"{view}_pts.mat")
    if name not in source:
        raise InputError(f"{name} is missing: only 300W-LP's landmarks folder has each view's own landmarks")
    with parsing(name):
        points = _read_mat(source, name, "pts_3d")["pts_3d"].astype(float)  # fixed on the face, as AFLW2000's are
        return points[_MIRROR_ORDER] * (-1, 1) + (_MIRROR_SUM, 0) if part.endswith("_Flip") else points
