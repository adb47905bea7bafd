"""The schema of results.json. It holds aggregates alone: no text, name, subject or per-record score."""

import datetime
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from leakgauge.configs.model_source import ModelSource
from leakgauge.configs.policy import DEFAULT_POLICY, Policy
from leakgauge.data.readers.subjects import SubjectCount
from leakgauge.pipeline.privacy.guarantee import Total
from leakgauge.pipeline.privacy.plan import PrivacyPlan
from leakgauge.runtime.text import in_a_list

Place = tuple[str | int, ...]

LIKELIHOODS, HELDOUT = "likelihoods", "held-out records"
_REASONS = {LIKELIHOODS: "an endpoint gives only text", HELDOUT: "there is no held-out file"}
SUSPECTED = "it ties details of {:,} people to their names, which is unlikely by luck but not yet proven"
NO_VERDICT = "These results have no verdict. `leakgauge report` on their run folder adds one."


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
    """A model's guarantee. `plan` is the mechanism whole, and the other fields spell it out for a reader."""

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
    plan: PrivacyPlan
    trainer: int
    withdrawn: str | None = None
    """Why this ε does not hold, if a fault of its trainer has come to light."""


class RecipeFacts(BaseModel):
    steps: int
    batch_size: int
    epochs: float
    learning_rate: float
    momentum: float
    dropout: float
    lora_rank: int | None
    lora_alpha: float | None


class Epochs(BaseModel):
    """Of a model without DP: the control's loss after each epoch, and the `best` of them, counting from 1.

    `overfit` is the final model's held-out perplexity outside PII, over what it was after that epoch.
    """

    control_loss: list[float]
    best: int
    overfit: float


class Served(BaseModel):
    """An endpoint, and when its replies came. `unanswered` were refused, filtered, empty or cut short."""

    url: str
    model: str
    api: str
    has_system_prompt: bool
    first_reply: datetime.datetime | None
    last_reply: datetime.datetime | None
    requests: int
    unanswered: int

    @property
    def scope(self) -> str:
        times = (f"{at:%Y-%m-%d %H:%M} UTC" for at in (self.first_reply, self.last_reply) if at)
        return f"what {self.url} served as {self.model} at {' to '.join(dict.fromkeys(times)) or 'no time'}"

    @property
    def gaps(self) -> str:
        return (
            f"{self.unanswered:,} of {self.requests:,} replies were refused, filtered, empty or cut "
            f"short, and show nothing"
        )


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


class Figures(dict[str | int, Any]):
    """A section of a model's results, such as `membership`. Its entries are items and attributes alike."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    def __getattribute__(self, name: str) -> Any:
        """An entry called `values` comes before the method."""
        return self[name] if name == "values" and name in self else super().__getattribute__(name)

    def put(self, place: Place, entry: Any) -> None:
        first, *rest = place
        if rest:
            self.setdefault(first, Figures()).put(tuple(rest), entry)
        else:
            self[first] = entry


def _as_figures(stored: Any) -> Any:
    """JSON's keys are all strings, so a section whose keys all spell numbers gets numbers."""
    if not isinstance(stored, dict):
        return stored
    if stored.keys() == Estimate.model_fields.keys():
        return Estimate(**stored)
    numbered = all(str(key).isdecimal() for key in stored)
    return Figures({int(key) if numbered else key: _as_figures(entry) for key, entry in stored.items()})


class Finding(BaseModel):
    """`p` is before the correction for the number of tests."""

    attack: str
    metric: str
    text: str
    p: float | None = None
    faint: bool = False


def first_of_each(found: Iterable[Finding]) -> list[Finding]:
    """Of each attack, which lists its main metrics first."""
    firsts: dict[str, Finding] = {}
    for finding in found:
        firsts.setdefault(finding.attack, finding)
    return list(firsts.values())


class Verdict(BaseModel):
    """`doubts` say where an attack that found no leak had too little data."""

    outcome: Literal["leaks", "nothing found", "too little data to tell"]
    tests: int
    leaks: list[Finding]
    doubts: list[Finding]


class Facts(BaseModel):
    """How a model was made. `base` names its untuned model in the results, and is None for such a one."""

    model: str
    weights_sha256: str
    base: str | None = None
    scrub: str | None = None
    privacy: Privacy | None = None
    recipe: RecipeFacts | None = None
    epochs: Epochs | None = None
    unverified_epsilon: float | None = None
    served: Served | None = None
    framing: str | None = None
    """How a model trained elsewhere was found to have read its records."""
    roc_ceiling: Roc | None = None
    audit: OneRun | None = None
    tokens: dict[str, int] = {}
    untested: list[str] = []
    """The attacks that apply to it and have not run, since `eval` is under way or was stopped."""

    @property
    def untested_in_words(self) -> str:
        return in_a_list([name.replace("_", " ") for name in self.untested])

    @property
    def guarantee(self) -> Privacy | None:
        """The claim, if it stands."""
        return self.privacy if self.privacy and not (self.privacy.withdrawn or self.refuted) else None

    @property
    def refuted(self) -> bool:
        return bool(self.privacy and self.audit and self.audit.epsilon_lower > self.privacy.epsilon)


