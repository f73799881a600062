"""Sampling, logits processors and reranking, and how much of a long text is tokenized."""

import math
from collections import Counter

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

import condsum_lib as cs
from condsum_lib import CondsumError
from condsum_lib.config import Decoding
from condsum_lib.config.decoding import DecodingSettings
from condsum_lib.data import Prompt
from condsum_lib.data.tokens import Frame
from condsum_lib.evaluation.metrics.faithfulness import Faithfulness
from condsum_lib.models import load_summarizer
from condsum_lib.models.decoding import constrain, decode
from condsum_lib.models.generating import best_candidates
from condsum_lib.models.loading import choose_prompt
from condsum_lib.resolution import Defaults
from condsum_lib.runs.folder import Manifest, TaskRecord

PROMPT = Prompt(name="news")
TEXTS = ["The town has a rose garden.", "Winters bring thick fog to the new metro.", "Lunch is bean stew."]
RECORDS = [{"condition": "What is there?", "documents": [text]} for text in TEXTS]
CONTEXT_AWARE = """
class ContextAware:
    def __init__(self, alpha=0.5):
        self.alpha = alpha

    def __call__(self, input_ids, scores, item):
        prior = item.logits(item.record | {"documents": []}, input_ids)
        return (1 + self.alpha) * scores - self.alpha * prior
"""


@pytest.fixture(params=["t5", "bart", "llama"])
def folder(request, tiny_models, tiny_llama):
    return {**tiny_models, "llama": tiny_llama}[request.param]


@pytest.fixture
def summaries(folder):
    summarizer = load_summarizer(folder, "fp32")

    def summarize(records=RECORDS, **settings):
        return summarizer.summarize(records, PROMPT, Decoding.check({"max_new_tokens": 6, **settings}))

    return summarize


def unchanged(input_ids, scores):
    return scores


def test_a_sample_depends_on_its_item_and_the_seed_alone(summaries):
    state = torch.get_rng_state()
    drawn = summaries(do_sample=True, sampling_temperature=5)

    assert torch.equal(torch.get_rng_state(), state)
    torch.manual_seed(123)
    assert summaries(RECORDS[::-1], do_sample=True, sampling_temperature=5) == drawn[::-1]
    assert summaries(RECORDS[1:2], do_sample=True, sampling_temperature=5) == drawn[1:2]
    assert summaries(do_sample=True, sampling_temperature=5, seed=1) != drawn
    assert len(set(drawn)) == 3


def test_a_narrow_nucleus_or_a_low_temperature_is_greedy(summaries):
    assert summaries(do_sample=True, top_p=1e-6) == summaries()
    assert summaries(do_sample=True, sampling_temperature=1e-5) == summaries()


@pytest.mark.parametrize("num_beams", [1, 2])
def test_tokens_are_drawn_as_often_as_the_temperature_and_the_nucleus_say(tiny_llama, monkeypatch, num_beams):
    backbone = load_summarizer(tiny_llama, "fp32").backbone
    logits = torch.full([len(backbone.tokenizer)], -torch.inf)
    logits[50:54] = 2 * torch.tensor([0.5, 0.3, 0.15, 0.05]).log()
    monkeypatch.setattr(backbone, "logits", lambda states: logits.repeat(len(states), 1))
    way = {"do_sample": True, "sampling_temperature": 2, "top_p": 0.9, "num_beams": num_beams}
    torch.manual_seed(0)

    drawn = Counter(token for (token,) in decode(backbone, [[9]] * 1000, Decoding(max_new_tokens=1, **way)))

    # Two beams draw two different tokens, and the likelier wins.
    expected = {50: 526, 51: 316, 52: 158} if num_beams == 1 else {50: 868, 51: 132}
    assert drawn == pytest.approx(expected, abs=40)


