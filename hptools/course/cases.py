"""For each exercise: inputs, the right results, and the results of the usual mistakes with what to say of them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch

from hptools.metrics import geodesic
from hptools.rotations import euler_to_matrix, matrix_to_euler, matrix_to_quaternion, pan_tilt_to_matrix, turn_rotation


class Curve(NamedTuple):
    x: np.ndarray
    xlabel: str
    ylabel: str


@dataclass(frozen=True)
class Case:
    arguments: tuple[Any, ...]
    expected: Any
    mistakes: dict[str, Any] = field(default_factory=dict)
    about: str = ""  # in place of arguments that are too long to print
    curve: Curve | None = None  # the first case of an exercise can be drawn as its target


EXERCISES: dict[str, Callable[[], list[Case]]] = {}


def _exercise(cases: Callable[[], list[Case]]) -> Callable[[], list[Case]]:
    EXERCISES[cases.__name__] = cases
    return cases


def _yawed(degrees: Any) -> np.ndarray:
    return euler_to_matrix(np.multiply.outer(degrees, [0, 1, 0]))


# Lesson 1


@_exercise
def pitch_without_roll() -> list[Case]:
    mistakes = {"That holds at yaw +90°. At -90° the roll pins point the other way.": -20, "Roll counts too.": 10}
    return [Case((10, 30), 40, mistakes), Case((-25, 5), -20)]


@_exercise
def yaw_first() -> list[Case]:
    x, y, z, unsigned = euler_to_matrix([[10, 0, 0], [0, 20, 0], [0, 0, 30], [-10, 0, 0]])
    mistakes = {
        "That is still the order x·y·z.": x @ y @ z,
        "The order is backwards: the outer ring comes first in the product.": z @ x @ y,
        "Pitch has lost its minus sign.": y @ unsigned @ z,
        "Multiply matrices with @, not with *.": y * x * z,
    }
    return [Case((10, 20, 30), y @ x @ z, mistakes), Case((-70, 100, 0), pan_tilt_to_matrix([100, -70]))]


@_exercise
def without_jumps() -> list[Case]:
    turned = np.arange(5, 720, 10)
    stored = matrix_to_quaternion(_yawed(turned))
    smooth = np.column_stack([0 * turned, np.sin(np.radians(turned / 2)), 0 * turned, np.cos(np.radians(turned / 2))])
    mistakes = {
        "The jumps are still there.": stored,
        "Only the row at each jump changed. Compare with the row before *after* mending it.": np.where(
            np.isin(turned, [185, 545])[:, None], -stored, stored
        ),
        "Change the sign of all four numbers together, or it is another pose.": np.abs(stored),
    }
    curve = Curve(turned, "the head has turned by (degrees)", "component")
    return [Case((stored,), smooth, mistakes, "two whole turns", curve)]


# Lesson 2


@_exercise
def errors_of_a_lean() -> list[Case]:
    mistakes = {
        "A roll moves two of the three vectors, not one.": (2, 2, 6),
        "The front vector is the axis of this turn, so it stays where it is.": (2, 6, 6),
        "MAE and MAEV are means of three terms, and some of those are 0.": (6, 6, 6),
    }
    return [Case((6,), (2, 4, 6), mistakes), Case((45,), (15, 30, 45))]


@_exercise
def angle_between() -> list[Case]:
    a, b = _yawed([20, 70])
    mistakes = {
        "That is in radians.": np.radians(50),
        "Undo one pose first: a rotation's inverse is its transpose.": 90,
    }
    c, d = euler_to_matrix([[10, 20, 30], [-40, 80, 5]])
    return [
        Case((a, b), 50, mistakes, "yaws of 20° and 70°"),
        Case((c, d), geodesic(c, d), about="the poses (10, 20, 30) and (-40, 80, 5)"),
        Case((a * (1 + 1e-9), a), 0, {"Rounding took the cosine past 1: clip it.": np.nan}, "a pose and itself"),
    ]


@_exercise
def is_rotation() -> list[Case]:
    pose = euler_to_matrix([10, 20, 30])
    return [
        Case((pose,), True, {"Rounding never gives exactly 1 or 0: use np.allclose.": False}, "the pose (10, 20, 30)"),
        Case((pose * [2, 0.5, 1],), False, {"Check the lengths too.": True}, "columns of length 2, 0.5 and 1"),
        Case((pose * [1, 1, -1],), False, {"Check the determinant too.": True}, "a mirror image"),
        Case((np.triu(np.ones((3, 3))),), False, {"Check the right angles too.": True}, "a shear"),
    ]


# Lesson 3


@_exercise
def crop_square() -> list[Case]:
    mistakes = {
        "The margin goes on each side, not half on each.": (75, 75, 325, 325),
        "Make it square first, on the longer side.": (125, 50, 275, 350),
    }
    return [
        Case(((150, 100, 250, 300), 0.25), (50, 50, 350, 350), mistakes),
        Case(((0, 10, 40, 30), 0), (0, 0, 40, 40)),
    ]


@_exercise
def shortcut_error() -> list[Case]:
    yaws = np.arange(0, 91, 5.0)
    errors = geodesic(turn_rotation(_yawed(yaws), 30), _yawed(yaws) @ euler_to_matrix([0, 0, 30]))
    mistakes = {"Your two labels are the same. The picture's turn multiplies from the left.": 0 * yaws}
    return [Case((yaws,), errors, mistakes, "yaws of 0° to 90°", Curve(yaws, "yaw (degrees)", "error (degrees)"))]


@_exercise
def leaked_share() -> list[Case]:
    mistakes = {
        "Count faces, not people.": 0.5,
        "That is the share of the training faces.": 0.4,
        "That is the share that is clean.": 0.25,
    }
    return [
        Case((np.array([1, 1, 2, 3, 3]), np.array([3, 3, 3, 4])), 0.75, mistakes),
        Case((np.array([1, 2]), np.array([5, 6, 6])), 0),
    ]


# Lesson 4


@_exercise
def count_weights() -> list[Case]:
    with torch.device("meta"):  # draws no random numbers
        small = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.BatchNorm1d(3))
        other = torch.nn.Conv2d(2, 5, 3, bias=False)
    mistakes = {
        "That counts tensors. Count the numbers in them.": 4,
        "len() gives only a tensor's first dimension.": 12,
        "state_dict() also holds running statistics, which gradients do not train.": 28,
    }
    return [
        Case((small,), 21, mistakes, "Linear(4, 3) and BatchNorm1d(3)"),
        Case((other,), 90, about="Conv2d(2, 5, 3, bias=False)"),
    ]


@_exercise
def grouped_features() -> list[Case]:
    weights, positions = torch.tensor([[1.0, 1, 0], [0, 2, 6]]), torch.tensor([[2.0, 0], [4, 8], [0, 4]])
    mistakes = {
        "These are sums. Divide each row of the weights by its own sum.": [[6, 8], [8, 40]],
        "You divided by the columns' sums.": [[10 / 3, 8 / 3], [8 / 3, 28 / 3]],
        "You divided the result's columns by the rows' sums: use keepdim=True.": [[3, 1], [4, 5]],
    }
    return [Case((weights, positions), [[3, 4], [1, 5]], mistakes)]


@_exercise
def literal_bins() -> list[Case]:
    mistakes = {
        "Those values are the ends -1 and 1. The midpoints lie half a bin inside.": 1,
        "Turn the scores into probabilities first, with a softmax.": 100 / 3,
    }
    return [
        Case((torch.tensor([0.0, 0, 50]),), 2 / 3, mistakes),
        Case((torch.tensor([3.0, 1, 1, 1]).log(),), -0.25),
    ]


# Lesson 5


@_exercise
def error_within() -> list[Case]:
    errors, yaws = np.array([40.0, 3, 2, 4, 30]), np.array([-85, -60, 0, 20, 88])
    mistakes = {
        "Faces turn both ways: take the yaw's absolute value.": 12.25,
        "Divide by the number of faces that are left.": 1.8,
        "Those are the faces beyond the limit.": 35,
    }
    return [
        Case((errors, yaws, 70), 3, mistakes),
        Case((errors, yaws, 20), 3, {"A face right at the limit is within it.": 2}),
    ]


@_exercise
def best_guess() -> list[Case]:
    poses = euler_to_matrix([[10, 70, 0], [10, 100, 0]])
    mistakes = {
        "A mean of rotations is no rotation. Lesson 2 has the repair.": poses.mean(0),
        "That is the mean of the Euler angles, which jump at yaw 90°.": euler_to_matrix(matrix_to_euler(poses).mean(0)),
        "Frontal is best only if the faces are spread evenly round it.": np.eye(3),
    }
    return [Case((poses,), euler_to_matrix([10, 85, 0]), mistakes, "the poses (10, 70, 0) and (10, 100, 0)")]


@_exercise
def resampled_mean() -> list[Case]:
    errors, people = np.array([1.0, 2, 3, 10, 5]), np.array([0, 0, 0, 1, 2])
    mistakes = {
        "Someone who is drawn twice counts twice.": 4,
        "That is the mean of the people's means. Pool their faces first.": 22 / 3,
        "`drawn` numbers people, not faces.": 5 / 3,
    }
    return [Case((errors, people, [0, 1, 1]), 5.2, mistakes), Case((errors, people, [2, 2, 2]), 5)]


# Lesson 6


@_exercise
def structure_term() -> list[Case]:
    x = np.array([1.0, 2, 3, 6])
    mistakes = {
        "That is the paper's misprint: equal windows must give 1.": 2,
        "np.cov divides by n - 1 and np.std by n. Use the same for both.": 4 / 3,
        "Divide by the standard deviations, not by the variances.": 2 / 7,
    }
    return [
        Case((x, x), 1, mistakes),
        Case((x, 10 - 2 * x), -1),
        Case((np.array([0.0, 0, 2, 2]), np.array([1.0, 3, 1, 3])), 0, {"Subtract the means first.": 2}),
    ]


@_exercise
def best_other() -> list[Case]:
    scores = np.array([[1, 0.7, 0.2], [0.7, 1, 0.8], [0.2, 0.8, 1]])
    mistakes = {"Each frame has found itself.": [0, 1, 2], "Give the references' numbers.": [0.7, 0.8, 0.8]}
    unlike = np.array([[1, -0.2], [-0.2, 1]])
    return [
        Case((scores,), [1, 2, 1], mistakes),
        Case((unlike,), [1, 0], {"SSIM can be negative, so a 0 on the diagonal can still win.": [0, 1]}),
    ]


@_exercise
def weighted_pan() -> list[Case]:
    scores, pans = np.array([0.1, 0.6, 0.3, 0.05]), np.array([0, 15, 30, 75])
    mistakes = {
        "The better match should count for more.": 22.5,
        "Divide by the sum of the weights.": 18,
        "argsort puts the worst first.": 25,
    }
    return [Case((scores, pans, 2), 20, mistakes), Case((scores, pans, 1), 15)]


# Lesson 7


@_exercise
def standard_errors_apart() -> list[Case]:
    mistakes = {
        "With so few runs, divide the squares by n - 1: ddof=1.": 3 / (4 / 9) ** 0.5,
        "A mean of n runs has 1/n of their variance.": 3 / 2**0.5,
        "Subtract the other way round.": -3 / (2 / 3) ** 0.5,
    }
    return [
        Case((np.array([7.0, 8, 9]), np.array([4.0, 5, 6])), 3 / (2 / 3) ** 0.5, mistakes),
        Case((np.array([1.0, 7]), np.array([2.0, 10])), -0.4),
    ]


@_exercise
def effect_of() -> list[Case]:
    errors, present = np.array([5.0, 4, 6, 3]), np.array([False, True, False, True])
    mistakes = {"A part that helps lowers the error, so its effect is negative.": 2, "Use every run, not one pair.": -1}
    return [Case((errors, present), -2, mistakes), Case((errors, np.array([True, False, False, False])), 2 / 3)]


@_exercise
def quaternion_loss() -> list[Case]:
    turned = np.arange(0, 721, 10.0)
    half = np.radians(turned / 2)
    path = np.column_stack([0 * half, np.sin(half), 0 * half, np.cos(half)])
    plain = 2 * np.abs(np.sin(half / 2))
    mistakes = {"A whole turn gives -q, which is the same pose and should cost nothing.": plain}
    curve = Curve(turned, "the prediction is off by (degrees)", "loss")
    expected = 2 * np.sin(np.radians(geodesic(_yawed(turned), np.eye(3))) / 4)
    return [Case((path, path[0]), expected, mistakes, "two whole turns", curve)]


# Lesson 8


@_exercise
def from_neutral() -> list[Case]:
    neutral, turn = euler_to_matrix([[20, 30, 10], [0, 40, 0]])
    pose = neutral @ turn
    mistakes = {
        "Angles do not subtract. Undo the neutral pose with a matrix product.": matrix_to_euler(pose) - [20, 30, 10],
        "That is the turn about the camera's axes. Multiply from the other side.": matrix_to_euler(pose @ neutral.T),
        "That is the way back, from the pose to neutral.": [0, -40, 0],
    }
    other = euler_to_matrix([-15, 5, 25])
    return [
        Case((pose, neutral), [0, 40, 0], mistakes, "a head that has turned 40° on its neck"),
        Case((turn @ other, turn), [-15, 5, 25], about="a head that has moved by (-15, 5, 25)"),
    ]


@_exercise
def jitter() -> list[Case]:
    poses = _yawed([10, 11, 13, 14, 54, 55])
    mistakes = {"One real turn spoils a mean: take the median.": 9, "Compare each frame with the one before.": 4}
    return [
        Case((poses,), 1, mistakes, "yaws of 10, 11, 13, 14, 54 and 55°"),
        Case((_yawed([87, 89, 91]),), 2, about="yaws of 87, 89 and 91°"),
    ]


@_exercise
def recently_away() -> list[Case]:
    times = np.arange(200) / 10
    away = (times > 2) & (times < 12) & (times % 2 < 1.5)
    total = np.cumsum(away) / 10
    expected = total - np.pad(total, (60, 0))[:200]
    mistakes = {
        "What is more than 6 seconds ago must drop out.": total,
        "That counts frames, not seconds.": 10 * expected,
        "An alarm cannot see the future: the window must end at this frame.": np.convolve(away, [0.1] * 60, "same"),
    }
    curve = Curve(times, "time (s)", "seconds away")
    return [Case((away, 10), expected, mistakes, "a driver who keeps glancing back, at 10 frames a second", curve)]
