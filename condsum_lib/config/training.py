"""Parameters of the trainings (notebooks 03 and 04), of the mixing lab and of the planner."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PlainSerializer,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    ValidationInfo,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from condsum_lib.config.base import AUTO, Auto, Checked, FromYaml, Name, NameOrPlugin, OwnPlugin, Parameters
from condsum_lib.errors import CondsumError, suggest
from condsum_lib.methods import METHODS, Method, method_of
from condsum_lib.support.files import resolve
from condsum_lib.support.plugins import CLASS, Plugin, from_root, is_plugin_data, plugins_in
from condsum_lib.support.pretrained import model_folder

Precision = Literal["auto", "bf16", "fp32"]
Truncation = Literal["right", "fair", "nearest", "semantic", "hybrid"]
PromptStyle = Literal["name", "instruction"]
AspectSystemName = Literal["modabs", "cluster", "keywords", "classifier", "prompting", "lead"]
LayoutName = Literal["slots", "split"]

DEFAULT_SOURCE_TOKENS = 512
BY_LOSS = "loss"
_CHAT_MODEL = "gpt-5.4-mini"
# The built-in mixing rules, and the settings that each reads.
_RULES: dict[str, set[str]] = {
    "proportional": {"cap"},
    "temperature": {"cap", "temperature"},
    "uniform": set(),
    "unimax": {"max_passes"},
    "fixed": {"weights"},
    "adaptive": {"cap", "temperature", "gamma"},
    "self-adaptive": {"cap", "temperature", "gamma"},
    "progress": set(),
    "aligned": set(),
}
_RULE_SETTINGS = set[str]().union(*_RULES.values())
MIXING_PARAMETERS = ["mixing", *sorted(_RULE_SETTINGS), "target_task", "target_examples"]
# These change how a run is computed, stored or shown, and leave its result alone.
_BOOKKEEPING = {
    "data_dir", "out_dir", "checkpoint_seconds", "accumulation", "gradient_checkpointing", "compile_model",
    "cuda_graphs", "num_processes", "num_nodes", "accelerate_config", "log_with", "include_text",
    "export_examples",
}  # fmt: skip
_READ_WITHOUT_FINE_TUNING = {"seed", "run_name", "model", "train_share", "search"}
_SET_BY_THE_PLANNER = {"out_dir", "seed", "run_name", "mixing", "weights", "target_task", "select_by"}


def _known_rule(rule: str | Plugin) -> str | Plugin:
    if isinstance(rule, Plugin) or rule in _RULES:
        return rule
    raise ValueError(f"it is neither a built-in rule nor file.py:Class. {suggest(rule, _RULES)}")


def _weighted_terms(given: Any) -> dict[Plugin, Any]:
    """From {term: weight}, or from terms that each have a `weight` beside their arguments, or else 1."""
    if isinstance(given, Mapping) and not is_plugin_data(given):
        pairs = list(given.items())
    else:
        listed = given if isinstance(given, list) else [given]
        mappings = [dict(term) if isinstance(term, Mapping) else {CLASS: term} for term in listed]
        pairs = [(term, term.pop("weight", 1)) for term in mappings]
    terms = {Plugin.of(term): weight for term, weight in pairs}
    # A capital keeps a term's name apart from the history's own fields.
    if len({term.name for term in terms if term.name[0].isupper()}) < len(pairs):
        raise ValueError("each term is file.py:Class or Class, with a capital letter and a name of its own")
    return terms


def _terms_as_data(terms: Mapping[Plugin, float]) -> Any:
    if any(term.arguments for term in terms):
        return [{CLASS: term.spec, **term.arguments, "weight": weight} for term, weight in terms.items()]
    return {term.spec: weight for term, weight in terms.items()}


MixingRule = Annotated[NameOrPlugin, AfterValidator(_known_rule)]
_Terms = Annotated[
    dict[OwnPlugin, float],
    BeforeValidator(_weighted_terms),
    FromYaml,
    PlainSerializer(_terms_as_data, when_used="json"),
    WithJsonSchema({"type": "object"}),  # so in a grid, a list of terms is an axis
]


def default_rule(weights: Mapping[str, float] | None) -> str:
    return "fixed" if weights else "self-adaptive"


def read_parameters(kind: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a training's parameters that can change what it learns. A grid over any other trains once.

    >>> read_parameters("mtft", {"mixing": "temperature", "temperature": 2, "gamma": 4, "accumulation": 2})
    {'mixing': 'temperature', 'temperature': 2}
    """
    method = method_of(kind, values)
    unread = _BOOKKEEPING | {name for other in METHODS.values() for name in other.own_parameters}
    unread -= set(method.own_parameters)
    if values.get("mixing") == AUTO:  # this choice needs no data, and decides which others are read
        values = {**values, "mixing": default_rule(values.get("weights"))}
    unread |= _RULE_SETTINGS - _RULES.get(str(values.get("mixing")), set())  # a user's rule is given none
    if not values.get("target_task"):
        unread.add("target_examples")
    if not method.fine_tunes:
        unread |= {*TrainingParameters.model_fields, "as_led"} - _READ_WITHOUT_FINE_TUNING
    return {name: value for name, value in values.items() if name not in unread}


