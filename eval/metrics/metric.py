"""What a metric declares. The results, the verdict, the gate, the tables and the CSV all go by it."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

from leakgauge.eval.metrics.results import Estimate, Place
from leakgauge.eval.metrics.trials import Evidence


def percent(share: float) -> str:
    return f"{100 * share:z.1f}"


def thousandths(value: float) -> str:
    return f"{value:z.3f}"


@dataclass(frozen=True)
class Topic:
    """A table of the report."""

    title: str
    note: str


@dataclass(frozen=True)
class Significance:
    """`observed` is on the metric's scale, and `text` says what was compared, on how many trials.

    A test that is `proven` has passed at a strict level of its own, and takes no further correction.
    """

    p: float | None
    observed: float
    text: str
    proven: bool = False


@dataclass(frozen=True)
class Null:
    """The `value` that a model with no leak would have, and the `test` against it, which is None if there are
    no trials.

    A figure that exceeds it by `large`, and yet proves nothing, means too little data. So does an interval
    that does not end within `resolution` of it, where that is given. A leak that exceeds it by less than
    `faint` is reported as a hint.
    """

    value: float
    test: Callable[[Evidence], Significance | None]
    large: float = 0.25
    resolution: float | None = None
    faint: float = 0.0


@dataclass(frozen=True)
class Metric:
    place: str | Place
    """In results.json: a dotted name, or its parts if one is a number or may hold a dot."""
    label: str
    estimate: Callable[[Evidence], Estimate]
    _: KW_ONLY
    null: Null | None = None
    is_share: bool = True
    show: Callable[[float], str] = percent
    topic: Topic | None = None
    """By default its attack's."""
    minor: bool = False
    """Indented, under the row above."""
    headline: bool = False
    compared: bool = False
    """Between each two models, and seed by seed."""
    strongest_of: tuple[str, ...] = ()
    """A limit on this metric also fails these."""
    if_absent: str = ""
    """How the report lists it as not run, if no model has it."""

    @property
    def parts(self) -> Place:
        return tuple(self.place.split(".")) if isinstance(self.place, str) else self.place

    @property
    def key(self) -> str:
        return ".".join(map(str, self.parts))
