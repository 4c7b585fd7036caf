"""What a trace assumes of its inputs' sizes, as a test in Python and in the graph."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import sympy
import torch
from torch import Tensor

from .text import Builder, Value

Axis = tuple[int, int]  # an input's position, and one of its dimensions
# PyTorch simplifies its formulas as if no free size were less.
LEAST_FREE_SIZE = 2

# SymPy's and PyTorch's functions, each with its operator and that one's result.
_OPERATORS = {
    "Add": ("aten::add", "Scalar"),
    "Mul": ("aten::mul", "Scalar"),
    "FloorDiv": ("aten::floordiv", "Scalar"),
    "CleanDiv": ("aten::floordiv", "Scalar"),
    "Mod": ("aten::remainder", "Scalar"),
    "PythonMod": ("aten::remainder", "Scalar"),
    "Pow": ("aten::pow", "Scalar"),
    "Min": ("prim::min", "Scalar"),
    "Max": ("prim::max", "Scalar"),
    "Equality": ("aten::eq", "bool"),
    "Unequality": ("aten::ne", "bool"),
    "LessThan": ("aten::le", "bool"),
    "StrictLessThan": ("aten::lt", "bool"),
    "GreaterThan": ("aten::ge", "bool"),
    "StrictGreaterThan": ("aten::gt", "bool"),
    "And": ("aten::__and__", "bool"),
    "Or": ("aten::__or__", "bool"),
}


def _is_expressible(formula: Any) -> bool:
    parts = sympy.preorder_traversal(formula)
    return all(part.is_Symbol or part.is_Integer or type(part).__name__ in _OPERATORS for part in parts)


class Conditions:
    """The inputs have these shapes, in which a symbol is a free size, and the formulas hold."""

    def __init__(self, inputs: Sequence[Tensor] = ()) -> None:
        self.shapes: list[list[Any]] = [[] for _ in inputs]
        self.formulas: dict[Any, str] = {}  # each with its origin
        self._axes: dict[Any, Axis] = {}
        self._traced_at: dict[Any, int] = {}
        self._environment: Any = None
        for index, tensor in enumerate(inputs):
            for axis, size in enumerate(tensor.shape):
                self.shapes[index].append(size.node.expr if isinstance(size, torch.SymInt) else size)
                if isinstance(size, torch.SymInt):
                    self._axes.setdefault(size.node.expr, (index, axis))
                    self._traced_at[size.node.expr] = size.node.hint
                    self._environment = size.node.shape_env

    def require(self, assumed: Mapping[Any, str]) -> None:
        """Adds what the model's code has assumed, and what PyTorch has since the trace began."""
        # That two sizes differ only ever decides PyTorch's strides, which Gradus works out for itself.
        guards = self._environment.guards if self._environment else []
        found = {guard.expr: "" for guard in guards if not isinstance(guard.expr, sympy.Ne)}
        for formula, origin in (found | dict(assumed)).items():
            symbols = formula.free_symbols & self._axes.keys()
            if symbols == formula.free_symbols and _is_expressible(formula):
                self.formulas[formula] = origin or self.formulas.get(formula, "")
            else:
                self.formulas |= {sympy.Eq(symbol, self._traced_at[symbol]): origin for symbol in symbols}

    def include(self, other: "Conditions") -> None:
        """Adds the formulas of another trace of the same inputs."""
        symbols = {axis: symbol for symbol, axis in self._axes.items()}
        renamed = {symbol: symbols[axis] for symbol, axis in other._axes.items()}
        self.formulas = {
            formula.xreplace(renamed): origin for formula, origin in other.formulas.items()
        } | self.formulas

    def hold(self, shapes: Sequence[Sequence[int]]) -> bool:
        if [len(shape) for shape in shapes] != [len(shape) for shape in self.shapes]:
            return False
        sizes = {symbol: sympy.Integer(shapes[index][axis]) for symbol, (index, axis) in self._axes.items()}
        if any(size < LEAST_FREE_SIZE for size in sizes.values()):
            return False
        wanted = [[sizes.get(size, size) for size in shape] for shape in self.shapes]
        return wanted == [list(shape) for shape in shapes] and all(f.xreplace(sizes) for f in self.formulas)

    def test(self, builder: Builder, inputs: Sequence[Value]) -> Value:
        def emit(formula: Any) -> Value:
            if formula in self._axes:
                index, axis = self._axes[formula]
                return builder.call("aten::size", "int", inputs[index], builder.constant(axis))
            if isinstance(formula, int) or formula.is_Integer:
                return builder.constant(int(formula))
            return fold(*_OPERATORS[type(formula).__name__], [emit(part) for part in formula.args])

        def fold(kind: str, result: str, operands: Sequence[Value]) -> Value:
            return functools.reduce(lambda a, b: builder.call(kind, result, a, b), operands)

        tests = [emit(formula) for formula in self.formulas]
        tests += [builder.call("aten::ge", "bool", emit(symbol), emit(LEAST_FREE_SIZE)) for symbol in self._axes]
        for value, shape in zip(inputs, self.shapes, strict=True):
            wanted = builder.call("prim::ListConstruct", "int[]", *map(emit, shape))
            tests.append(builder.call("aten::eq", "bool", builder.call("aten::size", "int[]", value), wanted))
        return fold("aten::__and__", "bool", tests or [builder.constant(True)])

    def describe(self, names: Sequence[str]) -> str:
        spelled = {symbol: sympy.Symbol(f"{names[i]}.size({axis})") for symbol, (i, axis) in self._axes.items()}
        shapes = [", ".join("*" if size in spelled else str(size) for size in shape) for shape in self.shapes]
        text = ", ".join(f"{name} of [{shape}]" for name, shape in zip(names, shapes, strict=True))
        for formula, origin in self.formulas.items():
            named = formula.xreplace(spelled)
            text += f", if {named.lhs} {named.rel_op} {named.rhs}" if named.is_Relational else f", if {named}"
            text += origin and f" ({origin})"
        return text + (f", with * at least {LEAST_FREE_SIZE}" if spelled else "")
