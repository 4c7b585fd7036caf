"""The trainer."""

import os
import weakref
from typing import TYPE_CHECKING, Any, Self

from ._driver import Driver, graph_driver, shared
from ._export import Exported, Loss, PathLike
from ._native import Session

if TYPE_CHECKING:
    import torch


class Trainer:
    """Trains a model with a compiled step: forward pass, gradient and update.

    model: a PyTorch module, which always shows the trained weights; or else what `export` returned, its directory, or
        a graph file, which need no PyTorch.
    optimizer: "sgd", "adam", "adamw" or "adagrad"; or such a `torch.optim` optimizer, with or without a scheduler.
    loss: for a module that does not return its loss: `step(x, y)` then minimizes `loss(model(x), y)`.
    options: those of gradus-train, as in `lr=3e-4, betas=(0.9, 0.95), clip_grad_norm=1, precision="bf16"`. With a graph
        file, `params` and `buffers` are files or dicts of arrays.
    """

    def __init__(
        self,
        model: "torch.nn.Module | Exported | PathLike",
        optimizer: "str | torch.optim.Optimizer | None" = None,
        *,
        loss: Loss | None = None,
        **options: Any,
    ) -> None:
        self._driver: Driver
        if not isinstance(model, str | os.PathLike | Exported):
            from ._torch.driver import ModuleDriver

            self._driver = ModuleDriver(model, optimizer, loss, options)
        elif loss is None and isinstance(optimizer, str | None):
            self._driver = graph_driver(model, options | {"optimizer": optimizer})
        else:
            raise TypeError(
                "a graph has its loss in it and takes an optimizer's name; `loss` and torch.optim need a module"
            )
        weakref.finalize(self, self._driver.close).atexit = False  # type: ignore[misc]

    def step(self, /, *batch: Any, **named: Any) -> float:
        """Trains on one batch, given as the model takes it, and returns the loss from before the update."""
        with self._driver.lock:
            return self._driver.run(Session.step, batch, named)

    def evaluate(self, /, *batch: Any, **named: Any) -> float:
        """The loss in evaluation mode. Changes nothing."""
        with self._driver.lock:
            return self._driver.run(Session.evaluate, batch, named)

    def forward(self, /, *batch: Any, **named: Any) -> list[Any]:
        """All results in evaluation mode, flattened: tensors for a module, and NumPy arrays for a graph."""
        with self._driver.lock:
            return [self._driver.result(array) for array in self._driver.run(Session.forward, batch, named)]

    @property
    def steps(self) -> int:
        """The updates done, taken or skipped."""
        with self._driver.lock:
            return self._driver.session.steps_done()

    @property
    def metrics(self) -> dict[str, float]:
        """The last call's other results of one element, and the last step's `lr`, `loss_scale` and `skipped`."""
        with self._driver.lock:
            return self._driver.session.report()

    def set_learning_rate(self, rate: float) -> None:
        """Replaces the option `lr` from the next step on."""
        with self._driver.lock:
            self._driver.set_learning_rate(rate)

    def names(self) -> list[str]:
        """The names of the parameters and the buffers."""
        with self._driver.lock:
            return self._driver.session.parameter_names() + self._driver.session.buffer_names()

    def read(self, name: str) -> Any:
        """A copy of a parameter or a buffer."""
        with self._driver.lock:
            self._driver.take_weights()
            return self._driver.result(self._driver.session.read(name))

    def write(self, name: str, array: Any) -> None:
        """Replaces the elements of a parameter or a buffer with those of an array of its type and sizes."""
        with self._driver.lock:
            array = shared(array)
            self._driver.take_weights()
            self._driver.session.write(name, array)
            self._driver.return_weights(everything=False)

    def save(self, path: PathLike) -> None:
        """Writes the parameters and buffers as safetensors."""
        with self._driver.lock:
            self._driver.take_weights()
            self._driver.session.save(os.fspath(path))

    def checkpoint(self, directory: PathLike) -> None:
        """Writes the whole state, the optimizer's too, as `last.safetensors` in the directory."""
        with self._driver.lock:
            self._driver.take_weights()
            self._driver.session.checkpoint(os.fspath(directory))

    def resume(self, path: PathLike) -> None:
        """Continues from a checkpoint, or from the last one in a directory, of a trainer with the same options."""
        with self._driver.lock:
            self._driver.take_weights()
            self._driver.session.resume(os.fspath(path), self._driver.checks_graph)
            self._driver.return_weights(everything=False)

    def close(self) -> None:
        """Leaves the weights in the module, and frees the threads and the memory. So does dropping the trainer."""
        self._driver.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
