"""Losses that PyTorch's decomposition gets wrong, or computes where its kernel raises an error."""

from typing import Any

import torch
from torch import Tensor
from torch._decomp.decompositions import apply_loss_reduction, binary_cross_entropy

from .table import require, rule


@rule("binary_cross_entropy")
def checked_binary_cross_entropy(x: Tensor, target: Tensor, *options: Any) -> Any:
    for own in (x, target):
        require((own >= 0) & (own <= 1), "binary_cross_entropy needs values from 0 to 1")
    return binary_cross_entropy(x, target, *options)


@rule("multilabel_margin_loss_forward")
def multilabel_margin_loss(x: Tensor, labels: Tensor, reduction: int) -> tuple[Any, None]:
    scores, labels = torch.atleast_1d(x), torch.atleast_1d(labels)
    classes = torch.arange(scores.shape[-1])
    require((labels >= -1) & (labels < scores.shape[-1]), "a label is out of range")
    # A row's labels end at its first -1.
    is_label = (labels < 0).cumsum(-1) == 0
    is_wanted = ((labels.unsqueeze(-1) == classes) & is_label.unsqueeze(-1)).any(-2, keepdim=True)
    margins = 1 - scores.gather(-1, labels.clamp(min=0)).unsqueeze(-1) + scores.unsqueeze(-2)
    counts = is_label.unsqueeze(-1) & ~is_wanted & (margins > 0)
    losses = torch.where(counts, margins, 0.0).sum((-2, -1)) / scores.shape[-1]
    return apply_loss_reduction(losses, reduction), None


@rule("multi_margin_loss")
def multi_margin_loss(
    x: Tensor, labels: Tensor, power: int, margin: float, weights: Tensor | None, reduction: int
) -> Any:
    scores, column = torch.atleast_2d(x), labels.reshape(-1, 1)
    classes = torch.arange(scores.shape[1])
    margins = margin - scores.gather(1, column) + scores
    terms = margins**power if weights is None else margins**power * weights[column]
    # As in the kernel, a margin of NaN adds nothing.
    losses = torch.where((classes != column) & (margins > 0), terms, 0.0).sum(1) / scores.shape[-1]
    return apply_loss_reduction(losses.view(labels.shape), reduction)
