"""Texts that look the same score the same, and texts that differ do not."""

import json
import unicodedata

import pytest

import condsum_lib as cs
from condsum_lib import CondsumError
from condsum_lib.data.records import words
from condsum_lib.evaluation import score_files
from condsum_lib.evaluation.metrics.faithfulness import copied_share, unsupported_sentences

PLAIN = """The café's "final" figures fluctuate by 10-20 %... Résumés aren't sufficient."""
TYPESET = {
    "macOS": unicodedata.normalize("NFD", PLAIN),
    "Word": "The café’s “final” figures fluctuate by 10–20 %… Résumés aren’t sufficient.",
    "PDF": PLAIN.replace("ffi", "ﬃ").replace("fi", "ﬁ").replace("fl", "ﬂ"),
    "soft hyphens": PLAIN.replace("fluct", "fluc\u00adt").replace("suff", "suf\u200bf"),
    "no-break spaces": PLAIN.replace(" ", "\u00a0").replace("-", "\u2011"),
    "direction marks": PLAIN.replace("fluct", "\u202afluct\u202c\u2069"),
    "newline": PLAIN + "\r\n",
}


class Exact(cs.Metric):
    def score(self, prediction, references, record):
        return prediction == references[0]


@pytest.mark.parametrize("language", ["", "en", "fr"])
@pytest.mark.parametrize("text", TYPESET.values(), ids=list(TYPESET))
def test_a_perfect_summary_scores_100_however_it_is_typeset(text, language):
    for predictions, references in [([text], [PLAIN]), ([PLAIN], [text])]:
        scores = cs.score(predictions, references, language=language)
        scores |= cs.score(predictions, references, [Exact], language=language)
        scores |= cs.score([predictions], [references], ["rouge2"], language=language)
        assert scores == pytest.approx(dict.fromkeys(scores, 100))


@pytest.mark.parametrize("text", TYPESET.values(), ids=list(TYPESET))
def test_a_typeset_copy_is_a_copy(text):
    assert words(text) == words(PLAIN)
    assert copied_share(text, PLAIN) == copied_share(PLAIN, text) == 1
    assert unsupported_sentences(text, PLAIN, model="none is needed") == []


@pytest.mark.parametrize("language", ["", "de"])
@pytest.mark.parametrize(
    ("written", "meant"),
    [("106", "10⁶"), ("10³", "10⁶"), ("10", "10⁶"), ("10³", "10⁻³"), ("12", "½"), ("¼", "½"), ("m2", "m²")],
)
def test_what_differs_stays_different(written, meant, language):
    scores = cs.score([f"We used {written} of them."], [f"We used {meant} of them."], language=language)
    assert max(scores.values()) < 95


@pytest.mark.parametrize("endings", [("", "\n"), ("\n", "\n"), ("\n\n", ""), ("\r\n", "\n\n\n")])
def test_lists_and_files_agree_however_a_file_ends(tmp_path, endings):
    predictions, references = "It rained. We left.\n\nA dog", "We left. It rained.\nSun.\nA cat"
    expected = cs.score(predictions.split("\n"), references.split("\n"))
    texts = predictions + endings[0], references + endings[1]
    for name, text in zip("pr", texts, strict=True):
        (tmp_path / name).write_bytes(text.encode())

    assert score_files(tmp_path / "p", [tmp_path / "r"]) == expected
    assert cs.score(*(text.split("\n") for text in texts)) == expected
    assert cs.score(*(text.splitlines(keepends=True) for text in texts)) == expected


@pytest.fixture
def score_by_id(tmp_path):
    def score(predicted_ids, reference_ids):
        for name, ids in {"p.jsonl": predicted_ids, "r.jsonl": reference_ids}.items():
            lines = [json.dumps({"id": key, "summary": f"Item {float(key):g}"}) for key in ids]
            (tmp_path / name).write_text("\n".join(lines))
        return score_files(tmp_path / "p.jsonl", [tmp_path / "r.jsonl"], ["rouge2"])["rouge2"]

    return score


@pytest.mark.parametrize("ids", [([6.0, 5.0], [5, 6]), (["6", 5], ["5.0", 6.0]), (["5.0", 5], [5, "5.0"])])
def test_an_id_is_the_same_as_pandas_writes_it(score_by_id, ids):
    assert score_by_id(*ids) == 100


def test_one_prediction_does_not_serve_two_ids(score_by_id):
    with pytest.raises(CondsumError, match=r"lacks 1 \('5.0'\)"):
        score_by_id([5], [5, "5.0"])
