"""One job in several processes under `torchrun`: starting them, from a notebook too, and keeping them in step."""

import atexit
import importlib
import json
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import distributed

from hptools.errors import InputError

_MARK = "hptools says "  # starts the lines that the processes address to their parent


def under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def join_processes(device: torch.device) -> tuple[int, int, torch.device]:
    """Give this process's rank, the number of processes that `torchrun` started, and this one's device."""
    if not under_torchrun():
        return 0, 1, device
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    if not distributed.is_initialized():
        # Imported later, its default arguments keep the group's threads alive, and they can abort Python's exit.
        importlib.import_module("torch.distributed.nn")
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(distributed.destroy_process_group)
    return distributed.get_rank(), distributed.get_world_size(), device


def first_process_says(value: Any) -> Any:
    """With one clock and one start, all processes use the same learning rate and stop at the same step."""
    values = [value]
    if under_torchrun():
        distributed.broadcast_object_list(values)
    return values[0]


def run_in_processes(job: Callable[..., Any], count: int, on_report: Callable[[Any], None] | None) -> None:
    """Call `job(on_report=...)` in `count` new processes, and pass their reports and their `InputError` on."""
    with tempfile.TemporaryDirectory() as private:
        file = Path(private) / "job"
        file.write_bytes(pickle.dumps((job, on_report is not None)))
        options = ["--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={count}", "--module", __name__]
        threads = {"OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // count))}
        command = [sys.executable, "-m", "torch.distributed.run", *options, str(file)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | threads) as torchrun:
            try:
                for line in torchrun.stdout or ():
                    message = json.loads(line.removeprefix(_MARK)) if line.startswith(_MARK) else {}
                    if "error" in message:
                        raise InputError(message["error"])
                    if "report" in message and on_report:
                        on_report(message["report"])
            except BaseException:
                torchrun.terminate()  # it stops its processes
                torchrun.wait()
                raise
    if torchrun.returncode:
        raise RuntimeError(f"torchrun ended with status {torchrun.returncode}; its messages went to stderr")


def _say(**message: Any) -> None:
    sys.stdout.write(f"{_MARK}{json.dumps(message)}\n")
    sys.stdout.flush()


if __name__ == "__main__":
    job, reports = pickle.loads(Path(sys.argv[1]).read_bytes())
    try:
        job(on_report=(lambda report: _say(report=report)) if reports else None)
    except (InputError, OSError) as error:
        _say(error=str(error))
        sys.exit(1)
