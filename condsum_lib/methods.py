"""What can be trained: the two papers' methods, and MODABS's baselines.

Each is a record that names its classes, since importing those imports torch, and tables and the command
line need none. Other code asks a record what it needs to know, and never compares a method's name.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from condsum_lib.errors import CondsumError, suggest

ASPECT_SETTINGS = "aspects.json"  # in the folder of every aspect model
SENTENCE_HEAD = "sentence_head.safetensors"  # in that of an extractive one


@dataclass(frozen=True)
class Method:
    kind: str  # the first word of its runs' folders
    objective: str  # as "module:Class"; with nothing to fine-tune, whatever makes its summarizer
    summarizer: str  # its `load` opens a run's model
    takes: Literal["conditional", "aspects"] = "aspects"
    accepts: tuple[str, ...] = ()  # what its model can be given beside a text: "question", "task", "count"
    description: str = ""  # for the reader: how an aspect model makes its summaries
    own_parameters: tuple[str, ...] = ()  # of its notebook: only the methods that list one read it
    variant: str = ""  # the parameter that, when true, picks it over the other method of its kind
    title: str = ""  # what tables call it, if not by its kind
    paper: str = ""  # whose method it is; a baseline has none
    fine_tunes: bool = True  # otherwise it takes only the tokenizer of `model`
    is_paid: bool = False  # summarizing calls a service that may charge

    @property
    def name(self) -> str:
        return self.variant or self.kind

    @property
    def is_multi_task(self) -> bool:
        """Whether it mixes tasks, and is scored on datasets that it never saw."""
        return self.takes == "conditional"


MTFT = Method(
    "mtft",
    "condsum_lib.models.mtft:MtftObjective",
    "condsum_lib.models.mtft:ConditionalSummarizer",
    takes="conditional",
    accepts=("question", "task"),
    own_parameters=(
        "prompt_style",
        "max_target_tokens",
        "truncation",
        "objective",
        "extra_terms",
        "select_by",
    ),
    paper="MTFT",
)
EXTRACTIVE = Method(
    "mtft",
    "condsum_lib.models.extractive:ExtractiveObjective",
    "condsum_lib.models.extractive:ExtractiveSummarizer",
    takes="conditional",
    accepts=("question",),
    own_parameters=("select_by",),
    variant="extractive",
    paper="MTFT",
)
MODABS = Method(
    "modabs",
    "condsum_lib.models.modabs:ModabsObjective",
    "condsum_lib.models.modabs:ModabsSummarizer",
    accepts=("count",),
    description="greedy, as many summaries as it finds aspects",
    own_parameters=(
        "layout", "summary_weight", "divergence_weight", "count_weight", "divergence_limit",
        "divergence_scale", "learn_weights", "objective", "extra_terms", "head_rate_factor", "select_by",
    ),
    paper="MODABS",
)  # fmt: skip
_BASELINES = (
    Method(
        "cluster",
        "condsum_lib.baselines.two_step:ClusterObjective",
        "condsum_lib.baselines.two_step:ClusterSummarizer",
        description="greedy, a summary of each BERTopic cluster",
        own_parameters=("sentence_encoder", "cluster_grid"),
    ),
    Method(
        "keywords",
        "condsum_lib.baselines.two_step:KeywordsObjective",
        "condsum_lib.baselines.two_step:KeywordsSummarizer",
        description="greedy, a summary of the text for each BERTopic cluster's keywords",
        own_parameters=("sentence_encoder", "cluster_grid"),
    ),
    Method(
        "classifier",
        "condsum_lib.baselines.lead:ClassifierObjective",
        "condsum_lib.baselines.lead:ClassifierSummarizer",
        description="the first sentences, as many as it counts aspects",
        own_parameters=("head_rate_factor",),
    ),
    Method(
        "prompting",
        "condsum_lib.baselines.prompting:PromptingSummarizer.prepared",
        "condsum_lib.baselines.prompting:PromptingSummarizer",
        description="temperature 0 where the model allows it; a reply that holds no list counts as empty",
        own_parameters=("chat_model", "shots"),
        fine_tunes=False,
        is_paid=True,
    ),
    Method(
        "lead",
        "condsum_lib.baselines.lead:LeadSummarizer.fitted",
        "condsum_lib.baselines.lead:LeadSummarizer",
        description="as lead, with each sentence cut to the summaries' length limit",
        title="lead within the limit",  # every table has a baseline named "lead" as well
        fine_tunes=False,
    ),
)
METHODS = {method.name: method for method in (MTFT, EXTRACTIVE, MODABS, *_BASELINES)}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise CondsumError(f"There is no system {name!r} to train. {suggest(str(name), METHODS)}")
    return METHODS[name]


def method_of(kind: str, parameters: Mapping[str, Any]) -> Method:
    """The method that a training's parameters choose."""
    variants = (m for m in METHODS.values() if m.kind == kind and m.variant and parameters.get(m.variant))
    return next(variants, None) or method_named(kind)
