import numpy as np
import pytest
import roma
import torch
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import hptools


def test_known_matrix():
    rows = [(0.8138, -0.4698, 0.3420), (0.4410, 0.8826, 0.1632), (-0.3785, 0.0180, 0.9254)]
    assert_allclose(hptools.euler_to_matrix([10, 20, 30]), rows, atol=5e-5)


def test_euler_angles_match_scipy(rotations):
    angles = Rotation.from_matrix(rotations).as_euler("XYZ", degrees=True) * [-1, 1, 1]
    assert_allclose(hptools.matrix_to_euler(rotations), angles, atol=1e-9)
    assert_allclose(hptools.euler_to_matrix(angles), rotations, atol=1e-12)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-3), (np.float64, 1e-10)])
@pytest.mark.parametrize("gap", [0, 1e-12, 1e-7, 1e-5, 1e-3, 0.1])
def test_round_trip_at_and_near_gimbal_lock(dtype, tolerance, gap, rotations):
    angles = np.random.default_rng(0).uniform(-180, 180, (500, 3))
    angles[:, 1] = np.sign(angles[:, 1]) * (90 - gap)
    turns = rotations.astype(dtype)
    locked = turns.mT @ (turns @ hptools.euler_to_matrix(angles).astype(dtype))  # with real rounding errors
    assert hptools.geodesic(hptools.euler_to_matrix(hptools.matrix_to_euler(locked)), locked).max() < tolerance


def test_roll_is_zero_at_the_lock():
    locked = hptools.euler_to_matrix([(50, 90, 20), (50, -90, 20)])
    assert_allclose(hptools.matrix_to_euler(locked), [(30, 90, 0), (70, -90, 0)], atol=1e-9)


def test_quaternions_match_scipy(rotations):
    expected = Rotation.from_matrix(rotations).as_quat(canonical=True)
    assert_allclose(hptools.matrix_to_quaternion(rotations), expected, atol=1e-12)
    assert_allclose(hptools.quaternion_to_matrix(-3 * expected), rotations, atol=1e-12)


def test_quaternions_of_half_turns():
    halves = Rotation.from_rotvec(np.pi * np.array([*np.eye(3), [0.6, -0.8, 0]])).as_matrix()
    assert_allclose(hptools.quaternion_to_matrix(hptools.matrix_to_quaternion(halves)), halves, atol=1e-12)


def test_vectors_are_columns(rotations):
    vectors = hptools.matrix_to_vectors(rotations)
    assert_allclose(vectors[:, 1], Rotation.from_matrix(rotations).apply([0, 1, 0]), atol=1e-12)
    assert_allclose(hptools.vectors_to_matrix(vectors), rotations)


def test_flip_and_turn():
    pose = hptools.euler_to_matrix([10, 60, 30])
    assert_allclose(hptools.matrix_to_euler(hptools.flip_rotation(pose)), [10, -60, -30])
    expected = Rotation.from_euler("z", [[30], [-5]], degrees=True).as_matrix() @ pose
    assert_allclose(hptools.turn_rotation(pose, [30, -5]), expected, atol=1e-12)


def test_repairs_match_roma_with_reflections():
    matrices = torch.tensor(np.random.default_rng(0).normal(size=(500, 3, 3)))
    assert (matrices.det() < 0).sum() > 100
    assert_allclose(hptools.nearest_rotation(matrices), roma.special_procrustes(matrices), atol=1e-7)
    assert_allclose(hptools.gram_schmidt(matrices), roma.special_gramschmidt(matrices), atol=1e-12)


@pytest.mark.parametrize("noise", [0, 1])
def test_nearest_rotation_gradient(rotations, noise):
    matrices = rotations[:12] + noise * np.random.default_rng(0).normal(size=(12, 3, 3))
    assert torch.autograd.gradcheck(hptools.nearest_rotation, torch.tensor(matrices, requires_grad=True))


@pytest.mark.parametrize("matrix", [np.zeros((3, 3)), np.ones((3, 3)), -np.eye(3)])
def test_degenerate_matrices_give_rotations(matrix):
    rotation = hptools.nearest_rotation(matrix)
    assert_allclose(rotation.T @ rotation, np.eye(3), atol=1e-12)
    assert np.linalg.det(rotation) == pytest.approx(1)


