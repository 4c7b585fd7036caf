"""Drives a session from a PyTorch module, which it exports again whenever the graph no longer says what that does."""

import gc
from collections.abc import Hashable, Iterator
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from .._driver import Driver, Method, Result, shared, spelled
from .._export import Loss
from .._native import Error, Graph, Session
from .calls import ARRAYS, Call, modes_of, modules_of, roots_of
from .capture import GRAPH_NAME, Capture, capture_of, explained, float_type_of
from .lending import Loan, tensor_of
from .optimizers import Follower
from .program import free_axes_of
from .sizes import Axis
from .snapshot import Snapshot
from .tensors import ModelTensors, is_supported, plain_attributes

# Of PyTorch's own layers, the attributes that people change in training.
_ADJUSTABLE = ("p", "dropout", "momentum", "label_smoothing")
_MOST_KNOWN_BATCHES = 4096


def _flatten(members: Any, key: list[Hashable], arrays: list[Any]) -> None:
    """Collects the arrays in the order of `Call.arrays`, and a key that tells all else about the members."""
    for member in members:
        if isinstance(member, ARRAYS):
            key += member.dtype, member.shape
            arrays.append(member)
        elif isinstance(member, dict):
            key.append(tuple(member))
            _flatten(member.values(), key, arrays)
        elif isinstance(member, tuple | list):
            key.append(len(member))
            _flatten(member, key, arrays)
        else:
            key.append(repr(member))


def _settings_of(module: nn.Module) -> Iterator[tuple[dict[str, Any], str]]:
    if isinstance(module, torch.jit.ScriptModule):
        return
    is_users = not type(module).__module__.startswith("torch.nn.")
    for key, value in plain_attributes(module).items():
        if key in _ADJUSTABLE or is_users and isinstance(value, int | float | str | Tensor | None):
            yield vars(module), key
    yield from ((table, key) for table in (module._modules, module._parameters, module._buffers) for key in table)


def _script_settings_of(module: nn.Module) -> list[object]:
    """These are not in a dict that a snapshot could watch."""
    attributes = plain_attributes(module).items()
    return [value for key, value in attributes if key != "training" and isinstance(value, int | float | str)]


