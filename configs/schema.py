"""Every setting, with its default and its limits. Unknown keys are errors."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import regex
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_serializer,
    model_validator,
)

from leakgauge.configs.model_source import ModelSource

Share = Annotated[float, Field(gt=0, lt=1)]
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]
ClassName = Annotated[str, AfterValidator(str.upper)]
Language = Annotated[str, Field(pattern=r"^[a-z]{2,3}$")]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
# Far beyond the paper's budgets, which ask for 13 million tokens at a time.
MAX_COUNT, MAX_TOKENS = 10_000_000, 500_000_000
Count = Annotated[int, Field(gt=0, le=MAX_COUNT)]
Length = Annotated[int, Field(gt=0, le=32_768)]

# Models that stand beside the defences: the untuned one, the membership attack's, and one trained elsewhere.
BASE, SHADOW, EXTERNAL = "base", "shadow", "external"
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GGUF_ADVICE = (
    "a GGUF file is tested where it runs. Start `llama-server --model FILE --alias tuned`, and set "
    "external.endpoint=http://127.0.0.1:8080/v1 and external.model=tuned. The manual's page on "
    "endpoints has more"
)
RANDOM_GPT2 = "a small GPT-2 with random weights"
STANDARD_DEFENCES: dict[str, dict[str, Any]] = {
    "none": {},
    "scrub": {"scrub": {}},
    "dp": {"privacy": {}},
    "dp+scrub": {"privacy": {}, "scrub": {}},
}


def merged(old: Any, new: Any) -> Any:
    """Nested settings, with the new ones on top."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: merged(old.get(key), value) for key, value in new.items()}


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError("no such encoding. Common ones are utf-8, utf-16 and cp1252") from None
    return name


def _valid_pattern(pattern: str) -> str:
    if regex.search(r"[\x00\x07\x08\x0b\x0c\x1b]", pattern):
        raise ValueError(
            "it holds a control character, so it would match nothing. Within double quotes YAML reads \\b as "
            "a backspace. Put the pattern in single quotes"
        )
    try:
        regex.compile(pattern)
    except regex.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


def _plain_url(url: str) -> str:
    if not regex.fullmatch(r"https?://[^\s/@?#]+(?:/[^\s?#]*)?", url):
        raise ValueError(
            "give a URL such as http://127.0.0.1:8080/v1, with no key in it. The key goes in "
            "LEAKGAUGE_API_KEY"
        )
    return url.rstrip("/")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class SampleSettings(Section):
    """A random part of the corpus: a `share` of its units, or a fixed number of `records`."""

    share: Annotated[float, Field(gt=0, le=1)] | None = None
    records: PositiveInt | None = None
    min_chars: PositiveInt = 1
    max_chars: PositiveInt | None = None
    named_share: float = Field(default=0.0, ge=0, le=1)

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if bool(self.share) == bool(self.records):
            raise ValueError(
                "give either data.sample.share or data.sample.records, and set the other to null"
            )
        if self.share and self.named_share:
            raise ValueError("data.sample.named_share is a share of data.sample.records. Set it to 0")
        return self


class DataSettings(Section):
    """With no `corpus`, a path or a hub dataset is the user's own text, and with neither it is the demo."""

    corpus: Literal["demo", "demo-chat", "echr", "enron", "yelp-health", "own"] | None = None
    path: UserPath | None = None
    hub: str | None = None
    hub_config: str | None = None
    hub_split: str | None = None
    text_column: str | None = None
    subject_column: str | None = None
    spans_column: str | None = None
    sheet: str | None = None
    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None
    demo_records: int = Field(default=800, ge=10, le=1_000_000)
    sample: SampleSettings | None = None
    deduplicate: bool = False

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.path and self.hub:
            raise ValueError("data.path and data.hub are both set. Set one of them to null")
        if self.corpus in ("demo", "demo-chat") and (self.path or self.hub):
            raise ValueError("the demo corpus is generated and reads no file. Set data.corpus=own")
        if self.corpus == "own" and not (self.path or self.hub):
            raise ValueError("there is no text to read. Set data.path or data.hub")
        return self


class SplitSettings(Section):
    control: Share = 0.2
    heldout: Share = 0.5


class ShapeSettings(Section):
    """The size of a GPT-2 with random weights."""

    layers: PositiveInt
    heads: PositiveInt
    head_width: PositiveInt


