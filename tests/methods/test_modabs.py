"""MODABS on every backbone and in both layouts."""

import pytest
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from condsum_lib import CondsumError
from condsum_lib.models import ModabsObjective, load_summarizer
from condsum_lib.models.backbones.seq2seq import led_from_bart
from condsum_lib.models.counting import CountHead

LAYOUTS = ["slots", "split"]
MEMORIZING = {"slots": {}, "split": {"layout": "split", "steps_per_epoch": 300, "learning_rate": 0.02}}


def reproduces(setup, folder):
    _, records = setup.overfit(folder, count=3)
    assert len({len(record["references"]) for record in records}) > 1
    return load_summarizer(folder, "fp32").summarize(records), [record["references"] for record in records]


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_backbone_reproduces_what_it_memorized(training, any_backbone, layout, tmp_path):
    setup = training("modabs", memorize=True, max_summary_tokens=30, **MEMORIZING[layout], **any_backbone)

    written, expected = reproduces(setup, tmp_path / "model")

    assert written == expected


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
def test_with_no_count_term_the_end_token_decides(training, layout, tmp_path):
    setup = training("modabs", memorize=True, count_weight=0, max_summary_tokens=30, **MEMORIZING[layout])

    written, expected = reproduces(setup, tmp_path / "model")

    assert written == expected


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
def test_one_summary_may_be_the_start_of_another(training, layout, tmp_path):
    setup = training("modabs", memorize=True, max_summary_tokens=30, **MEMORIZING[layout])
    task, records, _ = setup.examples(1)
    nested = {**records[0], "references": ["The town", "The town has a market"]}
    setup.examples = lambda count: (task, [nested], [setup.objective.encode(task, nested)])
    setup.overfit(tmp_path / "model")

    assert load_summarizer(tmp_path / "model", "fp32").summarize([nested]) == [nested["references"]]


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_summary_is_written_twice_though_the_model_was_trained_to(training, layout, tmp_path):
    setup = training("modabs", memorize=True, layout=layout)
    task, records, _ = setup.examples(1)
    stuck = {**records[0], "references": records[0]["references"][:1] * 3}
    setup.examples = lambda count: (task, [stuck], [setup.objective.encode(task, stuck)])
    setup.overfit(tmp_path / "model")

    (summaries,) = load_summarizer(tmp_path / "model", "fp32").summarize([stuck])

    assert stuck["references"][0] in summaries
    assert len(set(summaries)) == len(summaries) == 3
    assert all(summaries)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_even_random_weights_write_the_count_asked_for_alone_or_in_a_batch(
    training, any_backbone, layout, tmp_path
):
    setup = training("modabs", layout=layout, max_summary_tokens=3, **any_backbone)
    setup.objective.save(tmp_path / "model")
    summarizer, (_, records, _) = load_summarizer(tmp_path / "model", "fp32"), setup.examples(4)

    for count in (1, 4):
        together = summarizer.summarize(records, count)
        assert [len(set(filter(None, summaries))) for summaries in together] == [count] * 4
        assert together == [summarizer.summarize([record], count)[0] for record in records]
    for count in (5, 2.5, "2"):
        with pytest.raises(CondsumError, match="writes 1 to 4 summaries"):
            summarizer.summarize(records, count)
    with pytest.raises(CondsumError, match="list of sentences"):
        summarizer.aspects("One string. Two sentences.")


def test_each_summary_comes_with_the_sentence_that_it_rests_on(training, tmp_path):
    _, (record,) = training("modabs", memorize=True, max_summary_tokens=30).overfit(tmp_path / "model", 1)

    aspects = load_summarizer(tmp_path / "model", "fp32").aspects(record["sentences"])

    assert [aspect.sentences for aspect in aspects] == [
        [record["sentence_aspects"].index(aspect)] for aspect in range(len(record["references"]))
    ]


@pytest.mark.slow
def test_no_summary_rests_on_a_sentence_that_was_cut_off(training, tmp_path):
    setup = training("modabs", memorize=True, max_summary_tokens=30, max_source_tokens=16)
    _, (record,) = setup.overfit(tmp_path / "model", 1)
    sentences = [*record["sentences"], *record["references"]]

    aspects = load_summarizer(tmp_path / "model", "fp32").aspects(sentences)

    assert {0} <= {row for aspect in aspects for row in aspect.sentences} <= {0, 1}


def test_the_count_head_starts_from_what_the_number_of_sentences_tells():
    head = CountHead(hidden=4, max_aspects=8)
    head.start_from([{"sentences": "s" * 10 * n, "references": "r" * n} for n in (1, 2, 4, 8)] * 20)

    logits = head(torch.ones(3, 4), torch.tensor([[500.0, 10], [500, 20], [500, 40]]))

    assert (logits.argmax(-1) + 1).tolist() == [1, 2, 4]


