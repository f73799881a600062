"""MODABS's prompting baseline: a chat model at an OpenAI-compatible endpoint."""

from collections.abc import Sequence

from condsum_lib.config import ModabsParameters
from condsum_lib.data import Task
from condsum_lib.data.records import Record, Summary
from condsum_lib.runs import Run
from condsum_lib.runs.folder import manifest_of
from condsum_lib.runs.origins import Origin
from condsum_lib.support.files import resolve
from condsum_lib.support.progress import say
from condsum_lib.systems.aspects import AspectSystem
from condsum_lib.systems.cache import cached


class Prompting(AspectSystem):
    kind = "prompting"
    label = "prompting"
    fine_tunes = False
    is_paid = True
    description = "temperature 0 where the model allows it; a reply that holds no list counts as empty"
    own_parameters = ("chat_model", "shots")
    objective_class = "condsum_lib.baselines.prompting:PromptingSummarizer.prepared"
    summarizer_class = "condsum_lib.baselines.prompting:PromptingSummarizer"

    @classmethod
    def findings(cls, run: Run, params: ModabsParameters, task: Task) -> str | None:
        from condsum_lib.models import export_fine_tuning

        if not params.export_examples:
            return None
        return f"The fine-tuning file is {export_fine_tuning(params, task).relative_to(params.out_path)}."

    @property
    def reads(self) -> set[str]:
        return set()

    def describe(self) -> str:
        manifest = manifest_of(resolve(self.entry.model))
        if manifest is None:  # a folder of the first release, copied out of its run
            return self.description
        return f"{manifest.parameters['chat_model']}, {manifest.parameters['shots']}-shot, {self.description}"

    def summarize(self, records: Sequence[Record]) -> list[Summary]:
        """Each reply costs money, so it is saved as it comes, and as it was written."""

        def ask(records: Sequence[Record]) -> list[str]:
            return [self.summarizer.reply(record["sentences"]) for record in records]

        # A run's own folder holds only its replies. That of an entry of `systems` may hold another run's.
        key = ["replies", *self.origin.files.values()] if self.origin.entry else "replies"
        replies = cached(ask, self.folder, key, self.progress_label, save_every=1, retry_blank=True)(records)
        summaries = [self.summarizer.parse(reply) for reply in replies]
        say(f"{self.progress_label}: {summaries.count([]):,} of {len(summaries):,} replies are malformed.")
        return summaries

    def _origin(self, weights: Origin) -> Origin:
        """Nothing is decoded here, and making the run again gives the same requests."""
        return weights.model_copy(update={"training": None})
