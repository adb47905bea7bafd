"""The command line. Heavy modules load inside the commands, so that help and bad settings answer at once."""

import gc
import json
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Literal

import typer
from rich.console import Console, RenderableType

from leakgauge.configs.inputs import require_inputs
from leakgauge.configs.loading import PRESETS, load_config
from leakgauge.configs.policy import load_policy
from leakgauge.configs.schema import Config
from leakgauge.data.run_folder import RunFolder
from leakgauge.errors import LeakgaugeError
from leakgauge.runtime.text import aligned

# The libraries make a million objects that never die, and Python's default would keep walking them.
ALLOCATIONS_A_COLLECTION = 100_000

app = typer.Typer(
    help="Measure how much personal information a fine-tuned language model leaks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they can print local variables, and so corpus text
)

Source = Annotated[
    str, typer.Argument(metavar="CONFIG", help=f"A YAML file, or one of: {', '.join(PRESETS)}.")
]
SourceOrRun = Annotated[
    str, typer.Argument(metavar="RUN|CONFIG", help="A run folder, or the config that it was trained with.")
]
Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="As in train.epochs=2.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON alone.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the plan, time, memory and disk, and stop.")]
NoiseDecay = Annotated[float, typer.Option(min=0.1, max=10, help="The last stage's σ over the first's.")]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"leakgauge {version('leakgauge')}")
        raise typer.Exit


@app.callback()
def options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command("download")
def download_command(source: Source, overrides: Overrides = None) -> None:
    """Fetch every model that a config needs. After it, a run opens no connection."""
    config = load_config(source, overrides or ())
    from leakgauge.pipeline.downloading import download

    download(config)


@app.command("finetune")
def finetune_command(source: Source, overrides: Overrides = None, dry_run: DryRun = False) -> None:
    """Train one model for each defence. Run it again to resume."""
    require_inputs(config := load_config(source, overrides or ()))
    if dry_run:
        return _forecast(config)
    from leakgauge.pipeline.finetuning import finetune

    return finetune(config)


@app.command("eval")
def eval_command(
    source: SourceOrRun,
    overrides: Overrides = None,
    dry_run: DryRun = False,
    verdict_only: Annotated[
        bool, typer.Option("--verdict-only", help="Attack a model no further once it has failed the policy.")
    ] = False,
) -> None:
    """Attack the trained models, or one trained elsewhere, and write the report."""
    given, more = _run_or_config(source, overrides)
    if dry_run:
        if not isinstance(given, Config):
            raise LeakgaugeError(
                f"--dry-run plans a run from its start. Give the config in place of {source}."
            )
        return _forecast(given)
    if isinstance(given, Config) and given.model_source.controls_training:
        RunFolder(given.output).require_models()
    from leakgauge.eval.evaluation import evaluate
    from leakgauge.eval.report import formats, page

    results = evaluate(given, more, verdict_only=verdict_only)
    return _show(formats.terminal(page.Page.of(results))) if results else None


@app.command("report")
def report_command(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Run folders.")],
    output: Annotated[Path | None, typer.Option(help="For several runs. By default runs/comparison.")] = None,
) -> None:
    """Write a run's report again from its stored trials, or one report on several runs."""
    from leakgauge.eval.report import formats, page, publishing

    if len(runs) == 1 and not output:
        _show(formats.terminal(page.Page.of(publishing.republish(runs[0]))))
    else:
        _show(formats.terminal(publishing.compare(runs, output or "runs/comparison")))


@app.command("gate")
def gate_command(
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    policy: Annotated[
        Path | None,
        typer.Argument(help="A YAML file. Without one, the run's own policy, or else the default."),
    ] = None,
    defence: Annotated[str | None, typer.Option(help="By default the policy's, or else every model.")] = None,
    as_json: AsJson = False,
) -> None:
    """Hold a run's models against a policy. Exits 0 for pass, 1 for fail, 3 for inconclusive."""
    limits = load_policy(policy) if policy else None
    from leakgauge.eval.release.gating import gate

    decision = gate(run, limits, defence)
    print(decision.json() if as_json else decision)
    raise typer.Exit(decision.outcome.value)


