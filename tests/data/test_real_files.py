"""The readers and builders on the datasets' real files, against counts that were made without them."""

from collections import Counter

import pytest

from condsum_lib.data import split_sentences
from condsum_lib.data.catalog import Source, catalog
from condsum_lib.data.readers import read_source
from condsum_lib.data.records import SkipLog, each, text_key, tidy
from condsum_lib.support.files import file_hash

pytestmark = pytest.mark.slow

# Name: records in train, validation and test. Several of the files are excerpts.
COUNTS = {
    "aclsum": (100, 50, 100),
    "arxiv": (2, 2, 0),
    "bioasq_snippets": (500, 0, 0),
    "cnn_dailymail": (1000, 1000, 0),
    "cnn_topics": (1968, 1894, 0),
    "cochrane_simplification": (411, 480, 0),
    "copa": (500, 500, 0),
    "cosmos_qa": (2985, 0, 0),
    "cqad_s": (168, 0, 0),
    "d_cnndm": (1000, 1000, 200),
    "d_wikihow": (5000, 600, 600),
    "debatepedia": (0, 719, 1000),
    "ebm_findings": (1396, 0, 0),
    "ibm_evidence": (4319, 1378, 0),
    "mc_taco": (3783, 9442, 0),
    "mediqa2021": (0, 50, 80),
    "mediqa2021_abstractive": (0, 50, 80),
    "mediqa_ans": (0, 0, 552),
    "mediqa_ans_abstractive": (0, 0, 552),
    "mediqa_ans_multi": (0, 0, 156),
    "mediqa_ans_multi_abstractive": (0, 0, 156),
    "meqsum": (1000, 0, 0),
    "newts": (0, 0, 1200),
    "pubmed": (2, 2, 0),
    "pubmedqa": (500, 500, 0),
    "pubmedqa_passages": (500, 500, 0),
    "qa4mre_2012": (160, 0, 0),
    "qa4mre_2012_alzheimers": (40, 0, 0),
    "qmsum": (0, 272, 281),
    "qmsum_train": (1257, 272, 0),
    "scitldr": (1992, 619, 0),
    "squad": (11877, 10570, 0),
    "squality": (0, 125, 260),
    "squality_train": (250, 125, 0),
}


@pytest.fixture(scope="module")
def records(real_data):
    done = {}

    def read(name):
        (source,) = (source for source in catalog()[name].sources if source.tried)
        if name not in done:
            done[name] = list(read_source(source, real_data, SkipLog()))
        return done[name]

    return read


def test_the_catalog_says_tried_only_of_what_is_counted_here():
    tried = {name for name, e in catalog().items() if not e.synthetic and any(s.tried for s in e.sources)}
    assert tried == COUNTS.keys()


@pytest.mark.parametrize("name", COUNTS)
def test_a_reader_gives_the_known_counts(records, name):
    sizes = Counter(record["split"] for record in records(name))
    assert (sizes["train"], sizes["validation"], sizes["test"]) == COUNTS[name]


def test_the_fields_hold_what_the_sources_describe(records):
    def distinct(name, field):
        return len({str(record[field]) for record in records(name)})

    assert distinct("mediqa_ans", "condition") == 154
    assert sum(len(r["documents"]) for r in records("mediqa_ans_multi")) == 552
    assert distinct("cosmos_qa", "documents") == 2445
    assert all(r["references"][0] in r["documents"][0] for r in records("squad"))
    assert all(len(r["choices"]) == 5 and r["references"][0] in r["choices"] for r in records("qa4mre_2012"))
    assert {len(r["references"]) for r in records("squality")} == {4}
    assert sum(len(r["documents"]) for r in records("mediqa2021")) == 303 + 192
    assert sum(bool(r["documents"]) for r in records("ebm_findings")) == 1279
    assert sum(not r["documents"] for r in records("bioasq_snippets")) == 5
    assert Counter(r["references"][0] for r in records("mc_taco"))["True"] == pytest.approx(
        13225 / 3, rel=0.05
    )


