"""A later condsum may make other records of the same files. It must not do so under a user's runs."""

import json
import shutil
from pathlib import Path

import pytest

from condsum_lib.config import DataParameters
from condsum_lib.data import build, build_tasks, version1, writing
from condsum_lib.data.catalog import catalog
from condsum_lib.runs import find_runs
from condsum_lib.runs.status import freshness
from condsum_lib.support.files import digest

from .make_pins import OUT, STUDY

OWN = STUDY["01_build_data"]["own"]


@pytest.fixture
def upgrade(monkeypatch):
    """Become a condsum whose readers and catalog differ from those before."""
    read = writing.read_source

    def become(version):
        def read_otherwise(*arguments):
            return (record | {"references": [f"Gist {version}."]} for record in read(*arguments))

        entry = catalog()["scitldr"]
        reworded = entry.model_copy(update={"prompt": entry.prompt.model_copy(update={"name": version})})
        monkeypatch.setattr(writing, "read_source", read_otherwise)
        monkeypatch.setattr(build, "_code_hash", lambda: [version])
        monkeypatch.setitem(catalog(), "scitldr", reworded)

    return become


@pytest.fixture
def changed(old_out, pinned):
    """Build, and name the datasets that are no longer what they were."""
    for name, inputs in pinned["build_inputs"].items():  # what the release records in this very folder
        file = old_out / "data" / name / "task.json"
        here = json.loads(json.dumps(inputs).replace("PROJECT", Path.cwd().as_posix()))
        file.write_text(json.dumps(json.loads(file.read_bytes()) | {"built_from": digest(here)}))
    known = dict(pinned["fingerprints"])

    def names(**settings):
        tasks = build_tasks(DataParameters.check({**STUDY["01_build_data"], "out_dir": OUT, **settings}))
        different = {name for name, task in tasks.items() if task.fingerprint != known[name]}
        known.update({name: task.fingerprint for name, task in tasks.items()})
        return different

    return names


def test_upgrading_rebuilds_nothing_and_leaves_the_runs_current(changed, upgrade, old_out, capsys):
    for version in ("two", "three"):
        upgrade(version)
        assert changed() == set()

    printed = capsys.readouterr()
    assert "Building" not in printed.out + printed.err
    assert "rebuild: true" in printed.out + printed.err
    assert {freshness(run).state for run in find_runs(old_out)} == {"current"}


@pytest.mark.parametrize("built_once_since", [False, True])
def test_only_the_datasets_whose_inputs_changed_are_rebuilt(changed, upgrade, built_once_since):
    upgrade("two")
    if built_once_since:
        changed()
    papers = Path("data/scitldr/SciTLDR-A/train.jsonl")
    papers.write_text("".join(papers.read_text().splitlines(keepends=True)[1:]))
    renamed = OWN | {"towns": OWN["towns"] | {"prompt_name": "other"}}

    assert changed(own=renamed) == {"scitldr", "bad", "towns"}
    assert "merged" in changed(own=renamed, data_seed=1)


def test_asking_rebuilds_everything(changed, upgrade, pinned):
    upgrade("two")
    assert changed(rebuild=True) == set(pinned["fingerprints"])


def test_a_setting_that_the_release_lacked_is_a_changed_input(changed, upgrade, capsys):
    upgrade("two")
    changed(own=OWN | {"towns": OWN["towns"] | {"language": "de"}})
    assert "Building towns" in capsys.readouterr().err


def test_own_data_from_the_catalog_is_known_though_its_reader_has_changed():
    params = DataParameters.check({"own": {"meet": {"catalog": "qmsum"}}})
    files = {
        "val.jsonl": "6570f9b005d83acc2b3c3766269ff798b30b1b4e6fbabf726790b9fb3b846f72",
        "test.jsonl": "54f1be568c2dc0488f49eec465f717b64b5ab7b07030aba15f24ece26b3ce76e",
    }
    recorded = "d17ec35821ffc3a6"  # by the release, for files with these hashes
    assert version1.hashes("meet", params, files, {}) == [recorded]


def test_without_runs_or_scores_the_data_follows_the_code(changed, upgrade, old_out, pinned):
    upgrade("two")
    shutil.rmtree(old_out / "runs")
    assert changed() == set()  # predictions from elsewhere name their items by id
    shutil.rmtree(old_out / "eval")
    assert changed() == set(pinned["fingerprints"])
