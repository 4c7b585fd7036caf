"""The tensors that a model holds, each under one name."""

import dataclasses
from collections.abc import Collection, Hashable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from .origins import error_at
from .text import Builder, Value, literal, quoted

# Each with its name and its code in a graph.
ELEMENT_TYPES = {
    torch.uint8: ("Byte", 0),
    torch.int8: ("Char", 1),
    torch.int16: ("Short", 2),
    torch.int32: ("Int", 3),
    torch.int64: ("Long", 4),
    torch.float16: ("Half", 5),
    torch.float32: ("Float", 6),
    torch.float64: ("Double", 7),
    torch.bool: ("Bool", 11),
    torch.bfloat16: ("BFloat16", 15),
}
MOST_ELEMENTS_IN_TEXT = 256
_BOOKKEEPING = frozenset(vars(nn.Module()))


def is_supported(tensor: Tensor) -> bool:
    return tensor.dtype in ELEMENT_TYPES and tensor.layout == torch.strided and not tensor.is_nested


def require_supported(tensor: Tensor, what: str, origin: str = "") -> None:
    if not is_supported(tensor):
        kind = tensor.dtype if tensor.layout == torch.strided else tensor.layout
        raise error_at(origin, f"{what} is a tensor of {kind}, which Gradus does not have")


def type_of(tensor: Tensor) -> str:
    sizes = (str(size) if isinstance(size, int) else "*" for size in tensor.shape)
    return f"{ELEMENT_TYPES[tensor.dtype][0]}({', '.join(sizes)})"


def dotted(*parts: object) -> str:
    return ".".join(str(part) for part in parts if part != "")


def named_leaves(name: str, tree: object) -> Iterator[tuple[str, Any]]:
    """`state.0` and `state.1` for a pair, `batch.x` for a dict."""
    for path, leaf in pytree.tree_flatten_with_path(tree)[0]:
        yield dotted(name, *(dataclasses.astuple(key)[0] for key in path)), leaf


def plain_attributes(module: nn.Module) -> dict[str, Any]:
    if isinstance(module, torch.jit.ScriptModule):
        return dict(torch._C._jit_debug_module_iterators(module._c)["named_attributes"])
    return {key: value for key, value in vars(module).items() if key not in _BOOKKEEPING}


def _memory_of(tensor: Tensor) -> Hashable:
    if not is_supported(tensor) or tensor.numel() == 0:
        return id(tensor)
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def _overlap(a: Tensor, b: Tensor) -> bool:
    def end(tensor: Tensor) -> int:
        last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
        return int(tensor.data_ptr() + (last + 1) * tensor.element_size())

    return bool(a.numel() and b.numel() and a.data_ptr() < end(b) and b.data_ptr() < end(a))


class ModelTensors:
    """Parameters, buffers, plain attributes and whatever else a model reads. Those that share their memory are one."""

    def __init__(self, roots: Mapping[str, nn.Module]) -> None:
        self.by_name: dict[str, Tensor] = {}
        self.ties: dict[str, str] = {}
        self.parameters: set[str] = set()
        self.in_files: set[str] = set()
        self._is_closed = False
        self._names: dict[Hashable, str] = {}
        self._trained: dict[int, list[Tensor]] = {}
        for prefix, root in roots.items():
            for name, tensor in root.named_parameters(prefix, remove_duplicate=False):
                self._register(name, tensor)
                self.parameters.add(self.add(name, tensor))
                if tensor.requires_grad and is_supported(tensor):
                    self._trained.setdefault(tensor.untyped_storage().data_ptr(), []).append(tensor)
            for name, tensor in root.named_buffers(prefix, remove_duplicate=False):
                self._register(name, tensor)
            for path, module in root.named_modules(prefix=prefix):
                for name, leaf in named_leaves(path, plain_attributes(module)):
                    if isinstance(leaf, Tensor):
                        self.add(name, leaf)

    def _register(self, name: str, tensor: Tensor) -> None:
        if nn.parameter.is_lazy(tensor) or tensor.is_meta:
            raise error_at("", f"{name} has no values yet; run the model once, or load its weights, first")
        first = self.add(name, tensor)
        if first != name:
            self.ties[name] = first
        if is_supported(tensor):
            self.in_files.add(first)

    def add(self, name: str, tensor: Tensor) -> str:
        """Returns the name that the tensor first got."""
        if self._is_closed:
            return self.name_of(tensor) or name
        first = self._names.setdefault(_memory_of(tensor), name)
        self.by_name.setdefault(first, tensor)
        return first

    @property
    def names(self) -> set[str]:
        return set(self._names.values())

    def close(self, names: Collection[str]) -> None:
        """A session has taken these tensors, so any other can only go into the text."""
        self._is_closed = True
        self._names = {memory: name for memory, name in self._names.items() if name in names}

    def name_of(self, tensor: Tensor) -> str | None:
        return self._names.get(_memory_of(tensor))

    def is_trained(self, name: str) -> bool:
        return name in self.parameters and self.by_name[name].requires_grad

    def use(self, tensor: Tensor, origin: str) -> str:
        """The name by which the graph reads the tensor."""
        name = self.add(f"_constant.{len(self.by_name)}", tensor)
        require_supported(tensor, name, origin)
        for other in self._trained.get(tensor.untyped_storage().data_ptr(), []):
            if self.name_of(other) != name and _overlap(tensor, other):
                raise error_at(
                    origin,
                    f"{name} is another view of the memory of the parameter {self.name_of(other)}, and would not "
                    "follow it in training; take the view in forward()",
                )
        if tensor._backward_hooks or tensor._post_accumulate_grad_hooks:
            raise error_at(origin, f"{name} has a gradient hook, which is Python and cannot be exported")
        self.in_files.add(name)
        return name

    def read(self, builder: Builder, tensor: Tensor, is_literal: bool = False, in_place: bool = False) -> Value:
        """A literal is a tensor that nothing else refers to, and so needs no name.

        `in_place` reads the attribute at this node, and so sees assignments to it."""
        if self.name_of(tensor) is None and (self._is_closed or is_literal and tensor.numel() <= MOST_ELEMENTS_IN_TEXT):
            require_supported(tensor, "this constant", builder.origin)
            elements = " ".join(literal(element)[1] for element in tensor.flatten().tolist())
            tag = f"CPU{ELEMENT_TYPES[tensor.dtype][0]}Type{{{','.join(map(str, tensor.shape))}}}"
            return builder.typed_constant(type_of(tensor), f"{elements} [ {tag} ]")
        name = self.use(tensor, builder.origin)
        if in_place:
            [value] = builder.add("prim::GetAttr", [builder.module], [type_of(tensor)], f"name={quoted(name)}")
        else:
            value = builder.attribute(name, type_of(tensor))
        if name in self.parameters and not tensor.requires_grad:
            return builder.call("aten::detach", value.type, value)
        return value
