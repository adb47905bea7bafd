"""What an audit found, as JSON, as a table and as a picture."""

from pydantic import BaseModel, computed_field
from rich import box
from rich.table import Table

from leakgauge.eval.report import drawing


class Bound(BaseModel):
    """`ceiling` is the bound that as many trials would give with no error at all."""

    epsilon_lower: float
    ceiling: float
    trials: int


class PerStep(BaseModel):
    """It takes the step for Gaussian, so it can't refute a claim."""

    epsilon_lower: float
    mu: float
    trials: int


class AuditOutcome(BaseModel):
    epsilon: float
    delta: float
    noise_multiplier: float
    sample_rate: float
    steps: int
    dropout: float
    hardware: str
    adversaries: dict[str, Bound]
    every_layer: Bound
    crowd: Bound
    per_step: PerStep

    @computed_field  # type: ignore[prop-decorator]
    @property
    def refuted(self) -> bool:
        return any(bound.epsilon_lower > self.epsilon for bound in self._by_label().values())

    def table(self) -> Table:
        outcome = "is REFUTED" if self.refuted else "was not refuted"
        grid = Table(
            box=box.SIMPLE_HEAD,
            caption=f"The claim of ε = {self.epsilon:g} at δ = {self.delta:g} {outcome}. Bounds are at 95%. "
            f"The step ran with dropout {self.dropout:g}, on {self.hardware}.",
        )
        for heading in ("", "ε at least", "", "most it could show", "trials"):
            grid.add_column(heading, justify="right" if heading else "left")
        for label, (lower, ceiling, trials) in self._rows().items():
            filled = round(20 * min(lower / self.epsilon, 1))
            bar = filled * "█" + (20 - filled) * "·" + (">" if lower > self.epsilon else "|")
            grid.add_row(
                label, f"{lower:.2f}", bar, "" if ceiling is None else f"{ceiling:.2f}", f"{trials:,}"
            )
        return grid

    def plot(self) -> bytes:
        """SVG."""
        rows, axes = self._rows(), drawing.new_axes("ε", "", width=6.4)
        axes.barh(list(rows), [lower for lower, _, _ in rows.values()], color="#0072b2", label="lower bound")
        ceilings = {label: bound.ceiling for label, bound in self._by_label().items()}
        axes.plot(list(ceilings.values()), list(ceilings), "|", color="#6b7280", label="most it could show")
        axes.axvline(self.epsilon, color="#d55e00", label="claim")
        axes.invert_yaxis()
        return drawing.svg(axes)

    def _by_label(self) -> dict[str, Bound]:
        named = self.adversaries | {"every_layer": self.every_layer, "crowd": self.crowd}
        return {name.replace("_", " ").replace("api", "API"): bound for name, bound in named.items()}

    def _rows(self) -> dict[str, tuple[float, float | None, int]]:
        return {
            **{label: (b.epsilon_lower, b.ceiling, b.trials) for label, b in self._by_label().items()},
            "per step, if Gaussian": (self.per_step.epsilon_lower, None, self.per_step.trials),
        }
