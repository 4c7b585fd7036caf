"""Operators of mixtures of experts, for which neither Gradus nor PyTorch has a formula."""

from collections.abc import Callable

import torch
from torch import Tensor


def _histc(x: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    if min == max:
        raise NotImplementedError("a histogram over the data's own range")
    x = x.detach().reshape(-1, 1)
    positions = ((x - min) * bins / (max - min)).floor().clamp(max=bins - 1)
    return ((positions == torch.arange(bins, device=x.device)) & (x <= max)).sum(0).to(x.dtype)


def _grouped_mm(rows: Tensor, matrices: Tensor, offs: Tensor) -> Tensor:
    """Every matrix multiplies every row, which keeps the sizes static."""
    if (rows.dim(), matrices.dim()) != (2, 3):
        raise NotImplementedError("groups of anything but rows")
    groups = (torch.arange(rows.size(0), device=rows.device)[:, None] >= offs).sum(1)
    is_chosen = groups[None, :, None] == torch.arange(matrices.size(0), device=rows.device)[:, None, None]
    return torch.where(is_chosen, rows @ matrices, 0).sum(0)


FORMULAS: dict[str, Callable[..., Tensor]] = {
    "aten::histc": _histc,
    "aten::_grouped_mm": _grouped_mm,
    "transformers::grouped_mm_fallback": _grouped_mm,
}
