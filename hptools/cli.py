"""The `hptools` command."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from hptools.data.catalogue import PUBLIC_SETS, download, public_set
from hptools.data.prepare import prepare_for_training
from hptools.errors import InputError
from hptools.estimator import SMOOTHING, PoseEstimator
from hptools.predict_files import predict_files
from hptools.recipes import RECIPES
from hptools.runner import PRESETS, run_lessons
from hptools.runtime import export_onnx


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("hptools", description="A course in head pose estimation, and its tools.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    predict = commands.add_parser("predict", help="write the pose of every face in photos and videos")
    predict.add_argument("inputs", type=_path, nargs="+", metavar="INPUT", help="a photo, video, GIF or folder")
    predict.add_argument("--out", type=_path, metavar="CSV", default="poses.csv", help="default: %(default)s")
    predict.add_argument("--draw", type=_path, metavar="DIR", help="put copies with the vectors drawn on them here")
    predict.add_argument("--checkpoint", metavar="FILE", help="default: the shipped model")
    predict.add_argument(
        "--smoothing",
        type=float,
        default=SMOOTHING,
        metavar="SECONDS",
        help="for video; 0 is none (default: %(default)s)",
    )
    predict.add_argument(
        "--smallest-face",
        type=float,
        metavar="PIXELS",
        help="default: 1/64 of a photo's longer side, 1/32 of a video's",
    )
    predict.add_argument("--threads", type=int, metavar="N", help="default: every core")
    predict.set_defaults(action=_predict)

    export = commands.add_parser("export", help="write a checkpoint's network as ONNX")
    export.add_argument("checkpoint", nargs="?", help="default: the shipped model")
    export.add_argument("--out", type=_path, metavar="FILE", default="model.onnx", help="default: %(default)s")
    export.set_defaults(action=lambda given: print(f"Wrote {export_onnx(given.checkpoint, given.out)}"))

    run = commands.add_parser("run", help="execute every lesson through papermill")
    run.add_argument("--preset", choices=PRESETS, default="offline", help="default: %(default)s")
    run.add_argument("--data", type=Path, metavar="DIR", help="the data sets' folder, in place of HPTOOLS_DATA")
    run.add_argument("--out", type=Path, metavar="DIR", default="outputs", help="default: %(default)s")
    run.set_defaults(action=lambda given: run_lessons(given.preset, given.out, given.data))

    data = commands.add_parser("data", help="download, check and prepare a data set")
    data.add_argument("dataset", help=f"{', '.join(PUBLIC_SETS)}, rendered, or the path of an archive or folder")
    data.add_argument("--share", type=float, default=1.0, help="prepare this random part, such as 0.1")
    data.add_argument("--backbone", choices=RECIPES, default="small", help="whose crop rule to use")
    data.set_defaults(action=_get_data)
    return parser


def _path(text: str) -> Path:
    return Path(os.path.expanduser(text))


def _predict(given: argparse.Namespace) -> None:
    estimator = PoseEstimator(given.checkpoint, given.threads, given.smallest_face)
    if problems := predict_files(estimator, given.inputs, given.out, given.draw, given.smoothing):
        raise InputError(f"{len(problems):,} of the inputs could not be read in full; the others are done")


def _get_data(given: argparse.Namespace) -> None:
    if entry := public_set(given.dataset):
        print(f"{entry.title}: {entry.terms}")
        download(entry)
    recipe = RECIPES[given.backbone]
    print(prepare_for_training(given.dataset, recipe.crop, given.share, landmarks=recipe.align))


def main(arguments: Sequence[str] | None = None) -> int:
    given = _parser().parse_args(arguments)
    try:
        given.action(given)
    except (InputError, OSError) as error:
        print(f"hptools: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
