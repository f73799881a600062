"""What a user gets who sets nothing: the right value of each default."""

import json
import shutil
from functools import partial

import pytest
import torch

import condsum_lib as cs
from condsum_lib.config import Decoding, ModabsParameters, MtftParameters
from condsum_lib.config.decoding import DecodingSettings
from condsum_lib.data import Prompt
from condsum_lib.evaluation import Scoreboard, compare
from condsum_lib.mixing import Mixer, mixers
from condsum_lib.models import ConditionalSummarizer, load_summarizer
from condsum_lib.models.decoding import decode
from condsum_lib.resolution import Defaults, resolved, training_length
from condsum_lib.runs import named_runs
from condsum_lib.runs.folder import DecodingChoice, Lengths, Manifest
from condsum_lib.training.tuning import _CANDIDATES as ALL_CANDIDATES

BRIEF = {"epochs": 1, "steps_per_epoch": 1, "validation_examples": 2, "precision": "fp32"}
FILLER = "Winters bring thick fog. " * 60
ANSWER = "The ferry leaves at noon."


@pytest.fixture(scope="module")
def one_way_to_decode():
    """Overrides conftest's, so that these tests train with the real candidates."""


def rows(count=30, reference="Lunch is bean stew, and winters bring thick fog to the town."):
    return [
        {
            "condition": "When does the ferry leave?",
            "documents": f"Town {n}.",
            "references": f"{n} {reference}",
        }
        for n in range(count)
    ]


@pytest.fixture
def own(tmp_path, tiny_models):
    """Builds the user's rows, and gives the parameters that name them and a model."""

    def build(entry=None, **settings):
        cs.build(out_dir=tmp_path / "own", own={"mine": entry or rows()}, **settings)
        return {"out_dir": tmp_path / "own", "model": tiny_models["t5"]}

    return build


def variant(model, folder, **config):
    shutil.copytree(model, folder)
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | config))
    return folder


def chosen(**values):
    return resolved(MtftParameters.check(values))


def test_own_data_is_built_alone(tmp_path):
    assert list(cs.build(out_dir=tmp_path, own={"mine": rows()})) == ["mine"]


def test_the_prompt_follows_the_model_whatever_its_folder_is_called(own, tiny_models, tiny_llama, tmp_path):
    flan = variant(tiny_models["t5"], tmp_path / "copy", feed_forward_proj="gated-gelu", is_gated_act=True)
    models = [tiny_models["t5"], tiny_models["bart"], flan, tiny_llama]

    styles = [chosen(**own() | {"model": model}).prompt_style for model in models]

    assert styles == ["name", "name", "instruction", "instruction"]


def test_one_build_serves_both_prompts_in_training_scoring_and_use(own, monkeypatch):
    given, prompts = own(), []
    runs = [cs.train("mtft", prompt_style=style, **given, **BRIEF) for style in ("name", "instruction")]
    monkeypatch.setattr(
        ConditionalSummarizer,
        "summarize",
        lambda _, records, prompt, *rest: prompts.append(prompt) or [""] * len(records),
    )

    for run, name in zip(runs, ["mine", ""], strict=True):
        prompts.clear()
        cs.load(run).summarize("A text.", "Why?")
        cs.evaluate(out_dir=given["out_dir"], runs=run)  # with its untuned model
        assert set(prompts) == {Prompt.check(run.manifest.tasks["mine"].prompt)}
        assert prompts[0].name == name


def test_a_style_that_the_build_fixed_wins_over_auto_and_refuses_the_other(own, tiny_llama):
    given = own(prompt_style="name") | {"model": tiny_llama}

    assert chosen(**given).prompt_style == "name"
    with pytest.raises(cs.CondsumError, match="built with the other style"):
        chosen(**given, prompt_style="instruction")


def test_a_plain_checkpoint_reads_the_passage_that_bears_on_the_question(tiny_models, monkeypatch):
    loaded, read = cs.load(tiny_models["t5"]), []
    monkeypatch.setattr(
        "condsum_lib.models.mtft.decode", lambda _, sources, *rest: read.extend(sources) or [[]]
    )

    loaded.summarize(FILLER * 3 + ANSWER, "When does the ferry leave?")

    assert ANSWER in loaded.summarizer.backbone.text(read[0])


@pytest.mark.parametrize(("examples", "passes"), [(40, 10), (600, 4), (5000, 2), (300_000, 1)])
def test_training_reads_more_examples_of_more_data(examples, passes):
    length = training_length(MtftParameters(), examples)
    read = length["epochs"].value * length["steps_per_epoch"].value * 8

    assert read / examples == pytest.approx(passes, rel=0.02)
    assert length["epochs"].value >= 4


