"""`leakgauge eval`: every attack on every model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version

from leakgauge.configs.schema import BASE, EXTERNAL, SHADOW, Config, ExternalSettings
from leakgauge.data.run_folder import RunFolder
from leakgauge.errors import LeakgaugeError
from leakgauge.eval.attacks.extraction import commonest
from leakgauge.eval.attacks.victim import Victim
from leakgauge.eval.experiments import guessing, harvesting, scoring
from leakgauge.eval.facts import facts_of
from leakgauge.eval.metrics.results import Facts, Results, Setting
from leakgauge.eval.metrics.trials import Evaluation, Experiments, ModelTrials, Repeat
from leakgauge.eval.redaction import public_config, public_name
from leakgauge.eval.report.publishing import publish
from leakgauge.eval.targets.inputs import AttackInputs, make_inputs
from leakgauge.pipeline.jobs import Job, plan_jobs
from leakgauge.pipeline.models import external
from leakgauge.pipeline.models.base import BaseLM
from leakgauge.pipeline.models.loading import load_network
from leakgauge.pipeline.models.networks import Network
from leakgauge.pipeline.preparation import Prepared, split_corpus, tag_split
from leakgauge.pipeline.privacy.ledger import Plans
from leakgauge.pipeline.run import Run, open_run
from leakgauge.pipeline.trained import dp_attempts
from leakgauge.runtime import distributed, progress

LIBRARIES = ("leakgauge", "torch", "transformers", "opacus", "presidio-analyzer")


@dataclass(frozen=True)
class Tuned:
    """A model that is waiting to be attacked. `plans` holds its DP training, if it had one."""

    base_lm: BaseLM
    load: Callable[[], Network]
    facts: Facts
    plans: Plans

    def victim(self, run: Run, name: str) -> Victim:
        return Victim(run, name, self.base_lm, self.facts.weights_sha256, self.load)


def evaluate(config: Config) -> Results | None:
    """Attack, and write the report. Of several processes, only the leader returns the results."""
    if not (config.external or RunFolder(config.output).exists()):
        raise LeakgaugeError(f"{config.output} holds no trained models. Run `leakgauge finetune` first.")
    with open_run(config) as whole:
        settings, repeats, plans = [], {}, Plans()
        for run in whole.repeats():
            data, models = _external(run, config.external) if config.external else _own(run)
            progress.say("Choosing targets")
            inputs = make_inputs(run, data.split)
            repeats[run.config.seed] = _repeat(run, models, inputs)
            settings.append(_setting(run, data, inputs))
            for model in models.values():
                plans |= model.plans
        if not distributed.leads():
            return None
        whole.ledger.add_subjects(plans)
        settings[0].ledger = whole.ledger.totals(plans, dp_attempts(whole.folder))
        evaluation = Evaluation(
            setting=settings[0], repeats=repeats, base_model=config.model.name, ledger=whole.ledger.path
        )
        whole.folder.write(whole.folder.evaluation, evaluation)
        return publish(whole.folder, evaluation)


def _own(run: Run) -> tuple[Prepared, dict[str, Tuned]]:
    def finished(job: Job) -> Tuned:
        if not (trained := job.find_trained()):
            raise LeakgaugeError(
                f"{job.model_path} is missing, has changed, or was trained on other data or "
                "settings. Run `leakgauge finetune` with these same settings first."
            )
        return Tuned(
            job.base_lm, partial(load_network, str(job.model_path)), facts_of(job, trained), trained.plans
        )

    data, jobs = plan_jobs(run)
    return data, {job.defence.name: finished(job) for job in jobs}


def _external(run: Run, given: ExternalSettings) -> tuple[Prepared, dict[str, Tuned]]:
    """models/ gets a link to the checkpoint, by which the gate finds it."""
    base_lm = run.base_lm(run.config.model)
    weights = external.checked_weights(given.checkpoint, base_lm)
    data = tag_split(run, *split_corpus(run))
    distributed.on_leader(run.folder.link, run.folder.models / EXTERNAL, given.checkpoint)
    facts = Facts(model=public_name(str(base_lm)), weights_sha256=weights, unverified_epsilon=given.epsilon)
    load = partial(external.load_tuned, given.checkpoint, base_lm.settings.name)
    return data, {EXTERNAL: Tuned(base_lm, load, facts, {})}


def _repeat(run: Run, models: dict[str, Tuned], inputs: AttackInputs) -> Repeat:
    """A defence that starts from another model than the run's is held against that one, as base.<defence>."""
    trials: dict[str, ModelTrials] = {}
    bases: dict[BaseLM, Victim] = {}

    def base_of(base_lm: BaseLM, name: str) -> Victim:
        if base_lm not in bases:
            bases[base_lm] = Victim(run, name, base_lm, base_lm.weights, base_lm.load)
            facts = Facts(model=public_name(str(base_lm)), weights_sha256=base_lm.weights)
            trials[name] = _attack(bases[base_lm], {}, facts, inputs)
        return bases[base_lm]

    first = base_of(run.base_lm(run.config.model), BASE)
    shadow = {SHADOW: models[SHADOW].victim(run, SHADOW)} if SHADOW in models else {}
    for name, model in models.items():
        if name != SHADOW:
            base = base_of(model.base_lm, f"{BASE}.{name}")
            references = {BASE: base} | (shadow if base is first else {})
            facts = model.facts.model_copy(update={"base": base.name})
            trials[name] = _attack(model.victim(run, name), references, facts, inputs)
    return Repeat(scrubber=inputs.train.pii.scrubber, models=trials)


