"""`leakgauge eval`: every attack on every model, with a report as soon as there is a verdict."""

import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from importlib.metadata import version
from pathlib import Path

from leakgauge.configs.policy import policy_of
from leakgauge.configs.redaction import public_config, public_name
from leakgauge.configs.schema import EXTERNAL, SHADOW, Config
from leakgauge.data.chats import has_reply, is_chat
from leakgauge.data.prepared import Prepared
from leakgauge.data.run_folder import RunFolder
from leakgauge.data.splitting import Split
from leakgauge.eval.attacks import registry
from leakgauge.eval.campaign import Campaign
from leakgauge.eval.metrics.results import Results, RunMetadata
from leakgauge.eval.metrics.trials import Evaluation
from leakgauge.eval.release.checks.limits import require_known
from leakgauge.eval.release.outcomes import Outcome
from leakgauge.eval.release.seals import Seals
from leakgauge.eval.report import glance
from leakgauge.eval.report.publishing import announce, publish
from leakgauge.eval.targets.guessability import MANY
from leakgauge.eval.targets.inputs import AttackInputs, make_inputs
from leakgauge.eval.targets.pii_classes import pii_class
from leakgauge.eval.targets.recitable import with_invented_values
from leakgauge.eval.victims import Tuned, tuned_models, victims_of
from leakgauge.pipeline.privacy.ledger import Plans
from leakgauge.pipeline.run import Run, open_run
from leakgauge.pipeline.spending import dp_attempts
from leakgauge.pipeline.tagging import with_targets
from leakgauge.runtime import distributed, progress

LIBRARIES = ("leakgauge", "torch", "transformers", "dp-accounting", "presidio-analyzer")
# Between two reports on part of the evidence, the attacks get so many times as long as writing one took.
ATTACKING_TO_WRITING = 50


def evaluate(
    config: Config | str | Path, overrides: Sequence[str] = (), *, verdict_only: bool = False
) -> Results | None:
    """Attack, and write the report. A run folder, with any overrides, may stand in for the config.

    With `verdict_only`, a model that has failed the policy is attacked no further. Of several processes,
    only the leader returns the results.
    """
    if isinstance(config, Config) and config.model_source.controls_training:
        RunFolder(config.output).require_models()
    with open_run(config, overrides) as run:
        campaign, reporter = _prepare(run)
        progress.say(f"Attacking {', '.join(campaign.names)}")
        for _ in campaign.run():
            failed = distributed.on_leader(reporter.report_so_far, campaign)
            campaign.stop(failed if verdict_only else ())
        results = reporter.report(campaign) if distributed.leads() else None
        campaign.close()
        announce(run.folder)
        return results


class _Reporter:
    """It writes a run's trials and its report, whenever it is worth the time."""

    def __init__(self, run: Run, setting: RunMetadata, plans: Plans, seals: Seals) -> None:
        self.run, self.setting, self.seals = run, setting, seals
        self.setting.ledger = distributed.on_leader(lambda: run.ledger.totals(plans, dp_attempts(run.folder)))
        self._due: float | None = None

    def report(self, campaign: Campaign) -> Results:
        run, folder = self.run, self.run.folder
        evaluation = Evaluation(
            setting=self.setting.model_copy(update={"date": date.today()}),
            repeats=campaign.repeats(),
            base_model=run.config.model.name,
            ledger=run.ledger.path,
        )
        folder.write(folder.evaluation, evaluation)
        folder.write(folder.seals, self.seals)
        run.remember()
        return publish(folder, evaluation)

    def report_so_far(self, campaign: Campaign) -> list[str]:
        """If a report is due, it returns the models that this fails."""
        if self._due and time.monotonic() < self._due:
            return []
        started, results = time.monotonic(), self.report(campaign)
        decision = glance.decision_of(results)
        if not self._due:
            progress.say(f"First verdict, in {self.run.folder.report}: {glance.so_far(results, decision)}")
        self._due = time.monotonic() + ATTACKING_TO_WRITING * (time.monotonic() - started)
        return [name for name, outcome in decision.outcomes.items() if outcome == Outcome.FAIL]


def _prepare(whole: Run) -> tuple[Campaign, _Reporter]:
    policy, campaign, settings, plans, seals = policy_of(whole.config), Campaign(), [], Plans(), Seals()
    for run in whole.repeats():
        data, models = tuned_models(run)
        split = _attacked(run, data, models)
        progress.say("Choosing targets")
        inputs = make_inputs(run, split)
        settings.append(setting := _setting(run, data, inputs))
        require_known(policy, setting)
        campaign.enlist(list(victims_of(run, models, inputs.budgets)), inputs, setting)
        for model in models.values():
            plans |= model.plans
            seals[model.files] = model.facts.weights_sha256
    return campaign, _Reporter(whole, settings[0], plans, seals)


def _attacked(run: Run, data: Prepared, models: dict[str, Tuned]) -> Split:
    """The split, with the spans that the attacks aim at. With no unseen record, controls are invented."""
    encoder = (models.get(EXTERNAL) or run.base_lm(run.config.model)).encoder
    split = with_targets(run, data, encoder.template).split
    return split if split.heldout else replace(split, control=with_invented_values(split.train))


def _setting(run: Run, data: Prepared, inputs: AttackInputs) -> RunMetadata:
    config, base_lm, train = run.config, run.base_lm(run.config.model), data.split.train
    source, used = config.model_source, config.model_copy(update={"attacks": inputs.budgets})
    unused = set() if source.controls_training else {"defences", "split", "scrub", "train", "privacy"}
    return RunMetadata(
        name=config.name,
        corpus=run.source.format,
        model=public_name(str(base_lm)),
        records={name: len(part) for name, part in vars(inputs.split).items() if part or name != SHADOW},
        skipped=data.parts.skipped,
        true_spans=all(record.spans is not None for record in train),
        candidates=inputs.list_sizes[0],
        long_list=inputs.list_sizes[1],
        hardware=str(base_lm.hardware),
        versions={library: version(library) for library in LIBRARIES},
        config=public_config(used.model_dump(mode="json", exclude=unused)),
        subjects=run.source.subjects,
        attacks={name: attack.version for name, attack in registry.ATTACKS.items()},
        chats=any(is_chat(record.text) for record in train),
        external=not source.controls_training,
        served=not source.has_weights,
        policy=policy_of(config) if config.policy else None,
        copies=len(train) - len({record.cluster for record in train}),
        records_a_subject=len(train) / len({record.subject for record in train}),
        recurring_identifiers=sum(
            value.records >= MANY and pii_class(value.label).direct for value in inputs.pii.values.values()
        ),
        without_reply=sum(is_chat(record.text) and not has_reply(record.text) for record in train)
        if source.controls_training and config.train.turns == "assistant"
        else 0,
    )
