"""The reader of Pointing'04."""

import re

from hptools.data.readers.record import Face, parsing
from hptools.data.sources import Source
from hptools.rotations import matrix_to_euler, pan_tilt_to_matrix

_POINTING = re.compile(r"(?:.*/)?person(\d\d)\d{3}([-+]\d+)([-+]\d+)\.(?:jpg|txt)")


def read_pointing04(source: Source) -> list[Face]:
    """Read Pointing'04: tilt and pan are in the name, and the box is in a .txt beside the picture."""
    matches = {name[:-4]: match for name in source.names if (match := _POINTING.fullmatch(name))}
    faces = []
    for stem, match in matches.items():
        label, (person, tilt, pan) = f"{stem}.txt", match.groups()
        with parsing(label):
            x, y, width, height = map(float, source.read(label).split()[-4:])
        box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        rotation = pan_tilt_to_matrix([int(pan), int(tilt)])
        faces.append(Face(f"{stem}.jpg", tuple(matrix_to_euler(rotation)), label, box, person=person))
    return faces
