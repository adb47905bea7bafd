"""The rule behind ε: what a unit contributes to a DP model depends on that unit and public settings alone.

Most steps keep it by construction. These are the settings that can't, and each is refused.
"""

from leakgauge.configs.schema import Config, Defence
from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.run import Run

FIXED_SAMPLE = (
    "In a sample of data.sample.records, one person's records push out other people's, so no ε holds for the "
    "file and no DP model can be shipped. Set data.sample.share in its place"
)


def unit_of(run: Run, config: Config) -> str:
    """What DP protects. It follows from the file's columns, and never from what stands in them."""
    if config.privacy.unit == "subject" and not run.source.names_subjects:
        raise LeakgaugeError(
            "privacy.unit is subject, but no column names one, so it would protect records alone. "
            "Name the column with data.subject_column."
        )
    return config.privacy.unit or ("subject" if run.source.is_own and run.source.names_subjects else "record")


def has_fixed_sample(run: Run) -> bool:
    """Whether private text is cut to a fixed number of records. The paper's corpora are public."""
    return bool(run.source.is_own and run.config.data.sample and run.config.data.sample.records)


def require_independent(run: Run, defence: Defence, on_all_data: bool = False) -> None:
    """A measured model's ε is for its training part, so its sample may look across people."""
    if not defence.privacy:
        return
    column = run.source.subjects.column
    if run.source.column_is_in_some_rows:
        raise LeakgaugeError(
            f"Only some rows have the column {column}, so one person's row could change whom DP protects. "
            f"Set data.subject_column={column}, or set it to none."
        )
    if defence.scrub and run.roster.for_all and not run.config.detector.roster_is_public:
        raise LeakgaugeError(
            f"detector.roster has lines that name no subject. Under {defence.name}, one person's line would "
            "change what is masked in other people's records, and ε would not hold. Give the roster a header "
            f"with the column {column or 'subject'}, no title above it, and a subject on every line. If it "
            "tells nothing of who is in the data, set detector.roster_is_public=true."
        )
    if on_all_data and has_fixed_sample(run):
        raise LeakgaugeError(f"{FIXED_SAMPLE}, and run `leakgauge finetune` and `leakgauge eval` again.")
