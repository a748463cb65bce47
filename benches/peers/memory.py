"""Print the peak memory of training steps in jounce and in PyTorch's eager mode, on Linux.

Each figure is the largest resident size of a process of its own, less its size with the inputs
built and the library warmed up. Run it from the project's root. It exits with 1 if jounce needs
more.
"""

import argparse
import ctypes
import json
import sys
from pathlib import Path

from compare import rows
from peers import torch_peer
from workloads import WORKLOADS, fill, layers, mlp, training_step

STEPS = ["mlp_step", "block_step", "burgers_step", "kuramoto_step"]
CALLS = 10


def peak_mib() -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def torch_peak_mib(name: str, scale: float) -> float:
    m = torch_peer(compiled=False)
    warm_up, small = training_step(
        m, lambda p, x: mlp(p, x, m.tanh).mean(), layers([64, 64, 1]), fill(1, (1024, 64))
    )
    warm_up(*m.put(small))
    f, arrays = WORKLOADS[name](m, scale)
    args = m.put(arrays)
    # Memory that building the inputs has left free would hide as much of the steps'.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    idle = peak_mib()
    _first = f(*args)  # The benchmark of jounce holds its first result too.
    for _ in range(CALLS):
        f(*args)
    return peak_mib() - idle


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=STEPS)
    parser.add_argument("--scale", default="1")
    parser.add_argument("--mode", default="hybridize", choices=["hybridize", "eager", "graph"])
    parser.add_argument("--bench", default="cargo bench -q --bench workloads --")
    parser.add_argument("--torch", action="store_true", help="measure one workload in this process")
    options = parser.parse_args()
    if options.torch:
        print(json.dumps({"peak_mib": torch_peak_mib(options.names[0], float(options.scale))}))
        return

    # The workload `tiny` warms jounce up, and frees nothing that a step could use.
    jounce = [*options.bench.split(), "--json", "--mode", options.mode, "tiny"]
    needs_more = False
    print("| workload | jounce MiB | PyTorch MiB |\n|---|---|---|")
    for name in options.names:
        ours, theirs = (
            rows([*command, "--scale", options.scale, name])[-1]["peak_mib"]
            for command in (jounce, [sys.executable, __file__, "--torch"])
        )
        print(f"| {name} | {ours:.1f} | {theirs:.1f} |", flush=True)
        needs_more |= ours > theirs
    sys.exit(needs_more)


if __name__ == "__main__":
    main()