def test_no_candidate_holds_a_token_that_a_processor_forbids(tiny_models):
    def only_fog(input_ids, scores, item):
        allowed = item.tokenizer("fog", add_special_tokens=False).input_ids[-1]
        return scores.where(torch.arange(scores.shape[1]) == allowed, -torch.inf)

    def first(candidates, record):
        offered.extend(candidates)
        return [0] * len(candidates)

    offered, loaded = [], cs.load(tiny_models["t5"])
    settings = {
        "logits_processors": only_fog,
        "min_new_tokens": 0,
        "max_new_tokens": 5,
        "no_repeat_ngram_size": 0,
    }
    loaded.summarize("Fog.", candidates=4, rerank=first, **settings)

    assert offered == [loaded.summarize("Fog.", num_beams=1, **settings)]
    assert offered == [loaded.summarize("Fog.", candidates=4, **settings)]


def test_each_draw_has_its_own_noise_and_processor_however_it_is_batched(tiny_llama, monkeypatch):
    class EndsAtRandom:
        calls = 0

        def __call__(self, input_ids, scores, item):
            assert input_ids.shape == (1, item.prompt_length + self.calls)
            self.calls += 1
            return (0 * scores).index_fill(1, torch.tensor(item.tokenizer.eos_token_id), 4)

    def drawn():
        offered = []
        way = {"do_sample": True, "candidates": 6, "logits_processors": EndsAtRandom, "max_new_tokens": 12}
        decoding = Decoding.check(way | {"rerank": lambda texts, record: offered.extend(texts) or range(6)})
        load_summarizer(tiny_llama, "fp32").summarize(RECORDS[:1], PROMPT, decoding)
        return offered

    together = drawn()
    monkeypatch.setattr("condsum_lib.models.decoding._CPU_ROWS", 2)

    assert drawn() == together
    assert len(set(map(len, together))) > 2


def test_sampling_is_not_held_to_the_fifty_likeliest_tokens(tiny_llama):
    def ranked(input_ids, scores):
        return -1e-4 * torch.arange(scores.shape[1]).expand_as(scores)

    def seen(input_ids, scores):
        drawn.add(int(input_ids[0, -1]))
        return scores

    drawn, length = set(), {"min_new_tokens": 20, "max_new_tokens": 20}
    cs.load(tiny_llama).summarize("Fog.", do_sample=True, logits_processors=[ranked, seen], **length)

    assert sum(token > 60 for token in drawn) > 5


@pytest.mark.parametrize("num_beams", [1, 3])
def test_an_item_alone_and_a_batch_read_the_settings_alike(summaries, num_beams):
    settings = {
        "min_new_tokens": 4,
        "no_repeat_ngram_size": 2,
        "repetition_penalty": 0.3,
        "num_beams": num_beams,
    }

    assert summaries(**settings, logits_processors=unchanged) == summaries(**settings) != summaries()


def test_the_repetition_penalty_spares_a_decoder_only_models_prompt(tiny_llama, monkeypatch):
    backbone = load_summarizer(tiny_llama, "fp32").backbone
    wanted = 9 - torch.arange(len(backbone.tokenizer)).sub(50.1).abs()  # 50 is the likeliest, then 51 and 49
    monkeypatch.setattr(backbone, "logits", lambda states: wanted.repeat(len(states), 1))

    assert decode(backbone, [[50, 51]], Decoding(max_new_tokens=3, repetition_penalty=2)) == [[50, 51, 49]]


def test_the_ban_on_repeats_spares_the_last_token_of_a_prompt_too(tiny_llama):
    backbone = load_summarizer(tiny_llama, "fp32").backbone
    scores = torch.zeros(1, len(backbone.tokenizer))

    assert constrain(backbone, Decoding(no_repeat_ngram_size=1), [0], [[]], scores).isfinite().all()


def test_an_items_logits_are_on_the_scale_of_beams_scores(summaries):
    def same_record(input_ids, scores, item):
        assert torch.allclose(item.logits(item.record, input_ids), scores, atol=1e-4)
        calls.append(1)
        return scores

    calls = []
    summaries(RECORDS[:1], num_beams=2, logits_processors=same_record)
    assert calls


