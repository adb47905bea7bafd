"""One parameter's gradient for each unit, in a form that gives its norm and a weighted sum cheaply."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import torch
from torch import Tensor

from leakgauge.pipeline.steps.packing import Groups


@dataclass(frozen=True)
class Outer:
    """The sum over a unit's tokens of left[t] ⊗ right[t].

    `right` is [tokens, columns]. `left` is [tokens, rows], or [tokens] of indices for one-hot rows.
    """

    left: Tensor
    right: Tensor

    @property
    def is_lookup(self) -> bool:
        return self.left.ndim == 1


@dataclass(frozen=True)
class Explicit:
    """Each unit's gradient itself, as [units, *parameter's shape]."""

    gradients: Tensor

    def squared_norms(self) -> Tensor:
        return self.gradients.flatten(1).square().sum(1)

    def add_to(self, total: Tensor, weights: Tensor) -> None:
        total.view(-1).addmv_(self.gradients.flatten(1).T, weights)


@dataclass(frozen=True)
class Ghost:
    """A sum of outer products that is never formed for a single unit. A tied weight has several terms."""

    terms: Sequence[Outer]
    units: Groups

    def squared_norms(self) -> Tensor:
        """‖Σᵢ LᵢᵀRᵢ‖² = Σᵢⱼ Σ (LᵢLⱼᵀ) ∘ (RᵢRⱼᵀ) (Li et al. 2021; i ≠ j is the cross term of tied weights).

        The most that rounding the two Gram matrices can take away is added back. Without it, a sum whose
        terms nearly cancel could come out too small in bf16, and the unit would be clipped too little.
        """
        padded = [(self.units.pad(term.left), self.units.pad(term.right)) for term in self.terms]
        total = torch.zeros(self.units.count, device=self.units.lengths.device)
        for first, second in combinations_with_replacement(padded, 2):
            lefts, rights = _gram(first[0], second[0]), _gram(first[1], second[1])
            products = lefts.float() * rights.float()
            rounding = torch.finfo(rights.dtype).eps * products.abs().sum((1, 2))
            total += (1 if first is second else 2) * (products.sum((1, 2)) + rounding)
        return total

    def add_to(self, total: Tensor, weights: Tensor) -> None:
        """One product a term for the whole piece: the book-keeping of Bu et al. 2023."""
        by_token = weights[self.units.owner, None]
        for term in self.terms:
            left, right = term.left, term.right
            if term.is_lookup:
                total.index_add_(0, left, right * by_token)
            elif left.shape[1] < right.shape[1]:
                total += (left * by_token).to(left.dtype).T @ right
            else:
                total += left.T @ (right * by_token).to(right.dtype)


def cheaper_form(terms: Sequence[Outer], units: Groups) -> Ghost | Explicit:
    """Gram matrices take 2T² numbers a unit and the gradient itself rows × columns: take the smaller."""
    size = terms[0].left.shape[-1] * terms[0].right.shape[-1]
    if any(term.is_lookup for term in terms) or 2 * units.longest**2 < size:
        return Ghost(terms, units)
    each = [(units.pad(term.left).mT @ units.pad(term.right)).float() for term in terms]
    return Explicit(sum(each[1:], each[0]))


def _gram(a: Tensor, b: Tensor) -> Tensor:
    """[units, s, t] inner products of token s in `a` with token t in `b`. Either may hold indices."""
    match a.ndim, b.ndim:
        case 2, 2:
            return a[:, :, None] == b[:, None, :]
        case 3, 2:
            return a.gather(2, b[:, None, :].expand(-1, a.shape[1], -1))
        case 2, 3:
            return _gram(b, a).mT
    return a @ b.mT
