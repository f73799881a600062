from itertools import chain, combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from condsum_lib import CondsumError, load
from condsum_lib.config import Decoding
from condsum_lib.evaluation.bounds import Oracle
from condsum_lib.models import MtftObjective, load_summarizer
from condsum_lib.models.extractive import best_extract


@pytest.mark.slow
def test_it_learns_the_oracles_sentences_across_windows_and_reloads(training, tiny_model, tmp_path):
    trained = training(memorize=True, extractive=True, model=tiny_model, max_source_tokens=48)
    task, records = trained.overfit(tmp_path)

    summaries = load_summarizer(tmp_path, "fp32").summarize(records, task.prompt, Decoding(), 48)

    assert max(len(example.windows) for example in trained.examples(4)[2]) > 1
    assert summaries == list(map(Oracle.summarize_one, records))


def test_windows_hold_every_sentence_once_and_keep_the_limit(training):
    marker = training(extractive=True).objective.marker
    sentences = ["It rains.", "It pours " * 100, "", *["The bus is late."] * 9]

    windows = marker.windows("Why is it so? " * 50, sentences, 48)

    assert [*chain(*(window.rows for window in windows))] == [*range(len(sentences))]
    assert max(len(window.tokens) for window in windows) == 48
    assert marker(windows).isfinite().tolist() == [True] * len(sentences)


def test_a_run_answers_from_a_text_of_any_length_and_says_nothing_for_none(training):
    run = training(extractive=True, max_source_tokens=64).fit()
    text = "The bus is late. " * 80

    answer = load(run).answer(text, "When does it leave?")
    empty = {"condition": "Why?", "documents": []}

    assert answer.remark == ""
    assert "The bus is late." in answer.aspects[0].summary in text
    assert load_summarizer(run.model_dir).summarize([empty], None, Decoding()) == [""]


def test_the_text_to_text_objective_refuses_to_train_under_an_extractive_name(training):
    with pytest.raises(CondsumError, match="objective_for"):
        MtftObjective(training(extractive=True).params)


@given(st.lists(st.tuples(st.integers(1, 30), st.floats(0.01, 1)), min_size=1, max_size=6), st.floats(0.5, 4))
def test_no_other_set_of_sentences_has_a_higher_expected_f(sentences, weight):
    chances = {f"{row} " * length: chance for row, (length, chance) in enumerate(sentences)}

    def expected_f(chosen):
        matches, wanted = (sum(len(s.split()) * chances[s] for s in part) for part in (chosen, chances))
        return matches / (len(" ".join(chosen).split()) + weight**2 * wanted)

    subsets = chain(*(combinations(chances, size + 1) for size in range(len(chances))))
    chosen = best_extract([*chances], [*chances.values()], weight)

    assert expected_f(chosen) == pytest.approx(max(map(expected_f, subsets)))