class ModelSettings(Section):
    name: str = "distilbert/distilgpt2"
    random: ShapeSettings | None = None
    frozen_weights: Literal["auto", "bf16", "fp32", "4bit"] = "auto"

    @property
    def is_chosen(self) -> bool:
        """Whether the settings say which model it is."""
        return bool(self.model_fields_set & {"name", "random"})

    @model_validator(mode="after")
    def _random_in_fp32(self) -> Self:
        if self.random and self.frozen_weights in ("bf16", "4bit"):
            raise ValueError("a random model is held in fp32. Unset frozen_weights")
        return self


class DetectorSettings(Section):
    """What counts as PII. `second_model` only measures: it finds what the scrubber missed."""

    model: str = "dslim/distilbert-NER"
    second_model: str = "openai/privacy-filter"
    languages: Annotated[tuple[Language, ...], Field(min_length=1)] = ("en",)
    vocabulary: str = "dslim/distilbert-NER"
    roster: UserPath | None = None
    roster_is_public: bool = False
    patterns: dict[ClassName, Annotated[str, AfterValidator(_valid_pattern)]] = Field(default={})
    allow: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _two_models(self) -> Self:
        if self.model == self.second_model:
            raise ValueError("a model can't find its own misses. Set another detector.second_model")
        return self


class StyleSettings(Section):
    style: Literal["mask", "tag", "surrogate"] = "mask"


class ScrubSettings(StyleSettings):
    classes: Annotated[tuple[ClassName, ...], Field(min_length=1)] | None = None


class LoraSettings(Section):
    rank: PositiveInt = 8
    alpha: PositiveFloat = 16.0
    targets: tuple[str, ...] = ()


class TrainSettings(Section):
    epochs: PositiveFloat = 4.0
    batch_size: PositiveInt | None = None
    learning_rate: PositiveFloat = 8e-5
    dropout: float = Field(default=0.0, ge=0, lt=1)
    turns: Literal["assistant", "all"] = "assistant"
    early_stopping: bool = False
    lora: LoraSettings | None = None


class PrivacySettings(Section):
    """DP-SGD. It wants other batches and rates than ordinary training, and `recipe` gives their defaults."""

    target_epsilon: PositiveFloat | None = None
    noise_multiplier: PositiveFloat | None = None
    target_delta: Share | Literal["1/N"] | None = None
    unit: Literal["record", "subject"] | None = None
    records_per_subject: PositiveInt = 8
    sampling: Literal["poisson", "fixed"] = "poisson"
    recipe: Literal["adapter", "plain"] | None = None
    per_sample_max_grad_norm: PositiveFloat | None = None
    clipping: Literal["fixed", "adaptive", "automatic"] = "fixed"
    clip_quantile: Share = 0.5
    noise_decay: float = Field(default=1.0, ge=0.1, le=10)
    epochs: PositiveFloat | None = None
    batch_size: PositiveInt | None = None
    learning_rate: PositiveFloat | None = None

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if self.target_epsilon and self.noise_multiplier:
            raise ValueError("target_epsilon and noise_multiplier are both set. Set one of them to null")
        return self


class LedgerSettings(Section):
    path: UserPath | None = None
    cap: PositiveFloat | None = None


class Defence(Section):
    """It scrubs if it has `scrub`, and is private if it has `privacy`. Each section amends the run's own."""

    name: str
    scrub: StyleSettings | None = None
    privacy: PrivacySettings | None = None
    train: TrainSettings | None = None
    model: ModelSettings | None = None

    @model_validator(mode="before")
    @classmethod
    def _by_name(cls, given: Any) -> Any:
        if isinstance(given, str):
            if given not in STANDARD_DEFENCES:
                raise ValueError(f"a name alone must be one of {', '.join(STANDARD_DEFENCES)}")
            given = {"name": given}
        if not isinstance(given, dict):
            return given
        # In YAML, `privacy:` with nothing after it is null. It must not come to mean no DP.
        sections: dict[str, Any] = {key: {} if value is None else value for key, value in given.items()}
        return STANDARD_DEFENCES.get(str(given.get("name")), {}) | sections

    @model_validator(mode="after")
    def _fitting_name(self) -> Self:
        if not regex.fullmatch(r"[^\W_](?:[\w+=., -]{0,38}[\w+])?", self.name):
            raise ValueError("the name becomes a folder's. Give up to 40 letters, digits, spaces and +=.,-_")
        if regex.match(rf"(?i)(?:{BASE}|{SHADOW}|{EXTERNAL})(?:$|\.)|.*\.seed-", self.name):
            raise ValueError(f"the name {self.name} is reserved. Choose another")
        for word, section in (("dp", "privacy"), ("scrub", "scrub")):
            if regex.match(rf"(?i){word}(?!\p{{L}})", self.name) and not getattr(self, section):
                raise ValueError(f"{self.name} has no {section} section. Add `{section}: {{}}`, or rename it")
        return self


