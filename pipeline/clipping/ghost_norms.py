"""One parameter's gradient for each unit, in a form that gives its norm and a weighted sum cheaply."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from itertools import combinations_with_replacement, islice, takewhile
from typing import Any

import torch
from torch import Tensor

from leakgauge.pipeline.clipping.groups import Groups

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

    def add_to(self, total: Tensor, weights: Tensor, exact: bool) -> None:
        total.view(-1).addmv_(self.gradients.flatten(1).T, weights)


class OuterProducts:
    """A matrix's gradient for each unit, as a sum of outer products. A tied weight has several terms.

    Gram matrices take 2T² numbers a unit, and the gradient itself rows × columns. Each unit gets the smaller
    form by its own length: the two round differently, so a neighbour must not decide.
    """

    def __init__(self, terms: Sequence[Outer], units: Groups) -> None:
        size = terms[0].left.shape[-1] * terms[0].right.shape[-1]
        lookup = any(term.is_lookup for term in terms)
        long = list(takewhile(lambda bucket: not lookup and 2 * bucket.width**2 >= size, units.buckets))
        self.terms, self.units = terms, units
        self.long_units, self.long_tokens = sum(b.count for b in long), sum(b.tokens for b in long)
        self.explicit = [
            Explicit(reduce(torch.add, ((left.mT @ right).float() for left, right in bucket)))
            for bucket in islice(self._buckets(), len(long))
        ]

    def squared_norms(self) -> Tensor:
        """The ghost norm (Li et al. 2021) is ‖Σᵢ LᵢᵀRᵢ‖² = Σᵢⱼ Σ (LᵢLⱼᵀ) ∘ (RᵢRⱼᵀ)."""
        norms = [each.squared_norms() for each in self.explicit]
        for bucket in islice(self._buckets(), len(self.explicit), None):
            pairs = combinations_with_replacement(bucket, 2)
            parts = [(1 if i is j else 2) * _inner_product_bound(*i, *j) for i, j in pairs]
            norms.append(torch.stack(parts).sum(0))
        return torch.cat(norms)

    def add_to(self, total: Tensor, weights: Tensor, exact: bool) -> None:
        """One product a term for all the short units: the book-keeping of Bu et al. 2023."""
        shares = weights[: self.long_units].split([len(each.gradients) for each in self.explicit])
        for each, share in zip(self.explicit, shares, strict=False):
            each.add_to(total, share, exact)
        by_token = weights[self.units.owner[self.long_tokens :], None]
        for term in self.terms if len(by_token) else ():
            left, right = term.left[self.long_tokens :], term.right[self.long_tokens :]
            if term.is_lookup:
                total.index_add_(0, left, right * by_token)
                continue
            if left.shape[1] < right.shape[1]:
                left = (left * by_token).to(left.dtype)
            else:
                right = (right * by_token).to(right.dtype)
            _add_product(total, left, right, exact)

    def _buckets(self) -> Iterator[tuple[tuple[Tensor, Tensor], ...]]:
        """For each bucket, each term's padded left and right."""
        padded = (zip(self.units.pad(t.left), self.units.pad(t.right), strict=True) for t in self.terms)
        return zip(*padded, strict=True)


def _add_product(total: Tensor, left: Tensor, right: Tensor, exact: bool) -> None:
    """total += leftᵀ right. An `exact` product is never rounded to bf16.

    That error grows with the sum and changes with any unit, so in a large batch it exceeds the clip norm.
    """
    blocks = zip(total.split(BLOCK_ROWS), left.split(BLOCK_ROWS, 1), strict=True)
    if total.dtype == right.dtype:
        for rows, columns in blocks:
            rows.addmm_(columns.T, right)
    elif exact and total.is_cpu:
        right = right.float()
        with _bf16_instructions():
            for rows, columns in blocks:
                rows.addmm_(columns.T.float(), right)
    else:
        for rows, columns in blocks:
            rows += torch.mm(columns.T, right, out_dtype=total.dtype) if exact else columns.T @ right


@contextmanager
def _bf16_instructions() -> Iterator[None]:
    """For fp32 products whose inputs were bf16, and so lose nothing. It doubles their speed."""
    backend: Any = torch.backends.mkldnn
    usual, backend.matmul.fp32_precision = backend.matmul.fp32_precision, "bf16"
    try:
        yield
    finally:
        backend.matmul.fp32_precision = usual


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
