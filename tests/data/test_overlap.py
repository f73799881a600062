import pytest

from condsum_lib import CondsumError
from condsum_lib.data import open_tasks
from condsum_lib.data.records import each
from condsum_lib.lab import data as overview


@pytest.fixture
def study(build, own):
    def run(training, unseen, **values):
        entries = {
            "seen": own(training, test_share=0),
            "unseen": own(unseen, "unseen.jsonl", role="evaluate"),
        }
        return build(own=entries, **values)

    return run


def summaries(task):
    return {record["references"][0] for split in task.sizes for record in each(task.split(split))}


@pytest.mark.parametrize(
    ("column", "field"), [("question", "condition"), ("text", "documents"), ("summary", "references")]
)
def test_a_shared_text_is_dropped_and_counted(study, articles, tmp_path, column, field):
    training, unseen = articles(20), articles(3)
    training[4][column] = unseen[1][column].upper().replace(".", " !")
    tasks = study(training, unseen)
    (row,) = overview.overlap_table(tasks).to_dict("records")

    assert summaries(open_tasks(tmp_path / "out")["seen"]) == {
        r["summary"] for r in training[:4] + training[5:]
    }
    assert tasks["seen"].overlaps["unseen"].matched == {field: 1}
    assert (row["evaluation set"], row["rows"], row["action"]) == ("unseen", 1, "dropped")


def test_a_question_is_found_inside_a_longer_document(study, articles):
    training, unseen = articles(20), articles(3)
    training[0]["text"] += f" {unseen[0]['question']} Thank you."
    assert sum(study(training, unseen)["seen"].sizes.values()) == 19


def test_a_common_phrase_or_a_short_answer_is_no_overlap(study, articles):
    training, unseen = articles(20), articles(3)
    for row in training + unseen:
        row.update(summary="Yes, it is", text=row["text"] + " All rights in this text stay with its author.")
    assert study(training, unseen)["seen"].overlaps == {}


def test_kept_rows_are_still_reported_and_change_the_fingerprint(study, articles):
    training = articles(20)
    dropped, kept = (study(training, training[:1], overlap=action) for action in ("drop", "keep"))

    assert sum(kept["seen"].sizes.values()) == 20
    assert overview.overlap_table(kept)[["rows", "action"]].to_numpy().tolist() == [[1, "kept"]]
    assert kept["seen"].fingerprint != dropped["seen"].fingerprint


def test_a_cached_task_is_checked_again_when_the_evaluation_set_changes(study, articles):
    training = articles(20)
    sizes = [sum(study(training, unseen)["seen"].sizes.values()) for unseen in (training[:1], articles(1))]
    assert sizes == [19, 20]


def test_a_task_that_overlaps_wholly_is_refused(study, articles):
    rows = articles(20)
    with pytest.raises(CondsumError, match="overlap unseen leaves a split of seen empty"):
        study(rows, rows)
