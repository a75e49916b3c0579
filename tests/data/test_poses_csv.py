import pytest
from numpy.testing import assert_array_equal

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
        ("file,pitch,yaw,roll\n" + "img/0.png,0.1,-1.2,0.3\n" * 10, "radians"),
    ],
)
def test_unusable_tables(folder, text, message):
    (folder / "poses.csv").write_text(text)
    with pytest.raises(hptools.InputError, match=message):
        hptools.prepare(folder)
