"""To and from other projects' ways of writing a pose. docs/conventions.md has the picture."""

from torch import Tensor

from hptools.arrays import arrays_or_tensors
from hptools.rotations import euler_to_matrix, flip_rotation, matrix_to_euler


@arrays_or_tensors((3, 3))
def matrix_to_hopenet(rotations: Tensor) -> Tensor:
    """Turn (..., 3, 3) rotations into Hopenet's (..., 3) degrees: our angles, in the order yaw, pitch, roll."""
    return matrix_to_euler(rotations)[..., [1, 0, 2]]


@arrays_or_tensors((3,))
def hopenet_to_matrix(angles: Tensor) -> Tensor:
    """Turn Hopenet's (..., 3) yaw, pitch and roll in degrees into (..., 3, 3) rotations."""
    return euler_to_matrix(angles[..., [1, 0, 2]])


@arrays_or_tensors((3, 3))
def matrix_to_hopenet_axes(rotations: Tensor) -> Tensor:
    """Give the (..., 3, 3) matrices whose columns Hopenet and TriNet draw: F·R·F with F = diag(1, 1, -1)."""
    signs = rotations.new_tensor([1, 1, -1])
    return signs[:, None] * rotations * signs


@arrays_or_tensors((3, 3))
def matrix_to_sixdrepnet(rotations: Tensor) -> Tensor:
    """Give 6DRepNet's (..., 3, 3) matrices: X·Rᵀ·X with X = diag(-1, 1, 1), so the head's axes are rows."""
    return flip_rotation(rotations.mT)


# Each of the two changes undoes itself.
hopenet_axes_to_matrix = matrix_to_hopenet_axes
sixdrepnet_to_matrix = matrix_to_sixdrepnet
