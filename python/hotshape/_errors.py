from collections.abc import Sequence


class Error(RuntimeError):
    """Any failure of Hotshape's. The message names the cause, and the model stays usable."""


class UnsupportedModelError(Error):
    """An ONNX model that is well formed, but cannot run."""

    def __init__(
        self,
        message: str,
        nodes: Sequence[tuple[str, str, str]] = (),
        needed_values: Sequence[str] = (),
    ) -> None:
        super().__init__(message)
        #: The op, name and reason of each node that cannot be imported.
        self.nodes = list(nodes)
        #: The inputs that decide shapes, and so must be given to `load` as `values`.
        self.needed_values = list(needed_values)
