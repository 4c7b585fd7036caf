"""Keeps a module's tensors and a session's in agreement, without copying them at each step.

While the session has the newer values, a tensor is *lent*: its class is one that sees every use of it, and the first
use fetches the values and restores the class. The next step looks for changes in those that have come back.
"""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import _disable_current_modes

from .._driver import shared
from .._native import Session

# What neither reads nor changes the elements.
_PROPERTIES = "shape ndim dtype device layout requires_grad is_leaf grad is_cpu is_cuda is_meta is_sparse".split()
_METHODS = "size dim numel nelement element_size is_floating_point is_complex __len__".split()
_HARMLESS = {getattr(Tensor, name).__get__ for name in _PROPERTIES} | {getattr(Tensor, name) for name in _METHODS}


class _Lent:
    _loan: tuple["Loan", str]

    @classmethod
    def __torch_function__(cls, func: Any, types: object, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if func in _HARMLESS:
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **kwargs or {})
        _recall(args, kwargs)
        return func(*args, **kwargs or {})

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        _recall(self)
        return self.__deepcopy__(memo)

    def __reduce_ex__(self, protocol: Any) -> Any:
        _recall(self)
        return self.__reduce_ex__(protocol)

    def __repr__(self) -> str:
        _recall(self)
        return repr(self)


class LentParameter(_Lent, nn.Parameter):
    pass


class LentTensor(_Lent, Tensor):
    pass


_LENT_CLASSES: dict[type, type] = {nn.Parameter: LentParameter, Tensor: LentTensor}


def _recall(*trees: object) -> None:
    for leaf in pytree.tree_leaves(trees):
        # Another thread may be recalling it too.
        if isinstance(leaf, _Lent) and (held := vars(leaf).get("_loan")):
            held[0].recall(held[1])


def tensor_of(array: NDArray[Any]) -> Tensor:
    """A session gives bfloat16 as uint16."""
    tensor = torch.from_numpy(array)
    return tensor.view(torch.bfloat16) if tensor.dtype == torch.uint16 else tensor


@contextmanager
def _plainly() -> Iterator[None]:
    """A tensor may be recalled in the midst of anything, such as a trace."""
    with torch._C.DisableTorchFunction(), _disable_current_modes(), torch._C._DisableFuncTorch(), torch.no_grad():
        yield


def _have_same_bits(a: Tensor, b: Tensor) -> bool:
    bits = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[a.element_size()]
    return bool(a.dtype == b.dtype and torch.equal(a.view(bits), b.cpu().view(bits)))


def _has_alias(tensor: Tensor, users: Mapping[int, int]) -> bool:
    """Whether a tensor that is not lent, such as one in a `state_dict` that was kept, shows the same memory.

    `users` counts the lent tensors of each storage."""
    storage = tensor.untyped_storage()
    own = 1 + users[storage._cdata] + (tensor._base is not None)
    return bool(torch._C._storage_Use_Count(storage._cdata) > own or storage.is_shared() and tensor.is_cpu)


class Loan:
    def __init__(self, session: Session, lock: threading.RLock, tensors: Mapping[str, Tensor], lends: bool) -> None:
        """Unless it `lends`, all tensors are treated as those with an alias are: copied after every step."""
        self._session, self._lock, self._lends = session, lock, lends
        self.tensors = dict(tensors)
        # The tensors that the user can see and change without our knowing.
        self.home = set(tensors)
        self._is_behind = False

    def take(self) -> None:
        """Gives the session what the user has changed, and lends whatever can be lent."""
        self.refresh()
        with _plainly():
            users = Counter(tensor.untyped_storage()._cdata for tensor in self.tensors.values())
            for name in list(self.home):
                tensor = self.tensors[name]
                if isinstance(tensor, _Lent):
                    _recall(tensor)
                if not _have_same_bits(tensor_of(self._session.read(name)), tensor):
                    self._session.write(name, shared(tensor))
                if self._lends and type(tensor) in _LENT_CLASSES and not _has_alias(tensor, users):
                    tensor._loan = self, name
                    tensor.__class__ = _LENT_CLASSES[type(tensor)]
                    self.home.discard(name)

    def fall_behind(self) -> None:
        """To be called before the session changes its tensors, so that an interrupt cannot pass for the user's edit."""
        self._is_behind = bool(self.home)

    def refresh(self) -> None:
        if self._is_behind:
            for name in self.home:
                self._fetch(name)
            self._is_behind = False

    def recall(self, name: str) -> None:
        with self._lock:
            tensor = self.tensors[name]
            if isinstance(tensor, _Lent) and tensor._loan[0] is self:
                self._fetch(name)
                self.home.add(name)
                tensor.__class__ = nn.Parameter if isinstance(tensor, nn.Parameter) else Tensor
                del tensor._loan

    def recall_all(self) -> None:
        self.refresh()
        for name in self.tensors:
            self.recall(name)

    def end(self) -> None:
        self.tensors.clear()
        self.home.clear()
        vars(self).pop("_session", None)

    def _fetch(self, name: str) -> None:
        with _plainly():
            tensor, values = self.tensors[name], tensor_of(self._session.read(name))
            # One that repeats its elements cannot be written, and no graph has changed it.
            if 0 not in tensor.stride() or not _have_same_bits(values, tensor):
                tensor.copy_(values)
