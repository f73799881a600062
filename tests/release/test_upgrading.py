"""A later condsum may make other records of the same files. It must not do so under a user's runs."""

import json
import runpy
import shutil
from functools import partial
from pathlib import Path

import pytest

import condsum_lib as cs
from condsum_lib.config import DataParameters
from condsum_lib.data import build, build_tasks, writing
from condsum_lib.data.catalog import catalog
from condsum_lib.runs import find_runs
from condsum_lib.runs.status import freshness
from condsum_lib.support import migrate
from condsum_lib.support.files import digest
from condsum_lib.support.stamp import RELEASED_LIBRARY, Stamp

from .make_pins import OUT, OWN_RULE, RULE, STUDY, train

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
        monkeypatch.setattr(build, "library_hashes", lambda names: {"readers": version})
        monkeypatch.setitem(catalog(), "scitldr", reworded)

    return become


@pytest.fixture
def changed(old_out, pinned):
    """Build, and name the datasets that are no longer what they were."""
    for name, inputs in pinned.get("build_inputs", {}).items():  # what ed79361 records in this very folder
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
    files = [
        "6570f9b005d83acc2b3c3766269ff798b30b1b4e6fbabf726790b9fb3b846f72",
        "54f1be568c2dc0488f49eec465f717b64b5ab7b07030aba15f24ece26b3ce76e",
    ]
    present, entry_in = (
        Stamp(kind="task", parameters={"instructed": False}),
        partial(build._own_entry_in, "meet", params),
    )
    recorded = "d17ec35821ffc3a6"  # by ed79361, for files with these hashes
    assert migrate._first_hashes(present, "meet", params, files, entry_in) == [recorded]


@pytest.mark.parametrize("release", ["ed79361"])
def test_a_copy_of_the_project_keeps_its_own_data_though_today_would_number_it_otherwise(
    old_out, pinned, monkeypatch
):
    read = writing.read_source

    def renumbered(*arguments):
        return (record | {"id": record["id"].replace("train", "item")} for record in read(*arguments))

    def towns():
        return cs.build(out_dir=OUT, **STUDY["01_build_data"])["towns"].fingerprint

    monkeypatch.setattr(writing, "read_source", renumbered)
    assert towns() == towns() == pinned["fingerprints"]["towns"]
    assert {freshness(run).state for run in find_runs(old_out)} == {"current"}

    sheet = Path("data/towns.csv")
    sheet.write_text(sheet.read_text().replace("a small", "small a", 1))
    assert towns() != pinned["fingerprints"]["towns"]


@pytest.mark.parametrize("release", ["ed79361"])
def test_a_run_with_the_users_rule_is_known_by_the_hash_that_ed79361_made_of_it(old_out):
    Path("params/study/rules.py").write_text(RULE)
    run = min(find_runs(old_out, "mtft-seed0-*"), key=str)
    stored = json.loads(run.manifest_file.read_bytes())
    stored["parameters"] |= OWN_RULE
    stored["inputs"]["mixer"] = "aa213bdce999711a"
    run.manifest_file.write_text(json.dumps(stored))

    assert train("mtft", OWN_RULE) == run
    Path("params/study/rules.py").write_text(RULE.replace("1.1", "2.2"))
    assert freshness(run).reason == "rules.py has changed since it trained."


@pytest.mark.parametrize("release", ["ed79361"])
def test_a_prompting_run_keeps_the_default_chat_model_of_its_release(old_out):
    run = train("modabs", {"system": "prompting", "chat_model": "gpt-3.5-turbo"})
    stored = json.loads(run.manifest_file.read_bytes())
    first = {key: stored[key] for key in ("kind", "status", "parameters", "data", "inputs", "provenance")}
    run.manifest_file.write_text(json.dumps({"format_version": 1, **first}))

    assert train("modabs", {"system": "prompting"}) == run
    assert train("modabs", {"system": "prompting", "chat_model": "another"}) != run


@pytest.mark.parametrize("release", ["ed79361"])
def test_a_run_finds_the_parent_that_ed79361_knew_only_by_its_path(old_out):
    parent, child = find_runs(old_out, "mtft-*")
    stored = json.loads(child.manifest_file.read_bytes())
    stored["parameters"]["model"] = f"{OUT}/runs/{parent.path.name}/model"
    child.manifest_file.write_text(json.dumps(stored))

    assert (child.manifest.parent.name, child.manifest.base_model) == (parent.path.name, "models/t5")


def test_the_record_of_the_released_library_is_up_to_date(root):
    present = runpy.run_path(str(root / "scripts/hash_library.py"))["present_hashes"]()
    advice = "If this change is for the next release, run: python scripts/hash_library.py"
    assert json.loads(RELEASED_LIBRARY.read_bytes()) == present, advice


def test_without_runs_or_scores_the_data_follows_the_code(changed, upgrade, old_out, pinned):
    upgrade("two")
    shutil.rmtree(old_out / "runs")
    assert changed() == set()  # predictions from elsewhere name their items by id
    shutil.rmtree(old_out / "eval")
    assert changed() == set(pinned["fingerprints"])
