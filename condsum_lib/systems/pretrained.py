"""A pretrained model that is given a prompt and generates one summary."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

from condsum_lib.config import Decoding, EvaluateParameters
from condsum_lib.config.evaluation import DEFAULT_MAX_NEW_TOKENS, ModelEntry
from condsum_lib.config.training import Truncation
from condsum_lib.data import Prompt, Task
from condsum_lib.data.records import Record, Summary
from condsum_lib.runs import Manifest
from condsum_lib.runs.origins import Origin, content_hashes
from condsum_lib.support.files import digest, resolve
from condsum_lib.systems.base import as_aspects, as_conditional, shared_folder
from condsum_lib.systems.model import ModelSystem, as_trained

DEFAULT_SOURCE_TOKENS = 512
_MOST_ASPECT_SOURCE_TOKENS = 1024  # BART's positions; no untuned model was trained on more


class Pretrained(ModelSystem):
    """On an aspect dataset it decodes greedily, like the trained models, and each sentence is an aspect."""

    summarizer_class = "condsum_lib.models.mtft:ConditionalSummarizer"
    accepts: ClassVar[tuple[str, ...]] = ("question", "task")

    @classmethod
    def before(cls, manifest: Manifest, task: Task, params: EvaluateParameters) -> Self:
        """The model that a run started from, untuned, with its input cut as the run's was."""
        name, model = manifest.system_class.untuned_name(manifest), manifest.base_model
        entry = as_trained(ModelEntry(model=model), manifest)
        if task.kind == "aspects":
            tokens = entry.max_source_tokens or task.max_source_tokens or DEFAULT_SOURCE_TOKENS
            entry = entry.model_copy(update={"max_source_tokens": min(tokens, _MOST_ASPECT_SOURCE_TOKENS)})
        folder = shared_folder(params.out_path, f"untuned-{digest([name, model])[:8]}")
        return cls(name, "untuned", folder, entry, Origin(files=content_hashes(resolve(model))), task, params)

    def decode(self, records: Sequence[Record]) -> list[Summary]:
        return self.summarizer.summarize(
            records, self.prompt, self.decoding, self.source_tokens, self.truncation
        )

    def summarize(self, records: Sequence[Record]) -> list[Summary]:
        if not self._is_on_aspects:
            return super().summarize(records)
        summaries = super().summarize([as_conditional(record) for record in records])
        return [as_aspects(str(summary), self.task.language) for summary in summaries]

    @property
    def prompt(self) -> Prompt:
        if self.entry.template:
            return Prompt.check({"name": "", "template": self.entry.template})
        return Prompt(name="") if self._is_on_aspects else self.task.prompt

    @property
    def decoding(self) -> Decoding:
        task = self.task
        if not self._is_on_aspects:
            return self.params.decoding(task.max_summary_tokens)
        all_aspects = min((task.max_summary_tokens or 1) * (task.max_aspects or 1), DEFAULT_MAX_NEW_TOKENS)
        given = self.entry.model_dump(include=set(Decoding.model_fields), exclude_none=True)
        return Decoding.check({"max_new_tokens": max(all_aspects, self.entry.min_new_tokens or 0)} | given)

    @property
    def source_tokens(self) -> int:
        limit = self.entry.max_source_tokens or DEFAULT_SOURCE_TOKENS
        return limit if self._is_on_aspects else min(limit, self.params.source_budget or limit)

    @property
    def truncation(self) -> Truncation:
        return self.entry.truncation or "right"

    @property
    def reads(self) -> set[str]:
        lengths = {"source_budget", "max_new_tokens", "min_new_tokens"}
        generation = {*lengths, "num_beams", "no_repeat_ngram_size", "quote", "backend"}
        if self.decoding.num_beams > 1:
            generation.add("length_penalty")
        if self._is_on_aspects:
            generation &= self.entry.decoding_settings.keys()
        return {"precision", "template", "truncation", "max_source_tokens", *generation}

    @property
    def cache_key(self) -> list[Any]:
        return [self.prompt.model_dump(), self.decoding.max_new_tokens, self.source_tokens, self.truncation]

    def describe(self) -> str:
        decoding = self.decoding
        beam_search = f"{decoding.num_beams} beams, length penalty {decoding.length_penalty:g}"
        pieces = [
            beam_search if decoding.num_beams > 1 else "greedy",
            f"{decoding.min_new_tokens} to {decoding.max_new_tokens} new tokens",
            f"no repeated {decoding.no_repeat_ngram_size}-gram" if decoding.no_repeat_ngram_size else "",
            "only sentences of the input" if decoding.quote else "",
            f"input cut to {self.source_tokens} tokens ({self.truncation})",
            f"prompt {self.entry.template!r}" if self.entry.template else "",
            f"decoded by {decoding.backend}" if decoding.backend != "torch" else "",
        ]
        described = ", ".join(filter(None, pieces))
        return f"{described}; each sentence is an aspect" if self._is_on_aspects else described

    @property
    def _is_on_aspects(self) -> bool:
        return self.task.kind == "aspects"
