"""Time real models beside PyTorch and ONNX Runtime in one run, and print the ratios as a table.

Run it from the project's root. It exits with 1 if a result differs from a peer's. The cases match
benches/models, and a name stands for every case that starts with it.
"""

import argparse
import json
import math
import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import vision
from compare import rows
from workloads import fill_index

PEERS = {"torch-eager": "PyTorch", "torch-compile": "torch.compile", "onnxruntime": "ONNX Runtime"}
THREADS = int(os.environ.get("JOUNCE_THREADS", len(os.sched_getaffinity(0))))
STEADY_SECONDS = 2
MIN_CALLS = 5
# The most elements of each output that are compared, and by how much they may differ.
SAMPLES = 64
TOLERANCE = 1e-3

# One call of a model. It returns the outputs, as NumPy arrays or tensors without gradients.
Call: TypeAlias = Callable[[], list[Any]]


def for_peer(peer: str, function: Any) -> Any:
    """A PyTorch function or module, compiled if the peer is torch.compile."""
    import torch

    torch.set_num_threads(THREADS)
    return torch.compile(function) if peer == "torch-compile" else function


def onnx_call(model: str | bytes, inputs: dict[str, Any]) -> Call:
    """A call of an ONNX model, given its path or its contents."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return partial(session.run, None, inputs)


def distilgpt2(peer: str) -> Call | None:
    """Greedy generation of 100 tokens after a prompt of 8."""
    if peer == "onnxruntime":
        return None
    import torch
    from transformers import AutoModelForCausalLM, DynamicCache, StaticCache

    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
    step = for_peer(peer, model)
    prompt, count = torch.from_numpy(fill_index(1, (1, 8), 50257)), 100

    # A plain loop is quicker than `model.generate`.
    def generate() -> list[Any]:
        if peer == "torch-compile":
            cache = StaticCache(config=model.config, max_cache_len=prompt.numel() + count)
        else:
            cache = DynamicCache(config=model.config)
        tokens = [prompt]
        with torch.no_grad():
            for i in range(count):
                output = (step if i else model)(tokens[-1], cache=cache, logits_to_keep=1)
                tokens.append(output.logits.argmax(-1))
        return tokens[1:]

    return generate


def minilm(batch: int, length: int, peer: str) -> Call:
    """The last hidden state of a batch of sentences."""
    ids = fill_index(1, (batch, length), 30522)
    inputs = {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }
    if peer == "onnxruntime":
        from huggingface_hub import hf_hub_download

        return onnx_call(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), inputs)
    import torch
    from transformers import AutoModel

    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = for_peer(peer, AutoModel.from_pretrained(name, add_pooling_layer=False).eval())
    tensors = {key: torch.from_numpy(value) for key, value in inputs.items()}

    def encode() -> list[Any]:
        with torch.inference_mode():
            return [model(**tensors).last_hidden_state]

    return encode


def vision_model(make: Callable[[], tuple[Any, Any]], peer: str) -> Call:
    """Inference with a module of `vision`."""
    module, x = make()
    if peer == "onnxruntime":
        return onnx_call(vision.to_onnx(module, x), {"x": x.numpy()})
    return vision.inference(module, x, partial(for_peer, peer))


def conv_step(peer: str) -> Call | None:
    return None if peer == "onnxruntime" else vision.conv_step(partial(for_peer, peer))


# Each gives the call for a peer, or None if that peer cannot run it.
CASES: dict[str, Callable[[str], Call | None]] = {
    "distilgpt2": distilgpt2,
    "minilm_1x16": partial(minilm, 1, 16),
    "minilm_1x128": partial(minilm, 1, 128),
    "minilm_8x64": partial(minilm, 8, 64),
    "resnet18_1": partial(vision_model, partial(vision.resnet18, 1)),
    "resnet18_8": partial(vision_model, partial(vision.resnet18, 8)),
    "conv_step": conv_step,
    "depthwise": partial(vision_model, vision.depthwise),
}


def measure(call: Call) -> dict[str, Any]:
    outputs = [np.asarray(output, np.float64).ravel() for output in call()]
    check = [x for y in outputs for x in y[:: math.ceil(y.size / SAMPLES) | 1].tolist()]
    call()  # torch.compile may compile once more.
    samples: list[float] = []
    deadline = time.perf_counter() + STEADY_SECONDS
    while len(samples) < MIN_CALLS or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        samples.append((time.perf_counter() - start) * 1e3)
    return {"steady_ms": statistics.median(samples), "check": check}


def agree(ours: list[float], theirs: list[float]) -> bool:
    return len(ours) == len(theirs) and all(abs(a - b) <= TOLERANCE for a, b in zip(ours, theirs))


def compare(bench: str, peers: list[str], names: list[str]) -> None:
    measured = rows([*bench.split(), "--json", *names])
    # Each peer has a process of its own, since idle threads spin.
    command = [sys.executable, __file__, *names, "--only"]
    theirs = {(row["name"], peer): row for peer in peers for row in rows([*command, peer])}
    titles = ["Model", "jounce, ms", *(PEERS[peer] for peer in peers), "Ratio", "First call, ms"]
    print("| " + " | ".join(titles) + " |\n" + "|---" * len(titles) + "|")
    wrong = []
    for ours in measured:
        name, steady = ours["name"], ours["steady_ms"]
        rivals = {peer: theirs[name, peer] for peer in peers if (name, peer) in theirs}
        wrong += [
            f"{name} from {PEERS[peer]}'s"
            for peer, rival in rivals.items()
            if not agree(ours["check"], rival["check"])
        ]
        best = min((rival["steady_ms"] for rival in rivals.values()), default=math.nan)
        times = [f"{rivals[peer]['steady_ms']:.2f}" if peer in rivals else "" for peer in peers]
        cells = [f"`{name}`", f"{steady:.2f}", *times, f"{best / steady:.2f}"]
        print("| " + " | ".join(cells) + f" | {ours['first_ms']:.0f} |")
    if wrong:
        sys.exit(f"results differ: {', '.join(wrong)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--bench", default="cargo bench -q --bench models --")
    parser.add_argument("--only", choices=PEERS, help="time one peer, and print lines of JSON")
    options = parser.parse_args()
    if not options.only:
        compare(options.bench, options.peers, options.names)
        return
    os.environ.update(TRANSFORMERS_VERBOSITY="error", HF_HUB_DISABLE_PROGRESS_BARS="1")
    for name, case in CASES.items():
        if name.startswith(tuple(options.names) or "") and (call := case(options.only)):
            print(json.dumps({"name": name, **measure(call)}), flush=True)


if __name__ == "__main__":
    main()
