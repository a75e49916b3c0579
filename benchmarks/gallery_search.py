"""Times a gallery search beside loops over other SSIM libraries: `pip install -e ".[benchmarks]"`."""

import resource
import sys
import time
import timeit
from collections.abc import Callable

import fast_ssim
import numpy as np
import skimage.data
from PIL import Image
from skimage.metrics import structural_similarity

import hptools

COUNT = 93


def pictures(count: int, width: int, height: int, seed: int) -> np.ndarray:
    photo, corners = Image.fromarray(skimage.data.camera()), np.random.default_rng(seed).uniform(0, 100, (count, 2))
    return np.array([photo.resize((width, height), box=(x, y, x + 400, y + 400)) for x, y in corners])


def microseconds(job: Callable[[], object], pairs: int) -> float:
    job()
    return float(np.median(timeit.repeat(job, number=1, repeat=5))) * 1e6 / pairs


def row(width: int, height: int) -> None:
    import pytorch_msssim  # not before the memory is measured
    import torch

    references, queries = pictures(COUNT, width, height, 0), pictures(COUNT, width, height, 1)
    gallery, batch = hptools.SSIMGallery(references), torch.tensor(references[:31, None]).float()
    together = microseconds(lambda: gallery.scores(queries), COUNT**2)
    alone = microseconds(lambda: [gallery.classify(query) for query in queries[:20]], 20 * COUNT)
    fast = microseconds(lambda: [fast_ssim.ssim(q, r) for q in queries[:3] for r in references], 3 * COUNT)
    scikit = microseconds(lambda: [structural_similarity(queries[0], r) for r in references[:20]], 20)
    msssim = microseconds(lambda: pytorch_msssim.ssim(batch[:1].expand_as(batch), batch, size_average=False), 31)
    times = f"{together:.2f} | {alone:.2f} | {fast:,.0f} | {scikit:,.0f} | {msssim:,.0f}"
    print(f"| {width}×{height} | {times} | {fast / together:.0f}× | {fast / alone:.0f}× |", flush=True)


def large_search() -> None:
    random, start = np.random.default_rng(0), time.perf_counter()
    references, queries = (random.integers(256, size=(count, 64, 64), dtype=np.uint8) for count in (10_000, 1000))
    hptools.SSIMGallery(references).classify(queries)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        f"10,000 × 1,000 at 64×64: {time.perf_counter() - start:.1f} s; this process peaked at {peak / 1e6:,.0f} MB\n"
    )


if __name__ == "__main__":
    large_search()
    print(
        "| Size | 93 queries | One at a time | fast-ssim | scikit-image | pytorch-msssim | Speed-up | One at a time |"
    )
    print("|---" * 8 + "|")
    for size in ((64, 64), (77, 101), (131, 97), (203, 151), (301, 217), (384, 288)):
        row(*size)
