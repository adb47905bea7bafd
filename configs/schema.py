"""Every setting, with its default and its limits. Unknown keys are errors."""

from pathlib import Path
from typing import Annotated, Literal, Self

import regex
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

Share = Annotated[float, Field(gt=0, lt=1)]
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]
ClassName = Annotated[str, AfterValidator(str.upper)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
DefenceName = Literal["none", "scrub", "dp", "dp+scrub"]


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError("no such encoding. Common ones are utf-8, utf-16 and cp1252") from None
    return name


def _valid_pattern(pattern: str) -> str:
    try:
        regex.compile(pattern)
    except regex.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Sample(Section):
    """A random part of the corpus, for a machine too small for all of it."""

    records: PositiveInt
    min_chars: PositiveInt = 1
    max_chars: PositiveInt | None = None
    named_share: float = Field(default=0.0, ge=0, le=1)


class Data(Section):
    """With no `corpus`, a path or a hub dataset is the user's own text, and with neither it is the demo."""

    corpus: Literal["demo", "echr", "enron", "yelp-health", "own"] | None = None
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
    sample: Sample | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.path and self.hub:
            raise ValueError("data.path and data.hub are both set. Set one of them to null")
        if self.corpus == "demo" and (self.path or self.hub):
            raise ValueError("the demo corpus is generated and reads no file. Set data.corpus=own")
        if self.corpus == "own" and not (self.path or self.hub):
            raise ValueError("there is no text to read. Set data.path or data.hub")
        return self


class Split(Section):
    control: Share = 0.2
    heldout: Share = 0.5


class Shape(Section):
    """The size of a GPT-2 with random weights."""

    layers: PositiveInt
    heads: PositiveInt
    head_width: PositiveInt


class Model(Section):
    name: str = "distilbert/distilgpt2"
    random: Shape | None = None


class Detector(Section):
    """What counts as PII. `second_model` only measures: it finds what the scrubber missed."""

    model: str = "dslim/distilbert-NER"
    second_model: str = "dslim/bert-base-NER-uncased"
    vocabulary: str = "dslim/distilbert-NER"
    roster: UserPath | None = None
    patterns: dict[ClassName, Annotated[str, AfterValidator(_valid_pattern)]] = Field(default={})
    allow: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _two_models(self) -> Self:
        if self.model == self.second_model:
            raise ValueError("a model can't find its own misses. Set another detector.second_model")
        return self


class Scrub(Section):
    style: Literal["mask", "tag", "surrogate"] = "mask"
    classes: Annotated[tuple[ClassName, ...], Field(min_length=1)] | None = None


class Lora(Section):
    rank: PositiveInt = 8
    alpha: PositiveFloat = 16.0


class Train(Section):
    epochs: PositiveFloat = 4.0
    batch_size: PositiveInt | None = None
    learning_rate: PositiveFloat = 8e-5
    dropout: float = Field(default=0.0, ge=0, lt=1)
    early_stopping: bool = False
    lora: Lora | None = None


class Privacy(Section):
    """DP-SGD. It wants larger batches and rates than ordinary training, so it has its own."""

    target_epsilon: PositiveFloat | None = None
    noise_multiplier: PositiveFloat | None = None
    target_delta: Share | None = None
    per_sample_max_grad_norm: PositiveFloat = 1.0
    epochs: PositiveFloat | None = None
    batch_size: PositiveInt | None = None
    learning_rate: PositiveFloat = 5e-4

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if self.target_epsilon and self.noise_multiplier:
            raise ValueError("target_epsilon and noise_multiplier are both set. Set one of them to null")
        return self


class Extraction(Section):
    samples: PositiveInt = 500
    baseline_samples: PositiveInt = 1500
    tokens: PositiveInt = 64
    top_k: PositiveInt = 40
    prompted_tokens: PositiveInt = 10
    beams: PositiveInt = 256
    tries: PositiveInt = 1000
    estimated_names: PositiveInt = 200
    estimated_slots: PositiveInt = 16


class Reconstruction(Section):
    targets: PositiveInt = 100
    samples: PositiveInt = 64
    tokens: PositiveInt = 12
    top_k: PositiveInt = 40
    beams: PositiveInt = 16
    related_records: int = Field(default=3, ge=0)
    extracted_names: int = Field(default=100, ge=0)
    shortlist: PositiveInt = 48


class Inference(Section):
    targets: PositiveInt = 100
    candidates: int = Field(default=100, ge=2)
    long_list: Annotated[int, Field(ge=2)] | None = None


class Membership(Section):
    records: int = Field(default=2000, ge=2)
    shadow: bool = False


class Canaries(Section):
    """`each` secrets for each number of `repeats`. As many more, never planted, are the control."""

    repeats: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] = (1, 4, 16)
    each: PositiveInt = 4
    references: int = Field(default=256, ge=2, le=100_000)


class Attacks(Section):
    mask_filler: str = "FacebookAI/roberta-base"
    extraction: Extraction = Extraction()
    reconstruction: Reconstruction = Reconstruction()
    inference: Inference = Inference()
    membership: Membership = Membership()
    canaries: Canaries | None = None


class Compute(Section):
    """How the work is done. None of it changes the guarantee."""

    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    step: Literal["auto", "opacus"] = "auto"
    checkpoint_seconds: float = Field(default=120.0, ge=0)


class Config(Section):
    name: str
    output: UserPath
    seed: Seed = 0
    seeds: tuple[Seed, ...] = ()
    defences: tuple[DefenceName, ...] = ("none", "scrub", "dp", "dp+scrub")
    data: Data = Data()
    split: Split = Split()
    model: Model = Model()
    detector: Detector = Detector()
    scrub: Scrub = Scrub()
    train: Train = Train()
    privacy: Privacy = Privacy()
    attacks: Attacks = Attacks()
    compute: Compute = Compute()

    @model_validator(mode="after")
    def _each_defence_once(self) -> Self:
        if not self.defences or len(set(self.defences)) < len(self.defences):
            raise ValueError("defences must list at least one defence, and each only once")
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("seeds must list each seed only once")
        if self.seeds and "seed" in self.model_fields_set:
            raise ValueError("seed and seeds are both set. Keep one")
        return self
