"""An example metric: a chat model rates each summary by the criteria of the rating sheets.

Set `model`, and OPENAI_API_KEY or OPENAI_BASE_URL. Then add to 05_evaluate.yaml:
    extra_metrics: ["judge.py:Judge"]
"""

import os
import re
from statistics import fmean

import condsum_lib as cs
from condsum_lib.data import source_text

CRITERIA = {
    "coherence": "it is well organized, and its sentences build on one another",
    "consistency": "it states only what the source supports",
    "fluency": "its sentences are grammatical and easy to read",
    "relevance": "it keeps what matters in the source, and answers the question if there is one",
}
ASPECT_CRITERIA = {"aspect_quality": "each of its paragraphs covers one distinct aspect of the source"}
INSTRUCTION = (
    "Rate the summary on each criterion below, with a whole number from 1 (worst) to 5 (best). "
    "Reply with one line per criterion, in the form `name: rating`, and nothing else."
)
RATING = r"\b{}[\s:*\"]+([1-5])(?![.,]?\d|\s*/\s*[^\s5])"  # such as "**Fluency**: 4/5", but not 4.5 or 4/10


class Judge(cs.Metric):
    model = "gpt-5.4-mini"
    cache_folder = "reports/judge"  # each reply costs money, so no summary is rated twice
    max_characters = 100_000  # of a source, and of a summary
    needs_references = False
    needs_source = True

    def __init__(self):
        # Tables and scores.csv must say that these ratings are a model's, and which model's.
        self.name = f"{self.name}:{self.model}"
        self.label = f"{self.label} (model: {self.model})"
        # A metric's settings are part of its signature, so a study is scored again on another server.
        self.server = os.getenv("OPENAI_BASE_URL", "")

    def prepare(self):
        self.endpoint = cs.Endpoint(self.model)

    def score_batch(self, predictions, records):
        """The mean rating, with 1 as 0 and 5 as 1."""
        requests = [self.request(*item) for item in zip(predictions, records, strict=True)]
        rated = cs.cached_replies(self.ask, requests, self.cache_folder, self.model, self.label)
        return [(fmean(ratings) - 1) / 4 for ratings in rated]

    def request(self, summary, record):
        """All that the ratings depend on, apart from the model and the server. The cache's key."""
        criteria = CRITERIA | ASPECT_CRITERIA if "sentences" in record else CRITERIA
        texts = {"Source": source_text(record), "Question": record.get("condition"), "Summary": summary}
        texts = {title: text[: self.max_characters] for title, text in texts.items() if text and text.strip()}
        return {"instruction": INSTRUCTION, "criteria": criteria, "texts": texts}

    def ask(self, request):
        criteria, texts = request["criteria"], request["texts"]
        if "Summary" not in texts:
            return [1]  # an empty summary gets the worst rating
        instruction = [INSTRUCTION, *(f"{name}: {meaning}" for name, meaning in criteria.items())]
        messages = [
            {"role": "system", "content": "\n".join(instruction)},
            {"role": "user", "content": "\n\n".join(f"{title}:\n{text}" for title, text in texts.items())},
        ]
        reply = self.endpoint.answer(messages, answer_tokens=100)
        found = [re.search(RATING.format(name.replace("_", "[_ ]")), reply.lower()) for name in criteria]
        if not all(found):
            raise cs.CondsumError(
                f"{self.model} did not rate each criterion from 1 to 5. It wrote {reply!r:.200}"
            )
        return [int(rating[1]) for rating in found]