class TrainingParameters(Parameters):
    """What both trainings share."""

    run_name: Name | None = Field(None, description="a label for the run's folder and its rows in tables")
    model: str = Field(
        "google/flan-t5-small", min_length=1, description="seq2seq or decoder-only: a Hub id, folder or run"
    )
    lora_rank: int | None = Field(None, ge=1, description="train LoRA adapters of this rank; None trains all")
    load_in_4bit: bool = Field(False, description="QLoRA: hold the frozen weights in 4 bits; needs lora_rank")
    add_characters: bool = Field(False, description="add the data's unknown characters to the vocabulary")
    train_share: float = Field(1.0, gt=0, le=1, description="train on this share of each task's examples")
    search: Name | None = Field(
        None, description="a candidate in this search; only validation data scores it"
    )
    epochs: Auto[PositiveInt] = Field(
        AUTO, description="each ends with validation; auto suits the data's size"
    )
    steps_per_epoch: Auto[PositiveInt | None] = Field(
        AUTO, description="optimizer steps; None is one pass over the data"
    )
    batch_size: int = Field(8, ge=1, description="examples per optimizer step")
    accumulation: int = Field(1, ge=1, description="micro-batches per step, to save memory")
    learning_rate: Auto[PositiveFloat] = Field(AUTO, description="AdamW's peak rate; auto suits the model")
    ramp_share: float = Field(0.1, ge=0, le=1, description="learning-rate warm-up, as a share of all steps")
    weight_decay: float = Field(0.0, ge=0, description="AdamW's decoupled weight decay")
    max_grad_norm: PositiveFloat = Field(1.0, description="gradients are clipped to this norm")
    dropout: float | None = Field(None, ge=0, lt=1, description="None keeps the model's own")
    precision: Precision = Field("auto", description="auto is bf16 where the hardware has it, else fp32")
    objective: OwnPlugin | None = Field(None, description="your own objective, in place of the method's")
    extra_terms: _Terms = Field({}, description="your own loss terms, as {file.py:Class: weight}")
    validation_examples: int = Field(80, ge=1, description="validate on at most this many per task")
    select_by: NameOrPlugin = Field(
        BY_LOSS, description="keep the best epoch by loss, or by a metric such as rougeL"
    )
    patience: Auto[PositiveInt | None] = Field(AUTO, description="early stopping: epochs without improvement")
    checkpoint_seconds: float = Field(120.0, ge=0, description="save this often, and after each epoch")
    gradient_checkpointing: bool = Field(False, description="recompute activations, to save memory")
    compile_model: bool = Field(False, description="use torch.compile")
    cuda_graphs: bool = Field(False, description="on a GPU with room, replay T5 or BART as CUDA graphs")
    num_processes: int = Field(1, ge=1, description="data-parallel workers, one per GPU")
    num_nodes: int = Field(1, ge=1, description="machines that those workers are spread over")
    accelerate_config: str | None = Field(
        None, description="a file from `accelerate config`: FSDP or DeepSpeed"
    )
    log_with: Annotated[list[Literal["tensorboard", "wandb", "mlflow"]], FromYaml] = Field(
        [], description="also log to tensorboard, wandb or mlflow"
    )
    include_text: bool = Field(True, description="False quotes no dataset in notebooks or the report")

    _reasons: dict[str, str] = PrivateAttr({})

    @property
    @abstractmethod
    def kind(self) -> str:
        """The first word of the run's folder, and of its name in tables."""

    @property
    def epoch_steps(self) -> int:
        if self.steps_per_epoch is None:
            raise CondsumError("With steps_per_epoch at None, the data decides. Call `for_examples` first.")
        return self.steps_per_epoch

    @property
    def total_steps(self) -> int:
        return self.epoch_steps * self.epochs

    def for_examples(self, count: int) -> Self:
        """These parameters with a definite number of steps, for so many training examples."""
        steps = self.steps_per_epoch or math.ceil(count / self.batch_size)
        return self.model_copy(update={"steps_per_epoch": steps})

    @property
    def reasons(self) -> dict[str, str]:
        """Why each parameter that was left at auto has the value that it has."""
        return self._reasons

    def with_choices(self, choices: Mapping[str, tuple[Any, str]]) -> Self:
        """These parameters with a value in place of auto, wherever there is a choice and its reason."""
        choices = {name: choice for name, choice in choices.items() if name in self.left_open}
        chosen = self.model_copy(update={name: value for name, (value, _) in choices.items()})
        read = chosen.result_parameters()
        chosen._reasons = self._reasons | {name: why for name, (_, why) in choices.items() if name in read}
        return chosen

    @property
    def left_open(self) -> list[str]:
        """The parameters that are still auto. Precision is for each machine to settle."""
        fields = type(self).model_fields
        return [
            name
            for name in fields
            if getattr(self, name) == fields[name].default == AUTO and name != "precision"
        ]

    def require_resolved(self) -> None:
        if self.method.fine_tunes and self.left_open:
            raise CondsumError(f"{self.left_open[0]} is still auto. Set `params = resolved(params)` first.")

    @property
    def method(self) -> Method:
        return method_of(self.kind, dict(self))

    def result_parameters(self) -> dict[str, Any]:
        """The parameters that affect the result, as the run's stamp records them."""
        return read_parameters(self.kind, self.model_dump(mode="json"))

    def plugins(self, *names: str) -> list[Plugin]:
        """The user's own code that this training reads: all of it, or that of the named parameters."""
        read = self.result_parameters()
        return [plugin for plugin, name in plugins_in(self) if name in read and name in (names or read)]

    @field_validator("model")
    @classmethod
    def _a_run_means_its_model(cls, model: str) -> str:
        """A run has one spelling, since that is part of the name of any run that continues it."""
        folder = Path(model_folder(model))
        is_in_a_run = folder.name == "model" and model_folder(str(folder.parent)) == folder.as_posix()
        return from_root(resolve(folder)) if is_in_a_run else model

    @model_validator(mode="after")
    def _four_bits_are_frozen(self) -> Self:
        if self.load_in_4bit and not self.lora_rank:
            raise ValueError("Weights in 4 bits cannot train, so load_in_4bit needs lora_rank, such as 16.")
        if self.load_in_4bit and (self.accelerate_config or getattr(self, "as_led", False)):
            raise ValueError("load_in_4bit works neither with accelerate_config nor with as_led.")
        return self

    @model_validator(mode="after")
    def _batch_can_be_divided(self) -> Self:
        if self.accumulation > self.batch_size:
            raise ValueError("accumulation counts a batch's micro-batches, so it cannot exceed batch_size.")
        if self.num_processes > self.batch_size:
            raise ValueError("The workers share one batch, so num_processes cannot exceed batch_size.")
        if self.num_processes % self.num_nodes:
            raise ValueError("num_processes counts the workers of all nodes, so num_nodes must divide it.")
        return self