class ModuleDriver(Driver):
    # The graph depends on the batches that have come so far.
    checks_graph = False

    def __init__(self, model: nn.Module, optimizer: Any, loss: Loss | None, options: dict[str, Any]) -> None:
        if not isinstance(model, nn.Module):
            raise TypeError(f"the model must be a torch.nn.Module or a path, but it is a {type(model).__name__}")
        if sources := options.keys() & {"params", "buffers", "init", "fork"}:
            raise TypeError(f"a module brings its own tensors, so it takes no {min(sources)}; use load_state_dict")
        # What `torch.compile` wraps.
        self._model: nn.Module = getattr(model, "_orig_mod", model)
        self._loss, self._roots = loss, roots_of(self._model, loss)
        self._is_script = isinstance(self._model, torch.jit.ScriptModule)
        self._tensors = ModelTensors(self._roots)
        held = {name: tensor for name, tensor in self._tensors.by_name.items() if is_supported(tensor)}
        self._follower = Follower(optimizer) if isinstance(optimizer, torch.optim.Optimizer) else None
        settings = self._follower.options(self._tensors) if self._follower else spelled({"optimizer": optimizer})
        if twice := {name for name, _ in settings} & {name for name, _ in spelled(options)} - {"freeze"}:
            raise TypeError(f"the optimizer sets {', '.join(sorted(twice))} already")
        settings += spelled({"tie": {alias: name for alias, name in self._tensors.ties.items() if name in held}})
        settings += spelled(options)
        arrays: tuple[dict[str, Any], dict[str, Any]] = ({}, {})
        for name, tensor in held.items():
            arrays[name not in self._tensors.parameters][name] = shared(tensor)
        super().__init__(Session(Graph.parse("graph():\n  return ()", GRAPH_NAME), settings, *arrays))
        self._loan = Loan(self.session, self.lock, held, lends=not self._is_script)

        self._capture: Capture | None = None
        self._text = ""
        self._names: list[str] = []
        self._known: set[Hashable] = set()
        self._first_shapes: list[tuple[int, ...]] = []
        self._free: set[Axis] = set()
        self._modes: list[bool] = []
        self._description: object = None
        self._for_steps = self._for_evaluation = Snapshot(())

    def run(self, method: Method[Result], batch: tuple[Any, ...], named: dict[str, Any]) -> Result:
        session, loan, is_step = self.session, self._loan, method is Session.step
        key: list[Hashable] = []
        arrays: list[Any] = []
        _flatten((*batch, dict(sorted(named.items()))) if named else batch, key, arrays)
        form = *key, len(batch)
        if loan.home or not (self._for_steps if is_step else self._for_evaluation).holds():
            self._look_at_model(is_step)
        if form not in self._known:
            self._trace_for(Call(self._model, batch, named, self._loss is not None))
            self._known.add(form)
        if self._follower:
            self._follower.follow(session)
        capsules = [shared(array) for array in arrays]
        if loan.home:
            loan.take()
            if is_step:
                loan.fall_behind()
        try:
            return method(session, self._names, capsules)
        except Error as error:
            raise Error(explained(error, self._text)) from None
        finally:
            if loan.home:
                loan.refresh()

    def _look_at_model(self, is_step: bool) -> None:
        """Drops the graph if the model has changed in more than its tensors' elements."""
        modules = modules_of(self._roots)
        entries = [entry for module in modules for entry in _settings_of(module)]
        if not self._for_evaluation.holds() or self._description is None or self._has_other_tensors():
            self._adopt_tensors()
        description = (
            [id(module) for module in modules],
            [table[key] for table, key in entries if not isinstance(table[key], Tensor | nn.Module)],
            [tensor.requires_grad for tensor in self._loan.tensors.values()],
            [_script_settings_of(module) for module in modules if isinstance(module, torch.jit.ScriptModule)],
        )
        modes = modes_of(modules)
        if description != self._description or is_step and modes != self._modes:
            self._capture, self._description, self._modes = None, description, modes
            self._known.clear()
        self._for_evaluation = Snapshot(entries)
        if modes == self._modes and not self._is_script:
            self._for_steps = Snapshot(entries + [(vars(module), "training") for module in modules])
        else:
            self._for_steps = Snapshot.failing()

    def _has_other_tensors(self) -> bool:
        return any(self._tensors.name_of(self._loan.tensors[name]) != name for name in self._loan.home)

    def _adopt_tensors(self) -> None:
        """A tensor that has been assigned takes the place of the old one."""
        self._loan.recall_all()
        tensors, old = ModelTensors(self._roots), self._loan.tensors
        registered = tensors.in_files | self._tensors.parameters
        for name in registered | old.keys() & tensors.by_name.keys():
            before, now = old.get(name), tensors.by_name.get(name)
            if before is not None and now is not None and (before.dtype, before.shape) == (now.dtype, now.shape):
                old[name] = now
            elif name in registered:
                raise Error(
                    f"{name} has come, gone or changed its type or sizes; make a new Trainer for the changed model"
                )
        tensors.close([name for name, tensor in old.items() if tensors.by_name.get(name) is tensor])
        if tensors.names != self._tensors.names:
            self._description = None
        self._tensors = tensors

    def _trace_for(self, call: Call) -> None:
        examples = call.examples(float_type_of(self._model))
        shapes = [tuple(example.shape) for example in examples.values()]
        if len(self._known) >= _MOST_KNOWN_BATCHES:
            self._known.clear()
        if self._capture and self._capture.takes(call) and self._capture.covers(shapes):
            return
        self._loan.recall_all()
        self._known.clear()
        capture, self._capture = self._capture, None
        if not capture or not capture.takes(call):
            capture = capture_of(self._model, self._loss, call, self._tensors, self._modes)
        if [len(shape) for shape in shapes] != [len(shape) for shape in self._first_shapes]:
            self._first_shapes, self._free = shapes, free_axes_of(shapes, [0])
        for index, (first, shape) in enumerate(zip(self._first_shapes, shapes, strict=True)):
            self._free |= {(index, axis) for axis, size in enumerate(shape) if size != first[axis]}
        capture.cover(shapes, self._free)
        self._text, self._names = capture.text(), [value.name for value in capture.inputs]
        self.session.set_graph(Graph.parse(self._text, GRAPH_NAME))
        self._capture = capture
        # The traces are garbage that refers to the weights' memory, which would keep those from being lent.
        gc.collect()

    def result(self, array: NDArray[Any]) -> Tensor:
        return tensor_of(array)

    def take_weights(self) -> None:
        if self._session is not None:
            self._look_at_model(is_step=False)
            self._loan.take()

    def return_weights(self, everything: bool) -> None:
        if everything:
            self._loan.recall_all()
        else:
            self._loan.fall_behind()
            self._loan.refresh()

    def set_learning_rate(self, rate: float) -> None:
        if self._follower:
            self._follower.set_rate(rate)
        else:
            super().set_learning_rate(rate)

    def close(self) -> None:
        with self.lock:
            super().close()
            self._loan.end()