@pytest.mark.parametrize(
    ("name", "opening"),
    [
        ("copa", "binary copa choice1: "),
        ("cosmos_qa", "cosmos question: "),
        ("cnn_dailymail", "cnn summarize: "),
        ("cqad_s", "medinfo question: "),
        ("mediqa_ans", "chiqa s2a extract question: "),
        ("ibm_evidence", ("binary argue choice1: pro: ", "binary argue choice1: con: ")),
    ],
)
def test_prompts_open_as_in_the_papers_code(records, name, opening):
    prompt = catalog()[name].prompt
    assert all(prompt.render(tidy(record, "conditional")).startswith(opening) for record in records(name))


def test_an_instruction_leaves_out_no_condition(records):
    for name in COUNTS:
        if catalog()[name].kind == "conditional":
            assert ("{condition}" in catalog()[name].instruction) == bool(
                records(name)[0].get("condition")
            ), name


def test_each_pinned_checksum_is_that_of_the_real_file(real_data):
    downloads = {path: origin for entry in catalog().values() for path, origin in entry.downloads.items()}
    pinned = {path: origin.sha256 for path, origin in downloads.items() if getattr(origin, "sha256", None)}
    del pinned["cosmos_qa/train.csv"]  # there is no local copy of it

    assert {path: file_hash(real_data / path) for path in pinned} == pinned


def test_oasums_one_real_record_parses(real_data):
    source = Source(reader="oasum", files={"test": ["oasum/readme_example.jsonl"]})
    (page,) = read_source(source, real_data, SkipLog())
    assert len(page["references"]) == 1
    assert len(page["sentence_aspects"]) == len(page["sentences"]) > 1
    assert 0 in page["sentence_aspects"]


def test_d_wikihow_keeps_the_articles_with_2_to_16_steps(build, real_data):
    task = build(datasets=["d_wikihow"], data_dir=str(real_data))["d_wikihow"]

    # 4,535 training articles have 2 to 16 steps, and one of them repeats a validation article.
    assert task.sizes == {"train": 4534, "validation": 555, "test": 560}
    assert task.skipped["train row shares a document or group with the validation split"].count == 1
    assert (task.max_source_tokens, task.max_summary_tokens, task.max_aspects) == (2040, 20, 16)


def test_d_cnndm_uses_no_article_twice(build, real_data):
    task = build(datasets=["d_cnndm"], data_dir=str(real_data))["d_cnndm"]
    samples = [sample for split in task.sizes for sample in each(task.split(split))]
    articles = Counter(
        frozenset(
            text_key(s) for s, a in zip(x["sentences"], x["sentence_aspects"], strict=True) if a == aspect
        )
        for x in samples
        for aspect in range(len(x["references"]))
    )

    assert set(articles.values()) == {1}
    assert len(articles) + sum(skipped.count for skipped in task.skipped.values()) == 2200
    assert task.skipped["repeats an earlier article"].count >= 41
    assert {len(sample["references"]) for sample in samples} == set(range(2, 12))


def test_meqsum_holds_mediqas_questions_and_those_rows_are_dropped(build, real_data, records):
    task = build(datasets=["meqsum", "mediqa_ans"], data_dir=str(real_data))["meqsum"]
    questions = {text_key(record["condition"]) for record in records("mediqa_ans")}
    left = (r for split in task.sizes for r in each(task.split(split)))

    assert task.overlaps["mediqa_ans"].matched["condition"] >= 44
    assert not questions & {text_key(text) for r in left for text in r["documents"] + r["references"]}


def test_newts_articles_are_found_in_cnn_dailymail(build, real_data):
    tasks = build(datasets=["cnn_dailymail", "newts"], data_dir=str(real_data))
    assert tasks["cnn_dailymail"].overlaps["newts"].matched["documents"] > 0


def test_splitting_real_articles_loses_no_character(records):
    for record in records("cnn_dailymail")[:200]:
        assert "".join("".join(split_sentences(record["documents"][0])).split()) == "".join(
            record["documents"][0].split()
        )
