"""Traces one way through a model with `torch.export`."""

import linecache
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import sympy
import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram
from torch.utils import _pytree as pytree

from .._export import ExportError, Loss
from . import origins
from .calls import Call, named_results, roots_of
from .sizes import Axis, Conditions
from .tensors import dotted, is_supported, named_leaves, plain_attributes
from .watching import SizeFixedByLen, Watcher, refuse_custom_gradients


@dataclass
class Trace:
    """The program takes the call's arrays and then `attributes`. Without one, the model has raised `exception`."""

    decisions: list[str] = field(default_factory=list)
    conditions: Conditions = field(default_factory=Conditions)
    program: ExportedProgram | None = None
    attributes: list[Tensor] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    exception: Exception | None = None


class _Root(nn.Module):
    """Owns the model, so that `torch.export` lifts its parameters and names its scopes."""

    def __init__(self, roots: Mapping[str, nn.Module], run: Callable[[list[Tensor], list[Tensor]], Any]) -> None:
        super().__init__()
        for prefix, root in roots.items():
            self.add_module(prefix or "model", root)
        self.run = run

    def forward(self, inputs: list[Tensor], attributes: list[Tensor]) -> Any:
        return self.run(inputs, attributes)


def _is_attribute(leaf: object) -> bool:
    return isinstance(leaf, Tensor) and is_supported(leaf)


def _is_raised_by_model(error: Exception) -> bool:
    *_, (frame, line) = traceback.walk_tb(error.__traceback__)
    file = frame.f_code.co_filename
    # Code typed into an interpreter has no text to look at.
    statement = linecache.getline(file, line).strip() or "raise"
    return origins.is_model_code(file) and any(word in statement for word in ("raise", "assert"))


class Tracer:
    def __init__(
        self, model: nn.Module, loss: Loss | None, call: Call, examples: Sequence[Tensor], free: Collection[Axis]
    ) -> None:
        self._model, self._loss, self._call, self._examples, self._free = model, loss, call, examples, free
        self._roots = roots_of(model, loss)
        self._modules = {
            path: module for prefix, root in self._roots.items() for path, module in root.named_modules(prefix=prefix)
        }
        self._has_checked_state = False
        self._users_of_len: list[dict[str, Any]] = []

    def trace(self, planned: Sequence[bool]) -> Trace:
        trace, changed = self._export(planned, calls=1)
        if changed and not self._has_checked_state:
            self._has_checked_state = True
            self._export(planned, calls=2)
        return trace

    def _export(self, planned: Sequence[bool], calls: int) -> tuple[Trace, set[str]]:
        """Also returns the attributes that the call assigns and the graph does not."""
        watcher = Watcher(planned)
        held = [leaf for leaf in self._state().values() if _is_attribute(leaf)]
        # As constants, `torch.export` would lose the writes to these. As inputs they are like buffers.
        trace = Trace(watcher.decisions, attributes=list({id(tensor): tensor for tensor in held}.values()))
        changed: set[str] = set()

        def run(inputs: list[Tensor], attributes: list[Tensor]) -> Any:
            trace.conditions = Conditions(inputs)
            stand_ins = dict(zip(map(id, trace.attributes), attributes, strict=True))
            try:
                with self._substituting(stand_ins), watcher.watching(self._users_of_len):
                    for _ in range(calls):
                        before = self._state()
                        watcher.operands.clear()
                        results = self._forward(inputs)
                        changed.update(self._keep_assignments(before, watcher, changed))
            finally:
                trace.conditions.require(watcher.conditions)
            refuse_custom_gradients(results.values())
            trace.results = list(results)
            return tuple(results.values())

        device = next((tensor.device for tensor in self._model.parameters()), torch.device("cpu"))
        # The model may start in any of its caller's modes, but a training step does not.
        with torch.inference_mode(False), torch.enable_grad(), torch.autocast(device.type, enabled=False):
            inputs = [torch.empty_like(example, device=device) for example in self._examples]
            attributes = [torch.empty_like(tensor).requires_grad_(tensor.requires_grad) for tensor in trace.attributes]
            shapes = [{axis: Dim.AUTO for at, axis in self._free if at == index} for index in range(len(inputs))]
            try:
                trace.program = torch.export.export(
                    _Root(self._roots, run),
                    (inputs, attributes),
                    dynamic_shapes=(shapes, [None] * len(attributes)),
                    strict=False,
                )
            except SizeFixedByLen as signal:
                self._users_of_len += signal.args
                return self._export(planned, calls)
            except ExportError:
                raise
            except Exception as error:
                if not _is_raised_by_model(error):
                    reason = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
                    raise origins.error_at(origins.of_exception(error), f"torch.export fails: {reason}") from error
                trace.exception = error
        return trace, changed

    def _forward(self, inputs: list[Tensor]) -> dict[str, Any]:
        args, kwargs, target = self._call.with_arrays(inputs)
        result = self._model(*args, **kwargs)
        if self._loss is not None:
            result = {"loss": self._loss(result, target), "output": result}
        return named_results(result)

    def _state(self) -> dict[str, Any]:
        """What the modules hold, other than parameters."""
        return {
            name: leaf
            for path, module in self._modules.items()
            for key, value in (plain_attributes(module) | module._buffers).items()
            for name, leaf in named_leaves(dotted(path, key), value)
        }

    @contextmanager
    def _substituting(self, stand_ins: Mapping[int, Tensor]) -> Iterator[None]:
        """Gives the modules copies of their attributes, so that nothing that the model does to them lasts."""
        saved = [(table, dict(table)) for module in self._modules.values() for table in (vars(module), module._buffers)]
        try:
            for module in self._modules.values():
                for key, value in plain_attributes(module).items():
                    if type(value) in (list, dict) or any(id(leaf) in stand_ins for leaf in pytree.tree_leaves(value)):
                        vars(module)[key] = pytree.tree_map(lambda leaf: stand_ins.get(id(leaf), leaf), value)
            yield
        finally:
            for table, contents in saved:
                for key in table.keys() - contents.keys():
                    del table[key]
                table.update(contents)

    def _keep_assignments(self, before: Mapping[str, Any], watcher: Watcher, earlier: Collection[str]) -> list[str]:
        """Turns `self.state = new` into a write. Returns the other assignments, and refuses one that is made again."""
        buffers = {dotted(path, key) for path, module in self._modules.items() for key in module._buffers}
        writes: list[tuple[Tensor, Tensor]] = []
        others = []
        for name, new in self._state().items():
            old: Any = before.get(name)
            if new is old or not isinstance(new, Tensor | int | float):
                continue
            is_state = isinstance(old, Tensor) and (name in buffers or id(old) in watcher.operands)
            if is_state and name not in earlier and isinstance(new, Tensor) and _are_alike(old, new):
                writes.append((old, new.detach().clone()))
            elif isinstance(new, Tensor) or type(old) is not type(new) or old != new:
                if (is_state or name in earlier) and (is_state or not isinstance(new, Tensor)):
                    raise origins.error_at(
                        "",
                        f"forward() carries {name} from one call to the next, and a graph can do that only with a "
                        "tensor that exists from the start and keeps its type and sizes; register such a buffer",
                    )
                if not _is_attribute(old):
                    others.append(name)
        for old, new in writes:
            old.detach().copy_(new)
        return others


def _are_alike(old: Tensor, new: Tensor) -> bool:
    def sizes(tensor: Tensor) -> list[Any]:
        return [size.node.expr if isinstance(size, torch.SymInt) else sympy.Integer(size) for size in tensor.shape]

    return bool(new.dtype == old.dtype and sizes(new) == sizes(old))