def test_led_from_bart_gives_barts_logits_up_to_half_a_window(narrow_bart):
    bart = AutoModelForSeq2SeqLM.from_pretrained(narrow_bart)
    inputs = {"input_ids": torch.arange(10, 74)[None], "decoder_input_ids": torch.arange(30, 40)[None]}

    torch.testing.assert_close(led_from_bart(bart).eval()(**inputs).logits, bart(**inputs).logits)


@pytest.mark.parametrize("as_when_sharded", [False, True])
def test_led_reads_a_ragged_batch_as_the_stock_model_reads_each_source(
    training, narrow_bart, as_when_sharded
):
    backbone = training(
        "modabs", model=narrow_bart, as_led=True, max_summary_tokens=6
    ).objective.model.backbone
    if as_when_sharded:
        backbone.drop_fast_paths()
    sources, target = [list(range(10, 10 + length)) for length in (5, 128, 129, 280)], [7, 8, 9]

    ours = backbone.eval().logits(backbone.teacher_forced(sources, [target] * 4)).split(3)

    for source, logits in zip(sources, ours, strict=True):
        ids = torch.tensor([source], device=backbone.device)
        stock = backbone.model(ids, global_attention_mask=ids == 10, labels=ids.new_tensor([target]))
        torch.testing.assert_close(logits, stock.logits[0], atol=1e-4, rtol=1e-4)


def test_every_weight_gets_a_gradient_with_checkpointing_too(training, any_backbone):
    settings = {**any_backbone, "max_summary_tokens": 30}
    plain, recomputed = (
        training("modabs", batch_size=8, dropout=0, gradient_checkpointing=on, **settings).gradients()
        for on in (False, True)
    )

    assert [name for name, gradient in plain.items() if gradient is None] == ["log_scales"]
    torch.testing.assert_close(recomputed, plain, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (
            {"max_summary_tokens": 32},
            "max_summary_tokens, for 4 aspects, needs 133 positions, but this model has 128",
        ),
        ({"max_summary_tokens": 128, "layout": "split"}, "max_summary_tokens needs 129 positions"),
        ({"max_source_tokens": 20_000}, "max_source_tokens needs 20,000 positions"),
    ],
)
def test_lengths_past_the_models_positions_are_refused(training, narrow_bart, settings, cause):
    with pytest.raises(CondsumError, match=cause):
        training("modabs", model=narrow_bart, as_led=True, **settings)


def test_a_datasets_own_limit_is_lowered_to_what_the_decoder_holds(training, narrow_bart, capsys):
    setup = training("modabs", model=narrow_bart, max_source_tokens=64, max_summary_tokens=8)
    task = setup.tasks["demo_aspects"].model_copy(update={"max_summary_tokens": 128})

    objective = ModabsObjective(setup.params.model_copy(update={"max_summary_tokens": None}), task)

    assert objective.model.settings.max_summary_tokens == 30  # <s> and 4 slots of 31 fit 128 positions
    assert "cut at 30 tokens, not the dataset's 128" in capsys.readouterr().err


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("end_chance", "count"), [(0.6, 1), (0.3, 2), (0.25, 3), (0.01, 4)])
def test_with_no_count_term_it_writes_the_median_count(training, layout, end_chance, count, monkeypatch):
    objective = training("modabs", layout=layout, count_weight=0, max_summary_tokens=2).objective.eval()
    backbone = objective.model.backbone
    chances = torch.zeros(300)
    chances[backbone.end_token], chances[backbone.separator] = end_chance, 1 - end_chance
    chances[10:] = torch.linspace(1e-6, 2e-6, 290)
    monkeypatch.setattr(backbone, "logits", lambda states: chances.log().repeat(len(states), 1))

    written = objective.layout.decode([[10, 11, 1], [12, 1]], counts=None)

    assert [len(summaries) for summaries in written] == [count, count]


@pytest.mark.slow
def test_a_model_with_no_embedding_for_mask_separates_summaries_by_a_line_break(
    training, tiny_models, tmp_path
):
    tokenizer = AutoTokenizer.from_pretrained(tiny_models["bart"])
    tokenizer.add_tokens(["\n"])
    model = AutoModelForSeq2SeqLM.from_pretrained(tiny_models["bart"])
    model.resize_token_embeddings(len(tokenizer))
    tokenizer.add_special_tokens({"mask_token": "<one past the end>"})  # as in bart-large-cnn
    for part in (tokenizer, model):
        part.save_pretrained(tmp_path / "bart")
    setup = training("modabs", memorize=True, model=str(tmp_path / "bart"), max_summary_tokens=30)

    written, expected = reproduces(setup, tmp_path / "model")

    assert written == expected
    assert tokenizer.decode(setup.objective.layout.separator) == "\n"


def test_a_backbone_that_does_not_suit_is_refused(training):
    with pytest.raises(CondsumError, match="as_led turns BART into LED"):
        training("modabs", as_led=True)
