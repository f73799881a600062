"""The MODABS paper's baselines, on real BERTopic, and lead."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from condsum_lib import CondsumError
from condsum_lib.baselines import topics
from condsum_lib.baselines.two_step import grid_search
from condsum_lib.config import ModabsParameters
from condsum_lib.models import load_summarizer, objective_for
from condsum_lib.samplers import sampler_for

GRID = {"n_neighbors": [3], "n_components": [2], "min_dist": [0], "min_topic_size": [50, 4]}
SETTINGS = topics.TopicSettings(n_neighbors=3, n_components=2, min_dist=0, min_topic_size=4, seed=0)
THEMES = ["soup", "snow", "tram"]
MIXED = [f"The {theme} of day {day}." for day in range(6) for theme in THEMES]


class ThemeEncoder:
    """Places a sentence near its theme's axis."""

    def encode(self, sentences, **options):
        noise = np.random.default_rng(0).normal(scale=0.02, size=(len(sentences), 3))
        return np.array([[theme in sentence for theme in THEMES] for sentence in sentences]) + noise


@pytest.mark.slow
def test_bertopic_sorts_shuffled_sentences_into_their_themes_and_names_them():
    text = topics.EmbeddedText(MIXED, ThemeEncoder())
    groups = text.topics(SETTINGS, most=5).groups

    assert groups == [MIXED[start::3] for start in range(3)]
    assert [words[0] for words in topics.keywords(groups)] == THEMES
    capped = text.topics(SETTINGS, most=2).groups
    assert (len(capped), sum(map(len, capped))) == (2, len(MIXED))


def test_a_clustering_of_outliers_alone_is_one_group():
    one_cloud = topics.EmbeddedText(MIXED[::3] + [f"More soup, {n}." for n in range(2)], ThemeEncoder())

    assert one_cloud.topics(SETTINGS, most=5) == ([one_cloud.sentences], 1.0)


def search(out_dir, records, **changes):
    params = ModabsParameters.check({"out_dir": str(out_dir), "cluster_grid": GRID} | changes)
    return topics.search_grid(records, ThemeEncoder(), params, most=5)


@pytest.mark.slow
def test_the_grid_search_puts_the_lowest_count_error_first(tmp_path):
    trials = search(tmp_path, [{"sentences": MIXED, "references": THEMES}])

    assert [(trial.settings.min_topic_size, trial.count_error) for trial in trials] == [(4, 0), (50, 2)]


@pytest.fixture
def fits(monkeypatch):
    """BERTopic's fits, replaced by a rule and counted. The one numbered `dies_at` never returns."""
    fits = SimpleNamespace(count=0, dies_at=None, on_death=lambda: None)

    def labels(text, settings, most):
        fits.count += 1
        if fits.count == fits.dies_at:
            fits.on_death()
            raise KeyboardInterrupt
        return np.arange(len(text.sentences)) % (1 + settings.min_topic_size % 3)

    monkeypatch.setattr(topics.EmbeddedText, "_labels", labels)
    return fits


RECORDS = [{"sentences": MIXED[start:], "references": THEMES[:start]} for start in (1, 2, 3)]


def test_a_killed_search_goes_on_from_its_last_fit(fits, tmp_path, monkeypatch):
    whole = search(tmp_path / "whole", RECORDS)
    monkeypatch.setattr(topics, "_SAVE_EVERY", 1)
    fits.count, fits.dies_at = 0, 5
    fits.on_death = lambda: shutil.copytree(tmp_path / "dying", tmp_path / "killed")  # no clean-up has run
    with pytest.raises(KeyboardInterrupt):
        search(tmp_path / "dying", RECORDS)
    fits.count, fits.dies_at = 0, None

    assert search(tmp_path / "killed", RECORDS) == whole
    assert fits.count == 2