class MtftParameters(TrainingParameters):
    """Notebook 03."""

    tasks: Annotated[list[Name] | None, FromYaml] = Field(
        None, min_length=1, description="None is every training task that notebook 01 built"
    )
    mixing: Auto[MixingRule] = Field(AUTO, description="a rule from docs/mixing.md, or file.py:Class")
    cap: int = Field(2**14, ge=1, description="no task counts as larger than this")
    temperature: PositiveFloat = Field(2.0, description="T, for temperature mixing and adaptive warm-up")
    max_passes: PositiveFloat = Field(4.0, description="for unimax: the most passes over any task")
    gamma: float = Field(2.0, ge=0, description="γ, the power of the loss in both adaptive rules")
    weights: Annotated[dict[Name, Annotated[float, Field(ge=0)]] | None, FromYaml] = Field(
        None, description="a weight per task; with them auto mixing is fixed, else self-adaptive"
    )
    target_task: Name | None = Field(None, description="rank the tasks by how much they help this one")
    target_examples: int = Field(16, ge=2, description="how many of its examples the ranking may read")
    warmup_epochs: Auto[NonNegativeInt] = Field(AUTO, description="extra epochs before the rates first move")
    prompt_style: Auto[PromptStyle] = Field(
        AUTO, description="name, as in the paper, or instruction; auto suits the model"
    )
    max_source_tokens: int = Field(DEFAULT_SOURCE_TOKENS, ge=16, description="longer sources are truncated")
    max_target_tokens: Auto[Annotated[int, Field(ge=4)]] = Field(
        AUTO, description="auto fits every reference"
    )
    truncation: Auto[Truncation] = Field(
        AUTO, description="how to cut sources: right, fair, nearest, semantic or hybrid"
    )
    extractive: bool = Field(False, description="train an extractive model, not an abstractive one")

    @property
    def kind(self) -> str:
        return "mtft"

    @property
    def total_steps(self) -> int:
        return self.epoch_steps * (self.warmup_epochs + self.epochs)

    @field_validator("weights")
    @classmethod
    def _only_fixed_mixing_has_weights(cls, weights: Any, info: ValidationInfo) -> Any:
        if weights and info.data.get("mixing", AUTO) not in (AUTO, "fixed"):
            raise ValueError(f"weights mean fixed mixing, but mixing is {info.data['mixing']}. Remove one")
        return weights

    @model_validator(mode="after")
    def _the_rule_has_what_it_needs(self) -> Self:
        if self.mixing == "aligned" and not self.target_task:
            raise ValueError("Aligned mixing needs a target_task to align with.")
        if self.target_task in (self.tasks or ()):
            raise ValueError("The target_task cannot also be one of the training tasks.")
        if self.mixing == "fixed" and not self.weights:
            raise ValueError("Fixed mixing needs weights, such as weights={squad: 2, copa: 1}.")
        return self


