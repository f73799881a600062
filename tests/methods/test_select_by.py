"""Choosing the checkpoint by a metric."""

import pytest
import torch
from safetensors.torch import load_file

import condsum_lib as cs
from condsum_lib import CondsumError, lab
from condsum_lib.models import load_summarizer
from condsum_lib.models.backbones.base import Backbone
from condsum_lib.resolution import Defaults
from condsum_lib.training.checkpoints import Checkpoints

LEARNS = {"tasks": ["demo_facets"], "warmup_epochs": 0, "learning_rate": 5e-3, "validation_examples": 3}


def weights(run):
    return load_file(run.model_dir / "model.safetensors")


def scripted(monkeypatch, *scores):
    """Each epoch gets its score, however often it is trained."""

    def by_epoch(scorer):
        epoch = scorer.learner.schedule.last_epoch // scorer.learner.params.epoch_steps
        return dict.fromkeys(scorer.samples, scores[epoch - 1])

    monkeypatch.setattr("condsum_lib.training.tuning.CheckpointScorer.scores", by_epoch)


@pytest.mark.parametrize("case", ["t5", "llama with adapters", "extractive", "modabs"])
def test_the_kept_score_is_that_of_the_saved_model(training, tiny_llama, case):
    settings = {
        "t5": LEARNS,
        "llama with adapters": LEARNS | {"model": tiny_llama, "lora_rank": 8, "learning_rate": 3e-2},
        "extractive": LEARNS | {"extractive": True},
        "modabs": {"kind": "modabs", "learning_rate": 5e-3, "validation_examples": 3},
    }
    setup = training(select_by="rouge1", steps_per_epoch=8, **settings[case])
    drawn = []  # before the first score, as the live figure is
    run = setup.fit(lambda run: drawn or drawn.append(lab.run_figure(run)))
    (task,) = setup.tasks.values()

    records, summarizer = task.spread("validation", 3), load_summarizer(run.model_dir, "fp32")
    defaults = Defaults(str(run.model_dir), run.manifest)
    how = [] if case == "modabs" else [task.prompt_in(defaults.prompt_style), defaults.decoding_for(task)]
    expected = cs.score(
        summarizer.summarize(records, *how), [r["references"] for r in records], metrics=["rouge1"]
    )
    best = max(line["score"] for line in run.history("validation"))
    assert run.manifest.result["validation_score"] == best == pytest.approx(expected["rouge1"])
    assert best > 0
    lines = [[list(line.y or ()) for line in figure.data] for figure in (*drawn, lab.run_figure(run))]
    scores = pytest.approx([line["score"] for line in run.history("validation")], rel=1e-3)
    assert [scores in each for each in lines] == [False, True]


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_decoding_changes_no_step_and_cuts_each_source_once(training, monkeypatch, precision):
    by_loss, cuts, cut = training(precision=precision, steps_per_epoch=1, **LEARNS), [], Backbone.source

    def counted(backbone, prompt, record, *limits, **named):
        cuts.extend(record["documents"][:1])  # a blank has nothing to cut
        return cut(backbone, prompt, record, *limits, **named)

    monkeypatch.setattr(Backbone, "source", counted)
    expected, plain_cuts = by_loss.fit().history("step"), len(cuts)

    run = training(select_by="rougeL", precision=precision, steps_per_epoch=1, **LEARNS).fit()

    assert run.history("step") == expected
    assert len(cuts) == 2 * plain_cuts + 3


def test_the_score_chooses_the_weights_and_patience_follows_it_through_a_resume(training, monkeypatch):
    settings = LEARNS | {"select_by": "rougeL", "epochs": 6, "steps_per_epoch": 2, "patience": 2}
    scripted(monkeypatch, 1, 9, 3, 8, 50, 50)
    saved, save = {}, Checkpoints.save

    def keeping(checkpoints, position, state):
        saved[position.step] = state["objective"]["backbone.model.shared.weight"].clone()
        save(checkpoints, position, state)

    def interrupt(run):
        if len(run.history("step")) == 7:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoints, "save", keeping)
    whole = training(**settings).fit()
    with pytest.raises(KeyboardInterrupt):
        training(run_name="again", **settings).fit(interrupt)
    resumed = training(run_name="again", **settings).fit()

    losses = [line["loss"] for line in whole.history("validation")]
    assert losses[-1] < losses[1] == whole.manifest.result["validation_loss"]
    assert resumed.history("validation") == whole.history("validation")
    for run in (whole, resumed):
        assert [run.manifest.result[key] for key in ("steps", "best_step", "validation_score")] == [8, 4, 9]
        assert torch.equal(weights(run)["shared.weight"], saved[4])


def test_lower_may_be_better_and_the_loss_breaks_a_tie(training, monkeypatch):
    scripted(monkeypatch, 1, 1, 2)
    setup = training(
        "modabs", select_by="abs_aspect_diff", epochs=3, steps_per_epoch=1, learning_rate=1e-3, ramp_share=0
    )

    assert setup.fit().manifest.result["best_step"] == 2


def test_an_own_metric_chooses_and_its_arguments_make_the_run(training):
    class Constant(cs.Metric):
        def __init__(self, value):
            self.value = value

        def score(self, prediction, references, record):
            return self.value

    brief = LEARNS | {"epochs": 1, "steps_per_epoch": 1}
    runs = [training(select_by=Constant(value), **brief).fit() for value in (0.25, 0.5)]

    assert [run.manifest.result["validation_score"] for run in runs] == [25, 50]


@pytest.mark.parametrize(
    ("name", "cause"), [("rougel", "Did you mean 'rougeL'"), ("abs_aspect_diff", "this kind")]
)
def test_an_unusable_metric_is_refused_before_training(training, out_dir, name, cause):
    with pytest.raises(CondsumError, match=cause):
        training(select_by=name).fit()
    assert not (out_dir / "runs").exists()
