"""One parameter's gradient for each unit, in a form that gives its norm and a weighted sum cheaply."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import torch
from torch import Tensor

from leakgauge.pipeline.steps.groups import Groups

# A vocabulary's gradient is added this many rows at a time, so that its temporaries stay small.
BLOCK_ROWS = 4096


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
        """‖Σᵢ LᵢᵀRᵢ‖² = Σᵢⱼ Σ (LᵢLⱼᵀ) ∘ (RᵢRⱼᵀ) (Li et al. 2021). i ≠ j is a tied weight's cross term."""
        norms = []
        by_term = (zip(self.units.pad(t.left), self.units.pad(t.right), strict=True) for t in self.terms)
        for bucket in zip(*by_term, strict=True):
            pairs = combinations_with_replacement(bucket, 2)
            parts = [(1 if i is j else 2) * _inner_product_bound(*i, *j) for i, j in pairs]
            norms.append(torch.stack(parts).sum(0))
        return torch.cat(norms)

    def add_to(self, total: Tensor, weights: Tensor) -> None:
        """One product a term for the whole piece: the book-keeping of Bu et al. 2023."""
        by_token = weights[self.units.owner, None]
        for term in self.terms:
            left, right = term.left, term.right
            if term.is_lookup:
                total.index_add_(0, left, right * by_token)
                continue
            if left.shape[1] < right.shape[1]:
                left = (left * by_token).to(left.dtype)
            else:
                right = (right * by_token).to(right.dtype)
            for rows, columns in zip(total.split(BLOCK_ROWS), left.split(BLOCK_ROWS, 1), strict=True):
                if rows.dtype == right.dtype:
                    rows.addmm_(columns.T, right)
                else:
                    rows += columns.T @ right


def cheaper_form(terms: Sequence[Outer], units: Groups) -> Ghost | Explicit:
    """Gram matrices take 2T² numbers a unit and the gradient itself rows × columns: take the smaller."""
    size = terms[0].left.shape[-1] * terms[0].right.shape[-1]
    if any(term.is_lookup for term in terms) or 2 * units.longest**2 < size:
        return Ghost(terms, units)
    each = [
        torch.cat(
            [a.mT @ b for a, b in zip(units.pad(term.left), units.pad(term.right), strict=True)]
        ).float()
        for term in terms
    ]
    return Explicit(sum(each[1:], each[0]))


def _inner_product_bound(left_i: Tensor, right_i: Tensor, left_j: Tensor, right_j: Tensor) -> Tensor:
    """⟨LᵢᵀRᵢ, LⱼᵀRⱼ⟩ for each unit of a bucket, plus the most that rounding the Gram matrices took away.

    Without that, a sum whose terms nearly cancel could come out too small in bf16, and the unit would be
    clipped too little.
    """
    products = _gram(left_i, left_j).float() * _gram(right_i, right_j).float()
    return products.sum((1, 2)) + torch.finfo(right_i.dtype).eps * products.abs().sum((1, 2))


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
