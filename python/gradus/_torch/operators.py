"""Relates PyTorch's operators to those of Gradus."""

import functools
import math
import operator
import re
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._dispatch.python import enable_python_dispatcher
from torch._guards import detect_fake_mode
from torch._ops import OpOverload
from torch.fx import GraphModule
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

from .._native import operator_schemas
from .formulas import FORMULAS

aten = torch.ops.aten

# What a trace computes sizes and other Python numbers with.
NUMBER_OPERATORS = {
    **{getattr(operator, name): f"aten::{name}" for name in "add sub mul floordiv pow neg eq ne lt le gt ge".split()},
    operator.truediv: "aten::div",
    operator.mod: "aten::remainder",
    operator.and_: "aten::__and__",
    operator.or_: "aten::__or__",
    operator.xor: "aten::__xor__",
    operator.lshift: "aten::__lshift__",
    operator.rshift: "aten::__rshift__",
    operator.abs: "prim::abs",
    math.floor: "aten::floor",
    math.ceil: "aten::ceil",
    math.trunc: "aten::Int",
    round: "aten::round",
    torch.sym_int: "aten::Int",
    torch.sym_float: "aten::Float",
    torch.sym_not: "aten::__not__",
    torch.sym_min: "prim::min",
    torch.sym_max: "prim::max",
    torch.sym_sum: "aten::sum",
    torch._sym_sqrt: "aten::sqrt",
}
_RENAMED = {
    "aten::sym_size": "aten::size",
    "aten::sym_numel": "aten::numel",
    "aten::sym_stride": "aten::stride",
    "aten::sym_storage_offset": "aten::storage_offset",
    "aten::_local_scalar_dense": "aten::item",
    "aten::lift_fresh_copy": "aten::clone",
    "gradus_stand_in::ctc_loss": "aten::ctc_loss",
}
# They compute nothing.
_NOTES = ("aten::_assert_tensor_metadata", "aten::sym_constrain_range", "profiler::")
# Autocast reaches these through the products that they are made of.
_MADE_OF_PRODUCTS = re.compile(r"aten::(einsum|tensordot|inner|bilinear|(lstm|gru|rnn_tanh|rnn_relu)(_cell)?)")


@functools.cache
def _signatures() -> dict[str, list[list[str]]]:
    """The names of each overload's arguments."""
    found: dict[str, list[list[str]]] = {}
    for schema in operator_schemas():
        name, _, rest = schema.partition("(")
        arguments = re.sub(r"=\[.*?\]", "", rest.rpartition(") ->")[0])
        found.setdefault(name.partition(".")[0], []).append(re.findall(r" (\w+)(?:=[^,]*)?(?:,|$)", arguments))
    return found


def kind_of(op: OpOverload) -> str | None:
    """The name in a graph, or None if Gradus lacks this overload."""
    name: str = op._schema.name
    if name in _RENAMED:
        return _RENAMED[name]
    return name if [argument.name for argument in op._schema.arguments] in _signatures().get(name, []) else None


def is_note(op: OpOverload) -> bool:
    return bool(op._schema.name.startswith(_NOTES))


def is_autocast(op: OpOverload, device: str) -> bool:
    key = "Autocast" + device.upper()
    return bool(
        torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key) or _MADE_OF_PRODUCTS.fullmatch(op._schema.name)
    )


def formulas_of(op: OpOverload) -> list[Callable[..., Any]]:
    """The ways to compute the operator from others."""
    composite = torch._C.DispatchKey.CompositeImplicitAutograd
    formulas = [FORMULAS[op.name()]] if op.name() in FORMULAS else []
    if torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), composite):
        formulas.append(functools.partial(op._op_dk, composite))
    return formulas + [formula for formula in (op.py_kernels.get(composite), decomposition_table.get(op)) if formula]


def trace_formula(formula: Callable[..., Any], args: Any, kwargs: Any) -> GraphModule:
    """The arguments are fake. The trace takes their leaves."""
    leaves, structure = pytree.tree_flatten((args, kwargs))

    def apply(*given: Any) -> Any:
        args, kwargs = pytree.tree_unflatten(given, structure)
        result = formula(*args, **kwargs)
        return list(result) if isinstance(result, tuple) else result

    with detect_fake_mode(leaves) or torch._subclasses.FakeTensorMode(), enable_python_dispatcher():
        # One tensor may be several of the arguments, which the trace must tell apart.
        leaves = [leaf.detach() if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
        return make_fx(apply, pre_dispatch=True)(*leaves)
