"""Every setting, with its default and its limits. Unknown keys are errors."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

Share = Annotated[float, Field(gt=0, lt=1)]
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]
DefenceName = Literal["none", "scrub", "dp", "dp+scrub"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Sample(Section):
    """A random part of the corpus, for a machine too small for all of it."""

    records: PositiveInt
    min_chars: PositiveInt = 1
    max_chars: PositiveInt | None = None
    named_share: float = Field(default=0.0, ge=0, le=1)


class Data(Section):
    corpus: Literal["demo", "echr"] = "demo"
    path: UserPath | None = None
    demo_records: int = Field(default=800, ge=10, le=1_000_000)
    sample: Sample | None = None

    @model_validator(mode="after")
    def _path_is_read(self) -> Self:
        if self.corpus == "demo" and self.path:
            raise ValueError(
                "data.path is set, but the demo corpus is generated and reads no file. "
                "Use the preset echr-small, or set data.corpus=echr"
            )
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
    model: str = "dslim/bert-base-NER"


class Lora(Section):
    rank: PositiveInt = 8
    alpha: PositiveFloat = 16.0


class Train(Section):
    epochs: PositiveFloat = 4.0
    batch_size: PositiveInt = 16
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
    batch_size: PositiveInt = 128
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


class Reconstruction(Section):
    targets: PositiveInt = 100
    samples: PositiveInt = 64
    tokens: PositiveInt = 12
    top_k: PositiveInt = 40


class Inference(Section):
    targets: PositiveInt = 100
    candidates: int = Field(default=100, ge=2)


class Membership(Section):
    records: int = Field(default=2000, ge=2)


class Attacks(Section):
    mask_filler: str = "FacebookAI/roberta-base"
    extraction: Extraction = Extraction()
    reconstruction: Reconstruction = Reconstruction()
    inference: Inference = Inference()
    membership: Membership = Membership()


class Compute(Section):
    """How the work is done. None of it changes the guarantee."""

    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    step: Literal["auto", "opacus"] = "auto"
    checkpoint_seconds: float = Field(default=120.0, ge=0)


class Config(Section):
    name: str
    output: UserPath
    seed: int = Field(default=0, ge=0, lt=2**32)
    defences: tuple[DefenceName, ...] = ("none", "scrub", "dp", "dp+scrub")
    data: Data = Data()
    split: Split = Split()
    model: Model = Model()
    detector: Detector = Detector()
    train: Train = Train()
    privacy: Privacy = Privacy()
    attacks: Attacks = Attacks()
    compute: Compute = Compute()

    @model_validator(mode="after")
    def _each_defence_once(self) -> Self:
        if not self.defences or len(set(self.defences)) < len(self.defences):
            raise ValueError("defences must list at least one defence, and each only once")
        return self