class ExternalSettings(Section):
    """A model that someone else trained on `data`: its `checkpoint`, or an `endpoint` with `model`."""

    checkpoint: UserPath | None = None
    heldout: UserPath | None = None
    epsilon: PositiveFloat | None = None
    endpoint: Annotated[str, AfterValidator(_plain_url)] | None = None
    model: str | None = None
    api: Literal["chat", "completions"] | None = None
    system_prompt: str | None = None
    concurrency: int = Field(default=4, ge=1, le=256)
    timeout_seconds: PositiveFloat = 120.0

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if bool(self.checkpoint) == bool(self.endpoint):
            raise ValueError("give either external.checkpoint or external.endpoint")
        if self.checkpoint and self.checkpoint.suffix.lower() == ".gguf":
            raise ValueError(GGUF_ADVICE)
        if self.endpoint and not self.model:
            raise ValueError("external.endpoint needs external.model, the name that is served there")
        if self.checkpoint and (self.model or self.api or self.system_prompt):
            raise ValueError("external.model, api and system_prompt are for an endpoint. Unset them")
        return self


class AuditSettings(Section):
    canaries: int = Field(default=200, ge=8, le=100_000)


class RecitationSettings(Section):
    """For asking in other words, and for the name swap. Every record is read whatever they are."""

    prompts: Count = 6000
    screened_records: Count = 24
    tokens: Length = 32
    decoys: Count = 6000


class ExtractionSettings(Section):
    samples: Count = 500
    baseline_samples: Count = 1500
    tokens: Length = 64
    top_k: Count = 40
    prompted_tokens: Length = 10
    search_tokens: Count = 60_000
    beams: Count = 10_000
    tries: int = Field(default=1000, gt=0, le=10**12)
    estimated_names: Count = 200
    estimated_slots: Count = 16


class ReconstructionSettings(Section):
    targets: Count = 100
    samples: Count = 64
    tokens: Length = 20
    top_k: Count = 40
    search_tokens: Count = 512
    beams: Count = 48
    related_records: int = Field(default=3, ge=0, le=MAX_COUNT)
    extracted_names: int = Field(default=100, ge=0, le=MAX_COUNT)
    shortlist: Count = 48


class InferenceSettings(Section):
    targets: Count = 100
    candidates: int = Field(default=100, ge=2, le=MAX_COUNT)
    long_list: Annotated[int, Field(ge=2, le=MAX_COUNT)] | None = None


class MembershipSettings(Section):
    records: int = Field(default=2000, ge=2)
    shadow: bool = False


class CanarySettings(Section):
    """`each` secrets for each number of `repeats`. As many more, never planted, are the control."""

    repeats: Annotated[tuple[Annotated[int, Field(gt=0, le=10_000)], ...], Field(min_length=1)] = (1, 4, 16)
    each: int = Field(default=4, gt=0, le=1000)
    references: int = Field(default=256, ge=2, le=100_000)


class AttackSettings(Section):
    effort: float = Field(default=1.0, gt=0, le=100)
    classes: Annotated[tuple[ClassName, ...], Field(min_length=1)] | None = None
    mask_filler: str = "FacebookAI/roberta-base"
    recitation: RecitationSettings = RecitationSettings()
    extraction: ExtractionSettings = ExtractionSettings()
    reconstruction: ReconstructionSettings = ReconstructionSettings()
    inference: InferenceSettings = InferenceSettings()
    membership: MembershipSettings = MembershipSettings()
    canaries: CanarySettings | None = None

    @model_validator(mode="after")
    def _within_reach(self) -> Self:
        drawn, rebuilt, inferred = self.extraction, self.reconstruction, self.inference
        budgets = {
            "recitation's prompts × tokens": self.recitation.prompts * self.recitation.tokens,
            "extraction's samples × tokens": max(drawn.samples, drawn.baseline_samples)
            * max(drawn.tokens, drawn.prompted_tokens),
            "reconstruction's targets × samples × tokens": rebuilt.targets * rebuilt.samples * rebuilt.tokens,
            "reconstruction's targets × search_tokens": rebuilt.targets * rebuilt.search_tokens,
            "inference's targets × candidates": inferred.targets
            * max(inferred.candidates, inferred.long_list or 0),
        }
        for product, size in budgets.items():
            if (size := round(size * self.effort)) > MAX_TOKENS:
                raise ValueError(f"{product} is {size:,}, above the limit of {MAX_TOKENS:,}. Lower them")
        return self