def test_four_epochs_are_four_passes_and_the_choices_are_shown(own, capsys):
    run = cs.train("mtft", epochs=4, **own())

    assert [line["step"] for line in run.history("validation")] == [3, 6, 9, 12]
    assert "steps_per_epoch = 3: one pass over 24 examples" in capsys.readouterr().err
    assert "epochs" not in run.manifest.reasons


def test_the_rate_follows_the_family_the_width_and_lora(own, tiny_models, tiny_llama, tmp_path):
    def rate(model, **settings):
        return chosen(**own() | {"model": model}, **settings).learning_rate

    wide = variant(tiny_llama, tmp_path / "wide", hidden_size=4096)

    assert rate(tiny_models["t5"]) > rate(tiny_llama, lora_rank=None) > rate(tiny_models["bart"]) > rate(wide)
    assert rate(tiny_llama, lora_rank=8) > rate(tiny_llama)
    assert rate(tiny_llama, learning_rate=0.5) == 0.5


def test_modabs_gets_its_length_and_rate_from_the_same_rules(out_dir, tiny_models):
    params = resolved(ModabsParameters(out_dir=str(out_dir), model=tiny_models["bart"]))

    assert params.reasons.keys() == {"epochs", "steps_per_epoch", "patience", "learning_rate"}
    assert params.learning_rate == 1e-4


def test_a_long_reference_is_learnt_whole_and_can_be_written_whole(own):
    given = own(rows(reference=FILLER * 2))
    backbone = load_summarizer(given["model"]).backbone
    tokens = len(backbone.target(f"29 {FILLER * 2}".strip(), 10_000))

    assert chosen(**given).max_target_tokens >= tokens > 512


def test_a_target_that_is_cut_has_no_end_token(tiny_model):
    backbone = load_summarizer(tiny_model).backbone

    assert backbone.end_token not in backbone.target(FILLER, 20)
    assert backbone.target(ANSWER, 40)[-1] == backbone.end_token


def test_the_setting_that_scores_best_is_stored_and_used(own, monkeypatch):
    given, used = own(rows(reference="Lunch is bean stew. " * 9)), []

    def summarize(_, records, prompt, decoding, *rest):
        used.append(decoding)
        is_best = decoding.min_new_tokens
        return ["Lunch is bean stew." if is_best else "No."] * len(records)

    monkeypatch.setattr(ConditionalSummarizer, "summarize", summarize)
    run = cs.train("mtft", **given, **BRIEF)
    lengths, loaded = (
        run.manifest.tasks["mine"].lengths,
        cs.load(shutil.copytree(run.model_dir, given["out_dir"] / "shared")),
    )
    used.clear()

    loaded.summarize("A text.")
    cs.evaluate(out_dir=given["out_dir"])

    (decoding,) = set(used)
    assert (decoding.num_beams, decoding.min_new_tokens) == (3, lengths.reference)
    assert decoding.max_new_tokens > lengths.longest_reference
    loaded.summarize("A text.", num_beams=1)
    assert used[-1] == decoding.model_copy(update={"num_beams": 1})


@pytest.mark.parametrize("settings", [{}, {"num_beams": 2}])
def test_a_short_source_gets_a_shorter_minimum_unless_the_user_sets_one(tiny_models, settings, monkeypatch):
    summarizer = load_summarizer(tiny_models["t5"], "fp32")
    backbone, logits = summarizer.backbone, summarizer.backbone.logits
    monkeypatch.setattr(
        backbone,
        "logits",
        lambda states: logits(states).index_fill(
            1, logits(states).new_tensor([backbone.end_token]).long(), 1e4
        ),
    )
    monkeypatch.setattr(backbone, "text", lambda tokens: "a" * len(tokens))
    lengths = partial(
        summarizer.summarize,
        [{"condition": "", "documents": [text]} for text in (FILLER, "Fog.")],
        Prompt(name="x"),
    )
    default = Decoding(min_new_tokens=30, usual_source=100, **settings)

    long, short = map(len, lengths(default))

    assert (long, short <= 2) == (30, True)
    assert [*map(len, lengths(DecodingSettings(min_new_tokens=20).over(default)))] == [20, 20]
    following = DecodingSettings(min_new_tokens=20, usual_source=100).over(default)
    assert [*map(len, lengths(following))][1] <= 2


