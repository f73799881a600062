import json
import os
import shutil
from importlib.util import find_spec
from itertools import permutations

import numpy as np
import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

import condsum_lib as cs
from condsum_lib import CondsumError
from condsum_lib.evaluation import score_files
from condsum_lib.evaluation.metrics import BUILT_IN, built_in
from condsum_lib.evaluation.metrics import bleu as meteor

ROUGE = ["rouge1", "rouge2", "rougeL", "rougeLsum"]
BLEU = ["bleu1", "bleu2", "bleu3", "bleu4"]

WORDS = [
    "The",
    "cats",
    "cat",
    "running",
    "runs",
    "generously",
    "3.5",
    "don't",
    "café",
    "skies",
    "a",
    "--",
    "dying",
]
sentences = st.lists(st.sampled_from(WORDS), min_size=1, max_size=12).map(" ".join)
texts = st.lists(sentences, min_size=2, max_size=4).map("\n".join)
aspect_lists = st.lists(sentences, min_size=1, max_size=4)
NLG_EVAL = {
    "Bleu_1": "bleu1",
    "Bleu_2": "bleu2",
    "Bleu_3": "bleu3",
    "Bleu_4": "bleu4",
    "ROUGE_L": "coco_rougeL",
}
SMALL_BERT = "distilbert/distilbert-base-uncased"

needs_meteor = pytest.mark.skipif(
    not (find_spec("pycocoevalcap") and shutil.which("java")), reason="needs the meteor extra and Java"
)


def score(metrics, predictions, references, **resources):
    return cs.score(predictions, references, metrics, **resources)


@given(texts, st.lists(texts, min_size=1, max_size=3))
def test_rouge_equals_rouge_score_exactly(prediction, references):
    theirs = RougeScorer(ROUGE, use_stemmer=True).score_multi(references, prediction)
    assert score(ROUGE, [prediction], [references]) == {name: 100 * theirs[name].fmeasure for name in ROUGE}


def test_rouge_lsum_splits_a_single_line_into_sentences():
    scores = score(["rougeL", "rougeLsum"], ["Dogs bark. Cats purr."], [["Cats purr. Dogs bark."]])
    assert scores == {"rougeL": 50, "rougeLsum": 100}


@pytest.mark.slow
def test_rouge_is_near_the_qmsum_authors_figures(real_data):
    folder = real_data / "qmsum" / "model_output"
    scores = score_files(folder / "preds.txt", [folder / "refs.txt"], ["rouge1", "rouge2", "rougeLsum"])
    assert list(scores.values()) == pytest.approx(
        [36.51, 11.41, 31.60], abs=0.5
    )  # theirs are from Perl ROUGE

    # Uncased sentences whose full stops follow the word, as t5-small writes them, are found as well.
    joined = [
        (folder / name).read_text().replace(" .", ".").splitlines() for name in ("preds.txt", "refs.txt")
    ]
    assert score(["rougeLsum"], *joined)["rougeLsum"] == pytest.approx(scores["rougeLsum"], abs=0.1)


@pytest.mark.parametrize("text", ["Новые меры объявлены", "今天天气很好", "μια καλή μέρα 2024"])
def test_other_scripts_are_scored_on_their_own_words(text):
    assert set(score(ROUGE, [text], [[text]]).values()) == {100}
    assert 0 < score(["rouge1"], [text[:5]], [[text]])["rouge1"] < 100


def test_coco_rouge_l_by_hand():
    precision, recall = 2 / 3, 2 / 4  # "b d"; case is kept
    expected = 100 * 2.44 * precision * recall / (recall + 1.44 * precision)
    assert score(["coco_rougeL"], ["A b d"], [["a b c d"]])["coco_rougeL"] == pytest.approx(expected)


@given(st.lists(st.tuples(texts, texts, texts), min_size=1, max_size=4))
def test_bleu_equals_unsmoothed_sacrebleu(items):
    predictions, *references = zip(*items, strict=True)
    ours = score(BLEU, predictions, list(zip(*references, strict=True)))
    for order in range(1, 5):
        peer = sacrebleu.BLEU(tokenize="none", smooth_method="none", max_ngram_order=order)
        theirs = peer.corpus_score(predictions, references)
        if all(theirs.counts):  # with no match, nlg-eval's constants give a little more than zero
            assert ours[f"bleu{order}"] == pytest.approx(theirs.score)


