import shutil
import unicodedata
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hptools


def semicolons(text):
    return text.replace(",", ";")


FORMS = {
    "Excel, UTF-8": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "Excel, Unicode text": lambda text: text.replace(",", "\t").encode("utf-16"),
    "German Excel": lambda text: semicolons(text).replace(".", ",").replace(",png", ".png").encode("cp1252"),
    "quoted decimal commas": lambda text: (
        text.replace("10.5,-20.25", '"10,5","-20,25"').replace("-7.5", '"-7,5"').replace("0.5", '"0,5"').encode()
    ),
    "old Mac": lambda text: text.replace("\n", "\r").encode(),
    "title": lambda text: ("My poses, March\n\n" + text).encode(),
    "sep line": lambda text: ("sep=;\n" + semicolons(text)).encode(),
    "capitals": lambda text: text.upper().encode(),
    "empty rows": lambda text: text.replace("\n", "\n\n,,,,\n  \n").encode(),
    "spaces": lambda text: text.replace(",", " , ").encode(),
    "trailing separator": lambda text: text.replace("\n", ",\n").encode(),
    "Windows paths": lambda text: text.replace("img/", ".\\img\\").encode(),
    "angles from 0 to 360": lambda text: text.replace("-20.25", "339.75").replace("-60", "300").encode(),
    "other names": lambda text: text.replace("file", "Image Path").replace("person", "Subject_ID").encode(),
    "units": lambda text: text.replace("pitch,yaw,roll", "Pitch (°),yaw_deg,Roll [degrees]").encode("cp1252"),
    "xmin": lambda text: text.replace("x0,y0,x1,y1", "xmin,ymin,xmax,ymax").encode(),
    "left": lambda text: text.replace("x0,y0,x1,y1", "face_left,face_top,face_right,face_bottom").encode(),
    "x1 to y2": lambda text: text.replace("x0,y0,x1,y1", "x1,y1,x2,y2").encode(),
    "x, y, w, h": lambda text: text.replace("x0,y0,x1,y1", "x,y,w,h").replace("70,78", "46,48").encode(),
    "COCO's box, and the picture's size": lambda text: (
        text.replace("x0,y0,x1,y1", "bbox_x,bbox_y,bbox_width,bbox_height,width,height")
        .replace("70,78", "46,48,96,96")
        .encode()
    ),
    "centres": lambda text: (
        text.replace("x0,y0,x1,y1", "x_center,y_center,width,height").replace("24,30,70,78", "47,54,46,48").encode()
    ),
    "typography": lambda text: text.replace("-", "−").replace(",45,", ",45°,").encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_saved_forms_read_alike(folder, form):
    clean, table = hptools.prepare(folder), folder / "poses.csv"
    assert clean.angles[0].tolist() == [10.5, -20.25, 3]
    table.write_bytes(FORMS[form](table.read_text()))
    saved = hptools.prepare(folder)
    for column in ("files", "angles", "boxes", "people"):
        assert_array_equal(getattr(saved, column), getattr(clean, column))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("yaw", "pan", "row 1: the header has no column yaw"),
        ("x1", "w", "row 1: the header has no column x1"),
        ("person", "id", "row 1: the column id may name people"),
        ("person", "fold", "row 1: the column fold may be the split"),
        ("y1,person", "y1,subject,participant", "row 1: subject and participant could each be person"),
        ("x0,y0,x1,y1", "bbox,a,b,c", "bbox cannot be read as a box"),
        ("x0,y0,x1,y1", "xmin,ymin,xmax,c", "xmin, ymin, xmax cannot be read as a box"),
        ("y1,person", "y1,person,x2,y2", "may be a box or landmarks"),
        ("person", "Yaw", "column yaw twice"),
        (",45,", ",NaN,", "row 3: yaw is 'NaN'"),
        (",45,", ",,", "row 3: yaw is empty"),
        (",45,", ",#DIV/0!,", "row 3: yaw is '#DIV/0!'"),
        (",45,", ",4500,", "row 3: the angles"),
        ("-7.5", "-7,5", "row 3 has more cells"),
        ("0.5,24,30,70", '0.5,24,30,"1,070"', "row 4: x1 is '1,070', but the table mixes"),
        ("0.5,24,30,70", "0.5,24,30,1e999", "row 4: the box holds NaN or infinity"),
        ("0.5,24,30,70", "0.5,24,30,20", "row 4: the box .* is empty"),
        ("img/2.png", "img/9.png", "row 4: the picture 'img/9.png' is not"),
        ("img/2.png", "../../secret.png", "row 4: the picture"),
        ("person", "split", "row 2: split is 'anna'"),
        ("12,24,30,70,78,bob\n", '12,24,30,70,78,"bob\nimg/0.png,1,2,3\n', "row 5: .*quote"),
    ],
)
def test_mistakes_name_the_file_and_row(folder, old, new, message):
    table = folder / "poses.csv"
    table.write_text(table.read_text().replace(old, new))
    with pytest.raises(hptools.InputError, match=f"mine: poses.csv, .*{message}"):
        hptools.prepare(folder)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no column file"),
        ("file,pitch,yaw,roll\n", "no rows"),
        ("file,pitch,yaw,roll\n" + "img/0.png,0.1,-1.2,0.3\n", "radians"),
        ("file,pitch,yaw,roll\nimg/0.png,6.2832,5.9,0.3\n", "radians"),
        ("PK\3\4\0\0", "not a text file"),
    ],
)
def test_unusable_tables(folder, text, message):
    (folder / "poses.csv").write_text(text)
    with pytest.raises(hptools.InputError, match=message):
        hptools.prepare(folder)