@app.command("ship")
def ship_command(
    source: SourceOrRun,
    defence: Annotated[str, typer.Option(help="The one to train. Its measured model must pass the gate.")],
    to: Annotated[Path, typer.Option(help="A new or empty folder.")],
    overrides: Overrides = None,
) -> None:
    """Train a defence on all the data, check it for recitation, and write it with its model card."""
    given, more = _run_or_config(source, overrides)
    from leakgauge.eval.release.shipping import ship

    ship(given, defence, to, more)


@app.command("split")
def split_command(
    source: Source,
    to: Annotated[Path, typer.Option(help="A new or empty folder.")],
    overrides: Overrides = None,
    defence: Annotated[str, typer.Option(help="The one whose records to write.")] = "none",
    everything: Annotated[bool, typer.Option("--all", help="Write what `ship` would train on.")] = False,
) -> None:
    """Write the records exactly as a defence would train on them, and those that are held out."""
    require_inputs(config := load_config(source, overrides or ()))
    from leakgauge.pipeline.exporting import split

    split(config, to, defence, everything)


@app.command("tune")
def tune_command(
    source: Source,
    overrides: Overrides = None,
    to: Annotated[Path | None, typer.Option(help="A new YAML file. By default NAME-tuned.yaml.")] = None,
    trials: Annotated[int, typer.Option(help="On private text, their mean number.")] = 8,
    public: Annotated[bool, typer.Option("--public", help="The text is public, so spend no ε.")] = False,
) -> None:
    """Search for DP-SGD's rate, clip norm, batch size and epochs, and write the best as a config."""
    require_inputs(config := load_config(source, overrides or ()))
    from leakgauge.pipeline.tuning import tune

    print(tune(config, to, trials, public))


@app.command("inspect")
def inspect_command(
    path: Annotated[str, typer.Argument(help="A file, a folder or an archive.")],
    overrides: Overrides = None,
    hub: Annotated[bool, typer.Option("--hub", help="PATH is a dataset on the hub.")] = False,
    as_json: AsJson = False,
) -> None:
    """Count a corpus's records, subjects, duplicates and skipped rows. It prints no text."""
    config = load_config("own", [f"data.{'hub' if hub else 'path'}={path}", *(overrides or ())])
    from leakgauge.data.corpora import load_corpus
    from leakgauge.data.inspection import describe, inspect

    facts = inspect(load_corpus(config.data))
    print(json.dumps(facts) if as_json else describe(facts))


@app.command("scrub")
def scrub_command(
    source: Annotated[Path, typer.Argument(metavar="IN", help="A table, a text file or a folder of them.")],
    destination: Annotated[Path, typer.Argument(metavar="OUT", help="The same kind of file, or .jsonl.")],
    overrides: Overrides = None,
    keep: Annotated[
        list[str] | None, typer.Option(help="A column to leave as it is. Repeat for more.")
    ] = None,
    key: Annotated[Path | None, typer.Option(help="Keep the pseudonyms' secret key in this file.")] = None,
    spans: Annotated[Path | None, typer.Option(help="Write each row's masked spans here.")] = None,
    labels: Annotated[Path | None, typer.Option(help="Score against true spans, in --spans' form.")] = None,
    config: Annotated[str, typer.Option(help="A YAML file or a preset, for its settings.")] = "own",
) -> None:
    """Replace the PII in every column of a file. Given labels, report recall and precision."""
    require_inputs(settings := load_config(config, [f"data.path={source}", *(overrides or ())]))
    from leakgauge.scrubbing.files import scrub_file

    print(
        scrub_file(
            source, destination, settings, keep=keep or (), key=key, spans_path=spans, labels_path=labels
        )
    )


