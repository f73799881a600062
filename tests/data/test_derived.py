import json

from condsum_lib.data.catalog import catalog
from condsum_lib.data.readers import read_source
from condsum_lib.data.records import SkipLog

ARTICLE = ["The ferry sank off Oslo.", "Gulls watched.", "Divers found the cargo.", "Insurers will pay."]


def read(name, folder):
    return list(read_source(catalog()[name].sources[-1], folder, SkipLog()))


def test_an_article_is_asked_about_each_half_of_its_highlights(write, tmp_path):
    rows = [
        {"id": "a", "article": " ".join(ARTICLE), "highlights": "Insurers must settle\nOslo ferry sank"},
        {"id": "b", "article": " ".join(ARTICLE), "highlights": "Only one ferry highlight"},
    ]
    write("cnn_dailymail/train.jsonl", rows)
    write("cnn_dailymail/validation.csv", "id,article,highlights\nc,It rained.,Some rain\n")

    first, second = read("cnn_topics", tmp_path)

    assert first["condition"] in ("This topic is about ferry, sank.", "This topic is about sank, ferry.")
    assert second["condition"] == "This topic is about settle."
    assert [first["references"], second["references"]] == [[ARTICLE[0]], [ARTICLE[3]]]
    assert first["documents"] == second["documents"] == [" ".join(ARTICLE)]


def test_each_question_asks_for_its_own_abstract_and_no_pair_spans_two_splits(write, tmp_path):
    studies = {
        str(n): {"QUESTION": f"Why {n}?", "CONTEXTS": [f"Trial {n} ended."], "LONG_ANSWER": "Yes."}
        for n in range(5)
    }
    write("pubmedqa/ori_pqal.json", json.dumps(studies))
    write("pubmedqa/test_ground_truth.json", {"1": "yes", "3": "no"})

    found = [
        (r["split"], r["condition"], *r["documents"], *r["references"])
        for r in read("pubmedqa_passages", tmp_path)
    ]

    assert found == [
        ("train", "Why 0?", "Trial 0 ended. Trial 2 ended.", "Trial 0 ended."),
        ("train", "Why 2?", "Trial 0 ended. Trial 2 ended.", "Trial 2 ended."),
        ("validation", "Why 1?", "Trial 1 ended. Trial 3 ended.", "Trial 1 ended."),
        ("validation", "Why 3?", "Trial 1 ended. Trial 3 ended.", "Trial 3 ended."),
    ]
