"""The `hptools` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from hptools.data.catalogue import PUBLIC_SETS, download, public_set
from hptools.data.prepare import prepare_for_training
from hptools.errors import InputError
from hptools.recipes import RECIPES
from hptools.runner import PRESETS, run_lessons


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("hptools", description="A course in head pose estimation, and its tools.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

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


def _get_data(given: argparse.Namespace) -> None:
    if entry := public_set(given.dataset):
        print(f"{entry.title}: {entry.terms}")
        download(entry)
    print(prepare_for_training(given.dataset, RECIPES[given.backbone].crop, given.share))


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
