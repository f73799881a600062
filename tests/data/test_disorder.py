import math
from statistics import fmean, pstdev

import pytest
from hypothesis import given
from hypothesis import strategies as st

import condsum_lib as cs
from condsum_lib import CondsumError
from condsum_lib.data import split_sentences
from condsum_lib.data.disorder import segmented, shuffled
from condsum_lib.data.records import each

LIMITS = {"task": "aspects", "max_source_tokens": 512, "max_summary_tokens": 64}
STEPS = {"group": "title", "documents": "text", "references": "summary"}


def aspects_of(sample):
    """Each summary with the set of its sentences."""
    owned = list(zip(sample["sentences"], sample["sentence_aspects"], strict=True))
    return [(summary, {s for s, a in owned if a == n}) for n, summary in enumerate(sample["references"])]


def samples(task):
    return [sample for split in task.sizes for sample in each(task.split(split))]


@pytest.fixture
def steps(articles):
    """Rows of one step each, for guides with these numbers of steps."""
    return lambda counts: [row | {"title": f"guide {n}"} for n, c in enumerate(counts) for row in articles(c)]


@given(st.lists(st.integers(1, 4), min_size=1, max_size=6), st.integers(0, 99))
def test_shuffling_keeps_each_sentence_with_its_summary(lengths, seed):
    pairs = [(" ".join(f"Part {a}x{n}." for n in range(size)), f"On {a}") for a, size in enumerate(lengths)]
    sample = {"id": "1", **segmented(pairs)}
    result = shuffled(sample, seed)

    assert dict(aspects_of(result)) == dict(aspects_of(sample))
    assert list(dict.fromkeys(result["sentence_aspects"])) == list(range(len(lengths)))


def test_any_summarization_set_merges_with_no_article_used_twice(build, own, articles):
    rows = articles(200)
    copies = [row | {"text": row["text"].upper()} for row in rows[:30]]
    task = build(own={"mix": own(rows + copies, **LIMITS, disorder="merge", max_aspects=4)})["mix"]
    used = [aspect for sample in samples(task) for aspect in aspects_of(sample)]
    originals = {row["summary"]: set(split_sentences(row["text"])) for row in rows}

    assert len(dict(used)) == len(used) >= 197  # a split may leave one over
    assert all(sentences == originals[summary] for summary, sentences in used)
    assert task.skipped["repeats an earlier article"].count == 30
    assert {len(sample["references"]) for sample in samples(task)} == {2, 3, 4}
    assert fmean(s["sentence_aspects"] != sorted(s["sentence_aspects"]) for s in samples(task)) > 0.8


def test_an_article_in_two_files_stays_in_the_later_split(build, own, write, articles):
    train, test = articles(30), articles(2)
    files = {"train": write("train.jsonl", train + test), "test": write("test.jsonl", test)}
    task = build(own={"mix": own([], **LIMITS, disorder="merge", path=files)})["mix"]
    summaries = {split: {r for s in each(task.split(split)) for r in s["references"]} for split in task.sizes}

    assert summaries["test"] == {row["summary"] for row in test}
    assert not summaries["test"] & (summaries["train"] | summaries["validation"])


def test_a_build_follows_data_seed_alone(build, own, articles, tmp_path):
    entry = {"mix": own(articles(60), **LIMITS, disorder="merge")}
    first, again, other = (
        samples(build(own=entry, out_dir=str(tmp_path / str(n)), **seeds)["mix"])
        for n, seeds in enumerate([{}, {"seed": 5}, {"data_seed": 5}])
    )
    assert first == again != other


def test_own_data_keeps_its_samples_with_the_fewest_and_the_most_aspects(build, own, steps):
    counts = [1, 1, *[2, 3] * 20, 12, 30]
    task = build(own={"guides": own(steps(counts), **LIMITS, columns=STEPS)})["guides"]

    assert sorted(len(sample["references"]) for sample in samples(task)) == sorted(counts)
    assert (task.max_aspects, task.skipped) == (30, {})


def test_a_cap_that_the_user_gives_drops_no_test_sample(build, own, steps):
    rows = [
        row | {"split": "test" if row["title"] == "guide 0" else "train"} for row in steps([5, 5, *[2] * 9])
    ]
    entry = own(rows, **LIMITS, columns=STEPS | {"split": "split"}, max_aspects=4)
    task = build(own={"guides": entry})["guides"]

    assert max(map(len, task.split("test")["references"])) == 5
    assert {why: s.count for why, s in task.skipped.items()} == {"more than 4 aspects": 1}


@pytest.mark.parametrize("max_aspects", [None, 3])
def test_samples_with_the_most_aspects_train_and_are_scored(own, steps, tiny_models, tmp_path, max_aspects):
    splits = ["train"] * 4 + ["validation"] * 2 + ["test"] * 2
    rows = [row | {"split": splits[int(row["title"][-1])]} for row in steps([1, 2, 3, 7, 2, 7, 1, 7])]
    limits = {"max_source_tokens": 32, "max_summary_tokens": 3, "max_aspects": max_aspects}
    entry = own(rows, task="aspects", columns=STEPS | {"split": "split"}, **limits)
    out_dir = tmp_path / "out"
    cs.build(datasets=[], own={"guides": entry}, out_dir=out_dir)
    cs.train("modabs", model=tiny_models["t5"], epochs=1, out_dir=out_dir)
    scores = cs.evaluate(out_dir=out_dir)

    assert set(scores[scores.metric == "rouge1"].n) == {2}


def test_a_sheet_with_no_second_aspect_is_refused(build, own, articles):
    with pytest.raises(CondsumError, match=r"Every sample of mine has one aspect.*disorder: merge"):
        build(own={"mine": own(articles(20), **LIMITS)})


def test_length_limits_that_are_left_out_are_the_mean_plus_two_deviations(build, own, steps):
    task = build(own={"guides": own(steps([2, 3, 4] * 10), task="aspects", columns=STEPS)})["guides"]
    # The tokenizer gives a token per character, one for the opening space and one for the end.
    sources = [
        len(" ".join(["summarize:", *sample["sentences"]])) + 2 for sample in each(task.split("train"))
    ]

    assert task.max_source_tokens == math.ceil(fmean(sources) + 2 * pstdev(sources))
    assert task.max_summary_tokens == 62


def test_a_catalog_set_can_be_made_disordered(build):
    entry = {"catalog": "demo_overviews", "disorder": "merge", "max_aspects": 3, **LIMITS}
    task = build(own={"towns": entry})["towns"]

    assert (task.kind, task.synthetic) == ("aspects", True)
    assert {len(sample["references"]) for sample in samples(task)} == {2, 3}


def test_a_long_sentence_is_shuffled_whole():
    sentence = "And so it went on " * 50 + "until noon."
    assert segmented([(sentence, "Gist.")])["sentences"] == [sentence]
