from pathlib import Path

import pytest

from leakgauge.configs.loading import PRESETS, load_config, setting_keys
from leakgauge.errors import LeakgaugeError


@pytest.mark.parametrize("name", PRESETS)
def test_presets_load_with_a_folder_of_their_own(name):
    assert load_config(name, ["data.path=notes.csv"] if name == "own" else []).output == Path("runs", name)


def test_overrides_change_one_key_and_keep_its_neighbours():
    config = load_config(
        "smoke", ["train.epochs=2", "privacy.learning_rate=1e-3", "output=no", "defences=[dp]"]
    )
    assert (config.train.epochs, config.train.batch_size) == (2, load_config("smoke").train.batch_size)
    assert (config.privacy.learning_rate, config.output, config.defences[0].name) == (0.001, Path("no"), "dp")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_extends_a_preset_however_an_editor_saved_it(tmp_path, encoding):
    path = tmp_path / "mine.yaml"
    path.write_bytes("extends: smoke\r\n\r\nprivacy:\r\n  target_epsilon: 3\r\n".encode(encoding))
    config = load_config(str(path))
    assert (config.name, config.privacy.target_epsilon, config.privacy.batch_size) == ("mine", 3, 16)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["privacy.target_epsilom=1"], "target_epsilom. Did you mean privacy.target_epsilon"),
        (["target_epsilon=1"], "Did you mean privacy.target_epsilon"),
        (["privacy.target_epsilon=nan"], "privacy.target_epsilon"),
        (["privacy.noise_multiplier=0"], "privacy.noise_multiplier"),
        (["privacy.target_epsilon=1", "privacy.noise_multiplier=1"], "both set"),
        (["defences=[db]"], "defences"),
        (["defences=[dp, dp]"], "only once"),
        (["data.corpus=demo", "data.path=cases.zip"], "reads no file"),
        (["train.epochs"], "key=value"),
        (["detector.patterns.badge=B(\\d"], "not a regular expression"),
        (['detector.patterns={badge: "\\bB[0-9]"}'], "single quotes"),
        (["detector.second_model=dslim/distilbert-NER"], "its own misses"),
        (["defences=[{name: dp-3}]"], "has no privacy section"),
        (["defences=[{name: ../up}]"], "becomes a folder"),
        (["defences=[{name: Base}]"], "reserved"),
        (["defences=[{name: a, privacy: {target_epsilom: 1}}]"], "Did you mean privacy.target_epsilon"),
        (["privacy.target_epsilon=1", "defences=[{name: a, privacy: {noise_multiplier: 1}}]"], "both set"),
        (["data.path=a.csv", "external={checkpoint: m, heldout: b.csv}"], "its base model"),
        (["seeds=[1, 1]"], "only once"),
    ],
)
def test_bad_settings_are_named(overrides, message):
    with pytest.raises(LeakgaugeError, match=message):
        load_config("demo", overrides)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("privacy: {target_epsilon: 1}\nprivacy: {batch_size: 8}", "line 2: privacy is set twice"),
        ("seed: !!python/object/apply:os.getpid []", "line 1"),
        ("- seed", "key: value"),
        ("extends: nothing", "must name a preset"),
    ],
)
def test_bad_files_are_named(tmp_path, content, message):
    (tmp_path / "bad.yaml").write_text(content)
    with pytest.raises(LeakgaugeError, match=message):
        load_config(str(tmp_path / "bad.yaml"))


def test_a_defence_amends_the_runs_settings_and_an_empty_section_still_counts():
    listed = "defences=[dp, {name: ε=1, privacy: {target_epsilon: 1}}, {name: both, privacy: , scrub: }]"
    config = load_config("smoke", [listed])
    assert [(bool(d.privacy), bool(d.scrub)) for d in config.defences] == [(1, 0), (1, 0), (1, 1)]
    own = [config.under(defence).privacy for defence in config.defences]
    assert [(p.target_epsilon, p.batch_size) for p in own] == [(None, 16), (1, 16), (None, 16)]


def test_the_manual_lists_every_setting():
    manual = (Path(__file__).parents[2] / "docs" / "settings.md").read_text(encoding="utf-8")
    keys = setting_keys()
    leaves = [key for key in keys if not any(other.startswith(f"{key}.") for other in keys)]
    assert [key for key in leaves if f"`{key}`" not in manual] == []