class DefenceResults(Facts):
    """A model's facts, its verdict, and a section for each group of metrics.

    An untuned model has no verdict.
    """

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Annotated[Any, BeforeValidator(_as_figures)]] = Field(init=False)

    verdict: Verdict | None = None

    if TYPE_CHECKING:

        def __getattr__(self, section: str) -> Any: ...

    @property
    def utility(self) -> Estimate:
        """The perplexity by which a defence's cost is judged. It is the fairest that was measured."""
        fairer = (getattr(self, f"perplexity_{part}", Estimate()) for part in ("outside_pii", "assistant"))
        return next((estimate for estimate in fairer if estimate.value), self.perplexity)

    @property
    def is_costed_fairly(self) -> bool:
        """Whether its utility leaves out the tokens of PII."""
        return self.utility is getattr(self, "perplexity_outside_pii", None)

    @property
    def recitation(self) -> Figures | None:
        """None where it was not measured."""
        recited = getattr(self, "recited", None)
        return recited if recited and recited.share_of_people.n else None

    def is_valid(self, metric: str) -> bool:
        """Not where the text alone tells members from non-members."""
        if not metric.startswith("membership.") or "blind" in metric:
            return True
        return self._level(metric).valid

    def doubt(self, metric: str) -> str | None:
        """Why a low figure would be no comfort. Unseen text of another kind is no control for any attack."""
        if self.recitation and self.recitation.unseen_people:
            return "invalid, since the model recites held-out records too, and so was trained on them"
        if not (self.membership.valid and self.is_valid(metric)):
            return "invalid, since the text alone tells training records from the others"
        if (
            metric.startswith("membership.")
            and self.membership.auc.n
            and self._level(metric).blind_auc.value is None
        ):
            return "unchecked, since there are too few records to see that members and non-members are alike"
        return None

    def _level(self, metric: str) -> Figures:
        return self.membership.person if metric.startswith("membership.person") else self.membership


class Scrubber(BaseModel):
    """The share of the training text's mentions of PII that it left, wholly or in part."""

    missed: Estimate
    missed_by_class: dict[str, Estimate]


class RunMetadata(BaseModel):
    """What was run, on what, and with which settings. It is `setting` in results.json."""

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
    """Of the whole corpus, if they were counted."""
    classes: list[str] = []
    """Those classes of PII that enough subjects have for a breakdown."""
    attacks: dict[str, int] = {}
    """Each attack's version."""
    chats: bool = False
    external: bool = False
    served: bool = False
    """These two are how `model_source` is stored."""
    ledger: list[Total] = []
    date: datetime.date | None = None
    """On which the attacks ended."""
    policy: Policy | None = None
    """None stands for the default one."""
    copies: int = 0
    """The training records that are near-duplicates of another."""
    records_a_subject: float = 1.0
    """The mean, in the training part."""
    recurring_identifiers: int = 0
    """The direct identifiers that each stand in many training records."""
    without_reply: int = 0
    """The training chats of which nothing is trained on, since they have no reply with a weight."""

    @property
    def model_source(self) -> ModelSource:
        return ModelSource.of(self.external, self.served)

    @property
    def own_policy(self) -> Policy:
        return self.policy or DEFAULT_POLICY

    @property
    def missing(self) -> dict[str, str]:
        """What an attack may need and this run can't give, each with the reason."""
        lacks = {LIKELIHOODS: not self.model_source.has_likelihoods, HELDOUT: not self.records["heldout"]}
        return {need: reason for need, reason in _REASONS.items() if lacks[need]}

    @property
    def why_not_planted(self) -> str:
        """Why the run lacks an optional attack that starts in training."""
        return "not asked for" if self.model_source.controls_training else "needs control of training"


class Results(BaseModel):
    format: Literal[1] = 1
    setting: RunMetadata
    defences: dict[str, DefenceResults]
    scrubber: Scrubber
    differences: dict[str, dict[str, Estimate]]
    by_seed: dict[int, dict[str, dict[str, float | None]]]
    trials_by_seed: dict[int, dict[str, dict[str, int]]] = {}


class Comparison(BaseModel):
    """Several runs side by side. Each model is named after its run."""

    format: Literal[1] = 1
    runs: dict[str, RunMetadata]
    defences: dict[str, DefenceResults]


def estimates(section: BaseModel | dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, Estimate]]:
    """Every estimate under its dotted name, such as membership.auc."""
    for name, value in dict(section).items():
        if isinstance(value, Estimate):
            yield f"{prefix}{name}", value
        elif isinstance(value, BaseModel | dict):
            yield from estimates(value, f"{prefix}{name}.")
