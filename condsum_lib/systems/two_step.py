"""Two of MODABS's baselines: BERTopic finds the aspects, then a fine-tuned model summarizes each."""

from typing import TYPE_CHECKING

from condsum_lib.config import ModabsParameters
from condsum_lib.data import Task
from condsum_lib.runs import Run
from condsum_lib.systems.aspects import AspectSystem
from condsum_lib.systems.trainable import Loader

if TYPE_CHECKING:
    from pandas import DataFrame


class TwoStep(AspectSystem):
    own_parameters = ("sentence_encoder", "cluster_grid")

    @classmethod
    def pretrained_models(cls, params: ModabsParameters) -> dict[str, Loader]:
        return super().pretrained_models(params) | {params.sentence_encoder: _load_encoder}

    @classmethod
    def findings(cls, run: Run, params: ModabsParameters, task: Task) -> "tuple[str, DataFrame]":
        from condsum_lib.models import grid_search

        return "The best of BERTopic's settings", grid_search(run).head(10)


class Cluster(TwoStep):
    kind = "cluster"
    label = "cluster"
    description = "greedy, a summary of each BERTopic cluster"
    objective_class = "condsum_lib.baselines.two_step:ClusterObjective"
    summarizer_class = "condsum_lib.baselines.two_step:ClusterSummarizer"


class Keywords(TwoStep):
    kind = "keywords"
    label = "keywords"
    description = "greedy, a summary of the text for each BERTopic cluster's keywords"
    objective_class = "condsum_lib.baselines.two_step:KeywordsObjective"
    summarizer_class = "condsum_lib.baselines.two_step:KeywordsSummarizer"


def _load_encoder(name: str) -> object:
    from condsum_lib.baselines.topics import load_encoder

    return load_encoder(name)