@torch.no_grad()
def test_a_users_file_does_context_aware_decoding(folder, summaries, tmp_path):
    (tmp_path / "decoding.py").write_text(CONTEXT_AWARE)
    backbone = load_summarizer(folder, "fp32").backbone
    is_seq2seq = backbone.model.config.is_encoder_decoder
    stock = (AutoModelForSeq2SeqLM if is_seq2seq else AutoModelForCausalLM).from_pretrained(folder)

    def logits(record, written):
        source, inputs = (
            backbone.source(PROMPT, record, 512, "right"),
            [backbone.start_token, *backbone.opening, *written],
        )
        if is_seq2seq:
            return stock(torch.tensor([source]), decoder_input_ids=torch.tensor([inputs])).logits[0, -1]
        return stock(torch.tensor([source + inputs])).logits[0, -1]

    def by_the_formula(record):
        written = []
        while len(written) < 6:
            token = int(
                (21 * logits(record, written) - 20 * logits(record | {"documents": []}, written)).argmax()
            )
            if token in backbone.end_tokens:
                break
            written.append(token)
        return backbone.text(written)

    processor = {"class": f"{tmp_path}/decoding.py:ContextAware", "alpha": 20}
    assert summaries(logits_processors=[processor]) == [*map(by_the_formula, RECORDS)] != summaries()
    assert summaries(logits_processors=processor | {"alpha": 0}, num_beams=2) == summaries(num_beams=2)


@pytest.mark.parametrize("num_beams", [1, 3])
def test_context_aware_decoding_is_the_same_in_a_batch_as_alone(summaries, num_beams):
    settings = {"num_beams": num_beams, "no_repeat_ngram_size": 2}
    contrasted = summaries(**settings, source_contrast=20)

    assert contrasted == summaries(**settings, source_contrast=20, logits_processors=unchanged)
    assert contrasted != summaries(**settings)


def test_context_aware_decoding_follows_its_formula_among_the_plausible_tokens(summaries):
    def by_the_formula(input_ids, scores, item):
        prior = item.logits(item.record | {"documents": []}, input_ids)
        least = torch.maximum(scores.max() + math.log(0.1), scores.topk(50).values[0, -1])
        return (21 * scores - 20 * prior).masked_fill(scores < least, -torch.inf)

    assert summaries(source_contrast=20) == summaries(logits_processors=by_the_formula) != summaries()


def test_a_token_that_is_banned_makes_room_for_the_plausible_ones_after_it(tiny_llama):
    backbone = load_summarizer(tiny_llama, "fp32").backbone
    scores, prior = torch.full((2, 1, len(backbone.tokenizer)), -30.0)
    scores[0, [50, 51, 52]], prior[0, [50, 51, 52]] = torch.tensor([[0.0, -9, -10], [0, 0, -5]])
    settings = Decoding(no_repeat_ngram_size=1, source_contrast=0.5)

    assert constrain(backbone, settings, [0], [[50]], scores, prior).argmax() == 52


def test_a_prompt_that_is_only_its_documents_can_be_contrasted(tiny_llama):
    summarizer, bare = load_summarizer(tiny_llama, "fp32"), Prompt(name="", template="{documents}")
    summarizer.backbone.frame = Frame([], [])
    decoding = Decoding(min_new_tokens=3, max_new_tokens=3, source_contrast=0.5)

    assert all(summarizer.summarize(RECORDS, bare, decoding))


@pytest.mark.parametrize("way", [{"do_sample": True, "sampling_temperature": 5}, {"num_beams": 4}], ids=str)
def test_a_reranker_chooses_among_the_candidates_and_sees_no_reference(tiny_llama, way):
    offered = []

    def last(candidates, record):
        offered.append((candidates, record))
        return range(len(candidates))

    decoding = Decoding.check({"max_new_tokens": 6, "candidates": 4, "rerank": last, **way})
    (summary,) = load_summarizer(tiny_llama).summarize([RECORDS[0] | {"references": ["a"]}], PROMPT, decoding)

    ((candidates, record),) = offered
    assert (len(set(candidates)), summary, record) == (4, candidates[-1], RECORDS[0])