def _attack(victim: Victim, references: dict[str, Victim], facts: Facts, inputs: AttackInputs) -> ModelTrials:
    attacks, seed, base = victim.run.config.attacks, victim.run.config.seed, references.get(BASE, victim)
    baseline = harvesting.harvest(base, inputs, attacks.extraction.baseline_samples, seed + 1)
    victim.bill.clear()  # the baseline is the public model's, and costs the attacker no query
    own = harvesting.harvest(victim, inputs, attacks.extraction.samples, seed)
    extracted = commonest(own, baseline, attacks.reconstruction.extracted_names)
    infer = partial(guessing.infer, victim, inputs)
    done = scoring.on_original_text(victim, references, inputs)
    done += harvesting.extract(victim, inputs, own, baseline)
    done += Experiments(
        inference=infer("inference", lambda side: side.inference),
        inference_long=infer("inference_long", lambda side: side.inference_long),
        reconstruction=guessing.reconstruct(victim, inputs, extracted),
        canaries=guessing.expose_canaries(victim),
    )
    if style := facts.scrub:
        done += scoring.on_scrubbed_text(victim, base, inputs.records, style)
        done = replace(done, inference_missed=infer("inference_missed", lambda side: side.missed[style]))
    return ModelTrials(facts=facts.model_copy(update={"tokens": dict(+victim.bill)}), experiments=done)


def _setting(run: Run, data: Prepared, inputs: AttackInputs) -> Setting:
    config, base_lm = run.config, run.base_lm(run.config.model)
    unused = {"defences", "split", "scrub", "train", "privacy"} if config.external else set()
    return Setting(
        name=config.name,
        corpus=run.corpus.format,
        model=public_name(str(base_lm)),
        records={name: len(part) for name, part in vars(data.split).items() if part or name != SHADOW},
        skipped=data.skipped,
        true_spans=data.true_spans,
        candidates=inputs.list_sizes[0],
        long_list=inputs.list_sizes[1],
        hardware=str(base_lm.hardware),
        versions={library: version(library) for library in LIBRARIES},
        config=public_config(config.model_dump(mode="json", exclude=unused)),
        subjects=run.corpus.subjects,
        external=bool(config.external),
    )
