import re

import pytest
import yaml

from condsum_lib import CondsumError
from condsum_lib.data import Prompt, left_out, open_tasks
from condsum_lib.data.catalog import Url, catalog, expand
from condsum_lib.data.prompts import SUMMARIZE
from condsum_lib.data.readers import READERS
from condsum_lib.data.sources import plan_study
from condsum_lib.lab import data as overview


@pytest.fixture
def pubmedqa(write, articles):
    rows = {
        str(number): {"QUESTION": row["question"], "CONTEXTS": [row["text"]], "LONG_ANSWER": row["summary"]}
        for number, row in enumerate(articles(4))
    }
    write("pubmedqa/ori_pqal.json", rows)
    write("pubmedqa/test_ground_truth.json", {"0": "yes"})


def test_the_catalog_has_the_papers_tasks_and_limits():
    limits = {name: catalog()[name].max_summary_tokens for name in expand(["mtft_evaluation"])}

    assert len(expand(["mtft_training"])) == 22
    assert limits == {"mediqa_ans": 142, "duc2004": 42, "duc2007": 302, "tac2009": 142, "tac2010": 142}


def test_every_reader_is_used_and_every_used_reader_exists():
    used = {source.reader for entry in catalog().values() for source in entry.sources}
    assert used | {"aspect_columns"} == READERS.keys()


@pytest.mark.parametrize("name", catalog())
def test_a_dataset_downloads_or_says_how_to_get_it(name):
    entry = catalog()[name]
    assert entry.obtain or any(set(source.paths) <= entry.downloads.keys() for source in entry.sources)
    assert all(
        (catalog()[other].kind, catalog()[other].role) == (entry.kind, entry.role)
        for other in entry.stand_ins
    )


def test_every_conditional_dataset_has_an_instruction_that_shows_the_fields_of_its_prompt():
    for name, entry in catalog().items():
        if entry.kind == "conditional":
            instruction = Prompt(name="", template=entry.instruction)
            shown, needed = (set(re.findall(r"{\w+}", p.template)) for p in (instruction, entry.prompt))
            unconditional = entry.prompt.template == SUMMARIZE and shown == {"{documents}"}
            assert shown == needed or unconditional, name


@pytest.mark.usefixtures("pubmedqa")
def test_instructions_replace_names_even_under_runs_but_never_the_users_wording(build, own, write, articles):
    def prompts(**style):
        entries = {
            "mine": own(articles(9)),
            "worded": own(articles(9), "b.jsonl", template="{condition} {documents}", prompt_name=""),
        }
        tasks = build(datasets=["pubmedqa"], own=entries, **style)
        return [task.prompt.render({"condition": "Wet?", "documents": ["Rain."]}) for task in tasks.values()]

    named = prompts()
    write("out/runs/any/manifest.json", {})
    assert prompts(prompt_style="instruction") == [
        "Write the conclusion of this study, which answers the question. "
        "Study: Rain. Question: Wet? Conclusion:",
        "Summarize this text. Text: Rain. Focus on this question: Wet? Summary:",
        "Wet? Rain.",
    ]
    assert prompts() == named


def test_the_manual_lists_every_dataset(root):
    named = set(re.findall(r"`(\w+)`", (root / "docs/datasets.md").read_text(encoding="utf-8")))
    assert {name for name, entry in catalog().items() if not entry.synthetic} <= named


def test_the_laptop_study_needs_no_manual_step(parameters, root):
    study = yaml.safe_load((root / "params/laptop/01_build_data.yaml").read_bytes())
    planned, absent = plan_study(parameters(**study, download=True))

    assert not absent
    assert planned["d_cnndm"].note == "stands in for D-WikiHow"
    assert all(set(dataset.source.paths) <= dataset.entry.downloads.keys() for dataset in planned.values())


def test_a_gated_set_says_where_to_apply_and_where_the_files_go(build, tmp_path):
    with pytest.raises(CondsumError, match=r"Apply to NIST at https://duc\.nist\.gov") as error:
        build(datasets=["duc2007"])
    assert str(tmp_path / "duc" / "duc2007_topics.sgml") in str(error.value)


@pytest.mark.usefixtures("pubmedqa")
def test_a_skipped_dataset_is_recorded_with_its_reason(build, tmp_path):
    assert list(build(datasets=["bioasq_single", "pubmedqa"], missing="skip")) == ["pubmedqa"]
    assert "Register with BioASQ" in left_out(tmp_path / "out")["bioasq_single"]
    with pytest.raises(CondsumError, match="Register with BioASQ"):
        open_tasks(tmp_path / "out", ["bioasq_single"])


@pytest.mark.usefixtures("pubmedqa")
def test_a_stand_in_keeps_its_own_name_and_is_footnoted(build, tmp_path):
    tasks = build(datasets=["bioasq_single", "medlineplus"], missing="stand-in")

    assert overview.size_table(tasks)["note"].to_dict() == {
        "pubmedqa": "stands in for BioASQ (single-document)"
    }
    assert list(left_out(tmp_path / "out")) == ["medlineplus"]


def test_an_untried_reader_is_marked(parameters):
    table = overview.origin_table(parameters(datasets=["oasum", "copa"], download=True))
    assert table["reader"].to_dict() == {"oasum": "not tried on the real files", "copa": ""}


def test_a_misspelt_name_gets_the_nearest(build):
    with pytest.raises(CondsumError, match="Did you mean 'scitldr'"):
        build(datasets=["scitdlr"])


@pytest.mark.parametrize("name", ["cosmos_qa", "cochrane_simplification", "mediqa_ans_page_multi"])
def test_an_open_dataset_downloads_whole(parameters, name):
    planned, _ = plan_study(parameters(datasets=[name], download=True))

    assert planned[name].source == catalog()[name].sources[0]


def test_a_study_that_has_only_the_smaller_files_keeps_its_data(parameters, write):
    write("cosmos_qa/valid.csv", "")
    planned, _ = plan_study(parameters(datasets=["cosmos_qa"], download=True))

    assert planned["cosmos_qa"].note == "only its validation file"


def test_every_address_names_a_commit():
    origins = [origin for entry in catalog().values() for origin in entry.downloads.values()]

    for url in {origin.url for origin in origins if isinstance(origin, Url)}:
        assert re.match(r"https://raw\.githubusercontent\.com/[^/]+/[^/]+/[0-9a-f]{12,40}/", url)
