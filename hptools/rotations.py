"""Rotations in one convention: from head to camera, with x right, y down and z away from the camera.

Angles are (pitch, yaw, roll) in degrees, and R = Rx(-pitch) · Ry(yaw) · Rz(roll). +pitch lifts the nose,
+yaw turns it to the image's left, +roll is clockwise on screen. Quaternions are (x, y, z, w), as in SciPy.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from hptools.arrays import arrays_or_tensors, library_of

VECTOR_NAMES = ("left", "down", "front")
ANGLE_NAMES = ("pitch", "yaw", "roll")


def _matrix(*rows: list[Tensor]) -> Tensor:
    return torch.stack([entry for row in rows for entry in row], -1).unflatten(-1, (len(rows), len(rows)))


@arrays_or_tensors((3,))
def euler_to_matrix(angles: Tensor) -> Tensor:
    """Turn (..., 3) pitch, yaw and roll in degrees into (..., 3, 3) rotations."""
    radians = torch.deg2rad(angles)
    (cp, cy, cr), (sp, sy, sr) = radians.cos().unbind(-1), radians.sin().unbind(-1)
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
    return xp.rad2deg(xp.stack([pitch, xp.arctan2(r[..., 0, 2], cos_yaw), roll], -1))


@arrays_or_tensors((2,))
def pan_tilt_to_matrix(angles: Tensor) -> Tensor:
    """Turn (..., 2) pan and tilt in degrees, Pointing'04's azimuth and elevation, into Ry(pan) · Rx(-tilt).

    They have the signs of yaw and pitch, but compose in the other order.
    """
    (pan, tilt), zero = angles.unbind(-1), torch.zeros_like(angles[..., 0])
    return euler_to_matrix(torch.stack([zero, pan, zero], -1)) @ euler_to_matrix(torch.stack([tilt, zero, zero], -1))


@arrays_or_tensors((3, 3))
def matrix_to_pan_tilt(rotations: Tensor) -> Tensor:
    """Turn (..., 3, 3) rotations into (..., 2) pan and tilt in degrees. A sideways lean is dropped."""
    pan = torch.atan2(-rotations[..., 2, 0], rotations[..., 0, 0])
    return torch.rad2deg(torch.stack([pan, torch.atan2(rotations[..., 1, 2], rotations[..., 1, 1])], -1))


@arrays_or_tensors((4,))
def quaternion_to_matrix(quaternions: Tensor) -> Tensor:
    """Turn (..., 4) quaternions of any length into (..., 3, 3) rotations; a zero quaternion gives NaN."""
    x, y, z, w = (quaternions / quaternions.norm(dim=-1, keepdim=True)).unbind(-1)
    return _matrix(
        [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
        [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
        [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
    )


@arrays_or_tensors((3, 3))
def matrix_to_quaternion(rotations: Tensor) -> Tensor:
    """Turn (..., 3, 3) rotations into (..., 4) unit quaternions: of q and -q, the one with w ≥ 0."""
    (a, b, c), (d, e, f), (g, h, i) = (row.unbind(-1) for row in rotations.unbind(-2))
    outer = _matrix(  # 4 q qᵀ: every row is a multiple of q, and the longest is the most precise
        [1 + a - e - i, b + d, c + g, h - f],
        [b + d, 1 - a + e - i, f + h, c - g],
        [c + g, f + h, 1 - a - e + i, d - b],
        [h - f, c - g, d - b, 1 + a + e + i],
    )
    longest = outer.diagonal(dim1=-2, dim2=-1).argmax(-1)
    quaternions = normalize(outer.take_along_dim(longest[..., None, None], -2).squeeze(-2), dim=-1)
    return torch.where(quaternions[..., 3:] < 0, -quaternions, quaternions)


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


@arrays_or_tensors((3, 3), ())
def turn_rotation(rotations: Tensor, degrees: Tensor) -> Tensor:
    """Give the (..., 3, 3) poses after the image is turned clockwise by (...) degrees: Rz(degrees)·R."""
    zero = torch.zeros_like(degrees)
    return euler_to_matrix(torch.stack([zero, zero, degrees], -1)) @ rotations


@arrays_or_tensors((3, 3))
def gram_schmidt(matrices: Tensor) -> Tensor:
    """Make (..., 3, 3) rotations by trusting the first column, mending the second and ignoring the third.

    If the first two columns are parallel, the result is not a rotation.
    """
    first, second, _ = matrices.unbind(-1)
    first = normalize(first, dim=-1)
    second = normalize(second - (first * second).sum(-1, keepdim=True) * first, dim=-1)
    return torch.stack([first, second, torch.linalg.cross(first, second)], -1)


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
        return _NearestRotation.apply(matrices)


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
