"""Studies whose runs name datasets that cannot be had."""

import pytest
import yaml

from condsum_lib.config.training import TrainingParameters
from condsum_lib.data import build_tasks
from condsum_lib.data.catalog import catalog, expand
from condsum_lib.data.sources import plan_study
from condsum_lib.study.study import load_study

MTFT = [f"paper-mtft-table{number}" for number in (1, 2, 3, 4)]
MODABS = ["paper-modabs-tables1-2", "paper-modabs-table4"]


@pytest.fixture
def load(root, tmp_path):
    return lambda name: load_study(root / "params" / name, {"data_dir": str(tmp_path)}, tmp_path / "out")


def runs_of(study):
    return [stage.params for stage in study.stages if isinstance(stage.params, TrainingParameters)]


@pytest.mark.parametrize("name", MTFT + MODABS)
def test_a_paper_study_needs_no_manual_file(load, name):
    study = load(name)
    planned, _ = plan_study(study.stages[0].params)

    for dataset in planned.values():
        assert set(dataset.source.paths) <= dataset.entry.downloads.keys()
    for run in runs_of(study):
        assert set([run.dataset] if name in MODABS else run.tasks or []) <= planned.keys()


def test_each_row_of_the_ablation_lacks_one_more_task(load):
    rows = [run.tasks for run in runs_of(load("paper-mtft-table4"))]

    assert rows == [rows[0][start:] for start in range(18)]
    assert {"cochrane_simplification", "ebm_findings", "pubmedqa"} <= set(rows[0])


def test_a_missing_dataset_takes_its_runs_and_its_search_with_it(load, capsys):
    study = load("paper-modabs-tables1-2")

    assert [s.params.search for s in study.stages if s.notebook == "choose_winner"] == ["d_cnndm", "oasum"]
    assert "56 of its 84 runs, since data_dir lacks d_wikihow" in capsys.readouterr().err


def test_the_licensed_files_bring_back_every_run(load, tmp_path):
    for name in expand(["mtft_training", "d_wikihow"]):
        for path in catalog()[name].sources[0].paths:
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).touch()

    assert [len(runs_of(load(name))) for name in ("paper-mtft-table4", *MODABS)] == [22, 84, 48]


def test_a_built_dataset_keeps_its_runs_without_its_raw_files(tmp_path, monkeypatch):
    source = catalog()["demo_facets"].sources[0]
    gated = source.model_copy(update={"files": {split: ["licensed.txt"] for split in source.files}})
    monkeypatch.setitem(
        catalog(), "demo_facets", catalog()["demo_facets"].model_copy(update={"sources": [gated]})
    )
    files = {
        "01_build_data": {"datasets": ["demo_facets", "demo_answers"], "missing": "skip"},
        "03_train_mtft": {},
        "grid": {"03_train_mtft": [{"tasks": [["demo_facets"], ["demo_answers"]]}]},
    }
    for name, values in files.items():
        (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump(values))

    def study():
        return load_study(tmp_path, {"data_dir": str(tmp_path)}, tmp_path / "out")

    assert len(runs_of(study())) == 1
    (tmp_path / "licensed.txt").touch()
    build_tasks(study().stages[0].params)
    (tmp_path / "licensed.txt").unlink()
    assert len(runs_of(study())) == 2