def rewrite(folder, *pairs):
    text = (folder / "poses.csv").read_text()
    for old, new in pairs:
        text = text.replace(old, new)
    (folder / "poses.csv").write_text(text, "utf-8")


@pytest.mark.parametrize("name", ["set", "Subset", "usage", "whatever"])
def test_a_split_is_known_under_any_name(folder, name):
    rewrite(folder, ("person", name), ("anna", "Train"), ("bob", "test"))
    assert hptools.prepare(folder).splits.tolist() == ["train", "train", "test", "test"]


def test_unused_columns_are_named(folder, caplog):
    rewrite(folder, ("person", "camera"))
    (note,) = hptools.prepare(folder).notes
    assert "not used: camera. With no column person" in note and note in caplog.text


def test_small_angles_with_their_unit(folder):
    for unit, factor in (("rad", 180 / np.pi), ("deg", 1)):
        table = f"file,pitch_{unit},yaw_{unit},roll_{unit},x0,y0,x1,y1\nimg/0.png,0.5,-1.25,0,24,30,70,78"
        (folder / "poses.csv").write_text(table)
        assert_allclose(hptools.prepare(folder).angles[0], np.multiply([0.5, -1.25, 0], factor))


@pytest.mark.parametrize(
    ("name", "encoding"),
    [(name, "utf-8") for name in ("李娜", "Müller", "é", "Łukasz", "김민수", "Привет", "a−3")]
    + [(name, "cp1252") for name in ("Müller", "José", "Ångström", "O’Neil")],
)
def test_names_in_any_script(folder, name, encoding):
    (folder / "img/0.png").rename(folder / f"img/{name}_0.png")
    table = folder / "poses.csv"
    table.write_bytes(table.read_text().replace("0.png", f"{name}_0.png").replace("anna", name).encode(encoding))
    faces = hptools.prepare(folder)
    assert (faces.files[0], faces.people[0]) == (f"img/{name}_0.png", name.casefold())


@pytest.mark.parametrize(
    "stored",
    [unicodedata.normalize("NFD", "img/Zoë.png").encode(), "img\\Zoë.png".encode("cp437")],
    ids=["mac", "windows"],
)
def test_zips_that_do_not_say_how_names_are_written(folder, stored):
    rewrite(folder, ("0.png", "Zoë.png"))
    archive, placeholder = folder.with_suffix(".zip"), "x" * len(stored)
    shutil.make_archive(folder, "zip", folder)
    with zipfile.ZipFile(archive, "a") as files:
        files.write(folder / "img/0.png", placeholder)
    archive.write_bytes(archive.read_bytes().replace(placeholder.encode(), stored))
    assert unicodedata.normalize("NFC", hptools.prepare(archive).files[0]) == "img/Zoë.png"


def test_a_workbook_gets_its_own_advice(folder):
    workbook = (folder / "poses.csv").rename(folder / "Poses.xlsx")
    for given in (folder, workbook):
        with pytest.raises(hptools.InputError, match=r"Poses\.xlsx is a workbook. Save it as CSV"):
            hptools.prepare(given)


def with_landmarks(folder, header, cells):
    (folder / "landmarks.csv").write_text("\n".join([f"file,{header}", *(f"img/{n}.png,{cells}" for n in range(4))]))
    return hptools.prepare(folder, landmarks=True).landmarks[0]


def test_landmarks_from_zero_and_hidden_ones(folder):
    points = with_landmarks(folder, "x_0,x_1,x_2,y_0,y_1,y_2", "30,-1,50,40,-1,60")
    assert_array_equal(points, [(30, 40), (np.nan, np.nan), (50, 60)])


@pytest.mark.parametrize(("cells", "message"), [("0.3,0.4,-1,-1", "shares of the picture"), ("30,40,-999,-999", "far")])
def test_landmarks_that_are_no_pixels(folder, cells, message):
    with pytest.raises(hptools.InputError, match=message):
        with_landmarks(folder, "x1,y1,x2,y2", cells)


def test_a_split_in_a_column_with_no_name(folder):
    rewrite(folder, ("person", ",camera"), ("anna", "train,1"), ("bob", "test,1"))
    assert hptools.prepare(folder).splits.tolist() == ["train", "train", "test", "test"]
