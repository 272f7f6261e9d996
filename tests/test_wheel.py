import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
APPLY = """
from illposed import recovery
from illposed.recovery import fitting, stored

fitting.train = None
task = recovery.standard_task("photos", more_data=False)
schedule = recovery.Schedule(6000, 8, 0.003, optimiser="muon", fresh=True, loss_weight=0.01)
result = recovery.compare(task, {"U-Net": recovery.Entry("U-Net", schedule=schedule)})
print(result.gap("U-Net", "Floor"), stored.FOLDER)
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "-d", folder]
    subprocess.run(build, cwd=ROOT, check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as built:
        built.extractall(folder)
    return folder  # Python, when it starts there, imports this copy


def test_the_wheel_carries_every_file_of_the_library(wheel):
    """Stubs, profiles, templates and static files are read at run time."""
    files = (file for file in (ROOT / "lib").rglob("*") if file.is_file())
    names = {file.relative_to(ROOT / "lib").as_posix() for file in files}
    needed = {name for name in names if "__pycache__" not in name and "/." not in name}
    assert {".pyi", ".py", ".css"} <= {Path(name).suffix for name in needed}
    assert all((wheel / name).is_file() for name in needed)


def test_the_wheel_carries_the_book(wheel):
    run = [sys.executable, "-m", "illposed", "run", "scene-selection", "--profile", "smoke"]
    subprocess.run([*run, "-p", "scenes", "indian-pines"], cwd=wheel, check=True)
    assert "results mean nothing" in (wheel / "reports/smoke/scene-selection.html").read_text()
    assert "recovery.fit" in (wheel / "reports/smoke/search/reference.md.html.js").read_text()


def test_the_wheels_own_weights_are_applied(wheel):
    said = subprocess.check_output([sys.executable, "-c", APPLY], cwd=wheel, text=True)
    gap, folder = said.strip().split(" ", 1)
    assert Path(folder).is_relative_to(wheel.resolve()) and float(gap) > 2
