"""Writes what distilgpt2 and MiniLM give in PyTorch and ONNX Runtime, for `tests/suite/downloads`.

Usage: python tools/language_model_cases.py, with torch, transformers and onnxruntime installed.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from huggingface_hub import hf_hub_download
from transformers import AutoModelForCausalLM, AutoTokenizer

FOLDER = Path(__file__).parents[1] / "tests/suite/downloads"


def rounded(values: Any) -> Any:
    return np.asarray(values, np.float64).round(5).tolist()


def distilgpt2() -> dict[str, Any]:
    """Greedy steps, each computed in float64 from the whole text, with no cache."""
    name, prompt, stride = "distilbert/distilgpt2", "The capital of France is a city that", 2003
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float64).eval()
    tokens, logits = tokenizer.encode(prompt), []
    start = len(tokens)
    for _ in range(12):
        with torch.no_grad():
            last = model(torch.tensor([tokens])).logits[0, -1]
        logits.append(rounded(last[::stride]))
        tokens.append(int(last.argmax()))
    text = tokenizer.decode(tokens[start:])
    return {"prompt": prompt, "stride": stride, "logits": logits, "text": text}


def minilm() -> dict[str, Any]:
    """Some features of every token of two sentences, the shorter of which is padded."""
    stride = 53
    tokenizer = AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    sentences = ["A compiler turns array programs into machine code.", "Cats sleep."]
    inputs = dict(tokenizer(sentences, padding=True, return_tensors="np"))
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    (hidden,) = onnxruntime.InferenceSession(path).run(None, inputs)
    return {
        "inputs": {name: value.tolist() for name, value in inputs.items()},
        "stride": stride,
        "hidden": rounded(hidden[..., ::stride].ravel()),
    }


if __name__ == "__main__":
    for case in (distilgpt2, minilm):
        (FOLDER / f"{case.__name__}.json").write_text(json.dumps(case()) + "\n")
