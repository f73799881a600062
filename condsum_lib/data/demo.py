"""The built-in corpus: synthetic notes on invented towns, from a seeded generator.

A document covers a few facets of one town. A summary restates one facet in fixed words that the document
never uses, so a model must learn both to select and to rephrase. The unseen task asks in other words than
the training tasks. Scores on it show how systems are compared, and nothing about real text.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass

from condsum_lib.data.records import Record


@dataclass(frozen=True)
class _Facet:
    question: str
    visitors_question: str  # in no training task
    phrasings: tuple[str, ...]
    summary: str
    values: tuple[str, ...]


_FACETS = (
    _Facet(
        "What is the food like?",
        "What should I order?",
        ("Most kitchens serve {}.", "Lunch is nearly always {}.", "Cooks are proud of their {}."),
        "The local dish is {}.",
        ("onion soup", "smoked fish", "apple pie", "bean stew", "goat cheese", "rye bread", "fried rice"),
    ),
    _Facet(
        "How is the weather?",
        "Do I need a warm coat?",
        ("Winters bring {}.", "Forecasts often warn of {}.", "Most mornings start with {}."),
        "The climate is known for {}.",
        ("heavy snow", "thick fog", "cold rain", "strong wind", "dry heat", "sudden storms", "hard frost"),
    ),
    _Facet(
        "How do people get around?",
        "How do I reach the centre?",
        ("Commuters rely on the {}.", "Few drive, thanks to the {}.", "Everyone takes the {}."),
        "The main transport is the {}.",
        ("night bus", "river ferry", "old tram", "cable car", "steam train", "water taxi", "new metro"),
    ),
    _Facet(
        "What work is there?",
        "Where does the money come from?",
        ("Many earn a living from {}.", "Wages depend on {}.", "Young people find jobs in {}."),
        "The economy rests on {}.",
        ("coal mining", "sheep farming", "boat building", "wine making", "tourism", "banking", "fishing"),
    ),
    _Facet(
        "What is there to see?",
        "What is worth a visit?",
        ("Visitors queue for the {}.", "Postcards show the {}.", "Every tour stops at the {}."),
        "The top sight is the {}.",
        ("stone bridge", "clock tower", "ruined castle", "rose garden", "art museum", "salt cave", "harbour"),
    ),
    _Facet(
        "Which sport is popular?",
        "What do people play?",
        ("Children grow up with {}.", "Weekends belong to {}.", "Crowds gather to watch {}."),
        "The favourite sport is {}.",
        ("ice hockey", "table tennis", "rowing", "horse racing", "rugby", "cycling", "chess"),
    ),
)
_SYLLABLES = ("al", "ber", "cor", "dun", "el", "fen", "gar", "hol", "lin", "mar", "nor", "os", "ren", "tor")
_ENDINGS = ("by", "ford", "ham", "ton", "wick")


@dataclass(frozen=True)
class _Town:
    name: str
    facts: list[tuple[_Facet, str]]  # a facet and its value
    sentences: list[str]  # one per fact

    @property
    def document(self) -> str:
        return " ".join([f"{self.name} is a small town.", *self.sentences])

    @property
    def summaries(self) -> list[str]:
        return [facet.summary.format(value) for facet, value in self.facts]


def _town(name: str, rng: random.Random) -> _Town:
    facts = [(facet, rng.choice(facet.values)) for facet in rng.sample(_FACETS, rng.randint(2, 4))]
    return _Town(name, facts, [rng.choice(facet.phrasings).format(value) for facet, value in facts])


def _one_facet(town: _Town, rng: random.Random) -> Record:
    facet, value = rng.choice(town.facts)
    reference = facet.summary.format(value)
    return {"condition": facet.question, "documents": [town.document], "references": [reference]}


def _visitors_question(town: _Town, rng: random.Random) -> Record:
    facet, value = rng.choice(town.facts)
    reference = facet.summary.format(value)
    return {"condition": facet.visitors_question, "documents": [town.document], "references": [reference]}


def _short_answer(town: _Town, rng: random.Random) -> Record:
    facet, value = rng.choice(town.facts)
    return {"condition": facet.question, "documents": [town.document], "references": [value]}


def _overview(town: _Town, rng: random.Random) -> Record:
    return {"condition": "", "documents": [town.document], "references": [" ".join(town.summaries)]}


def _is_covered(town: _Town, rng: random.Random) -> Record:
    facet = rng.choice(_FACETS)
    covered = any(facet is own for own, _ in town.facts)
    return {"condition": facet.question, "documents": [town.document], "references": [str(covered)]}


def _aspects(town: _Town, rng: random.Random) -> Record:
    """Up to two facts are told twice, so that counting the sentences does not count the aspects."""
    aspects = {sentence: aspect for aspect, sentence in enumerate(town.sentences)}
    for aspect in rng.sample(range(len(town.facts)), rng.randint(0, 2)):
        facet, value = town.facts[aspect]
        aspects[rng.choice(facet.phrasings).format(value)] = aspect
    return {"sentences": [*aspects], "references": town.summaries, "sentence_aspects": [*aspects.values()]}


# Each task's maker, and its size per split. `demo_questions` is the unseen task.
_TASKS: dict[str, tuple[Callable[[_Town, random.Random], Record], dict[str, int]]] = {
    "demo_facets": (_one_facet, {"train": 2000, "validation": 16}),
    "demo_answers": (_short_answer, {"train": 500, "validation": 16}),
    "demo_overviews": (_overview, {"train": 120, "validation": 16}),
    "demo_yes_no": (_is_covered, {"train": 30, "validation": 16}),
    "demo_questions": (_visitors_question, {"validation": 32, "test": 64}),
    "demo_aspects": (_aspects, {"train": 1000, "validation": 32, "test": 64}),
}


def demo_corpus(seed: int) -> dict[str, dict[str, list[Record]]]:
    """Records by task and split. No two of them hold the same sentences, so the test sets are held out."""
    rng = random.Random(seed)
    seen: set[frozenset[str]] = set()

    def new_town() -> _Town:
        while True:
            town = _town("".join([*rng.sample(_SYLLABLES, 2), rng.choice(_ENDINGS)]).title(), rng)
            if frozenset(town.sentences) not in seen:
                seen.add(frozenset(town.sentences))
                return town

    return {
        task: {
            split: [{"id": f"{split}-{row}", **make(new_town(), rng)} for row in range(size)]
            for split, size in sizes.items()
        }
        for task, (make, sizes) in _TASKS.items()
    }
