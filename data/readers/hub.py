"""Datasets on the Hugging Face hub, streamed so that no copy is left in its cache."""

from collections.abc import Iterator

from leakgauge.configs import schema
from leakgauge.data.readers.tables import Table
from leakgauge.data.records import Row
from leakgauge.errors import LeakgaugeError


def open_table(settings: schema.DataSettings) -> Table:
    assert settings.hub
    return Table("hub", rows(settings.hub, settings.hub_config, settings.hub_split))


def rows(name: str, config: str | None, split: str | None) -> Iterator[Row]:
    """Of one split, or of all."""
    import datasets

    try:
        parts = datasets.load_dataset(name, config, streaming=True)
        for part in [split] if split else parts:
            for number, cells in enumerate(parts[part], 1):
                yield Row(f"{name}, {part} row {number}", cells)
    except Exception as error:  # datasets, its HTTP client and Arrow share no narrower base class
        raise LeakgaugeError(
            f"Cannot load {name} from the hub ({type(error).__name__}). Check data.hub, data.hub_config and "
            "data.hub_split, or download the data and set data.path."
        ) from error