@pytest.mark.slow
@pytest.mark.parametrize("names", [NLG_EVAL, pytest.param({"METEOR": "meteor"}, marks=needs_meteor)])
def test_nlg_evals_published_values_are_reproduced(real_data, names):
    folder, metrics = real_data / "nlg_eval_example", list(names.values())
    expected = json.loads((folder / "expected.json").read_text())
    corpus, single = expected["corpus"], expected["single"]
    ours = [
        score_files(folder / corpus["hypotheses"], [folder / name for name in corpus["references"]], metrics),
        score(metrics, [single["hypothesis"]], [single["references"]]),
    ]
    for scores, case in zip(ours, (corpus, single), strict=True):
        assert scores == pytest.approx({names[name]: 100 * case["scores"][name] for name in names}, abs=1e-3)


@pytest.mark.slow
@needs_meteor
def test_pooled_meteor_equals_the_jars_own():
    predictions = ["the big dog runs home", "a cat sat", "", "nothing alike", "he purchased the automobile"]
    references = [
        ["a large dog was running home"],
        ["a cat sat"],
        ["lost"],
        ["zebra"],
        ["he bought a car", "no"],
    ]
    total, each = meteor._jar().compute_score(
        dict(enumerate(references)), {n: [p] for n, p in enumerate(predictions)}
    )
    rows = BUILT_IN["meteor"].rows(predictions, [{"references": texts} for texts in references])

    assert BUILT_IN["meteor"].pool(rows.sum(axis=0)) == pytest.approx(100 * total)
    assert BUILT_IN["meteor"].pool(rows) == pytest.approx(100 * np.array(each))
    assert score(["meteor"], ["a |||\ncat sat"], [["a\rcat ||| sat"]])["meteor"] == 100


def test_meteor_says_how_to_get_what_it_lacks(monkeypatch):
    monkeypatch.setattr(meteor, "find_spec", lambda name: None)
    with pytest.raises(CondsumError, match="pip install"):
        BUILT_IN["meteor"].prepare()
    monkeypatch.setattr(meteor, "find_spec", lambda name: True)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(CondsumError, match="needs Java"):
        BUILT_IN["meteor"].prepare()


@pytest.mark.parametrize("header", ["", "3 2\n"])
def test_embedding_metrics_by_hand(tmp_path, header):
    vectors = tmp_path / "vectors.txt"
    vectors.write_text(f"{header}east 3 0\nnorth 0 4\nwest -3 0\n")
    metrics = ["eacs", "vecs", "gms"]

    # Sums (3, 4) and (3, 0); so are the extrema. Best cosines: 1 and 0 one way, 1 the other.
    assert score(metrics, ["east north"], [["east", "west"]], vectors=vectors) == pytest.approx(
        {"eacs": 60, "vecs": 60, "gms": 75}
    )
    # The sum is (0, 4), and the tie between 3 and -3 goes to the minimum: (-3, 4).
    assert score(metrics[:2], ["east west north"], [["west"]], vectors=vectors) == pytest.approx(
        {"eacs": 0, "vecs": 60}
    )
    # Case is kept, so "East" is unknown and gets the mean vector, (0, 4/3).
    assert score(metrics, ["East"], [["north"]], vectors=vectors) == pytest.approx(
        dict.fromkeys(metrics, 100)
    )
    assert "vectors.txt (3 x 2)" in built_in(vectors=vectors)["gms"].signature()


@pytest.mark.parametrize(
    "content", [b"", b"a 1 2\nb 1\n", b"a one two\n", b"a\nb\n", b"a nan 1\n", b"2 2\na \xff\xfe"]
)
def test_a_bad_vector_file_is_refused(tmp_path, content):
    (tmp_path / "v.txt").write_bytes(content)
    with pytest.raises(CondsumError, match="not a vector file"):
        built_in(vectors=tmp_path / "v.txt")["eacs"].prepare()


def test_unmatched_aspects_score_zero():
    scores = score(["rouge1", "abs_aspect_diff"], [["c d", " ", "a x"], []], [["a b", "c d", "e f"], ["a"]])
    assert scores == pytest.approx({"rouge1": ((50 + 100 + 0) / 3 + 0) / 2, "abs_aspect_diff": 1})


