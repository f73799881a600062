"""Files that hold many questions per document."""

from types import SimpleNamespace

import pytest

from condsum_lib import CondsumError
from condsum_lib.data.records import each
from condsum_lib.runs.contamination import contaminating_tasks, record_rows
from condsum_lib.runs.status import supervision_on

TURNS = [{"speaker": "Ann", "content": "Paint it red."}, {"speaker": "Bo", "content": "100% agreed."}]
MEETING = {
    "general_query_list": [{"query": "Summarize it.", "answer": "They chose."}],
    "specific_query_list": [
        {"query": "Which colour?", "answer": "Red."},
        {"query": "Who?", "answer": "Ann."},
    ],
    "meeting_transcripts": TURNS,
}
QUESTIONS = [
    {"id": "1", "question": "When?", "answers": [{"text": "May"}, {"text": "In May"}]},
    {"id": "2", "question": "What?", "answers": [{"text": "Rain"}]},
]
SQUAD = {"version": "1", "data": [{"id": "A", "paragraphs": [{"context": "Rain in May.", "qas": QUESTIONS}]}]}


@pytest.fixture
def read(build, write):
    def examples(file, content, each_of, **columns):
        entry = {"path": write(file, content), "role": "evaluate", "each": each_of, "columns": columns}
        task = build(own={"mine": entry})["mine"]
        return [
            [r["id"], r["condition"], *r["documents"], *r["references"]] for r in each(task.split("test"))
        ]

    return examples


@pytest.mark.parametrize(("file", "content"), [("all.jsonl", [MEETING]), ("one.json", MEETING)])
def test_several_lists_give_rows_in_turn_and_a_template_joins_the_turns(read, file, content):
    lists, turn = list(MEETING)[:2], "{meeting_transcripts.speaker}: {meeting_transcripts.content}"
    transcript = "Ann: Paint it red.\nBo: 100% agreed."

    assert read(file, content, lists, condition="query", documents=turn, references="answer") == [
        ["item-1", "Summarize it.", transcript, "They chose."],
        ["item-2", "Which colour?", transcript, "Red."],
        ["item-3", "Who?", transcript, "Ann."],
    ]


@pytest.mark.parametrize(
    ("path", "prefix"),
    [("paragraphs.qas", ""), ("paragraphs.qas", "qas."), ("data.paragraphs.qas", "data.paragraphs.qas.")],
)
def test_lists_nest_and_an_elements_key_is_named_alone_or_by_its_path(read, path, prefix):
    columns = {"id": f"{prefix}id", "condition": f"{prefix}question", "references": f"{prefix}answers.text"}

    assert read("squad.json", SQUAD, path, documents="context", **columns) == [
        ["1", "When?", "Rain in May.", "May", "In May"],
        ["2", "What?", "Rain in May.", "Rain"],
    ]


def test_a_key_of_both_levels_is_never_mistaken_and_no_row_is_lost_unnoticed(build, write):
    questions = [{"text": "Wet?", "summary": "Yes."}, {"text": "Cold?"}]
    rows = [{"text": "Sun.", "asked": []}, {"text": "Rain.", "summary": "Weather.", "asked": questions}]
    columns = {"documents": "text", "condition": "asked.text", "references": "summary"}
    entry = {"path": write("rows.jsonl", rows), "role": "evaluate", "each": "asked", "columns": columns}
    task = build(own={"mine": entry})["mine"]
    (record,) = each(task.split("test"))

    assert (record["condition"], record["documents"], record["references"]) == ("Wet?", ["Rain."], ["Yes."])
    assert {why: s.examples[0].partition(", ")[2] for why, s in task.skipped.items()} == {
        "nothing in asked": "line 1",
        "nothing in summary": "line 2, asked 2",
    }


def test_elements_may_use_the_fields_own_names(read):
    rows = [{"documents": "Rain.", "asked": [{"condition": "Wet?", "references": "Yes."}]}]
    assert read("rows.jsonl", rows, "asked") == [["item-1", "Wet?", "Rain.", "Yes."]]


@pytest.mark.parametrize(
    ("path", "condition", "cause"),
    [
        ([], "paragraphs.qas.question", "a list of 2 texts.*set `each: paragraphs.qas`"),
        ("paragraphs", "paragraphs.qas.question", "a list of 2 texts.*set `each: paragraphs.qas`"),
        ("paragraphs", "{context} {paragraphs.qas.question}", "set `each: paragraphs.qas`"),
        ("paragraph.qas", "question", "Did you mean 'paragraphs'"),
        ("paragraphs.qa", "question", "nothing in paragraphs.qa"),
        ("paragraphs.qas", "questions", "Did you mean 'question'"),
        ("paragraphs.context", "question", "'context' is not a list"),
        ("paragraphs.qas", "answers", "Name one of its keys, as in answers.text"),
    ],
)
def test_a_mapping_that_does_not_fit_the_lists_is_refused(read, path, condition, cause):
    columns = {"documents": "paragraphs.context", "references": "paragraphs.qas.answers.text"}
    with pytest.raises(CondsumError, match=cause):
        read("squad.json", SQUAD, path, condition=condition, **columns)


def test_a_list_of_answers_beside_the_questions_is_refused(read):
    rows = [{"story": "Rain in May.", "questions": ["What?", "When?"], "answers": ["Rain", "May"]}]
    with pytest.raises(CondsumError, match=r"line 1, column 'answers' is a list outside.*`reader`"):
        read("rows.jsonl", rows, "questions", documents="story", condition="questions", references="answers")


@pytest.mark.parametrize("leaks", [False, True])
def test_a_training_split_may_share_questions_with_its_test_set_but_no_document(
    build, write, articles, tmp_path, leaks
):
    asked = MEETING | {
        "general_query_list": [{"query": "Summarize the whole meeting.", "answer": "Red won."}]
    }
    first, second, validation, test = (
        asked | {"meeting_transcripts": [{"speaker": "Ann", "content": row["text"]}]} for row in articles(4)
    )
    files = {"train": [first, test if leaks else second], "val": [validation], "test": [test]}
    for file, meetings in files.items():
        write(f"qmsum/data/ALL/jsonl/{file}.jsonl", meetings)
    training, evaluation = build(datasets=["qmsum_train", "qmsum"], overlap="keep").values()
    lineage = [SimpleNamespace(data={"qmsum_train": training.fingerprint}, parameters={})]
    run = SimpleNamespace(manifest=SimpleNamespace(lineage=lineage), rows_dir=tmp_path / "rows")
    record_rows(run, [training], parent=None)

    assert [overlap.rows for overlap in training.overlaps.values()] == (
        [{"train": [3, 4, 5]}] if leaks else []
    )
    assert contaminating_tasks(run, evaluation, built={}) == (["qmsum_train"] if leaks else [])
    assert [supervision_on(run.manifest, name) for name in ("qmsum", "squality")] == ["supervised", ""]


def test_a_column_with_braces_in_its_name_is_no_template(build, own, articles):
    rows = [{"Text {en}": row["text"], "gist": row["summary"]} for row in articles(12)]
    entry = own(rows, columns={"documents": "Text {en}", "references": "gist"})

    (document,) = build(own={"mine": entry})["mine"].split("train")[0]["documents"]

    assert document in [row["Text {en}"] for row in rows]
