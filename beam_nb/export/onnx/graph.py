"""A small builder of ONNX graphs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper


class OnnxGraph:
    """Collects nodes and constants. A tensor is known by its name, and a number or an array becomes a constant."""

    def __init__(self, input_names: Sequence[str]) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._prefix = "nb/"  # of every name that the graph makes up; no input's name may start with it
        while any(name.startswith(self._prefix) for name in input_names):
            self._prefix += "/"

    def _tensor_name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        name = f"{self._prefix}c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def __call__(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        """Add a node, and return the name of its output."""
        output = output or f"{self._prefix}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, list(map(self._tensor_name, inputs)), [output], **attributes))
        return output

    def to_double(self, tensor: str) -> str:
        return self("Cast", tensor, to=TensorProto.DOUBLE)

    def to_int64(self, tensor: str) -> str:
        return self("Cast", tensor, to=TensorProto.INT64)

    def add_axis(self, tensor: str) -> str:
        """Insert an axis after the first, so that the shape (n_rows,) becomes (n_rows, 1)."""
        return self("Unsqueeze", tensor, [1])

    def zero_nans(self, tensor: str) -> str:
        return self("Where", self("IsNaN", tensor), 0.0, tensor)

    def floor_divide(self, integers: str, divisor: int) -> str:
        """Divide and round down, whereas ONNX's Div rounds towards zero."""
        return self("Div", self("Sub", integers, self("Mod", integers, divisor)), divisor)
