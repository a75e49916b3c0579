"""Rotations in one convention: from head to camera, with x right, y down and z away from the camera.

Angles are (pitch, yaw, roll) in degrees, and R = Rx(-pitch) · Ry(yaw) · Rz(roll). +pitch lifts the nose,
+yaw turns it to the image's left, +roll is clockwise on screen. Quaternions are (x, y, z, w), as in SciPy.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hptools.arrays import arrays_or_tensors, components, cross, dot, from_components, library_of

VECTOR_NAMES = ("left", "down", "front")
ANGLE_NAMES = ("pitch", "yaw", "roll")
_MANY = 1000  # matrices


def _matrix(*rows: Sequence[Tensor]) -> Tensor:
    entries = from_components(*(entry for row in rows for entry in row))
    return entries.reshape(*entries.shape[:-1], len(rows), len(rows))


def _cosines_and_sines(degrees: Tensor) -> tuple[Any, Any]:
    xp = library_of(degrees)
    radians = xp.deg2rad(degrees)
    return components(xp.cos(radians)), components(xp.sin(radians))


def _unit(*vector: Tensor, shortest: float = 1e-15) -> list[Tensor]:
    length = (dot(vector, vector) + shortest**2) ** 0.5
    return [entry / length for entry in vector]


@arrays_or_tensors((3,), either=True)
def euler_to_matrix(angles: Tensor) -> Tensor:
    """Turn (..., 3) pitch, yaw and roll in degrees into (..., 3, 3) rotations."""
    (cp, cy, cr), (sp, sy, sr) = _cosines_and_sines(angles)
    return _matrix(
        [cy * cr, -cy * sr, sy],
        [cp * sr - sp * sy * cr, cp * cr + sp * sy * sr, sp * cy],
        [-sp * sr - cp * sy * cr, cp * sy * sr - sp * cr, cp * cy],
    )


@arrays_or_tensors((3, 3), either=True)
def matrix_to_euler(rotations: Tensor) -> Tensor:
    """Turn (..., 3, 3) rotations into (..., 3) degrees, with yaw in ±90 and pitch and roll in ±180.

    At gimbal lock (yaw ±90°) pitch and roll turn about one axis: roll is then 0, and pitch takes the turn.
    """
    xp, r = library_of(rotations), rotations
    cos_yaw = xp.hypot(r[..., 0, 0], r[..., 0, 1])
    locked = cos_yaw < 8 * xp.finfo(r.dtype).eps
    roll = xp.where(locked, 0.0, xp.arctan2(-r[..., 0, 1], r[..., 0, 0]))
    # Pitch is read after undoing this very roll, so rounding near the lock cancels instead of adding up.
    sr, cr = xp.sin(roll), xp.cos(roll)
    pitch = xp.arctan2(-(r[..., 2, 0] * sr + r[..., 2, 1] * cr), r[..., 1, 0] * sr + r[..., 1, 1] * cr)
    return xp.rad2deg(from_components(pitch, xp.arctan2(r[..., 0, 2], cos_yaw), roll))


@arrays_or_tensors((2,), either=True)
def pan_tilt_to_matrix(angles: Tensor) -> Tensor:
    """Turn (..., 2) pan and tilt in degrees, Pointing'04's azimuth and elevation, into Ry(pan) · Rx(-tilt).

    They have the signs of yaw and pitch, but compose in the other order.
    """
    (cp, ct), (sp, st) = _cosines_and_sines(angles)
    return _matrix([cp, -sp * st, sp * ct], [0 * cp, ct, st], [-sp, -cp * st, cp * ct])


@arrays_or_tensors((3, 3), either=True)
def matrix_to_pan_tilt(rotations: Tensor) -> Tensor:
    """Turn (..., 3, 3) rotations into (..., 2) pan and tilt in degrees. A sideways lean is dropped."""
    xp, r = library_of(rotations), rotations
    return xp.rad2deg(from_components(xp.arctan2(-r[..., 2, 0], r[..., 0, 0]), xp.arctan2(r[..., 1, 2], r[..., 1, 1])))


@arrays_or_tensors((4,), either=True)
def quaternion_to_matrix(quaternions: Tensor) -> Tensor:
    """Turn (..., 4) quaternions of any length into (..., 3, 3) rotations; a zero quaternion gives NaN."""
    x, y, z, w = _unit(*components(quaternions), shortest=0)
    return _matrix(
        [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
        [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
        [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
    )


@arrays_or_tensors((3, 3), either=True)
def matrix_to_quaternion(rotations: Tensor) -> Tensor:
    """Turn (..., 3, 3) rotations into (..., 4) unit quaternions: of q and -q, the one with w ≥ 0."""
    (a, d, g), (b, e, h), (c, f, i) = map(components, components(rotations))
    xy, xz, yz, wx, wy, wz = b + d, c + g, f + h, h - f, c - g, d - b
    *rows, total = (  # 4 q qᵀ: every row is a multiple of q, but any one of them may vanish
        [1 + a - e - i, xy, xz, wx],
        [xy, 1 - a + e - i, yz, wy],
        [xz, yz, 1 - a - e + i, wz],
        [wx, wy, wz, 1 + a + e + i],
    )
    for index, row in enumerate(rows):  # so add them up, each turned to point the way of the total
        sign = 1 - 2 * (total[index] < 0)
        total = [so_far + sign * entry for so_far, entry in zip(total, row, strict=True)]
    length = library_of(rotations).copysign(dot(total, total) ** 0.5, total[3])
    return from_components(*(entry / length for entry in total))


@arrays_or_tensors((3, 3))
def matrix_to_vectors(rotations: Tensor) -> Tensor:
    """Give the left, down and front vectors, R's columns, as `[..., 0, :]`, `[..., 1, :]` and `[..., 2, :]`.

    "Front" is the paper's name. In this frame it points to the back of the head: negate it to draw the nose.
    """
    return rotations.mT.clone()


@arrays_or_tensors((3, 3))
def vectors_to_matrix(vectors: Tensor) -> Tensor:
    """Stand (..., 3, 3) left, down and front vectors side by side as columns, without refining them."""
    return vectors.mT.clone()


@arrays_or_tensors((3, 3))
def flip_rotation(rotations: Tensor) -> Tensor:
    """Give the (..., 3, 3) poses after the image is mirrored left to right: X·R·X with X = diag(-1, 1, 1)."""
    signs = rotations.new_tensor([-1, 1, 1])
    return signs[:, None] * rotations * signs


@arrays_or_tensors((3, 3), (), either=True)
def turn_rotation(rotations: Tensor, degrees: Tensor) -> Tensor:
    """Give the (..., 3, 3) poses after the image is turned clockwise by (...) degrees: Rz(degrees)·R."""
    return euler_to_matrix(from_components(0 * degrees, 0 * degrees, degrees)) @ rotations


@arrays_or_tensors((3, 3), either=True)
def gram_schmidt(matrices: Tensor) -> Tensor:
    """Make (..., 3, 3) rotations by trusting the first column, mending the second and ignoring the third.

    If the first two columns are parallel, the result is not a rotation.
    """
    first, second, _ = map(components, components(matrices))
    first = _unit(*first)
    along = dot(first, second)
    second = _unit(*(entry - along * other for entry, other in zip(second, first, strict=True)))
    return _matrix(*zip(first, second, cross(first, second), strict=True))


@arrays_or_tensors((3, 3), either=True)
def nearest_rotation(matrices: Tensor) -> Tensor:
    """Find the rotations nearest to (..., 3, 3) matrices in Frobenius distance, by SVD (Eq. 6 and 7).

    The result is never a reflection, and its gradient is right at exact rotations too.
    Where several rotations are equally near, as for a zero matrix, it is one of them.
    """
    if not library_of(matrices).isfinite(matrices).all():
        raise ValueError("matrices must be finite, but hold NaN or infinity")
    if not isinstance(matrices, Tensor):
        u, _, vt = _proper_svd(matrices)
        return u @ vt
    with torch.autocast(matrices.device.type, enabled=False):
        if matrices.requires_grad or matrices.numel() < 9 * _MANY:
            return _NearestRotation.apply(matrices)
        rotations, settled = _without_stretch(matrices)
        rotations[~settled] = _NearestRotation.apply(matrices[~settled])
        return rotations


def _without_stretch(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """Reach U·Vᵀ with no SVD, which is faster on many matrices; say where that is a rotation to full precision.

    Averaging a matrix with its inverse transpose keeps U and V, and takes each singular value nearer to 1 (Higham).
    """
    a, b, c = matrices.movedim((-1, -2), (0, 1)).contiguous()  # the columns, each (3, ...)
    for _ in range(5):
        inverse = [torch.stack(cross(*pair)) for pair in ((b, c), (c, a), (a, b))]  # times the determinant
        determinant = dot(a, inverse[0])
        scale = (determinant.log() / -3).exp()  # NaN for a reflection
        a, b, c = (
            (column * (scale / 2)).addcmul_(other, 0.5 / (scale * determinant))
            for column, other in zip((a, b, c), inverse, strict=True)
        )
    stretch = dot(a, a) + dot(b, b) + dot(c, c) - 3  # no singular value is below 1 now
    rotations = torch.stack([a, b, c]).movedim((0, 1), (-1, -2)).contiguous()
    return rotations, stretch.abs() < 32 * torch.finfo(matrices.dtype).eps


def _proper_svd(matrices: Any) -> tuple[Any, Any, Any]:
    """Give an SVD whose U·Vᵀ is no reflection; the last singular value may then be negative."""
    xp = library_of(matrices)
    u, singular, vt = xp.linalg.svd(matrices)
    determinant = xp.sign(xp.linalg.det(u @ vt))
    u[..., 2] *= determinant[..., None]  # Eq. 7: undo a reflection along the least certain direction
    singular[..., 2] *= determinant
    return u, singular, vt


class _NearestRotation(torch.autograd.Function):
    """Autograd through an SVD divides by differences of singular values, which are zero at a rotation.

    The product U·Vᵀ needs only their sums, so its derivative is written out.
    """

    @staticmethod
    def forward(context: Any, matrices: Tensor) -> Tensor:
        u, singular, vt = _proper_svd(matrices)
        context.save_for_backward(u, singular, vt)
        return u @ vt

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> Tensor:
        u, singular, vt = context.saved_tensors
        inner = u.mT @ gradient @ vt.mT
        sums = singular[..., :, None] + singular[..., None, :]
        return u @ ((inner - inner.mT) / sums.clamp_min(1e-6)) @ vt
