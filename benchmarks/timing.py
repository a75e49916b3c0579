"""Times a job beside its peers, and prints a row of a Markdown table."""

import timeit
from collections.abc import Callable

Job = Callable[[], object]
HEADER = "| Job | hptools (ms) | Fastest peer (ms) | Speed-up |\n|---|---|---|---|"


def seconds(job: Job) -> float:
    """Give the best of three rounds, each of 50 ms or one call. The first call warms up, unless it is long."""
    timer = timeit.Timer(job)
    if (first := timer.timeit(1)) > 2:
        return first
    calls = max(1, int(0.05 / timer.timeit(1)))
    return min(timer.repeat(3, calls)) / calls


def compare(name: str, ours: Job, **peers: Job) -> None:
    own, times = seconds(ours), {peer: seconds(job) for peer, job in peers.items()}
    best = min(times, key=times.__getitem__, default=None)
    versus = f"{best}, {_ms(times[best])} | {times[best] / own:.1f}×" if best else " | "
    print(f"| {name} | {_ms(own)} | {versus} |", flush=True)


def _ms(time: float) -> str:
    return f"{time * 1e3:,.0f}" if time > 0.1 else f"{time * 1e3:.3g}"
