"""Tensors of NumPy, PyTorch and any other library that speaks DLPack, taken without copies."""

import sys
from collections.abc import Sequence
from typing import Any

from hotshape._errors import Error
from hotshape._native import Array, Model


def is_torch(tensor: Any) -> bool:
    return "torch" in sys.modules and isinstance(tensor, sys.modules["torch"].Tensor)


def is_foreign(tensor: Any) -> bool:
    import numpy as np

    return hasattr(tensor, "__dlpack__") and not isinstance(tensor, np.ndarray)


def numpy_dtype(name: str) -> Any:
    import numpy as np

    if name == "bfloat16":
        import ml_dtypes  # noqa: F401 (it teaches NumPy the name)
    return np.dtype(name)


def _to_numpy(value: Any, name: str, dtype: str | None) -> Any:
    """An array keeps its type, so that a wrong one is an error. Python's numbers take `dtype`."""
    import numpy as np

    array = np.asarray(value)
    if dtype is None or isinstance(value, np.ndarray | np.generic):
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
    wants_floats = "float" in dtype
    if array.dtype.kind in "biuf":
        with np.errstate(invalid="ignore"):
            converted = array.astype(numpy_dtype(dtype))
        if wants_floats or np.array_equal(converted, array):
            return converted
    raise Error(f"'{name}' expects {dtype} values, but got a {type(value).__name__} of others")


def borrow(tensor: Any, name: str, dtype: str | None = None, *, writable: bool = False) -> Array:
    if is_torch(tensor):
        # The call goes on PyTorch's current stream, so there is nothing to wait for.
        to_dlpack = sys.modules["torch"].utils.dlpack.to_dlpack
        return Array.of_dlpack(to_dlpack(tensor.detach().resolve_neg()), writable)
    if is_foreign(tensor):
        # With no stream named, the producer makes the tensor ready for the default stream.
        return Array.of_dlpack(tensor.__dlpack__(), writable)
    array = _to_numpy(tensor, name, dtype)
    try:
        borrowed = Array.of_numpy(array, array.dtype.name, writable)
    except (Error, ValueError) as error:
        raise Error(f"'{name}': {error}") from None
    if writable and (borrowed is None or array is not tensor):
        raise Error(f"'{name}' must be an aligned array in this machine's byte order")
    return borrow(array.copy(), name) if borrowed is None else borrowed


def stream_for(tensors: Sequence[Any]) -> int:
    """PyTorch's current stream if a tensor is one of its on a GPU, and else the default stream."""
    on_gpu = next((tensor for tensor in tensors if is_torch(tensor) and tensor.is_cuda), None)
    if on_gpu is None:
        return 0
    torch = sys.modules["torch"]
    stream = torch.cuda.current_stream(on_gpu.device)
    if any(is_foreign(tensor) and not is_torch(tensor) for tensor in tensors):
        stream.wait_stream(torch.cuda.default_stream(on_gpu.device))
    return int(stream.cuda_stream)


def pick_example(tensors: Sequence[Any]) -> Any:
    """The input whose library and device the outputs follow: one on a GPU, if there is any."""
    foreign = [tensor for tensor in tensors if is_foreign(tensor)]
    on_gpu = [t for t in foreign if (t.is_cuda if is_torch(t) else t.__dlpack_device__()[0] != 1)]
    return next(iter(on_gpu + foreign), None)


def allocate_like(example: Any, model: Model, dtype: str, shape: Sequence[int]) -> Any:
    """For libraries other than NumPy and PyTorch this is an `Array`; see `hand_over`."""
    if example is None:
        import numpy as np

        return np.empty(shape, numpy_dtype(dtype))
    if is_torch(example):
        torch = sys.modules["torch"]
        return torch.empty(shape, dtype=getattr(torch, dtype), device=example.device)
    device_type, index = example.__dlpack_device__()
    return model._allocate(dtype, shape, (int(device_type), index))


def hand_over(example: Any, output: Any) -> Any:
    """Makes a finished output a tensor of the example's library."""
    if not isinstance(output, Array):
        return output
    if hasattr(example, "__array_namespace__"):
        return example.__array_namespace__().from_dlpack(output)
    library = sys.modules[type(example).__module__.partition(".")[0]]
    return library.from_dlpack(output) if hasattr(library, "from_dlpack") else output
