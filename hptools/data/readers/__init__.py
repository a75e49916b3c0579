"""A reader for each format of data set. Each turns a source into `Face` records."""

import posixpath
import re

from hptools.data.readers.aflw2000_300w_lp import read_aflw2000_or_300w_lp
from hptools.data.readers.biwi import read_biwi
from hptools.data.readers.pointing04 import read_pointing04
from hptools.data.readers.poses_csv import add_landmarks, read_poses_csv
from hptools.data.readers.record import Labels
from hptools.data.sources import Source
from hptools.errors import InputError

_WORKBOOK = re.compile(r"poses\.(xls[xmb]?|ods|numbers)", re.IGNORECASE)


class UnknownLayout(InputError):
    """The files are in none of the known formats."""


def read_labels(source: Source, landmarks: bool = False) -> Labels:
    """Tell the format from the names of the files, and read every label."""
    tables = [name for name in source.names if posixpath.basename(name).casefold() == "poses.csv"]
    if len(tables) > 1:
        raise InputError(f"there are several tables: {', '.join(tables[:5])}. Give the folder of one")
    if tables:
        labels = read_poses_csv(source, tables[0])
        return labels._replace(faces=add_landmarks(labels.faces, source, tables[0])) if landmarks else labels
    if source.unreadable:  # with no table to list the pictures, nothing else would show that some are missing
        raise InputError(source.unreadable[0])
    if faces := read_biwi(source):
        return Labels(faces, "BIWI")
    if faces := read_pointing04(source):
        return Labels(faces, "Pointing'04")
    if faces := read_aflw2000_or_300w_lp(source, landmarks):
        return Labels(faces, "300W-LP")
    if workbook := next((name for name in source.names if _WORKBOOK.fullmatch(posixpath.basename(name))), None):
        raise InputError(f"{workbook} is a workbook. Save it as CSV UTF-8, under the name poses.csv")
    raise UnknownLayout("poses.csv is missing, and the files are not those of 300W-LP, AFLW2000, BIWI or Pointing'04")
