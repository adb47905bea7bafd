"""The command line. Heavy modules load inside the commands, so that help and bad settings answer at once."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from leakgauge.configs.loading import PRESETS, load_config
from leakgauge.errors import LeakgaugeError
from leakgauge.eval.results import Results

app = typer.Typer(
    help="Measure how much personal information a fine-tuned language model leaks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they can print local variables, and so corpus text
)

Source = Annotated[
    str, typer.Argument(metavar="CONFIG", help=f"A YAML file, or one of: {', '.join(PRESETS)}.")
]
Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="As in train.epochs=2.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON alone.")]


@app.command("finetune")
def finetune_command(source: Source, overrides: Overrides = None) -> None:
    """Train one model for each defence. Run it again to resume."""
    config = load_config(source, overrides or ())
    from leakgauge.pipeline.finetuning import finetune

    finetune(config)


@app.command("eval")
def eval_command(source: Source, overrides: Overrides = None) -> None:
    """Attack the trained models and write the report."""
    config = load_config(source, overrides or ())
    from leakgauge.eval.evaluation import evaluate

    if results := evaluate(config):
        _print(results)


@app.command("report")
def report_command(run: Annotated[Path, typer.Argument(help="A run folder.")]) -> None:
    """Write a run's report again from its stored trials."""
    from leakgauge.eval.report.publishing import republish

    _print(republish(run))


@app.command("inspect")
def inspect_command(
    path: Annotated[str, typer.Argument(help="A file, a folder or an archive.")],
    overrides: Overrides = None,
    hub: Annotated[bool, typer.Option("--hub", help="PATH is a dataset on the hub.")] = False,
    as_json: AsJson = False,
) -> None:
    """Count a corpus's records, subjects, copies and skipped rows. It prints no text."""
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
    spans: Annotated[Path | None, typer.Option(help="Write each row's masked spans here.")] = None,
    labels: Annotated[Path | None, typer.Option(help="Score against true spans, in --spans' form.")] = None,
    config: Annotated[str, typer.Option(help="A YAML file or a preset, for its settings.")] = "own",
) -> None:
    """Replace the PII in a file's text column. Given labels, report recall and precision."""
    settings = load_config(config, [f"data.path={source}", *(overrides or ())])
    from leakgauge.scrubbing.files import scrub_file

    coverage = scrub_file(source, destination, settings, spans, labels)
    if coverage.labelled:
        print(coverage)


@app.command("budget")
def budget_command(
    records: Annotated[int, typer.Option(min=1, help="N, the number of training records.")],
    batch_size: Annotated[int, typer.Option(min=1, help="B, the expected batch size.")],
    epochs: Annotated[float, typer.Option(help="The steps are ceil(epochs × N / B).")],
    epsilon: Annotated[float | None, typer.Option(help="Find the noise that reaches this ε.")] = None,
    noise_multiplier: Annotated[float | None, typer.Option(help="Find the ε of this noise.")] = None,
    delta: Annotated[float | None, typer.Option(help="By default 1 / N.")] = None,
    as_json: AsJson = False,
) -> None:
    """Work out DP-SGD's noise from ε, or ε from its noise."""
    if (epsilon is None) == (noise_multiplier is None):
        raise LeakgaugeError("Give exactly one of --epsilon and --noise-multiplier.")
    for option, value in {"--epochs": epochs, "--noise-multiplier": noise_multiplier}.items():
        if value is not None and not 0 < value < float("inf"):
            raise LeakgaugeError(f"{option} must be a number above 0.")
    from leakgauge.pipeline.plan import count_steps, make_plan

    steps = count_steps(records, batch_size, epochs, "--batch-size")
    plan = make_plan(
        records, batch_size, steps, target_epsilon=epsilon, noise_multiplier=noise_multiplier, delta=delta
    )
    budget = {
        "epsilon": plan.epsilon(steps),
        "delta": plan.delta,
        "noise_multiplier": plan.noise_multiplier,
        "steps": steps,
        "sample_rate": plan.sample_rate,
    }
    print(
        json.dumps(budget) if as_json else "\n".join(f"{key:18}{value:.7g}" for key, value in budget.items())
    )


def _print(results: Results) -> None:
    from leakgauge.eval.report.formats import terminal

    Console(width=None if sys.stdout.isatty() else 120).print(terminal(results))


def main() -> None:
    try:
        app(prog_name="leakgauge")
    except (LeakgaugeError, OSError) as error:  # an OSError names its file and its cause, such as a full disk
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
