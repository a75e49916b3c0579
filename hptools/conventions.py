"""To and from other projects' ways of writing a pose. docs/conventions.md has the picture."""

from hptools.arrays import ROTATIONS, TRIPLES, VECTORS, Array, library_of, takes
from hptools.rotations import euler_to_matrix, flip_rotation, matrix_to_euler


@takes(ROTATIONS)
def matrix_to_hopenet(rotations: Array) -> Array:
    """Turn (..., 3, 3) rotations into Hopenet's (..., 3) degrees: our angles, in the order yaw, pitch, roll."""
    return matrix_to_euler(rotations)[..., [1, 0, 2]]


@takes(TRIPLES)
def hopenet_to_matrix(angles: Array) -> Array:
    """Turn Hopenet's (..., 3) yaw, pitch and roll in degrees into (..., 3, 3) rotations."""
    return euler_to_matrix(angles[..., [1, 0, 2]])


@takes(VECTORS)
def matrix_to_hopenet_axes(rotations: Array) -> Array:
    """Give the (..., 3, 3) matrices whose columns Hopenet and TriNet draw: F·R·F with F = diag(1, 1, -1)."""
    f = library_of(rotations).asarray([1, 1, -1], dtype=rotations.dtype, device=rotations.device)
    return f[:, None] * rotations * f


@takes(VECTORS)
def matrix_to_sixdrepnet(rotations: Array) -> Array:
    """Give 6DRepNet's (..., 3, 3) matrices: X·Rᵀ·X with X = diag(-1, 1, 1), so the head's axes are rows."""
    return flip_rotation(rotations.mT)


# Each of the two changes undoes itself.
hopenet_axes_to_matrix = matrix_to_hopenet_axes
sixdrepnet_to_matrix = matrix_to_sixdrepnet
