import pytest

from leakgauge.data.run_folder import RunFolder
from leakgauge.errors import LeakgaugeError


@pytest.fixture
def folder(tmp_path):
    folder = RunFolder(tmp_path / "run")
    with folder.locked():
        yield folder


def test_text_and_weights_are_for_the_owner_alone(folder):
    assert folder.private.stat().st_mode & 0o777 == folder.models.stat().st_mode & 0o777 == 0o700


def test_an_interrupted_write_leaves_the_old_file(folder):
    def interrupted():
        with folder.writing(folder.private / "a.json") as draft:
            draft.write_text("[2, ")
            raise KeyboardInterrupt

    folder.write(folder.private / "a.json", [1])
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert folder.read(folder.private / "a.json", list[int]) == [1]


def test_a_damaged_file_is_named_and_not_quoted(folder):
    (folder.private / "a.json").write_text('["Varnhelm"]')
    with pytest.raises(LeakgaugeError, match=r"a\.json is damaged") as error:
        folder.read(folder.private / "a.json", list[int])
    assert "Varnhelm" not in str(error.value)


def test_someone_elses_folder_is_left_alone(tmp_path):
    (tmp_path / "models").mkdir()
    with pytest.raises(LeakgaugeError, match="no run folder"), RunFolder(tmp_path).locked():
        pass
    assert [path.name for path in tmp_path.rglob("*")] == ["models"]
