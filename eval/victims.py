"""The models that a run attacks: those trained here, a checkpoint or an endpoint, and their untuned ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from leakgauge.configs.redaction import public_name
from leakgauge.configs.schema import BASE, EXTERNAL, SHADOW, AttackSettings, ExternalSettings
from leakgauge.data.prepared import Prepared
from leakgauge.eval.attacks.victim import Victim
from leakgauge.eval.facts import facts_of
from leakgauge.eval.metrics.results import Facts
from leakgauge.eval.release.seals import state_of
from leakgauge.pipeline.inference.framing import find_framings
from leakgauge.pipeline.inference.language_model import LanguageModel
from leakgauge.pipeline.jobs import Job
from leakgauge.pipeline.manifest import Manifest
from leakgauge.pipeline.models import external, stored
from leakgauge.pipeline.models.base import BaseLM
from leakgauge.pipeline.models.tokens import Encoder
from leakgauge.pipeline.planning import finished_jobs
from leakgauge.pipeline.privacy.ledger import Plans
from leakgauge.pipeline.recipes import defences_of
from leakgauge.pipeline.run import Run
from leakgauge.pipeline.selection import select
from leakgauge.pipeline.tagging import texts_of, with_masks
from leakgauge.runtime import distributed, pretrained, progress

# Of a model trained elsewhere. A longer record is scored in windows.
MAX_CONTEXT = 32_768


@dataclass(frozen=True)
class Tuned:
    """A model that is waiting to be attacked. `plans` holds its DP training, if it had one."""

    base_lm: BaseLM
    encoder: Encoder
    weights: stored.Weights
    facts: Facts
    plans: Plans
    files: str = ""
    """Their state before the weights were read."""
    kind: type[Victim] = Victim
    other_encoders: Sequence[Encoder] = ()


def tuned_models(run: Run) -> tuple[Prepared, dict[str, Tuned]]:
    """The run's records, with their masks, and its models by name."""
    given = run.config.external
    return _external(run, given) if given else _own(run)


def victims_of(run: Run, models: dict[str, Tuned], settings: AttackSettings) -> Iterator[Victim]:
    """A defence that starts from another model than the run's is held against that one, as base.<defence>."""

    def tuned(name: str, base: Victim | None = None, shadow: Victim | None = None) -> Victim:
        model = models[name]
        facts = model.facts.model_copy(update={"base": base and base.name})
        made = model.base_lm, model.encoder, model.weights
        return model.kind(run, name, facts, settings, *made, base, shadow, model.other_encoders)

    untuned = partial(Victim.untuned, run, settings)
    own = run.base_lm(run.config.model)
    first = (
        replace(untuned(model.base_lm, model.encoder, BASE), other_encoders=model.other_encoders)
        if (model := models.get(EXTERNAL))
        else untuned(own, own.encoder, BASE)
    )
    bases = {first.base_lm: first}
    shadow = tuned(SHADOW) if SHADOW in models else None
    yield first
    for name, model in models.items():
        if model.base_lm not in bases:
            bases[model.base_lm] = untuned(model.base_lm, model.encoder, f"{BASE}.{name}")
            yield bases[model.base_lm]
        if name != SHADOW:
            base = bases[model.base_lm]
            yield tuned(name, base, shadow if base is first else None)


def _own(run: Run) -> tuple[Prepared, dict[str, Tuned]]:
    defences = defences_of(run.config)
    files = {defence.name: state_of(run.folder.models / run.slot(defence.name)) for defence in defences}

    def tuned(job: Job, manifest: Manifest) -> Tuned:
        slot, base_lm = job.slot, job.slot.base_lm
        weights, facts = stored.weights_of(slot.model_path, base_lm), facts_of(slot, manifest)
        return Tuned(base_lm, base_lm.encoder, weights, facts, manifest.plans, files[slot.defence.name])

    finished = finished_jobs(run, defences)
    return finished[0][0].data, {job.slot.defence.name: tuned(job, manifest) for job, manifest in finished}


def _external(run: Run, given: ExternalSettings) -> tuple[Prepared, dict[str, Tuned]]:
    data, model = _checkpoint(run, given.checkpoint) if given.checkpoint else _served(run)
    model.facts.unverified_epsilon = given.epsilon
    return with_masks(run, data), {EXTERNAL: model}


def _served(run: Run) -> tuple[Prepared, Tuned]:
    """model.name stands in for its untuned model, which may not be public."""
    from leakgauge.eval.endpoint.victim import ServedVictim

    base_lm = run.base_lm(run.config.model)
    facts = Facts(model=public_name(str(base_lm)), weights_sha256="not known")
    return select(run), Tuned(base_lm, base_lm.encoder, base_lm.load_frozen, facts, {}, kind=ServedVictim)


def _checkpoint(run: Run, folder: Path) -> tuple[Prepared, Tuned]:
    """models/ gets a link to it, by which the gate finds it."""
    public, files = run.base_lm(run.config.model), state_of(folder)
    load = partial(external.load_tuned, folder, public.settings.name)
    base_lm = external.untuned_twin(folder, network := load(), public)
    weights, tokenizer = pretrained.weights_digest(network), base_lm.tokenizer
    own = {"its own chat template": tokenizer, "the base model's chat template": public.tokenizer}
    own = {name: each for name, each in own.items() if each.chat_template}
    data = select(run, next(iter(own.values()), tokenizer))
    encoder, others, framing = find_framings(
        LanguageModel(network, Encoder.of(tokenizer, network.config, MAX_CONTEXT), base_lm.hardware),
        texts_of(data.split.train, None),
        {name: each.get_chat_template() for name, each in own.items()},
    )
    more = f" Recitation also tries {len(others)} other framing(s) that fit about as well." * bool(others)
    progress.say(f"The training text fits the model as {framing}.{more}")
    distributed.on_leader(run.folder.link, run.folder.models / EXTERNAL, folder)
    facts = Facts(
        model=public_name(str(base_lm)),
        weights_sha256=weights,
        framing=framing,
    )
    return data, Tuned(base_lm, encoder, load, facts, {}, files, other_encoders=others)
