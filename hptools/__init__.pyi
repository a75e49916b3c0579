from .checkpoint import Checkpoint
from .conventions import (
    hopenet_axes_to_matrix,
    hopenet_to_matrix,
    matrix_to_hopenet,
    matrix_to_hopenet_axes,
    matrix_to_sixdrepnet,
    sixdrepnet_to_matrix,
)
from .data.augment import Augmentation, augment
from .data.crop import CropRule
from .data.faceset import FaceSet
from .data.head import render_heads
from .data.prepare import prepare, prepare_for_training
from .data.splits import folds, train_validation_split
from .devices import choose_device
from .drawing import draw_poses
from .errors import InputError
from .estimator import PoseEstimator
from .evaluation import Evaluation, compare_evaluations, cross_validate, evaluate
from .gallery import SSIMGallery
from .losses import orthogonality_loss, regression_loss, trinet_loss
from .matches import Matches
from .metrics import bootstrap_interval, euler_errors, euler_mae, geodesic, maev, vector_errors
from .poses import Poses, VideoFrame
from .published import published_table
from .recipes import RECIPES, Recipe
from .rotations import (
    euler_to_matrix,
    flip_rotation,
    gram_schmidt,
    matrix_to_euler,
    matrix_to_pan_tilt,
    matrix_to_quaternion,
    matrix_to_vectors,
    nearest_rotation,
    pan_tilt_to_matrix,
    quaternion_to_matrix,
    turn_rotation,
    vectors_to_matrix,
)
from .runtime import export_onnx
from .similarity import baseline_scores, ssim, ssim_maps, universal_quality_index
from .training import train
from .trinet import TriNet

__all__ = [
    "RECIPES", "Augmentation", "Checkpoint", "CropRule", "Evaluation", "FaceSet", "InputError", "Matches",
    "PoseEstimator", "Poses", "Recipe", "SSIMGallery", "TriNet", "VideoFrame", "augment", "baseline_scores",
    "bootstrap_interval", "choose_device", "compare_evaluations", "cross_validate", "draw_poses", "euler_errors",
    "euler_mae", "euler_to_matrix", "evaluate", "export_onnx", "flip_rotation", "folds", "geodesic", "gram_schmidt",
    "hopenet_axes_to_matrix", "hopenet_to_matrix", "maev", "matrix_to_euler", "matrix_to_hopenet",
    "matrix_to_hopenet_axes", "matrix_to_pan_tilt", "matrix_to_quaternion", "matrix_to_sixdrepnet",
    "matrix_to_vectors", "nearest_rotation", "orthogonality_loss", "pan_tilt_to_matrix", "prepare",
    "prepare_for_training", "published_table", "quaternion_to_matrix", "regression_loss", "render_heads",
    "sixdrepnet_to_matrix", "ssim", "ssim_maps", "train", "train_validation_split", "trinet_loss", "turn_rotation",
    "universal_quality_index", "vector_errors", "vectors_to_matrix",
]  # fmt: skip
