"""What a trainer trains: a session, and the way from Python's arguments to its batches."""

import atexit
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ._export import Exported, PathLike
from ._native import Error, Graph, Session

Options = list[tuple[str, str]]
Result = TypeVar("Result")
Method = Callable[[Session, list[str], list[Any]], Result]


def spelled(options: Mapping[str, object]) -> Options:
    """`weight_decay=0.1` as the option `weight-decay`. A list or a dict repeats its option; a tuple is one value."""

    def texts(value: object) -> Iterator[str]:
        if isinstance(value, Mapping):
            yield from (f"{key}={text}" for key, member in value.items() for text in texts(member))
        elif isinstance(value, list):
            yield from (text for member in value for text in texts(member))
        elif isinstance(value, tuple):
            yield ",".join(texts(list(value)))
        elif value is not None:
            yield str(value).lower() if isinstance(value, bool) else str(value)

    return [(name.replace("_", "-"), text) for name, value in options.items() for text in texts(value)]


def shared(array: Any) -> Any:
    """A PyTorch tensor as a DLPack capsule, since its `__dlpack__` takes microseconds. Anything else as it is."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(array, torch.Tensor):
        return array
    if not array.is_cpu or array.is_neg() or not array.is_contiguous():
        if array.layout != torch.strided or array.is_meta:
            return array
        array = array.cpu().resolve_neg().contiguous()
    return torch.utils.dlpack.to_dlpack(array)


def widened(array: NDArray[Any]) -> NDArray[Any]:
    """bfloat16, which a session gives as uint16, as float32."""
    return np.asarray(array.astype(np.uint32) << 16).view(np.float32) if array.dtype == np.uint16 else array


class Driver:
    """Drives a graph. Its methods are called with `lock` held."""

    checks_graph = True

    def __init__(self, session: Session) -> None:
        self.lock = threading.RLock()
        self._session: Session | None = session
        with _admission:
            _living.add(self)

    @property
    def session(self) -> Session:
        if self._session is None:
            raise Error("this trainer has been closed")
        return self._session

    def run(self, method: Method[Result], batch: tuple[Any, ...], named: dict[str, Any]) -> Result:
        session = self.session
        if not named:
            return method(session, [], [shared(array) for array in batch])
        names = session.input_names()[: len(batch)] if batch else []
        if len(names) < len(batch):
            raise TypeError(f"the graph takes {len(names)} arrays, but {len(batch)} are given by position")
        return method(session, [*names, *named], [shared(array) for array in (*batch, *named.values())])

    def result(self, array: NDArray[Any]) -> Any:
        return widened(array)

    def take_weights(self) -> None:
        """Makes the session's tensors those that count."""

    def return_weights(self, everything: bool) -> None:
        """Updates the copies that would otherwise be seen to be stale, or all."""

    def set_learning_rate(self, rate: float) -> None:
        self.session.set_learning_rate(rate)

    def close(self) -> None:
        with self.lock:
            if self._session is not None:
                self.return_weights(everything=True)
            self._session = None


def graph_driver(path: PathLike | Exported, options: dict[str, Any]) -> Driver:
    arrays = [
        {name: shared(array) for name, array in options.pop(kind).items()}
        if isinstance(options.get(kind), Mapping)
        else {}
        for kind in ("params", "buffers")
    ]
    files = []
    if isinstance(path, Exported) or Path(path).is_dir():
        exported = path if isinstance(path, Exported) else Exported.within(path)
        path, files = exported.graph, spelled({"params": exported.params, "buffers": exported.buffers})
    return Driver(Session(Graph.load(os.fspath(path)), files + spelled(options), *arrays))


_living: weakref.WeakSet[Driver] = weakref.WeakSet()
_admission = threading.RLock()
_paused = threading.local()


def _pause() -> list[Driver]:
    """Waits for the calls that other threads are in, and keeps them from making more."""
    _admission.acquire()
    _paused.locks = [_admission]
    drivers = list(_living)
    for driver in drivers:
        driver.lock.acquire()
        _paused.locks.append(driver.lock)
    return drivers


def _before_fork() -> None:
    # The child cannot ask a session for them.
    for driver in _pause():
        driver.return_weights(everything=True)


def _after_fork() -> None:
    for lock in vars(_paused).pop("locks", []):
        lock.release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
# A daemon thread must not be in the library when the process destroys that.
atexit.register(_pause)