def test_the_built_in_rerankers_keep_the_typical_and_the_supported_candidate(entailment_model, monkeypatch):
    candidates = [["A whale sang loudly.", "A whale sang.", TEXTS[0], "One whale sang."]]
    monkeypatch.setattr("condsum_lib.evaluation.metrics.faithfulness.THRESHOLD", 1)  # so only a copy passes
    asked, prepare = [], Faithfulness.__init__
    monkeypatch.setattr(
        Faithfulness, "__init__", lambda self, model: asked.append(model) or prepare(self, model)
    )
    faithful = Decoding(candidates=4, num_beams=4, rerank="faithfulness", faithfulness_model=entailment_model)

    assert best_candidates(candidates, RECORDS[:1], Decoding(candidates=4, num_beams=4)) == ["A whale sang."]
    assert best_candidates(candidates, RECORDS[:1], faithful) == TEXTS[:1]
    assert asked == [entailment_model]


def test_sampling_needs_no_beams_and_candidates_get_enough():
    stored = Decoding(num_beams=3)

    assert DecodingSettings(do_sample=True, candidates=8).over(stored).num_beams == 1
    assert DecodingSettings(candidates=8).over(stored).num_beams == 8
    assert DecodingSettings(top_p=0.5, rerank="faithfulness").over(stored) == stored


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"rerank": "consensu"}, "Did you mean 'consensus'"),
        ({"candidates": 4, "num_beams": 2}, "Raise num_beams"),
        ({"do_sample": True, "quote": True}, "remove do_sample"),
        ({"source_contrast": 0.5, "quote": True}, "source_contrast"),
        ({"top_p": 0}, "top_p cannot be 0"),
        ({"truncation": "left"}, "truncation cannot be"),
        ({"logits_processors": lambda input_ids, scores: None}, "must return scores"),
        ({"logits_processors": lambda input_ids, scores: scores * torch.nan}, "no NaN"),
        ({"logits_processors": lambda input_ids, scores: 1 / 0}, "ZeroDivisionError.*test_decoding_methods"),
        ({"candidates": 2, "rerank": lambda candidates, record: candidates[0]}, "a number for each"),
    ],
)
def test_a_mistake_names_its_cause(tiny_llama, settings, cause):
    with pytest.raises(CondsumError, match=cause):
        cs.load(tiny_llama).summarize("Fog.", max_new_tokens=2, **settings)


def test_a_setting_without_effect_is_pointed_out(tiny_llama):
    assert "no effect: top_p" in cs.load(tiny_llama).answer("Fog.", top_p=0.5, max_new_tokens=2).remark


def test_summarize_reads_as_much_and_by_the_rule_that_it_is_told(tiny_models):
    def read(input_ids, scores, item):
        sources.append(item.tokenizer.decode(item._source_of(item.record)))
        return scores

    sources, loaded = [], cs.load(tiny_models["t5"])
    text, settings = (
        "Winters bring thick fog. " * 20 + TEXTS[2],
        {"max_new_tokens": 1, "logits_processors": read},
    )
    for rule in ("right", "nearest"):
        answer = loaded.answer(text, "lunch", task="a", truncation=rule, max_source_tokens=40, **settings)

    assert ["stew" in source for source in sources] == [False, True]
    assert "longer than the 40 tokens" in answer.remark


def test_a_long_text_is_not_tokenized_whole(tiny_models, monkeypatch):
    loaded, lengths = cs.load(tiny_models["t5"]), []
    tokenize = type(loaded.summarizer.tokenizer).__call__

    def counted(tokenizer, text, **options):
        lengths.append(len(text))
        return tokenize(tokenizer, text, **options)

    monkeypatch.setattr(type(loaded.summarizer.tokenizer), "__call__", counted)
    answer = loaded.answer(text := "Winters bring thick fog. " * 4000, max_new_tokens=1)
    loaded.summarizer.backbone.framed(text, 512)

    assert "longer than the 512 tokens" in answer.remark
    assert sum(lengths) < len(text) / 4


@pytest.mark.parametrize(("limits", "shared"), [((20, 20), 20), ((20, 30), 30), ((20, None), None)])
def test_tasks_that_share_a_prompt_share_the_longest_limit(tiny_models, limits, shared):
    tasks = {
        f"task{n}": TaskRecord(prompt={"name": ""}, max_summary_tokens=limit)
        for n, limit in enumerate(limits)
    }
    manifest = Manifest(kind="mtft", tasks=tasks, data=dict.fromkeys(tasks, ""))

    assert choose_prompt(None, Defaults(tiny_models["t5"], manifest)).max_summary_tokens == shared
