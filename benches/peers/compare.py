"""Time jounce beside its peers in one run, and print the ratios as a table.

Run it from the project's root. It exits with 1 if a result differs from the
peers' or is missing, or if a ratio is below the bound asked for.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

PEERS = ["jax", "jax-forward", "torch-compile", "torch-eager"]


def rows(command: list[str]) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as cold_cache:
        env = {**os.environ, "TORCHINDUCTOR_CACHE_DIR": cold_cache}
        out = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=True)
    return [json.loads(line) for line in out.stdout.splitlines() if line.startswith("{")]


def agree(ours: list[float], theirs: list[float]) -> bool:
    return len(ours) == len(theirs) and all(
        math.isclose(a, b, rel_tol=2e-3, abs_tol=1e-6) for a, b in zip(ours, theirs)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="workloads; `further` is all of further.py")
    parser.add_argument("--scale", default="1")
    parser.add_argument("--mode", default="hybridize", choices=["hybridize", "eager", "graph"])
    parser.add_argument("--peers", default=",".join(PEERS))
    parser.add_argument("--bench", default="cargo bench -q --bench workloads --")
    parser.add_argument("--min-each", type=float, default=0)
    parser.add_argument("--min-mean", type=float, default=0)
    parser.add_argument("--min-first", type=float, default=0)
    options = parser.parse_args()

    shared = ["--scale", options.scale, *options.names]
    measured = rows([*options.bench.split(), "--json", "--mode", options.mode, *shared])
    ours = {row["name"]: row for row in measured}
    script = [sys.executable, str(Path(__file__).with_name("peers.py"))]
    peers = [row for peer in options.peers.split(",") for row in rows([*script, peer, *shared])]

    steady, first, wrong = [], [], []
    print("| workload | jounce µs | fastest peer | its µs | ratio | first call ms | ratio |")
    print("|---|---|---|---|---|---|---|")
    for name in dict.fromkeys(row["name"] for row in peers):
        rivals = [row for row in peers if row["name"] == name]
        best = min(rivals, key=lambda row: row["steady_us"])
        if name not in ours or not agree(ours[name]["check"], best["check"]):
            wrong.append(name)
            continue
        mine = ours[name]
        compilers = [row["first_ms"] for row in rivals if row["peer"] != "torch-eager"]
        steady.append(best["steady_us"] / mine["steady_us"])
        first.append(min(compilers, default=math.nan) / mine["first_ms"])
        print(
            f"| {name} | {mine['steady_us']:.1f} | {best['peer']} | {best['steady_us']:.1f} "
            f"| {steady[-1]:.2f} | {mine['first_ms']:.1f} | {first[-1]:.1f} |"
        )
    if wrong:
        print(f"\nmissing or different from the peers: {', '.join(wrong)}")
        sys.exit(1)
    mean, first_mean = statistics.geometric_mean(steady), statistics.geometric_mean(first)
    print(f"\nsteady: mean {mean:.2f}x, worst {min(steady):.2f}x; first call: {first_mean:.1f}x")
    short = mean < options.min_mean or min(steady) < options.min_each
    sys.exit(short or first_mean < options.min_first)


if __name__ == "__main__":
    main()
