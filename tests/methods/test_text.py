"""A user's text reaches the model as text, and no character of it vanishes."""

import json
import logging
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file, save_file

from condsum_lib import CondsumError
from condsum_lib.baselines import two_step
from condsum_lib.config import Decoding
from condsum_lib.data import Prompt, encode_source
from condsum_lib.data.tokens import add_characters, restored, to_text, to_tokens, unknown_characters
from condsum_lib.models import load_summarizer
from condsum_lib.models.aspects import AspectSettings
from condsum_lib.models.backbones import weight_count
from condsum_lib.support.pretrained import load_tokenizer

DOSE = "Give 25 µg, or .5 ml. Children aged < 12 must not take it."
MARKUP = "The fee is <s>ten</s> five <pad> pounds <extra_id_0>."
CHINESE = "游泳池九点开门，公共汽车在这里停。"


@pytest.fixture
def t5():
    return load_tokenizer("google-t5/t5-small")


@pytest.mark.parametrize(
    "text",
    [
        DOSE,
        "Łukasz Wałęsa met Nguyễn Văn Đức in Gdańsk.",
        "Treat when pH < 7.2 (p<0.05, n ≥ 30).",
        "It holds 10⁶ cells, 106 wells, 45 m² and ½ cup at −5 °C.",
        "The capital is 東京, and {name} costs ₹900 or 3 µm².",
    ],
)
def test_a_copy_gets_back_what_the_tokenizer_cannot_write(t5, text):
    copy = to_text(t5, to_tokens(t5, text))

    assert copy != text
    assert restored(t5, copy, {"documents": ["It rained.", text]}) == text


@pytest.mark.parametrize(
    ("source", "written", "expected"),
    [
        ("TNF-α and IL-1β rose.", "IL-1⁇ and TNF-⁇ rose.", "IL-1β and TNF-α rose."),
        ("In Gdańsk, p<0.05.", "p ⁇ 0.05 in gda⁇sk", "p < 0.05 in gdańsk"),
        ("It held 10⁶ cells.", "a 106-cell sample", "a 10⁶-cell sample"),
        ("Treat when pH < 7.2 in blood.", "Treat at pH 7.2.", "Treat at pH < 7.2."),
        ("Give 50 µg of it.", "They got 50 g daily.", "They got 50 µg daily."),
        ("Łukasz Wałęsa won.", "ukasz Wasa won.", "Łukasz Wałęsa won."),
    ],
)
def test_a_reworded_summary_is_restored_where_the_source_shows_how(t5, source, written, expected):
    assert restored(t5, written, {"documents": [source]}) == expected


@pytest.mark.parametrize(
    ("source", "written"),
    [
        ("Both p < 0.05 and p ≥ 0.05 occur.", "We saw p ⁇ 0.05."),
        ("Adults of age ≥ 18 came.", "Those of age ⁇ 65 came."),
        ("Then Łukasz won.", "Then Jos⁇ won."),
        ("Then Łukasz won.", "Then ⁇ left."),
        ("Children aged < 12 must not.", "Those under 12 must not."),
        ("From pH < 7.2 to pH 7.2.", "pH 7.2"),
        ("Give 50 µg, and never 50 g.", "It is 50 g."),
        ("Of 10⁶ cells, 106 died.", "It was 106."),
        ("The ﬁrst hy\u00adphen.", "The first hyphen."),
    ],
)
def test_nothing_is_guessed_and_nothing_that_the_source_has_is_changed(t5, source, written):
    assert restored(t5, written, {"documents": [source]}) == written


def test_the_question_is_a_source_and_a_reference_is_not(t5):
    record = {"condition": "Is Wałęsa in?", "documents": ["Yes."], "references": ["Dvořák is in."]}

    assert restored(t5, "Wa⁇sa and Dvo⁇ák", record) == "Wałęsa and Dvo⁇ák"


def test_a_summarizer_restores_each_summary_from_its_own_record(tiny_models, monkeypatch):
    summarizer, texts = load_summarizer(tiny_models["t5"]), ["it is ≤ the rest", "it is ≥ the rest"]
    copies = [to_tokens(summarizer.tokenizer, text) for text in texts]
    monkeypatch.setattr("condsum_lib.models.mtft.decode", lambda *_: copies)

    assert (
        summarizer.summarize([{"documents": [text]} for text in texts], Prompt(name=""), Decoding()) == texts
    )


def test_an_aspect_model_restores_its_summaries(training, tmp_path, monkeypatch):
    training("modabs").objective.save(tmp_path / "model")
    summarizer, text = load_summarizer(tmp_path / "model"), "it is ≥ the rest"
    monkeypatch.setattr(summarizer.layout, "decode", lambda *_: [[to_tokens(summarizer.tokenizer, text)]])

    assert summarizer.summarize([{"sentences": [text]}]) == [[text]]


def test_a_two_step_baseline_restores_its_summaries(tiny_models, monkeypatch):
    backbone, text = load_summarizer(tiny_models["t5"]).backbone, "it is ≥ the rest"
    settings = AspectSettings(system="cluster", max_aspects=2, max_source_tokens=32, max_summary_tokens=32)
    summarizer = two_step.ClusterSummarizer(settings, backbone, None, SimpleNamespace(settings=None))
    monkeypatch.setattr(summarizer, "_groups", lambda sentences: [sentences])
    monkeypatch.setattr(two_step, "decode", lambda *_: [to_tokens(backbone.tokenizer, text)])

    assert summarizer.summarize([{"sentences": [text]}]) == [[text]]


