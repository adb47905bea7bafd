import re
import shutil
import subprocess
import sys
import zipfile
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDERS = ("configs", "data", "eval", "pipeline", "scrubbing")


def test_the_wheel_holds_every_source_file_under_one_package(tmp_path):
    source = tmp_path / "source"
    litter = shutil.ignore_patterns("__pycache__", "*.egg-info", ".*")
    for folder in (*FOLDERS, "src"):
        shutil.copytree(ROOT / folder, source / folder, symlinks=True, ignore=litter)
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, source)
    # With its symlinks followed, src/ is the tree that should be installed.
    tree = shutil.copytree(source / "src", tmp_path / "tree")
    expected = {path.relative_to(tree).as_posix() for path in tree.rglob("*") if path.is_file()}

    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True, cwd=tmp_path
    )
    [wheel] = (source / "dist").iterdir()
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == expected
    assert "leakgauge/eval/report/templates/report.html.jinja" in expected


def test_no_two_classes_share_a_name():
    sources = {path.resolve() for folder in (*FOLDERS, "src") for path in (ROOT / folder).rglob("*.py")}
    names = Counter(
        n for path in sources for n in re.findall(r"(?m)^class ([A-Z]\w*)", path.read_text("utf-8"))
    )
    assert [name for name, count in names.items() if count > 1] == []
