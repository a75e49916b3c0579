"""Muon (Jordan et al. 2024): momentum whose update to each weight matrix is made orthogonal first."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


class Muon(torch.optim.Optimizer):
    """For convolutions' weights. PyTorch's own Muon takes matrices only, in bfloat16, which most CPUs lack."""

    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float, bfloat16: bool) -> None:
        super().__init__(weights, dict(lr=lr, weight_decay=weight_decay, momentum=0.9))
        self.precision = torch.bfloat16 if bfloat16 else torch.float32

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if not self.state[weight]:
                    self.state[weight]["average"] = torch.zeros_like(weight)
                average = self.state[weight]["average"].lerp_(weight.grad, 1 - group["momentum"])
                ahead = weight.grad.lerp(average, group["momentum"]).movedim(1, -1)  # channels last, as stored
                update = orthogonalise(ahead.flatten(1).to(self.precision)).view(ahead.shape).movedim(-1, 1)
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=group["lr"])


def orthogonalise(matrix: Tensor, rounds: int = 4) -> Tensor:
    """Push a wide matrix's singular values towards 1 by Newton-Schulz rounds: a rough U·Vᵀ, without an SVD."""
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(rounds):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix
