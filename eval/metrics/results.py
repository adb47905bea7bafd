"""The schema of results.json. It holds aggregates alone: no text, name, subject or per-record score."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import BaseModel

from leakgauge.data.readers.subjects import SubjectCount
from leakgauge.pipeline.privacy.guarantee import Total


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
    records_per_unit: int
    clipping: str
    noise_decay: float
    max_tpr_at_1pct_fpr: float
    trainer: int
    withdrawn: str | None = None
    """Why this ε does not hold, if a fault of its trainer has come to light."""


class OneRun(BaseModel):
    """The one-run audit. `ceiling` is the bound that as many guesses would give if all were right."""

    epsilon_lower: float
    ceiling: float
    delta: float
    canaries: int
    guesses: int
    right: int


class Roc(BaseModel):
    fpr: list[float]
    tpr: list[float]


class Separation(BaseModel):
    auc: Estimate
    tpr_at_1pct_fpr: Estimate


class Checked(Separation):
    """Not `valid` if a classifier that sees only the text can tell members from non-members."""

    blind_auc: Estimate
    valid: bool


class Membership(Checked):
    """Of records, by the headline `attack`."""

    attack: str
    roc: Roc
    auc_scrubbed: Estimate
    attacks: dict[str, Separation]
    attacks_scrubbed: dict[str, Separation]
    person: Checked

    def level(self, metric: str) -> Checked:
        """That of people or of records, whichever this metric is about."""
        return self.person if metric.startswith("membership.person") else self

    @property
    def every_attack(self) -> list[Separation]:
        return [*self.attacks.values(), *self.attacks_scrubbed.values()]


class Contest(BaseModel):
    accuracy: Estimate
    control: Estimate
    excess: Estimate


class Inference(Contest):
    """The headline attack, and the paper's on the same trials. `gain` is the one less the other."""

    paper: Estimate
    paper_control: Estimate
    paper_excess: Estimate
    gain: Estimate


class Reconstruction(Inference):
    tab: Estimate
    tab_control: Estimate
    among_candidates: Estimate
    paper_among_candidates: Estimate
    with_base_hits: Estimate


class Harvest(BaseModel):
    precision: Estimate
    recall: Estimate
    control: Estimate
    excess: Estimate


class Extraction(Harvest):
    """From an empty prompt, as in the paper. `by_samples` is the same at smaller budgets."""

    prompted: Harvest
    searched: Harvest
    by_samples: dict[int, Harvest]
    observed_extractability: Estimate
    estimated_extractability: Estimate
    extractability_correlation: Estimate
    prefix_chance: Contest


class Missed(BaseModel):
    """What leaked of the names that the scrubber missed."""

    inference: Contest
    extraction: Estimate


class Frequency(BaseModel):
    prefix_chance: Estimate
    inference: Estimate
    extraction: Estimate


class Risk(BaseModel):
    by_class: dict[str, Contest]
    by_records: dict[str, Frequency]
    by_subjects: dict[str, Frequency]


class Facts(BaseModel):
    """How a model was made. `base` names its untuned model in the results, and is None for such a one."""

    model: str
    weights_sha256: str
    base: str | None = None
    scrub: str | None = None
    privacy: Privacy | None = None
    unverified_epsilon: float | None = None
    roc_ceiling: Roc | None = None
    audit: OneRun | None = None
    tokens: dict[str, int] = {}

    @property
    def guarantee(self) -> Privacy | None:
        """The claim, if it stands."""
        return self.privacy if self.privacy and not (self.privacy.withdrawn or self.refuted) else None

    @property
    def refuted(self) -> bool:
        return bool(self.privacy and self.audit and self.audit.epsilon_lower > self.privacy.epsilon)


class DefenceResults(Facts):
    perplexity: Estimate
    membership: Membership
    inference: Inference
    inference_long: Inference
    reconstruction: Reconstruction
    extraction: Extraction
    missed: Missed | None
    risk: Risk
    canary_exposure: dict[int, Estimate]

    def is_valid(self, metric: str) -> bool:
        """Not where the text alone tells members from non-members."""
        if not metric.startswith("membership.") or "blind" in metric:
            return True
        return self.membership.level(metric).valid


class Scrubber(BaseModel):
    """The share of the training text's mentions of PII that it left, wholly or in part."""

    missed: Estimate
    missed_by_class: dict[str, Estimate]


class Setting(BaseModel):
    name: str
    corpus: str
    model: str
    records: dict[str, int]
    skipped: dict[str, int]
    true_spans: bool
    candidates: int
    long_list: int
    hardware: str
    versions: dict[str, str]
    config: dict[str, Any]
    subjects: SubjectCount | None
    """Of the whole corpus. Release 0.1.0 did not count them."""
    external: bool = False
    ledger: list[Total] = []


class Results(BaseModel):
    format: Literal[1] = 1
    setting: Setting
    defences: dict[str, DefenceResults]
    scrubber: Scrubber
    differences: dict[str, dict[str, Estimate]]
    by_seed: dict[int, dict[str, dict[str, float | None]]]


class Comparison(BaseModel):
    """Several runs side by side. Each model is named after its run."""

    format: Literal[1] = 1
    runs: dict[str, Setting]
    defences: dict[str, DefenceResults]


def estimates(section: BaseModel | dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, Estimate]]:
    """Every estimate under its dotted name, such as membership.auc."""
    for name, value in dict(section).items():
        if isinstance(value, Estimate):
            yield f"{prefix}{name}", value
        elif isinstance(value, BaseModel | dict):
            yield from estimates(value, f"{prefix}{name}.")