@given(aspect_lists, aspect_lists, st.randoms())
def test_alignment_is_optimal_and_ignores_order(predictions, references, rng):
    metrics, scorer = ROUGE[:3], RougeScorer(ROUGE[:3], use_stemmer=True)
    size = max(len(predictions), len(references))
    pairs = {
        (p, r): sum(s.fmeasure for s in scorer.score(r, p).values()) for p in predictions for r in references
    }
    padded = predictions + [""] * (size - len(predictions))
    best = max(
        sum(pairs.get(pair, 0) for pair in zip(order, references, strict=False))
        for order in permutations(padded)
    )
    scores = score(metrics, [predictions], [references])

    assert sum(scores.values()) == pytest.approx(100 * best / size)
    assert score(metrics, [rng.sample(predictions, len(predictions))], [references[::-1]]) == scores


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "layer", "space"), [(SMALL_BERT, 5, ""), ("FacebookAI/roberta-base", 10, " ")]
)
def test_bertscore_equals_its_formula(model, layer, space):
    import torch
    from transformers import AutoModel, AutoTokenizer

    from condsum_lib.evaluation.metrics.embeddings import layer_and_baseline

    try:
        built_in(model)["bertscore"].prepare()
    except CondsumError as error:
        pytest.skip(str(error))
    pair = ["Open the settings menu.", "Tap Settings on your phone."]
    tokenizer, encoder = AutoTokenizer.from_pretrained(model), AutoModel.from_pretrained(model)
    with torch.no_grad():
        states = [
            encoder(**tokenizer(space + t, return_tensors="pt"), output_hidden_states=True) for t in pair
        ]
    first, second = (torch.nn.functional.normalize(s.hidden_states[layer][0], dim=-1) for s in states)
    cosines = first @ second.T
    precision, recall = cosines.amax(1)[1:-1].mean().item(), cosines.amax(0)[1:-1].mean().item()
    baseline = np.loadtxt(layer_and_baseline(model)[1], delimiter=",", skiprows=1)[layer, 3]
    expected = 100 * (2 * precision * recall / (precision + recall) - baseline) / (1 - baseline)

    def ours(predictions, references):
        return score(["bertscore"], predictions, references, bertscore_model=model)["bertscore"]

    assert ours(pair[:1], [pair[1:]]) == pytest.approx(expected, abs=0.01)
    assert ours([pair[0].replace(" ", " \n")], [pair[1:]]) == pytest.approx(expected, abs=0.01)
    # An empty prediction and an unmatched aspect are zero after rescaling, not before.
    assert ours([pair[0], " "], [pair[1:], ["x"]]) == pytest.approx(expected / 2, abs=0.01)
    assert ours([pair[:1]], [[pair[1], "Wait."]]) == pytest.approx(expected / 2, abs=0.01)
    assert ours(["word " * 600], [["word " * 700]]) == pytest.approx(100, abs=0.01)
    assert f"{model} layer {layer}" in built_in(model)["bertscore"].signature()


def test_bertscore_loads_its_model_with_hub_kernels_turned_off(monkeypatch):
    settings = []

    def absent_model(*arguments, **options):
        settings.append(os.environ.get("USE_HUB_KERNELS"))
        raise OSError("not downloaded")

    monkeypatch.delenv("USE_HUB_KERNELS", raising=False)
    monkeypatch.setattr("bert_score.BERTScorer", absent_model)
    with pytest.raises(CondsumError, match="bertscore could not load"):
        built_in("absent/roberta-large")["bertscore"].prepare()
    assert settings == ["NO"]


def test_bertscore_refuses_a_model_that_it_cannot_rescale():
    with pytest.raises(CondsumError, match="no rescaling baseline"):
        built_in("google-t5/t5-small")["bertscore"].prepare()


def test_every_metric_has_its_own_signature():
    assert len({metric.signature() for metric in BUILT_IN.values()}) == len(BUILT_IN)


def test_only_the_metrics_that_were_corrected_have_new_signatures(root):
    """A new signature puts every stored score of its metric out of date."""
    corrected = {"rouge1", "rouge2", "rougeL", "rougeLsum", "coco_rougeL", *BLEU}
    files = (root / "tests/release/ed79361").glob("reports/study/eval/lead/test/*.json")
    results = [json.loads(file.read_bytes()) for file in files]
    assert {result["dataset"]["aspects"] for result in results} == {False, True}
    for result in results:
        ours = {name: BUILT_IN[name].signature(result["dataset"]["aspects"]) for name in result["signatures"]}
        assert {name for name in ours if ours[name] != result["signatures"][name]} == corrected & {*ours}