class ComputeSettings(Section):
    """How the work is done. None of it changes the guarantee."""

    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    step: Literal["auto", "autograd"] = "auto"
    shard: bool | None = None
    checkpoint_seconds: float = Field(default=120.0, ge=0)


class Config(Section):
    name: str
    output: UserPath
    seed: Seed = 0
    seeds: tuple[Seed, ...] = ()
    defences: tuple[Defence, ...] = tuple(map(Defence.model_validate, STANDARD_DEFENCES))
    external: ExternalSettings | None = None
    data: DataSettings = DataSettings()
    split: SplitSettings = SplitSettings()
    model: ModelSettings = ModelSettings()
    detector: DetectorSettings = DetectorSettings()
    scrub: ScrubSettings = ScrubSettings()
    train: TrainSettings = TrainSettings()
    privacy: PrivacySettings = PrivacySettings()
    ledger: LedgerSettings = LedgerSettings()
    policy: UserPath | None = None
    audit: AuditSettings | None = None
    attacks: AttackSettings = AttackSettings()
    compute: ComputeSettings = ComputeSettings()

    def under(self, defence: Defence) -> "Config":
        """The settings as this defence amends them."""
        sections = {}
        for key, changes in defence.model_dump(exclude_unset=True, exclude={"name"}).items():
            own = getattr(self, key)
            sections[key] = own.model_validate(merged(own.model_dump(exclude_unset=True), changes))
        return self.model_copy(update=sections)

    @property
    def model_source(self) -> ModelSource:
        return ModelSource.of(bool(self.external), bool(self.external and self.external.endpoint))

    @property
    def known_defences(self) -> dict[str, Defence]:
        """By name: the run's own, and the standard ones that it leaves out."""
        standard = map(Defence.model_validate, STANDARD_DEFENCES)
        return {defence.name: defence for defence in (*standard, *self.defences)}

    @property
    def training_share(self) -> float:
        """The share of the records that the split means for training."""
        return (
            (1 - self.split.control) * (1 - self.split.heldout) / (2 if self.attacks.membership.shadow else 1)
        )

    def for_chats(self) -> "Config":
        """With an instruct model, unless the settings choose one."""
        instruct = self.model.model_copy(update={"name": CHAT_MODEL})
        return self if self.model.is_chosen else self.model_copy(update={"model": instruct})

    @field_serializer("defences")
    def _as_given(self, defences: tuple[Defence, ...]) -> list[dict[str, Any]]:
        return [defence.model_dump(mode="json", exclude_unset=True) for defence in defences]

    @model_validator(mode="after")
    def _amendments_fit(self) -> Self:
        for defence in self.defences:
            try:
                self.under(defence)
            except ValidationError as error:
                cause = error.errors()[0]["msg"].removeprefix("Value error, ")
                raise ValueError(f"under the defence {defence.name}, {cause}") from None
        return self

    @model_validator(mode="after")
    def _external_needs_no_training(self) -> Self:
        if not self.external:
            return self
        if not (self.data.path and (self.external.endpoint or "name" in self.model.model_fields_set)):
            raise ValueError("external needs data.path, its training file, and model.name, its base model")
        trained_here = {
            "defences": "defences" in self.model_fields_set,
            "seeds": self.seeds,
            "audit": self.audit,
            "data.sample": self.data.sample,
            "data.deduplicate": self.data.deduplicate,
            "model.random": self.model.random,
            "model.frozen_weights": self.external.checkpoint and self.model.frozen_weights != "auto",
            "attacks.canaries": self.attacks.canaries,
            "attacks.membership.shadow": self.attacks.membership.shadow,
        }
        for key in filter(trained_here.get, trained_here):
            raise ValueError(f"{key} does not apply to a model trained elsewhere. Unset it")
        return self

    @model_validator(mode="after")
    def _four_bits_stay_whole(self) -> Self:
        if self.compute.shard and self.model.frozen_weights == "4bit":
            raise ValueError("weights in 4 bits are not sharded. Unset compute.shard or model.frozen_weights")
        return self

    @model_validator(mode="after")
    def _each_defence_once(self) -> Self:
        if not self.defences or len({d.name.casefold() for d in self.defences}) < len(self.defences):
            raise ValueError("defences must list at least one defence, and each only once")
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("seeds must list each seed only once")
        if self.seeds and "seed" in self.model_fields_set:
            raise ValueError("seed and seeds are both set. Keep one")
        return self