@pytest.mark.parametrize("leading", [(), (0,), (2, 5)])
@pytest.mark.parametrize("make", [np.ones, torch.ones, lambda shape: torch.ones(shape).half()])
def test_any_leading_dimensions_and_kind(leading, make):
    angles = make((*leading, 3))
    rotations = hptools.nearest_rotation(hptools.euler_to_matrix(angles))
    assert type(rotations) is type(angles)
    assert hptools.matrix_to_euler(rotations).shape == (*leading, 3)
    assert hptools.matrix_to_quaternion(rotations).shape == (*leading, 4)
    for metric in (hptools.maev, hptools.euler_mae, hptools.geodesic):
        assert metric(predicted=rotations, true=np.eye(3)).shape == leading


def test_read_only_and_reversed_arrays(rotations):
    rotations.flags.writeable = False
    assert_allclose(hptools.matrix_to_euler(rotations[::-1]), hptools.matrix_to_euler(rotations)[::-1])


def test_bad_input_is_named():
    with pytest.raises(ValueError, match=r"true must have shape \(..., 3, 3\), not \(5, 3\)"):
        hptools.maev(np.eye(3), np.ones((5, 3)))
    with pytest.raises(ValueError, match="NaN"):
        hptools.nearest_rotation(np.full((3, 3), np.nan))


@pytest.mark.parametrize("count", [2, 200, 40_000])
@pytest.mark.parametrize("kind", [np.array, torch.tensor])
def test_a_mistake_is_the_same_error_at_any_size(count, kind):
    with pytest.raises(hptools.InputError, match="the numbers of predicted and true do not match"):
        hptools.geodesic(*(kind(np.tile(np.eye(3), (number, 1, 1))) for number in (count, count + 1)))


@pytest.mark.parametrize("kind", [np.array, torch.tensor])
@pytest.mark.parametrize("name", [name for name in hptools.__all__ if name.startswith(("matrix_to", "flip_"))])
def test_three_euler_triples_are_no_matrix(name, kind):
    with pytest.raises(hptools.InputError, match="use euler_to_matrix"):
        getattr(hptools, name)(kind([(10.0, 20, 30), (0, 5, 1), (-3, 40, 2)]))


def test_rounded_and_missing_rotations_pass_but_reflections_do_not(rotations):
    assert hptools.geodesic(rotations.round(2), torch.tensor(rotations).bfloat16()).max() < 1
    assert np.isnan(hptools.matrix_to_euler(np.full((3, 3), np.nan))).all()
    with pytest.raises(hptools.InputError, match="must be rotation matrices"):
        hptools.matrix_to_quaternion(-rotations)


def test_euler_angles_have_gradients_at_the_lock_too(rotations):
    locked = torch.tensor([[[0.0, 0, side], [0, 1, 0], [-side, 0, 0]] for side in (1, -1)], requires_grad=True)
    hptools.matrix_to_euler(locked).sum().backward()
    assert locked.grad.isfinite().all() and locked.grad.any()
    for function in (hptools.matrix_to_euler, hptools.matrix_to_quaternion, hptools.gram_schmidt):
        assert torch.autograd.gradcheck(function, torch.tensor(rotations[:5], requires_grad=True))


def test_the_svd_keeps_its_precision_under_autocast(rotations):
    with torch.autocast("cpu", torch.bfloat16):
        assert_allclose(hptools.nearest_rotation(matrices=2 * torch.tensor(rotations).float()), rotations, atol=1e-5)


@pytest.mark.parametrize("count", [(), (2, 3), (33_000,)])
def test_numpy_and_pytorch_agree_at_any_size(count):
    random = np.random.default_rng(1)
    angles, quaternions = random.uniform(-80, 80, (*count, 3)), random.normal(size=(*count, 4))
    a, b = hptools.euler_to_matrix(angles), hptools.quaternion_to_matrix(quaternions)
    calls = [("euler_to_matrix", angles), ("quaternion_to_matrix", quaternions), ("gram_schmidt", a + b / 3)]
    calls += [(name, b) for name in ("matrix_to_euler", "matrix_to_quaternion", "matrix_to_pan_tilt")]
    calls += [("pan_tilt_to_matrix", angles[..., :2]), ("turn_rotation", a, angles[..., 0])]
    calls += [(name, a, other) for name in ("maev", "euler_mae", "geodesic") for other in (b, np.eye(3))]
    for name, *arrays in calls:
        function = getattr(hptools, name)
        np.testing.assert_allclose(function(*arrays), function(*map(torch.tensor, arrays)), atol=1e-9, strict=True)
