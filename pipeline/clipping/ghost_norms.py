"""One parameter's gradient for each unit, in a form that gives its norm and a weighted sum cheaply."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations_with_replacement
from typing import Any

import torch
from torch import Tensor

from leakgauge.pipeline.clipping.groups import Groups, Layout, joined, padded_width
from leakgauge.runtime import hardware

# On a CPU, a vocabulary's gradient is added this many rows at a time, so that its temporaries stay small.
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
    """Some units' gradients themselves, as [units, *parameter's shape]."""

    gradients: Tensor

    def squared_norms(self) -> Tensor:
        return torch.linalg.vecdot(flat := self.gradients.flatten(1), flat)

    def add_to(self, total: Tensor, weights: Tensor, exact: bool) -> None:
        total.view(-1).addmv_(self.gradients.flatten(1).T, weights)


def is_long(tokens: int, size: int) -> bool:
    """Gram matrices take 2T² numbers a unit, and the gradient itself its `size`. Each unit gets the smaller
    form by its own length: the two round differently, so a neighbour must not decide."""
    return 2 * padded_width(tokens) ** 2 >= size


class OuterProducts:
    """A matrix's gradient for each unit, as a sum of outer products. A tied weight has several terms.

    The units must come longest first.
    """

    def __init__(self, terms: Sequence[Outer], units: Groups) -> None:
        size = terms[0].left.shape[-1] * terms[0].right.shape[-1]
        lookup = any(term.is_lookup for term in terms)
        self.terms, self.units = terms, units
        self.long_units = 0 if lookup else sum(is_long(length, size) for length in units.lengths)
        self.short = range(self.long_units, len(units.lengths))

    @cached_property
    def explicit(self) -> Explicit:
        """Of the long units."""
        grids = self._grids(self.units.layout(range(self.long_units)))
        sums = [reduce(torch.add, ((left.mT @ right).float() for left, right in grid)) for grid in grids]
        return Explicit(joined(sums))

    def squared_norms(self) -> Tensor:
        """The ghost norm (Li et al. 2021) is ‖Σᵢ LᵢᵀRᵢ‖² = Σᵢⱼ Σ (LᵢLⱼᵀ) ∘ (RᵢRⱼᵀ).

        It is added up in fp64, where the order, which follows a unit's place, makes no difference.
        """
        norms = self.units.owner.new_zeros(len(self.units.lengths), dtype=torch.float64)
        if self.long_units:
            norms[: self.long_units] = self.explicit.squared_norms()
        if self.short:
            layout = self.units.layout(self.short, share_rows=True)
            for grid, owners, apart in zip(self._grids(layout), layout.owners, layout.apart, strict=True):
                for i, j in combinations_with_replacement(grid, 2):
                    bounds = _inner_product_bounds(*i, *j).masked_fill_(apart, 0).sum(2, dtype=norms.dtype)
                    norms.index_add_(0, owners.flatten(), bounds.flatten(), alpha=1 if i is j else 2)
        return norms

    def add_to(self, total: Tensor, weights: Tensor, exact: bool) -> None:
        """One product a term for all the short units: the book-keeping of Bu et al. 2023.

        Unless it must be `exact`, the long units join it. The weights must be exact in the terms' precision.
        """
        first = self.units.starts[self.long_units] if exact else 0
        if first:
            self.explicit.add_to(total, weights[: self.long_units], exact)
        if first == self.units.starts[-1]:
            return
        by_token = weights[self.units.owner[first:], None]
        for term in self.terms:
            left, right = term.left[first:], term.right[first:]
            if term.is_lookup:
                total.index_add_(0, left, right * by_token)
            elif left.shape[1] < right.shape[1]:
                _add_product(total, left * by_token.to(left.dtype), right, exact)
            else:
                _add_product(total, left, right * by_token.to(right.dtype), exact)

    def _grids(self, layout: Layout) -> Iterator[tuple[tuple[Tensor, Tensor], ...]]:
        """For each grid, each term's padded left and right."""
        padded = (zip(layout.pad(t.left), layout.pad(t.right), strict=True) for t in self.terms)
        return zip(*padded, strict=True)


def _add_product(total: Tensor, left: Tensor, right: Tensor, exact: bool) -> None:
    """total += leftᵀ right. An `exact` product is never rounded to bf16.

    That error grows with the sum and changes with any unit, so in a large batch it exceeds the clip norm.
    """
    blocks = zip(total.split(BLOCK_ROWS), left.split(BLOCK_ROWS, 1), strict=True)
    if total.dtype == right.dtype:
        total.addmm_(left.T, right)
    elif hardware.is_gpu(total.device):
        total += torch.mm(left.T, right, out_dtype=total.dtype)
    elif exact:
        right = right.float()
        with _by_onednn():
            for rows, columns in blocks:
                rows.addmm_(columns.T.float(), right)
    else:
        for rows, columns in blocks:
            rows += columns.T @ right


@contextmanager
def _by_onednn() -> Iterator[None]:
    """For fp32 products whose inputs were bf16, and so lose nothing. It is twice as fast as the default."""
    backend: Any = torch.backends.mkldnn
    usual, backend.matmul.fp32_precision = backend.matmul.fp32_precision, "bf16"
    try:
        yield
    finally:
        backend.matmul.fp32_precision = usual


def _inner_product_bounds(left_i: Tensor, right_i: Tensor, left_j: Tensor, right_j: Tensor) -> Tensor:
    """Each pair of tokens' part of ⟨LᵢᵀRᵢ, LⱼᵀRⱼ⟩, plus the most that rounding the Gram matrices took away.

    Without that, a sum whose terms nearly cancel could come out too small in bf16, and the unit would be
    clipped too little.
    """
    products = _gram(right_i, right_j).float().mul_(_gram(left_i, left_j))
    return products.add_(products.abs(), alpha=torch.finfo(right_i.dtype).eps)


def _gram(a: Tensor, b: Tensor) -> Tensor:
    """[rows, s, t] inner products of token s in `a` with token t in `b`. Either may hold indices."""
    match a.ndim, b.ndim:
        case 2, 2:
            return a[:, :, None] == b[:, None, :]
        case 3, 2:
            return a.gather(2, b[:, None, :].expand(-1, a.shape[1], -1))
        case 2, 3:
            return _gram(b, a).mT
    return a @ b.mT
