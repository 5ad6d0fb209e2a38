"""The whole models of bench/architectures.py against ONNX Runtime. scripts/check-models runs it."""

import os
from pathlib import Path

import hotshape
import numpy as np
import onnxruntime
import pytest
from command import check_agreement

FOLDER = Path(os.environ["HOTSHAPE_TEST_MODELS"])
TARGETS = os.environ.get("HOTSHAPE_TEST_TARGETS", "cpu").split(",")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", sorted(model.stem for model in FOLDER.glob("*.onnx")))
def test_agrees_at_each_shape_in_both_tiers(name, target):
    file = FOLDER / f"{name}.onnx"
    session = onnxruntime.InferenceSession(file)
    calls = [dict(np.load(inputs)) for inputs in sorted(FOLDER.glob(f"{name}.*npz"))]
    assert len(calls) >= 3
    answers = [session.run(None, inputs) for inputs in calls]
    # With no tier, calls run on whatever is ready, as a user's first ones do.
    for tier in (None, "generic", "specialised"):
        model = hotshape.load(file, target, tier=tier, cache=False)
        for inputs, expected in zip(calls, answers, strict=True):
            for pair in zip(model(inputs), expected, strict=True):
                check_agreement(*pair)