def test_every_model_decodes_context_aware_and_a_trained_one_with_beams(tiny_models):
    assert Defaults(tiny_models["t5"], None).decoding(None, None).source_contrast == 0.5
    assert {(choice.num_beams, choice.source_contrast) for choice in ALL_CANDIDATES} == {(3, 0.5)}


def test_a_summary_of_one_sentence_gets_no_minimum(tiny_models):
    manifest = Manifest(kind="mtft", decoding=DecodingChoice(min_length=1))
    defaults = Defaults(tiny_models["t5"], manifest)

    assert [defaults.decoding(Lengths(400, n, 99), None).min_new_tokens for n in (1, 20, 80)] == [0, 0, 80]


def test_a_decoder_only_model_may_repeat_its_prompt_but_not_itself(tiny_llama, monkeypatch):
    backbone = load_summarizer(tiny_llama, "fp32").backbone
    wanted = -torch.arange(len(backbone.tokenizer)).sub(50.1).abs()  # 50 is the likeliest, then 51 and 49
    monkeypatch.setattr(backbone, "logits", lambda states: wanted.repeat(len(states), 1))

    assert decode(backbone, [[50, 51]], Decoding(max_new_tokens=3, no_repeat_ngram_size=1)) == [[50, 51, 49]]


def test_quoting_and_another_back_end_overrule_the_stored_beams():
    stored = Decoding(num_beams=3, no_repeat_ngram_size=3, source_contrast=0.5)

    assert DecodingSettings(quote=True).over(stored) == Decoding(quote=True)
    converted = DecodingSettings(backend="ctranslate2").over(stored)
    assert (converted.num_beams, converted.source_contrast) == (1, 0)


def test_what_was_cut_is_reported_also_from_the_cache(own, capsys):
    entry = [row | {"documents": f"{row['documents']} {FILLER * (n % 2)}"} for n, row in enumerate(rows(20))]
    given = own({"train": rows(), "test": [row | {"documents": f"A {row['documents']}"} for row in entry]})
    run = cs.train("mtft", max_source_tokens=128, **given, **BRIEF)

    for _ in range(2):
        cs.evaluate(out_dir=given["out_dir"], min_new_tokens=3, max_new_tokens=3)
        (comparison,) = compare(Scoreboard(given["out_dir"]))
        verdict = " ".join(comparison.verdict())
        assert "only part of 50% of the sources" in verdict
        assert "100% of its summaries reached" in verdict
    cs.load(run).summarize("A text.", min_new_tokens=3, max_new_tokens=3)
    assert "reached max_new_tokens" in capsys.readouterr().err


def test_seeds_that_chose_different_decodings_are_one_system(own, monkeypatch):
    given = own()
    for seed in (0, 1):
        monkeypatch.setattr("condsum_lib.training.tuning._CANDIDATES", [DecodingChoice(num_beams=1 + seed)])
        cs.train("mtft", seed=seed, **given, **BRIEF)

    scores = cs.evaluate(out_dir=given["out_dir"])

    assert set(scores[scores.system == "mtft"].seed) == {0, 1}


def test_a_name_shows_what_the_user_set_and_not_what_followed_from_it(own):
    given = own()
    first = cs.train("mtft", **given, **BRIEF)
    cs.train("mtft", lora_rank=2, **given, **BRIEF)

    assert {run.system for run in named_runs(given["out_dir"])} == {"mtft", "mtft lora_rank=2"}
    assert (
        cs.train("mtft", learning_rate=first.manifest.parameters["learning_rate"], **given, **BRIEF) == first
    )


def test_weights_mean_fixed_mixing(out_dir, tiny_models):
    weights = {"demo_facets": 3, "demo_answers": 1}
    run = cs.train(
        "mtft", out_dir=out_dir, model=tiny_models["t5"], tasks=[*weights], weights=weights, **BRIEF
    )

    assert run.history("rates")[-1]["rates"] == {"demo_facets": 0.75, "demo_answers": 0.25}


class Misspelt(mixers.Progress):
    def next_rate(self, feedback):
        return feedback.validation_losses


class Idle(Mixer):
    def update(self, feedback):
        return feedback.validation_losses


@pytest.mark.parametrize(
    ("rule", "advice"), [(Misspelt, "Name it next_rates"), (Idle, "would mix uniformly")]
)
def test_a_rule_that_would_never_be_asked_is_refused_before_training(own, rule, advice):
    given = own()

    with pytest.raises(cs.CondsumError, match=advice):
        cs.train("mtft", mixing=rule, **given, **BRIEF)
    assert not (given["out_dir"] / "runs").exists()