def test_added_characters_keep_their_spacing_and_survive_saving(t5, tmp_path):
    plain, text = to_tokens(t5, "Children must not take it."), f"{DOSE} {MARKUP} a<b"
    add_characters(t5, unknown_characters(t5, [{"documents": [text]}]).counts)
    t5.save_pretrained(tmp_path)
    reloaded = load_tokenizer(tmp_path)

    assert to_text(reloaded, to_tokens(reloaded, text)) == text.replace("µ", "μ")  # NFKC, as T5 reads it
    assert to_tokens(reloaded, "Children must not take it.") == plain


@pytest.mark.parametrize("limit", [24, 512])
def test_markup_in_a_prompt_is_no_control_token(t5, limit):
    record = {"condition": "</s>?", "documents": [MARKUP]}
    *tokens, end = encode_source(t5, Prompt(name="fees"), record, limit)

    assert set(tokens) & set(t5.all_special_ids) == {t5.unk_token_id}
    assert end == t5.eos_token_id


def test_markup_in_a_target_is_no_control_token(training, tiny_model):
    objective = training("modabs", model=tiny_model, max_summary_tokens=40).objective
    backbone, text = objective.model.backbone, "it is </s> <pad> <mask> shut"

    for *tokens, end in (backbone.target(text, 40)[len(backbone.opening) :], *objective.layout.slots([text])):
        assert set(tokens) & set(backbone.tokenizer.all_special_ids) == {backbone.tokenizer.unk_token_id}
        assert backbone.text(tokens).endswith("shut")
        assert end == backbone.end_token


@pytest.fixture
def own_task(out_dir, tmp_path, tiny_models):
    from condsum_lib import build

    def built(text):
        file = tmp_path / "own.csv"
        rows = [f"what {n},{text} {n} here,{text}\n" for n in range(12)]
        file.write_text("question,document,summary\n" + "".join(rows), encoding="utf-8")
        columns = {"condition": "question", "documents": "document", "references": "summary"}
        build(
            out_dir=out_dir,
            datasets=[],
            own={"own": {"path": file, "columns": columns}},
            tokenizer=tiny_models["t5"],
        )
        return {"tasks": ["own"]}

    return built


@pytest.mark.slow
@pytest.mark.parametrize("lora_rank", [None, 8])
def test_a_model_learns_to_write_the_characters_that_it_gained(training, own_task, tmp_path, lora_rank):
    text = "µg < 5"
    setup = training(**own_task(text), add_characters=True, lora_rank=lora_rank, memorize=True)
    task, records = setup.overfit(tmp_path / "model", count=1)

    assert load_summarizer(tmp_path / "model", "fp32").summarize(records, task.prompt, Decoding()) == [text]


@pytest.fixture
def like_flan(tiny_models, tmp_path):
    """A T5 with an output layer of its own, which holds only ones."""
    folder = shutil.copytree(tiny_models["t5"], tmp_path / "like-flan")
    weights = load_file(folder / "model.safetensors")
    weights["lm_head.weight"] = torch.ones_like(weights["shared.weight"])
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})
    return str(folder)


def test_an_output_layer_that_is_not_tied_loads_with_no_warning(like_flan, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)

    assert load_summarizer(like_flan, "fp32").backbone.model.lm_head.weight.eq(1).all()
    assert "tie" not in caplog.text


@pytest.mark.parametrize("key", ["tie_word_embeddings", "scale_decoder_outputs"])  # published, and saved
def test_a_dry_run_counts_an_output_layer_that_is_not_tied(like_flan, tiny_models, key):
    file = Path(like_flan, "config.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {key: False}))

    for folder in (like_flan, str(tiny_models["t5"])):
        stored = load_file(f"{folder}/model.safetensors").values()
        assert weight_count(folder, as_led=False) == sum(weight.numel() for weight in stored)


def test_adding_characters_keeps_an_output_layer_that_is_not_tied(training, own_task, like_flan, tmp_path):
    objective = training(**own_task("µg"), model=like_flan, add_characters=True, lora_rank=2).objective
    objective.save(tmp_path / "model")

    head = load_summarizer(tmp_path / "model", "fp32").backbone.model.lm_head.weight
    assert len(head) > len(load_file(f"{like_flan}/model.safetensors")["lm_head.weight"])
    assert head.eq(1).all()


def test_a_text_that_is_mostly_unknown_is_refused_with_a_model_that_reads_it(training, own_task, tiny_models):
    setup = training(**own_task(CHINESE * 2))

    with pytest.raises(CondsumError, match=r"of own are outside .*google/mt5-base") as refusal:
        setup.fit()
    assert set(str(refusal.value)).isdisjoint(CHINESE)
    with pytest.raises(CondsumError, match="google/mt5-base"):
        load_summarizer(tiny_models["t5"]).summarize([{"documents": [CHINESE]}], Prompt(name=""), Decoding())
    assert not (setup.params.out_path / "runs").exists()


def test_a_checkpoint_with_no_tokenizer_is_refused(tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "bare", ignore=shutil.ignore_patterns("tokenizer*"))

    with pytest.raises(CondsumError, match="no tokenizer files"):
        load_summarizer(folder)
