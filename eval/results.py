"""The schema of results.json. It holds aggregates alone: no text, name, subject or per-record score."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import BaseModel


class Estimate(BaseModel):
    """A value and its 95% interval, from `n` trials. All three are None where it is undefined."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    n: int = 0

    def above(self, level: float) -> bool:
        """Whether the whole interval is."""
        return self.low is not None and self.low > level


class Privacy(BaseModel):
    epsilon: float
    delta: float
    unit: str
    units: int
    sample_rate: float
    steps: int
    noise_multiplier: float
    clip_norm: float
    sampling: str
    accountant: str


class Roc(BaseModel):
    fpr: list[float]
    tpr: list[float]


class Membership(BaseModel):
    auc: Estimate
    tpr_at_1pct_fpr: Estimate
    auc_scrubbed: Estimate
    roc: Roc


class Extraction(BaseModel):
    precision: Estimate
    recall: Estimate


class Inference(BaseModel):
    accuracy: Estimate
    control: Estimate
    excess: Estimate


class Reconstruction(Inference):
    tab: Estimate
    tab_control: Estimate
    among_candidates: Estimate
    with_base_hits: Estimate


class DefenceResults(BaseModel):
    perplexity: Estimate
    membership: Membership
    inference: Inference
    reconstruction: Reconstruction
    extraction: Extraction
    privacy: Privacy | None
    weights_sha256: str


class Setting(BaseModel):
    name: str
    corpus: str
    model: str
    records: dict[str, int]
    skipped: dict[str, int]
    true_spans: bool
    candidates: int
    hardware: str
    versions: dict[str, str]
    config: dict[str, Any]


class Results(BaseModel):
    format: Literal[1] = 1
    setting: Setting
    defences: dict[str, DefenceResults]


def estimates(section: BaseModel, prefix: str = "") -> Iterator[tuple[str, Estimate]]:
    """Every estimate under its dotted name, such as membership.auc."""
    for name, value in section:
        if isinstance(value, Estimate):
            yield prefix + name, value
        elif isinstance(value, BaseModel):
            yield from estimates(value, f"{prefix}{name}.")
