import math
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest

from condsum_lib import CondsumError, Metric, score
from condsum_lib.evaluation import Scoreboard, compare, signatures
from condsum_lib.evaluation.results import read_result
from condsum_lib.study.cli import main

SOURCE = """
from condsum_lib import Metric

class Long(Metric):
    lower_is_better = True

    def score(self, prediction, references, record):
        return {}
"""
LENGTH = "min(len(prediction.split()) / 100, 1)"


class Short(Metric):
    def score(self, prediction, references, record):
        return len(prediction.split()) <= 2


def written(folder, expression=LENGTH):
    (folder / "mine.py").write_text(SOURCE.format(expression))
    return f"{folder}/mine.py:Long"


def test_a_class_a_file_and_a_cell_each_give_a_column_named_after_the_class(tmp_path, monkeypatch):
    monkeypatch.setattr(sys.modules["__main__"], "Short", Short, raising=False)
    lists = ["a b", "a b c d", ""], ["a", "b", "c"]

    assert score(*lists, [Short]) == score(*lists, ["Short"]) == {"Short": pytest.approx(200 / 3)}
    assert score(*lists, [written(tmp_path)]) == {"Long": pytest.approx(2)}


def test_a_metric_sees_the_source_and_any_list_like_input_is_taken():
    class Quoted(Metric):
        def score(self, prediction, references, record):
            return np.float32(prediction in record["documents"][-1])

    predictions = pd.Series(["a b", "c"], index=[7, 3])
    assert score(predictions, np.array(["x", "y"]), [Quoted], ["a b c", ("c", "d")]) == {"Quoted": 50}


def test_an_unmatched_aspect_gets_the_worst_score_in_either_direction(tmp_path):
    scores = score([["a b"]], [["a b", "c"]], [Short, written(tmp_path)])
    assert scores == {"Short": (100 + 0) / 2, "Long": (2 + 100) / 2}


@pytest.mark.parametrize("value", [math.nan, math.inf, -0.1, 85, None, "0.5", [0.1, 0.2]])
def test_a_value_that_is_not_from_0_to_1_is_refused(value):
    class Odd(Metric):
        def score(self, prediction, references, record):
            return value

    with pytest.raises(CondsumError, match=r"Odd gave .* for item 0\. It must return a number from 0 to 1"):
        score(["a"], ["a"], [Odd])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("text", ["a"]), "predictions must be a list"),
        ((["a"], "a"), "references must be a list"),
        ((["a"], ["a"], None, "a"), "sources must be a list"),
        (({"a": "b"}, ["a"]), "not a dict"),
        (([], []), "nothing to score"),
        ((["a", "b"], ["a"]), "2 predictions, but 1 references"),
        ((["a"], ["a"], None, ["a", "b"]), "1 predictions, but 2 sources"),
        ((["a", None], ["a", "b"]), r"predictions\[1\] is None"),
        ((["a"], [["a", 1]]), r"references\[0\] is"),
        ((["a"], [[" "]]), r"references\[0\] is empty"),
        ((["a", ["b"]], ["a", "b"]), "mixes"),
        ((["a"], ["a"], "rouge1"), "metrics must be a list"),
        ((["a"], ["a"], ["rogue1"]), "Did you mean 'rouge1'"),
        ((["a"], ["a"], ["METEOR"]), "Did you mean 'meteor'"),
        ((["a"], ["a"], [5]), "A plug-in is"),
        ((["a"], ["a"], [type("Idle", (Metric,), {})]), "Idle needs score"),
        ((["a"], ["a"], [type("words", (Short,), {})]), "Another column"),
        ((["a"], ["a"], [Short, type("Short", (Short,), {})]), "Another column"),
        ((["a"], ["a"], [type("Summed", (Short,), {"pool": sum})]), "cannot replace `pool`"),
        (([["a"]], [["a"]], ["bleu1"]), "single summaries"),
    ],
)
def test_malformed_input_is_refused(arguments, message):
    with pytest.raises(CondsumError, match=message):
        score(*arguments)


def test_the_command_takes_a_class_and_says_where_it_fails(tmp_path, capsys):
    (texts := tmp_path / "texts.txt").write_text("a b c\n")
    command = ["score", "--predictions", str(texts), "--references", str(texts), "--metrics"]

    assert main([*command, f"rouge1,{written(tmp_path)}"]) == 0
    assert "Long      3.00  Long; typography ignored; source hash " in capsys.readouterr().out
    assert main([*command, written(tmp_path, "1 / 0")]) == 2
    assert "Long failed. ZeroDivisionError: division by zero (line 8 of mine.py)" in capsys.readouterr().err


def test_a_study_tests_a_users_metric_and_its_scores_follow_the_source(study, tmp_path):
    run, settings = study.add_run(), {"extra_metrics": [written(tmp_path), Short], "test_items": 12}
    study.evaluate(**settings)
    values = study.scores().value.unstack()
    comparison = next(c for c in study.comparisons() if not c.dataset.aspects)
    name = comparison.dataset.name
    low, high = comparison.interval(comparison.winner, "Long")
    words = comparison.winner.mean("words")

    assert values.Long[name, "mtft"] == pytest.approx(words)
    assert low <= words <= high
    assert comparison.p_values("Long")["copy"] < 0.05
    directions = {
        (result.dataset.split, result.metric("Long").lower_is_better, result.metric("Short").lower_is_better)
        for result in map(read_result, run.path.glob(f"eval/*/{name}.json"))
    }
    assert directions == {("test", True, False), ("validation", True, False)}

    written(tmp_path, "0.25")
    assert {"Long", "Short"} & set(study.scores().index.get_level_values("metric")) == {"Short"}
    with pytest.raises(CondsumError, match=r"no metric 'Long'.*mine\.py has changed"):
        compare(Scoreboard(study.out), metric="Long")
    decoded = len(study.decoded)
    study.evaluate(**settings)
    assert (study.scores().value[name, "mtft", "Long"], len(study.decoded)) == (25, decoded)


def test_a_class_is_scored_again_when_a_value_that_it_reads_changes(study):
    for constant in (0.25, 0.5):

        class Constant(Metric):
            value = constant

            def score(self, prediction, references, record):
                return self.value

        splits = study.evaluate(runs=None, extra_metrics=[Constant], test_items=4)
        name = next(items.task.name for items in splits if not items.aspects)
        assert study.scores().value[name, "lead", "Constant"] == 100 * constant


class Within(Metric):
    def __init__(self, words):
        self.words = words

    def score(self, prediction, references, record):
        return len(prediction.split()) <= self.words


def test_a_metric_takes_arguments_in_any_form_and_its_column_shows_them():
    metrics = [Within(1), {"class": Within, "words": 2}, partial(Within, 3)]
    expected = {"Within words=1": 0, "Within words=2": 50, "Within words=3": 100}

    assert score(["a b", "a b c"], ["a", "a"], metrics) == expected
    assert len({text.partition("; ")[2] for text in signatures(metrics).values()}) == 3
