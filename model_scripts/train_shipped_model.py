"""Train the shipped model's recipe. `torchrun --standalone --nproc-per-node 2` before this file uses two processes."""

import argparse

import hptools

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", help="300w-lp, or a folder or archive with poses.csv and landmarks.csv")
    parser.add_argument("output_dir")
    parser.add_argument("--minutes", type=float, default=105)
    parser.add_argument("--bfloat16", action="store_true", default=None, help="for a CPU with AVX512-BF16 or AMX")
    given = parser.parse_args()
    recipe = hptools.RECIPES["aligned"]
    faces = hptools.prepare(given.dataset, recipe.crop, landmarks=True)
    hptools.train(faces, given.output_dir, recipe, minutes=given.minutes, compiled=True, bfloat16=given.bfloat16)
