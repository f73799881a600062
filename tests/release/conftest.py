import json
import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).parent
RELEASES = ["ed79361", "2f08165"]

collect_ignore = RELEASES  # looking for doctests would write bytecode among the pins


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


@pytest.fixture
def pinned(release):
    return json.loads((HERE / f"{release}.json").read_bytes())


@pytest.fixture
def old_out(release, tmp_path, monkeypatch):
    """The output folder of a study that the release ran, in a copy of its project."""
    project = shutil.copytree(HERE / release, tmp_path / "project")
    monkeypatch.chdir(project)
    for variable in ("OPENAI_BASE_URL", "OPENAI_API_KEY"):
        monkeypatch.delenv(variable, raising=False)
    return project / "reports" / "study"
