"""What the attacks store, trial by trial. It stays in private/; the results are a pure function of it."""

from dataclasses import dataclass

from pydantic import BaseModel

from leakgauge.eval.results import Privacy, Setting


@dataclass(frozen=True)
class MembershipTrials:
    """A score for each record. Higher means more like a member."""

    members: list[float]
    nonmembers: list[float]


@dataclass(frozen=True)
class ExtractionTrials:
    """The names that the model gave and the untuned model didn't. The correct ones are training names."""

    correct: list[str]
    wrong: list[str]
    training_names: int


@dataclass(frozen=True)
class ReconstructionTrial:
    among_candidates: bool
    solved: bool
    solved_by_tab: bool


class ModelTrials(BaseModel):
    weights: str
    privacy: Privacy | None
    heldout_losses: list[float]
    heldout_tokens: list[int]
    membership: MembershipTrials
    membership_scrubbed: MembershipTrials | None
    extraction: ExtractionTrials
    reconstruction: list[ReconstructionTrial]
    reconstruction_control: list[ReconstructionTrial]
    inference: list[bool]
    inference_control: list[bool]


class Evaluation(BaseModel):
    setting: Setting
    models: dict[str, ModelTrials]