class ClusterGrid(Checked):
    """The paper searches UMAP's three settings. BERTopic's own topic size, 10, is for whole corpora."""

    n_neighbors: list[Annotated[int, Field(ge=2)]] = Field([2, 3, 5, 10], min_length=1)
    n_components: list[Annotated[int, Field(ge=1)]] = Field([2, 5], min_length=1)
    min_dist: list[Annotated[float, Field(ge=0, le=1)]] = Field([0.0, 0.1], min_length=1)
    min_topic_size: list[Annotated[int, Field(ge=2)]] = Field([2, 3], min_length=1)


class ModabsParameters(TrainingParameters):
    """Notebook 04."""

    system: AspectSystemName = Field(
        "modabs", description="or cluster, keywords, classifier, prompting or lead"
    )
    dataset: Name | None = Field(None, description="None is the one aspect dataset that notebook 01 built")
    as_led: bool = Field(False, description="turn a BART model into LED, which reads 16,384 tokens")
    max_source_tokens: int | None = Field(None, ge=16, description="None is the dataset's own limit")
    max_summary_tokens: int | None = Field(None, ge=2, description="per aspect; None is the dataset's limit")
    layout: LayoutName = Field("slots", description="slots: summaries in turn; split: at once, a slice each")
    summary_weight: float = Field(1.0, ge=0, description="λ1, on the summaries' cross-entropy")
    divergence_weight: float = Field(0.1, ge=0, description="λ2, on the divergence between summaries")
    count_weight: float = Field(0.5, ge=0, description="λ3, on the count; 0 leaves it to the end token")
    divergence_limit: Literal["sigmoid", "tanh"] = Field("tanh", description="sigmoid or tanh")
    divergence_scale: PositiveFloat = Field(10.0, description="nats; the divergence is divided by this first")
    learn_weights: bool = Field(False, description="let training rescale the three λ")
    head_rate_factor: PositiveFloat = Field(10.0, description="the new count head learns this much faster")
    sentence_encoder: str = Field(
        "sentence-transformers/all-MiniLM-L6-v2", min_length=1, description="for cluster and keywords"
    )
    cluster_grid: Annotated[ClusterGrid | None, FromYaml] = Field(
        None, description="BERTopic's settings to search; None is the grid of docs/methods.md"
    )
    chat_model: str | None = Field(
        None, min_length=1, description=f"at OPENAI_BASE_URL; None is {_CHAT_MODEL}, or a stored run's own"
    )
    shots: int = Field(0, ge=0, description="for prompting: worked examples before each text")
    export_examples: int = Field(0, ge=0, description="for prompting: write a fine-tuning file of this size")

    @property
    def kind(self) -> str:
        return self.system

    @property
    def chat_model_name(self) -> str:
        return self.chat_model or _CHAT_MODEL

    def result_parameters(self) -> dict[str, Any]:
        return read_parameters(self.kind, self.model_dump(mode="json") | {"chat_model": self.chat_model_name})