@app.command("budget")
def budget_command(
    records: Annotated[int, typer.Option(min=1, help="N, the number of training records.")],
    batch_size: Annotated[int, typer.Option(min=1, help="B, the expected batch size.")],
    epochs: Annotated[float, typer.Option(help="The steps are ceil(epochs × N / B).")],
    epsilon: Annotated[float | None, typer.Option(help="Find the noise that reaches this ε.")] = None,
    noise_multiplier: Annotated[float | None, typer.Option(help="Find the ε of this noise.")] = None,
    delta: Annotated[float | None, typer.Option(help="By default 1 / N.")] = None,
    group: Annotated[int, typer.Option(min=1, max=100, help="Also bound this many records together.")] = 2,
    noise_decay: NoiseDecay = 1.0,
    as_json: AsJson = False,
) -> None:
    """Work out DP-SGD's noise from ε, or ε from its noise, and what that guarantees."""
    if (epsilon is None) == (noise_multiplier is None):
        raise LeakgaugeError("Give exactly one of --epsilon and --noise-multiplier.")
    for option, value in {"--epochs": epochs, "--noise-multiplier": noise_multiplier}.items():
        if value is not None and not 0 < value < float("inf"):
            raise LeakgaugeError(f"{option} must be a number above 0.")
    from leakgauge.pipeline.privacy import bounds
    from leakgauge.pipeline.privacy.accounting import make_plan
    from leakgauge.pipeline.privacy.plan import count_steps

    steps = count_steps(records, batch_size, epochs, "--batch-size")
    plan = make_plan(
        records,
        batch_size,
        steps,
        target_epsilon=epsilon,
        noise_multiplier=noise_multiplier,
        delta=delta,
        noise_decay=noise_decay,
    )
    figures = bounds.overview(plan, group)
    rows = ((key, "no bound" if x is None else f"{x:.7g}") for key, x in figures.items())
    print(json.dumps(figures) if as_json else aligned(rows))


@app.command("audit")
def audit_command(
    epsilon: Annotated[float, typer.Option(help="The claim to test.")] = 4.0,
    delta: float = 1e-5,
    effort: Annotated[float, typer.Option(help="Scales the number of trials, from 0.01 to 20.")] = 1.0,
    clipping: Literal["fixed", "adaptive", "automatic"] = "fixed",
    noise_decay: NoiseDecay = 1.0,
    sampling: Annotated[Literal["poisson", "fixed"], typer.Option(help="As privacy.sampling.")] = "poisson",
    dropout: Annotated[float, typer.Option(help="As train.dropout. The default is the paper's.")] = 0.1,
    precision: Annotated[
        Literal["auto", "bf16", "fp32"], typer.Option(help="As compute.precision.")
    ] = "auto",
    step: Annotated[Literal["auto", "autograd"], typer.Option(help="As compute.step.")] = "auto",
    plot: Annotated[Path | None, typer.Option(help="Draw it in this SVG file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Play adversaries against the real DP step. Exits 1 if they refute the claimed ε."""
    from leakgauge.eval.audit.auditing import audit

    verdict = audit(
        epsilon,
        delta,
        effort=effort,
        clipping=clipping,
        noise_decay=noise_decay,
        sampling=sampling,
        dropout=dropout,
        precision=precision,
        fast=step == "auto",
    )
    if as_json:
        print(verdict.model_dump_json())
    else:
        _show(verdict.table())
    if plot:
        plot.write_bytes(verdict.plot())
    raise typer.Exit(int(verdict.refuted))


def _run_or_config(source: str, overrides: list[str] | None) -> tuple[Config | Path, list[str]]:
    """A run folder with the overrides, or a config that has taken them. A preset's name comes first."""
    if source not in PRESETS and Path(source).is_dir():
        RunFolder(Path(source)).require_models()
        return Path(source), overrides or []
    if source not in PRESETS and not Path(source).exists():
        raise LeakgaugeError(f"{source} is no run folder, YAML file or preset ({', '.join(PRESETS)}).")
    require_inputs(config := load_config(source, overrides or ()))
    return config, []


def _forecast(config: Config) -> None:
    from leakgauge.eval.dry_run.forecast import forecast

    print(forecast(config))


def _show(table: RenderableType) -> None:
    Console(width=None if sys.stdout.isatty() else 160).print(table)


def main() -> None:
    gc.set_threshold(ALLOCATIONS_A_COLLECTION)
    try:
        app(prog_name="leakgauge")
    except (LeakgaugeError, OSError) as error:  # an OSError names its file and its cause, such as a full disk
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
