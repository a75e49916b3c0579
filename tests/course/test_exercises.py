import ast
import re

import nbformat
import pytest

from hptools import exercises
from hptools.cli import main
from hptools.course import NOTEBOOKS, lessons_in
from hptools.course.cases import EXERCISES
from hptools.course.editions import edition

# What a student might write in place of a piece of the answer, and words that the check must then say.
MISTAKES = {
    "pitch_without_roll": [("+", "-", "holds at yaw +90")],
    "yaw_first": [("-pitch", "pitch", "minus sign"), ("@", "*", "with @")],
    "without_jumps": [("mended[row - 1]", "quaternions[row - 1]", "after"), ("< 0", "< -1", "still there")],
    "errors_of_a_lean": [("2 * degrees", "degrees", "two of the three")],
    "angle_between": [("np.degrees", "", "radians"), ("a.T", "a", "transpose"), (", -1, 1", ", -2, 2", "clip")],
    "is_rotation": [(" > 0", " != 0", "determinant"), ("np.allclose", "np.array_equal", "Rounding")],
    "crop_square": [("0.5 + margin", "0.5 + margin / 2", "each side")],
    "shortcut_error": [("hptools.turn_rotation(before, 30)", "before @ hptools.euler_to_matrix([0, 0, 30])", "left")],
    "leaked_share": [("isin(validation_people", "isin(np.unique(validation_people)", "Count faces")],
    "count_weights": [("weight.numel()", "len(weight)", "first"), ("parameters()", "state_dict().values()", "running")],
    "grouped_features": [("dim=1", "dim=0", "columns' sums"), (" / weights.sum(dim=1, keepdim=True)", "", "are sums")],
    "literal_bins": [(".softmax(dim=0)", "", "softmax")],
    "error_within": [("np.abs", "", "both ways"), ("<=", "<", "right at the limit")],
    "best_guess": [("hptools.nearest_rotation", "", "no rotation")],
    "resampled_mean": [("in drawn", "in set(drawn)", "counts twice")],
    "structure_term": [("return", "return 2 *", "misprint"), (".std()", ".var()", "not by the variances")],
    "best_other": [("-np.inf", "0", "can be negative"), ("-np.inf", "1", "found itself")],
    "weighted_pan": [("[-count:]", "[:count]", "worst first"), (", weights=scores[best]", "", "count for more")],
    "standard_errors_apart": [("ddof=1", "", "n - 1")],
    "effect_of": [("return", "present = ~present\n    return", "negative")],
    "quaternion_loss": [("predicted + true", "predicted - true", "same pose")],
    "from_neutral": [("neutral.T @ pose", "pose @ neutral.T", "camera's axes")],
    "jitter": [("median", "mean", "take the median"), ("rotations[:-1]", "rotations[0]", "one before")],
    "recently_away": [(" / rate", "", "frames, not seconds"), ("rate))[: len(away)]", 'rate), "same")', "future")],
}


def tagged(notebook, tag):
    return [cell.source for cell in notebook.cells if tag in cell.metadata.get("tags", ())]


def vocabulary(notebook):
    """A lesson's parameters, imports and functions, without running its experiments."""
    names = {}
    exec(tagged(notebook, "parameters")[0], names)
    for cell in notebook.cells:
        for node in ast.parse(cell.source).body if cell.cell_type == "code" else ():
            if isinstance(node, ast.Import | ast.ImportFrom | ast.FunctionDef):
                exec(ast.unparse(node), names)
    return names


def verdict(cell, names):
    definition, _, check = cell.rpartition("\n")
    exec(definition, names)
    return eval(check, names)


@pytest.mark.filterwarnings("ignore:invalid value encountered in arccos")
@pytest.mark.parametrize("source", lessons_in(NOTEBOOKS)[1:], ids=lambda path: path.stem)
def test_checks_accept_the_answer_and_reject_the_blank_and_mistakes(source):
    student = edition(source, answers=False)
    blanks, answers = tagged(student, "exercise"), tagged(edition(source, answers=True), "exercise")
    names = vocabulary(student)
    assert len(blanks) >= 3
    for blank, answer in zip(blanks, answers, strict=True):
        assert not (said := verdict(blank, names)) and "Not answered" in said.message
        assert (said := verdict(answer, names)), said
        for right, wrong, words in MISTAKES[re.match(r"def (\w+)", blank)[1]]:
            assert not (said := verdict(answer.replace(right, wrong), names)) and words in said.message, said


def test_every_check_is_tested():
    assert set(MISTAKES) == set(EXERCISES)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("pitch + roll", "`return` missing"),
        ("return pich", "raised NameError"),
        ("return pitch, roll", "should be one value, but it is an array of shape (2,)"),
        ("return 'forty'", "but it is 'forty'"),
        ("return 40", "For pitch = -25, roll = 5, the result should be -20, but yours is 40"),
        ("return float('nan')", "yours is nan"),
    ],
)
def test_a_check_explains_and_never_raises(body, words):
    cell = f"def pitch_without_roll(pitch, roll): {body}\nexercises.check(pitch_without_roll)"
    assert not (said := verdict(cell, {"exercises": exercises})) and words in said.message


def test_a_check_needs_the_function():
    assert "without brackets" in exercises.check(40).message


def test_the_two_editions(tmp_path):
    assert main(["course", str(tmp_path / "class")]) == main(["course", str(tmp_path / "mine"), "--answers"]) == 0
    assert len(lessons_in(tmp_path / "class")) == 9
    for path in lessons_in(tmp_path / "class"):
        student, teacher = nbformat.read(path, 4), nbformat.read(tmp_path / "mine" / path.name, 4)
        nbformat.validate(student)
        assert not any(cell.get("outputs") for cell in student.cells)
        assert not tagged(student, "answer") and "<details>" not in path.read_text("utf-8")
        assert len(tagged(teacher, "answer")) == len(tagged(student, "exercise"))
        assert not any("return ..." in cell for cell in tagged(teacher, "exercise"))


def test_course_never_replaces_a_students_work(tmp_path, capsys):
    (tmp_path / "01_gimbal_lock.ipynb").write_text("my work")
    assert main(["course", str(tmp_path), "--answers"]) == 0
    assert (tmp_path / "01_gimbal_lock.ipynb").read_text() == "my work"
    assert len(list(tmp_path.iterdir())) == 9
    assert "left as they are: 01_gimbal_lock.ipynb." in capsys.readouterr().out
