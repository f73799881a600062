"""Parameters of the benchmark notebook."""

from typing import Annotated, Literal

from pydantic import Field

from condsum_lib.config.base import FromYaml, Parameters
from condsum_lib.config.training import Precision

Work = Literal["train_t5", "train_bart", "train_modabs", "train_lora", "decode", "decode_beams", "rouge"]


class BenchmarkParameters(Parameters):
    out_dir: str = Field("reports/benchmark", description="the data that the benchmark builds")
    result_file: str = Field("reports/benchmark.json", description="the figures are added here")
    study: str = Field("params/laptop", description="whose data and training settings to measure")
    offline: bool = Field(False, description="random weights of the real shapes, on random tokens")
    precision: Precision = Field("auto", description="for every implementation: auto, bf16 or fp32")
    rounds: int = Field(3, ge=1, description="each implementation is timed this often, on new examples")
    steps: int = Field(8, ge=1, description="training steps per round")
    decode_items: int = Field(64, ge=1, description="items decoded per round")
    works: Annotated[list[Work] | None, FromYaml] = Field(
        None, min_length=1, description="what to time, such as [train_lora, decode]; None is everything"
    )
