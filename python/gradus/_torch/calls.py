"""What goes into a model and what comes out, as named tensors."""

import dataclasses
import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from .._export import Loss
from .origins import error_at
from .tensors import dotted, named_leaves, require_supported

LOSS_PREFIX = "_loss_fn"
ARRAYS = (Tensor, np.ndarray)
_PLAIN = (type(None), bool, int, float, str, torch.dtype, torch.device)
_NUMBERS = (bool, int, float, torch.SymBool, torch.SymInt, torch.SymFloat)


def roots_of(model: nn.Module, loss: Loss | None) -> dict[str, nn.Module]:
    return {"": model, LOSS_PREFIX: loss} if isinstance(loss, nn.Module) else {"": model}


def modules_of(roots: Mapping[str, nn.Module]) -> list[nn.Module]:
    return [module for root in roots.values() for module in root.modules()]


def modes_of(modules: Sequence[nn.Module]) -> list[bool]:
    """Frozen TorchScript has none."""
    return [getattr(module, "training", False) for module in modules]


def _positional_names(model: nn.Module, count: int) -> list[str]:
    if isinstance(model, torch.jit.ScriptModule):
        names = [argument.name for argument in model.forward.schema.arguments[1:]]
        rest = "input"
    else:
        parameters = inspect.signature(model.forward).parameters.values()
        names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        rest = next((p.name for p in parameters if p.kind == p.VAR_POSITIONAL), "input")
    return [*names, *(f"{rest}_{index}" for index in range(count))][:count]


class Call:
    """The arguments of one call. With a loss function, the last positional one or `target` is that function's."""

    def __init__(self, model: nn.Module, args: Sequence[Any], kwargs: Mapping[str, Any], has_target: bool) -> None:
        is_target_last = has_target and "target" not in kwargs
        if is_target_last and not args:
            raise TypeError("the loss function needs a target: the last positional argument, or `target`")
        self.positional = _positional_names(model, len(args) - is_target_last)
        self._has_target = has_target
        keys = [*self.positional, *["target"] * is_target_last]
        arguments = dict(zip(keys, args, strict=True)) | dict(sorted(kwargs.items()))
        if len(arguments) != len(args) + len(kwargs):
            raise TypeError(f"an argument is given twice: the names are {', '.join([*keys, *kwargs])}")
        self._leaves, self._structure = pytree.tree_flatten(arguments)
        self.arrays: dict[str, Any] = {}
        self.constants: dict[str, Any] = {}
        for name, leaf in named_leaves("", arguments):
            if not isinstance(leaf, ARRAYS + _PLAIN):
                raise TypeError(
                    f"{name} is a {type(leaf).__name__}, but an argument must be an array, a number, a string, None, "
                    "or a tuple, list or dict of them"
                )
            (self.arrays if isinstance(leaf, ARRAYS) else self.constants)[name] = leaf

    def examples(self, float_type: torch.dtype) -> dict[str, Tensor]:
        """Tensors of the arrays' types and sizes. NumPy's default, float64, counts as `float_type`."""
        examples = {}
        for name, array in self.arrays.items():
            dtype = array.dtype if isinstance(array, Tensor) else getattr(torch, array.dtype.name, None)
            if not isinstance(dtype, torch.dtype):
                raise TypeError(f"{name} is an array of {array.dtype}, which Gradus does not have")
            if isinstance(array, np.ndarray) and dtype == torch.float64:
                dtype = float_type
            examples[name] = torch.empty(array.shape, dtype=dtype, device="meta")
            require_supported(array if isinstance(array, Tensor) else examples[name], name)
        return examples

    def with_arrays(self, arrays: Sequence[Any]) -> tuple[list[Any], dict[str, Any], Any]:
        """The model's positional and keyword arguments, and the target."""
        remaining = iter(arrays)
        leaves = [next(remaining) if isinstance(leaf, ARRAYS) else leaf for leaf in self._leaves]
        kwargs = pytree.tree_unflatten(leaves, self._structure)
        target = kwargs.pop("target") if self._has_target else None
        return [kwargs.pop(name) for name in self.positional], kwargs, target


def _members(result: object, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(result, (Tensor, *_NUMBERS)):
        yield name, result
    elif isinstance(result, Mapping):
        for key in sorted(result, key=lambda key: key != "loss"):
            yield from _members(result[key], dotted(name, key))
    elif dataclasses.is_dataclass(result):
        yield from _members(vars(result), name)
    elif isinstance(result, tuple) and hasattr(result, "_asdict"):
        yield from _members(result._asdict(), name)
    elif isinstance(result, tuple | list):
        for index, member in enumerate(result):
            yield from _members(member, dotted(name, index))


def named_results(result: object) -> dict[str, Any]:
    """The tensors and numbers in a result, with a member `loss` first. Other objects, such as caches, are left out."""
    results = dict(_members(result, ""))
    if not results:
        raise error_at("", f"the model returns {type(result).__name__}, which holds no tensor")
    return results
