"""What a reader should know about texts that the metrics would misread."""

import re
from collections.abc import Sequence
from unicodedata import normalize

from condsum_lib.data.records import Summary
from condsum_lib.data.summary_files import parts
from condsum_lib.evaluation.metrics.rouge import in_another_script

_MANY_LETTERS = 0.01  # German has twice this share outside a-z, and English less than a tenth of it
_MARKER = re.compile(
    r"</?(?:n|q|t|s|br|pad|unk|bos|eos|sep|extra_id_\d+) ?/?>|<\|\w+\|>|\[(?:CLS|SEP|PAD|UNK)\]|\\n"
)


def language_remark(references: Sequence[Sequence[str]], language: str) -> str:
    """A warning if references that are scored as English seem not to be English, else ""."""
    if language != "en":
        return ""
    advice = "If the text is not English, set its `language`."
    if count := sum(map(in_another_script, references)):
        return (
            f"{count} of {len(references)} items are not in Latin script. ROUGE-1, -2, -L and -Lsum use "
            f"their Unicode words, but BLEU, coco_rougeL and lead need spaces between words. {advice}"
        )
    text = normalize("NFC", "".join(text for texts in references for text in texts))
    letters = list(filter(str.isalpha, text))
    dropped = [letter for letter in letters if not letter.isascii()]
    if len(dropped) > _MANY_LETTERS * len(letters):
        share = len(dropped) / len(letters)
        return f"English ROUGE drops {share:.0%} of the references' letters, such as {dropped[0]}. {advice}"
    return ""


def marker_remark(predictions: Sequence[Summary], references: Sequence[Sequence[str]]) -> str:
    """A hint if predictions hold a model's markers, such as Pegasus's <n>, that no reference has, else ""."""
    expected = set().union(*map(_markers, references))
    found = [markers for summary in predictions if (markers := _markers(parts(summary)) - expected)]
    if not found:
        return ""
    names = ", ".join(sorted(set().union(*found))[:5])
    return (
        f"{len(found)} of {len(predictions)} predictions hold markers ({names}), which are scored as text. "
        "If they are not part of the summaries, replace them with spaces."
    )


def _markers(texts: Sequence[str]) -> set[str]:
    return set(_MARKER.findall(" ".join(texts)))
