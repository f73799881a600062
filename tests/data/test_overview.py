"""What notebook 01 shows."""

import pytest

from condsum_lib.data import build_tasks
from condsum_lib.lab import data as overview
from condsum_lib.lab.data import plot_lengths, plot_sizes


@pytest.fixture
def study(parameters, own):
    """Four test items, of which only the last exceeds 64 one-character tokens."""
    texts = ["a" * 5, "b" * 10, "c" * 33, "d" * 34]
    rows = [{"question": "Why?", "text": text, "summary": "So."} for text in texts]
    params = parameters(
        own={"me": own([*rows, rows[0] | {"summary": ""}], role="evaluate")}, max_source_tokens=64
    )
    return build_tasks(params), params


def test_the_truncated_share_counts_the_whole_prompt(study):
    (row,) = overview.length_table(overview.token_lengths(*study)).to_dict("records")
    assert (row["measured"], row["longest source"], row["truncated %"], row["median target"]) == (
        4,
        65,
        25,
        5,
    )


def test_the_figures_draw_the_tables_numbers(study):
    source, target = plot_lengths(overview.token_lengths(*study)).data

    assert (sum(source.y), max(target.y)) == (1, 1)
    assert {trace.name: trace.x for trace in plot_sizes(overview.size_table(study[0])).data}["test"] == (4,)


def test_skipped_rows_are_shown_with_reason_and_place(study):
    assert overview.skip_table(study[0]).to_numpy().tolist() == [
        ["me", "nothing in summary", 1, "mine.jsonl, line 5"]
    ]


def test_a_sample_prompt_is_shown_as_truncated(parameters, own):
    rows = [{"question": "Why?", "text": "é" + "a" * 99, "summary": "So."}]
    params = parameters(
        own={"me": own(rows, role="evaluate")}, max_source_tokens=35, prompt_style="name", truncation="right"
    )
    shown = overview.sample_prompts(build_tasks(params), params).loc["me"]
    assert (shown["input"], shown["target"]) == ("me question: Why? summarize: <unk>aaa</s>", "So.")
