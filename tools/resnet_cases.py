"""Writes timm's logits of ResNet-18, computed in float64, for `tests/suite/downloads`.

Usage: python tools/resnet_cases.py, with torch and timm installed.
"""

import json
from pathlib import Path

import timm
import torch

OUTPUT = Path(__file__).parents[1] / "tests/suite/downloads/resnet18.json"

# The images that the test makes too.
i = torch.arange(2 * 3 * 224 * 224).reshape(2, 3, 224, 224)
images = (i * i // 997 % 41).double() / 16 - 1.25
model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval().double()
logits = model(images).flatten().tolist()
OUTPUT.write_text(json.dumps([round(logit, 5) for logit in logits[::7]]) + "\n")