def test_a_search_reuses_only_the_fits_that_would_come_out_the_same(fits, tmp_path):
    def new_fits(records=RECORDS, **changes):
        fits.count = 0
        search(tmp_path, records, **changes)
        return fits.count

    assert new_fits(system="cluster") == 6
    assert new_fits(system="keywords") == 0
    assert new_fits(cluster_grid=GRID | {"min_topic_size": [4, 5]}) == 3
    assert new_fits(seed=1) == new_fits(sentence_encoder="lab/other") == new_fits(RECORDS[::-1]) == 6
    for file in tmp_path.glob("bertopic/*/*.json"):
        file.write_text("{")
    with pytest.raises(CondsumError, match="Remove it"):
        new_fits()


def test_a_run_stopped_in_its_search_repeats_no_step_and_no_fit(
    training, sentence_encoder, fits, monkeypatch
):
    monkeypatch.setattr(topics, "_SAVE_EVERY", 1)
    settings = {"sentence_encoder": sentence_encoder, "cluster_grid": GRID}
    fits.dies_at = 7
    with pytest.raises(KeyboardInterrupt):
        training("cluster", **settings).fit()
    steps = []

    run = training("cluster", **settings).fit(watch=steps.append)

    assert (steps, fits.count) == ([], 8 + 1)
    assert len(grid_search(run)) == 2


@pytest.mark.slow
@pytest.mark.parametrize("system", ["cluster", "keywords"])
def test_a_two_step_system_learns_and_answers_any_text(training, sentence_encoder, system):
    settings = {"sentence_encoder": sentence_encoder, "cluster_grid": GRID, "max_summary_tokens": 30}
    run = training(system, memorize=True, steps_per_epoch=60, **settings).fit()
    texts = [["Winters bring thick fog."], MIXED[:2], MIXED[:1] * 9, ["…", "?"] * 5, ["雨。", "雪。"], MIXED]

    written = load_summarizer(run.model_dir).summarize({"sentences": text} for text in texts)

    first, *_, last = run.history("step")
    assert last["summary"] < 0.5 * first["summary"]
    assert [len(summaries) for summaries in written[:-1]] == [1] * 5
    assert 1 <= len(written[-1]) <= 4
    assert sorted(grid_search(run)["min_topic_size"]) == [4, 50]


@pytest.mark.slow
def test_the_classifier_learns_to_count(training):
    setup = training("classifier", memorize=True, steps_per_epoch=60, batch_size=8)
    task = setup.tasks["demo_aspects"]
    # A tiny model can count sentences, but cannot tell that two of them share an aspect.
    repeats = {
        split: [
            row
            for row, text in enumerate(task.split(split))
            if len(text["sentences"]) > len(text["references"])
        ]
        for split in task.sizes
    }
    setup.tasks[task.name] = task = task.model_copy(update={"dropped": repeats})
    setup.objective, setup.sampler = (
        make(setup.params, setup.tasks) for make in (objective_for, sampler_for)
    )
    run, records = setup.fit(), task.split("test").to_list()

    written = load_summarizer(run.model_dir).summarize(records)

    assert [len(summaries) for summaries in written] == [len(record["references"]) for record in records]


def test_lead_regresses_the_count_and_keeps_to_the_limits(training):
    lead = load_summarizer(training("lead", max_summary_tokens=4).fit().model_dir)
    sentences = [
        "Winters bring thick fog every year.",
        "Cooks are proud of it.",
        "Lunch is at twelve, sharp.",
    ]

    two, capped = lead.summarize([{"sentences": sentences[:2]}, {"sentences": [*sentences, *"abcdef"]}])

    assert (len(two), len(capped)) == (2, 4)
    for summary, sentence in zip(two, sentences, strict=False):
        assert sentence.startswith(summary)
        assert len(lead.tokenizer.tokenize(summary)) == 4
    with pytest.raises(CondsumError, match="Only MODABS takes a count"):
        lead.summarize([{"sentences": sentences}], count=2)


def test_a_baseline_is_the_same_run_whatever_modabss_weights_are():
    def named_by(system, weight):
        return ModabsParameters(system=system, count_weight=weight).result_parameters()

    assert named_by("cluster", 0) == named_by("cluster", 1)
    assert named_by("modabs", 0) != named_by("modabs", 1)
