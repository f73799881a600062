"""The MODABS paper's disordered datasets (section 3, appendix C.3): merge or segment, then shuffle."""

import random
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import islice

from condsum_lib.data.records import Record
from condsum_lib.data.sentences import whole_sentences

_has_words = re.compile(r"\w").search


def segmented(aspects: Iterable[tuple[str, str]], language: str = "en") -> Record:
    """A sample from (text, summary) pairs, one per aspect. A pair that lacks either is no aspect.

    >>> segmented([("Boil. Wait.", "Heat"), ("", "Enjoy"), ("Pour.", "Serve")])
    {'sentences': ['Boil.', 'Wait.', 'Pour.'], 'references': ['Heat', 'Serve'], 'sentence_aspects': [0, 0, 1]}
    """
    sample: Record = {"sentences": [], "references": [], "sentence_aspects": []}
    for text, summary in aspects:
        sentences = list(filter(_has_words, whole_sentences(text, language)))
        if sentences and _has_words(summary):
            aspect = len(sample["references"])
            sample["sentences"] += sentences
            sample["references"].append(summary)
            sample["sentence_aspects"] += [aspect] * len(sentences)
    return sample


def merge_sizes(articles: int, most: int, rng: random.Random) -> list[int]:
    """How many articles each sample gets: from 2 to `most`, uniformly. At most one article is left over."""
    sizes = []
    while articles >= 2:
        sizes.append(min(articles, rng.randint(2, most)))
        articles -= sizes[-1]
    return sizes


def merged(articles: Iterable[Record], sizes: Iterable[int], language: str = "en") -> Iterator[Record]:
    """Samples in which each article is an aspect. An article is used once."""
    remaining = iter(articles)
    for size in sizes:
        group = list(islice(remaining, size))
        pairs = [("\n\n".join(article["documents"]), article["references"][0]) for article in group]
        yield {"id": group[0]["id"], **segmented(pairs, language)}


def unmerged(sample: Record) -> Iterator[Record]:
    """The sentences of each article in a merged sample."""
    owned = list(zip(sample["sentences"], sample["sentence_aspects"], strict=False))  # it may name none
    for article in dict.fromkeys(sample["sentence_aspects"]):
        yield {"sentences": [sentence for sentence, aspect in owned if aspect == article]}


def shuffled(sample: Record, seed: int) -> Record:
    """A sample with its sentences in random order.

    The references then follow their aspects' first sentences: any other order would be one that the
    source no longer shows, and so one that a model could not learn.
    """
    order = list(range(len(sample["sentences"])))
    random.Random(f"{seed}/{sample['id']}").shuffle(order)
    aspects = [sample["sentence_aspects"][index] for index in order] if sample["sentence_aspects"] else []
    first_seen = [a for a in dict.fromkeys([*aspects, *range(len(sample["references"]))]) if a >= 0]
    renumbered = {old: new for new, old in enumerate(first_seen)}
    return {
        "id": sample["id"],
        "sentences": [sample["sentences"][index] for index in order],
        "references": [sample["references"][aspect] for aspect in first_seen],
        "sentence_aspects": [renumbered.get(aspect, -1) for aspect in aspects],
    }


def narrowest(names: Collection[str]) -> list[str]:
    """The aspects that are no other's parent. A mark such as : or / joins a parent's name to its child's.

    >>> narrowest(["History", "History: Invasion", "Art", "Art schools", "Sport", "Sport [SEP] Golf"])
    ['History: Invasion', 'Art', 'Art schools', 'Sport [SEP] Golf']
    """

    def is_parent(name: str) -> bool:
        rests = (other.removeprefix(name) for other in names if other.startswith(name))
        return any(re.match(r"\s*(?:[:;|/>#\[<]|--|- )", rest) for rest in rests)

    return [name for name in names if not is_parent(name)]
