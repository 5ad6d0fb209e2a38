"""ONNX's backend interface: `prepare`, `run_model`, `run_node` and `supports_device`.

The device "CPU" is the CPU, and "CUDA" or "CUDA:1" any GPU, AMD's included. Other keywords go to
`hotshape.parse`.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep, namedtupledict

import hotshape

_KEPT_MODELS = 64

# A name, a type, a shape and the bytes.
_Value = tuple[str, np.dtype[Any], tuple[int, ...], bytes]


def _target_for(device: str) -> dict[str, Any] | None:
    kind, _, index = device.partition(":")
    if kind == "CPU":
        return {"target": "cpu"}
    for found in hotshape.devices() if kind == "CUDA" else []:
        if found.target != "cpu" and str(found.index) == (index or "0"):
            return {"target": found.target, "device": found.index}
    return None


class HotshapeRep(BackendRep):
    """Inputs that decide shapes are constants to Hotshape, so each set of them gets a model."""

    def __init__(self, model: onnx.ModelProto, **settings: Any) -> None:
        initialized = {tensor.name for tensor in model.graph.initializer}
        self._inputs = [value.name for value in model.graph.input if value.name not in initialized]
        self._outputs = namedtupledict("Outputs", [value.name for value in model.graph.output])
        self._deciding: list[str] = []
        serialized = model.SerializeToString()

        @functools.lru_cache(_KEPT_MODELS)
        def model_for(*values: _Value) -> hotshape.Model:
            arrays = {
                name: np.frombuffer(data, dtype).reshape(shape)
                for name, dtype, shape, data in values
            }
            return hotshape.parse(serialized, values=arrays, **settings)

        self._model_for = model_for
        try:
            model_for()
        except hotshape.UnsupportedModelError as error:
            if error.nodes:
                raise
            self._deciding = error.needed_values

    def _find_model(self, inputs: Mapping[str, Any]) -> hotshape.Model:
        while True:
            given = [(name, np.asarray(inputs[name])) for name in self._deciding if name in inputs]
            try:
                return self._model_for(*((n, a.dtype, a.shape, a.tobytes()) for n, a in given))
            except hotshape.UnsupportedModelError as error:
                more = [name for name in error.needed_values if name not in self._deciding]
                if not more:
                    raise
                self._deciding = self._deciding + more

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        if not isinstance(inputs, Mapping):
            listed = inputs if isinstance(inputs, Sequence) else [inputs]
            if len(listed) != len(self._inputs):
                raise hotshape.Error(f"the model takes {self._inputs}, but got {len(listed)}")
            inputs = dict(zip(self._inputs, listed, strict=True))
        model = self._find_model(inputs)
        taken = set(self._deciding) - {port.name for port in model.inputs}
        outputs = model({name: value for name, value in inputs.items() if name not in taken})
        return self._outputs(*outputs)


class HotshapeBackend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return _target_for(device) is not None

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> HotshapeRep:
        target = _target_for(device)
        if target is None:
            raise hotshape.Error(f"there is no device '{device}'")
        # ONNX's test runner hands its tolerances to every backend.
        settings = {key: value for key, value in kwargs.items() if key not in ("rtol", "atol")}
        return HotshapeRep(model, **{**target, **settings})

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        helper = onnx.helper
        arrays = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for name, a in arrays.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid("", kwargs.pop("opset_version", onnx.defs.onnx_opset_version()))
        graph = helper.make_graph([node], "node", ports, results)
        model = helper.make_model(graph, opset_imports=[opset])
        return cls.prepare(model, device, **kwargs).run(arrays)


is_compatible = HotshapeBackend.is_compatible
prepare = HotshapeBackend.prepare
run_model = HotshapeBackend.run_model
run_node = HotshapeBackend.run_node
supports_device = HotshapeBackend.supports_device
