"""Times each public function on 1 and on 1,000,000 float64 rotations, beside SciPy and roma where they have it."""

from functools import partial

import numpy as np
import roma
import torch
from scipy.spatial.transform import Rotation
from timing import HEADER, Job, compare

import hptools


def time_all(shape: tuple[int, ...]) -> None:
    random = np.random.default_rng(0)
    angles, quaternions = random.uniform(-80, 80, (*shape, 3)), random.normal(size=(*shape, 4))
    a, b = hptools.euler_to_matrix(angles), hptools.quaternion_to_matrix(quaternions)
    noisy, pan_tilt = a + random.normal(0, 0.1, a.shape), angles[..., :2].copy()
    angles_t, quaternions_t, a_t, b_t, noisy_t = map(torch.from_numpy, (angles, quaternions, a, b, noisy))
    turn = Rotation.from_euler("z", 30, degrees=True)

    def row(name: str, *arguments: object, **peers: Job) -> None:
        compare(f"`{name}`, {np.prod(shape, dtype=int):,}", partial(getattr(hptools, name), *arguments), **peers)

    def known(matrices: np.ndarray) -> Rotation:
        return Rotation.from_matrix(matrices, assume_valid=True)

    row(
        "euler_to_matrix",
        angles,
        SciPy=lambda: Rotation.from_euler("XYZ", angles, degrees=True).as_matrix(),
        roma=lambda: roma.euler_to_rotmat("XYZ", angles_t, degrees=True),
    )
    row(
        "matrix_to_euler",
        a,
        SciPy=lambda: known(a).as_euler("XYZ", degrees=True),
        roma=lambda: roma.rotmat_to_euler("XYZ", a_t, degrees=True),
    )
    row(
        "quaternion_to_matrix",
        quaternions,
        SciPy=lambda: Rotation.from_quat(quaternions).as_matrix(),
        roma=lambda: roma.unitquat_to_rotmat(roma.quat_normalize(quaternions_t)),
    )
    row("matrix_to_quaternion", b, SciPy=lambda: known(b).as_quat(True), roma=lambda: roma.rotmat_to_unitquat(b_t))
    row("pan_tilt_to_matrix", pan_tilt, SciPy=lambda: Rotation.from_euler("YX", pan_tilt, degrees=True).as_matrix())
    row("matrix_to_pan_tilt", a, SciPy=lambda: known(a).as_euler("YXZ", degrees=True))
    row("turn_rotation", a, 30.0, SciPy=lambda: (turn * known(a)).as_matrix())
    row("gram_schmidt", noisy, roma=lambda: roma.special_gramschmidt(noisy_t))
    row("nearest_rotation", noisy, roma=lambda: roma.special_procrustes(noisy_t))
    row(
        "geodesic",
        a,
        b,
        SciPy=lambda: (known(a).inv() * known(b)).magnitude(),
        roma=lambda: roma.rotmat_geodesic_distance(a_t, b_t),
    )
    for name in ("maev", "vector_errors", "euler_mae", "euler_errors", "regression_loss", "trinet_loss"):
        row(name, a, b)
    for name in ("orthogonality_loss", "flip_rotation", "matrix_to_vectors", "vectors_to_matrix"):
        row(name, a)
    for name in ("matrix_to_hopenet", "matrix_to_hopenet_axes", "matrix_to_sixdrepnet"):
        row(name, a)
    row("hopenet_to_matrix", angles)


if __name__ == "__main__":
    print(HEADER)
    time_all(())
    time_all((1_000_000,))
