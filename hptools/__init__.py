"""Head pose estimation: rotations, metrics, TriNet, and the data and training round them."""

from hptools.checkpoint import Checkpoint
from hptools.data.augment import Augmentation, augment
from hptools.data.crop import CropRule
from hptools.data.faceset import FaceSet
from hptools.data.head import render_heads
from hptools.data.prepare import prepare, prepare_for_training
from hptools.data.splits import folds, train_validation_split
from hptools.errors import InputError
from hptools.estimator import PoseEstimator, Poses
from hptools.evaluation import Evaluation, cross_validate, evaluate
from hptools.losses import orthogonality_loss, regression_loss, trinet_loss
from hptools.metrics import bootstrap_interval, euler_errors, euler_mae, geodesic, maev, vector_errors
from hptools.published import published_table
from hptools.recipes import RECIPES, Recipe
from hptools.rotations import (
    euler_to_matrix,
    flip_rotation,
    gram_schmidt,
    matrix_to_euler,
    matrix_to_quaternion,
    matrix_to_vectors,
    nearest_rotation,
    quaternion_to_matrix,
    turn_rotation,
    vectors_to_matrix,
)
from hptools.training import choose_device, train
from hptools.trinet import TriNet

__all__ = [
    "RECIPES", "Augmentation", "Checkpoint", "CropRule", "Evaluation", "FaceSet", "InputError", "PoseEstimator",
    "Poses", "Recipe", "TriNet", "augment", "bootstrap_interval", "choose_device", "cross_validate",
    "euler_errors", "euler_mae", "euler_to_matrix", "evaluate", "flip_rotation", "folds", "geodesic",
    "gram_schmidt", "maev", "matrix_to_euler", "matrix_to_quaternion", "matrix_to_vectors", "nearest_rotation",
    "orthogonality_loss", "prepare", "prepare_for_training", "published_table", "quaternion_to_matrix",
    "regression_loss", "render_heads", "train", "train_validation_split", "trinet_loss", "turn_rotation",
    "vector_errors", "vectors_to_matrix",
]  # fmt: skip
