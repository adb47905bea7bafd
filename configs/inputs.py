"""Mistakes in a config that a glance at the disk shows, before any library is loaded."""

from pathlib import Path

from leakgauge.configs.schema import Config
from leakgauge.errors import LeakgaugeError


def require_inputs(config: Config) -> None:
    external = config.external
    for path in filter(None, (config.data.path, external.heldout if external else None)):
        require_path(path)
    if external and external.checkpoint:
        require_model_folder(external.checkpoint)


def require_path(path: Path) -> None:
    if not path.exists():
        raise LeakgaugeError(f"{path} does not exist. Check the path.")


def require_model_folder(folder: Path) -> None:
    if not folder.is_dir():
        raise LeakgaugeError(f"{folder} is no folder. Give the one that holds the model's safetensors.")


def require_vacant(folder: Path) -> None:
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise LeakgaugeError(f"{folder} is not empty. Name a new folder with --to.")
