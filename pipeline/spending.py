"""The DP trainings that a run folder holds, and their totals in the ledger as it is now."""

from pathlib import Path

from leakgauge.data.run_folder import RunFolder
from leakgauge.pipeline import migration
from leakgauge.pipeline.manifest import all_manifests, read_manifest
from leakgauge.pipeline.privacy.guarantee import Total
from leakgauge.pipeline.privacy.ledger import Ledger, read_entries


def dp_attempts(folder: RunFolder) -> list[str]:
    """Every DP training that has finished in this folder. The ledger must hold them all."""
    manifests = all_manifests(folder, set_aside=True)
    return [
        *(attempt for manifest in manifests for attempt in manifest.plans),
        *migration.dp_attempts(folder),
    ]


def totals_of(folder: RunFolder, ledger: Path, model: str, delta: float) -> list[Total]:
    """The model's own entry says whom it was trained on. Without that entry, there is no total."""
    manifest = read_manifest(folder, folder.manifest(model))
    attempt = manifest.attempt if manifest else migration.attempt_of(folder, model)
    if not (entry := read_entries(ledger).get(attempt)):
        return []
    return Ledger(ledger, entry.population).totals({attempt: entry.plan}, dp_attempts(folder), delta)