class ExploreParameters(Parameters):
    """Notebook 02."""

    cap: int = Field(2**14, ge=1, description="no task counts as larger than this")
    temperature: PositiveFloat = Field(2.0, description="T: 1 is proportional, higher is flatter")
    max_passes: PositiveFloat = Field(4.0, description="for unimax: the most passes over any task")
    gamma: float = Field(2.0, ge=0, description="γ: higher favours high-loss tasks more")
    steps: int = Field(13_000, ge=1, description="the training budget to explore; this is the paper's")
    batch_size: int = Field(8, ge=1, description="examples per step")
    rules: Annotated[list[MixingRule], FromYaml] = Field(
        ["self-adaptive", "progress"], min_length=1, description="the rules to simulate; file.py:Class too"
    )
    runs: str = Field("*", description="a name, or a glob of folders under OUT/runs, to replay")


class PlannerParameters(Parameters):
    """The notebook plan_mixture."""

    training: Annotated[dict[str, Any], FromYaml] = Field(
        {}, description="notebook 03's parameters; a proxy run lasts one epoch"
    )
    proxy_runs: int = Field(32, ge=8, description="how many random mixtures to train on")
    concentration: PositiveFloat = Field(0.7, description="the Dirichlet's α: lower is more lopsided")
    proxy_examples: int = Field(32, ge=1, description="validate a proxy run on this many per task")
    target_task: Name | None = Field(None, description="a held-out task, whose loss is predicted too")
    target_examples: int = Field(64, ge=1, description="how many of its examples the planner may read")
    compare: Annotated[dict[MixingRule, PositiveInt], FromYaml] = Field(
        {}, description="rules to compare with the recommendation, and seeds for each"
    )
    test_examples: int = Field(
        256, ge=1, description="unseen examples for that, of the target and of the tasks"
    )

    def run_parameters(self, **changes: Any) -> MtftParameters:
        """The parameters of one of its runs."""
        return MtftParameters.check({**self.training, "out_dir": self.out_dir, "seed": self.seed, **changes})

    @model_validator(mode="after")
    def _runs_can_be_trained(self) -> Self:
        if taken := self.training.keys() & _SET_BY_THE_PLANNER:
            raise ValueError(f"The planner sets each run's {min(taken)}. Remove it from training.")
        if "fixed" in self.compare:
            raise ValueError(
                "The recommendation is the comparison's fixed mixture. Remove fixed from compare."
            )
        try:
            run = self.run_parameters(target_task=self.target_task)
        except CondsumError as error:
            raise ValueError(f"In training: {error}") from None
        if run.num_processes > 1 or run.accelerate_config:
            raise ValueError("The planner trains in one process. Remove num_processes and accelerate_config.")
        return self


def training_parameters(method: Method, values: Mapping[str, Any]) -> TrainingParameters:
    """The parameters of a method's notebook, with those that choose the method filled in."""
    if method.is_multi_task:
        return MtftParameters.check({method.variant: True, **values} if method.variant else values)
    return ModabsParameters.check({"system": method.kind, **values})
