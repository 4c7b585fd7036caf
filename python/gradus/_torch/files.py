"""Writes a model's graph, parameters and buffers."""

import os
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .._driver import shared
from .._export import Exported, ExportError, Loss, PathLike
from .._native import Error, Graph, write_tensors
from .calls import Call, roots_of
from .capture import GRAPH_NAME, capture_of, explained
from .tensors import ModelTensors


def _load(path: PathLike) -> nn.Module:
    """PyTorch reads the archive's operator version, and upgrades old operators as it loads them."""
    with open(path, "rb") as file:
        try:
            return torch.jit.load(file, map_location="cpu")
        except RuntimeError as error:
            raise ExportError(
                f"{os.fspath(path)} is no archive of torch.jit.save that this PyTorch reads; for a state_dict or a "
                f"pickled model, pass the module itself ({str(error).strip().splitlines()[0]})"
            ) from error


def _call_of(model: nn.Module, example: Any, kwargs: Mapping[str, Any], loss: Loss | None) -> Call | None:
    if example is None and not kwargs and loss is None and isinstance(model, torch.jit.ScriptModule):
        return None
    if isinstance(example, Mapping):
        return Call(model, (), {**example, **kwargs}, loss is not None)
    args = example if isinstance(example, tuple | list) else () if example is None else (example,)
    return Call(model, args, kwargs, loss is not None)


def _check(text: str, has_sizes: bool) -> None:
    """What Gradus would refuse at the first step is refused now, at the user's line."""
    try:
        graph = Graph.parse(text, GRAPH_NAME)
        if has_sizes:
            graph.run_passes(["specialize"], [("set", "training=true")] * ('[name="training"]' in text))
    except Error as error:
        raise ExportError(explained(error, text)) from None


def _write(text: str, tensors: ModelTensors, directory: Path) -> Exported:
    """The files are made beside the directory's, and take their places only when all are whole."""
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export-", dir=directory) as scratch:
        new = Exported.within(scratch)
        for path, is_trained in ((new.params, True), (new.buffers, False)):
            names = {name for name in tensors.in_files if tensors.is_trained(name) == is_trained}
            ties = {alias: name for alias, name in tensors.ties.items() if name in names}
            write_tensors(str(path), {name: shared(tensors.by_name[name]) for name in names}, ties)
        with open(new.graph, "w", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        exported = Exported.within(directory)
        # With the graph gone first and back last, a crash in between cannot leave a mixture that runs.
        exported.graph.unlink(missing_ok=True)
        for source, target in zip(new[::-1], exported[::-1], strict=True):
            source.replace(target)
    return exported


def export_model(
    model: Any, example: Any, directory: Path, kwargs: Mapping[str, Any], loss: Loss | None, axes: Collection[int]
) -> Exported:
    if isinstance(model, str | os.PathLike):
        model = _load(model)
    if not isinstance(model, nn.Module):
        raise TypeError(f"the model must be a torch.nn.Module or an archive's path, but it is a {type(model).__name__}")
    model = getattr(model, "_orig_mod", model)
    call, tensors = _call_of(model, example, kwargs, loss), ModelTensors(roots_of(model, loss))
    capture = capture_of(model, loss, call, tensors)
    capture.cover_widely(axes)
    text = capture.text()
    _check(text, has_sizes=call is not None)
    return _write(text, tensors, directory)
