"""Prints parameters.md from the parameter models: `python docs/parameters.py > docs/parameters.md`."""

import json
from collections.abc import Iterator, Mapping

from pydantic.fields import FieldInfo

from condsum_lib import config
from condsum_lib.config.training import TrainingParameters

HEAD = """# Parameters

`docs/parameters.py` generates this page from the models in `condsum_lib/config`. Values are YAML.
[Studies](studies.md#parameters-under-papermill) says how to pass them."""
OTHERS: dict[str, type[config.Parameters]] = {
    "choose_winner": config.SearchParameters,
    "playground": config.PlaygroundParameters,
    "benchmark": config.BenchmarkParameters,
}


def section(title: str, fields: Mapping[str, FieldInfo], shared: Mapping[str, FieldInfo]) -> Iterator[str]:
    yield f"\n## {title}\n\n| Name | Default | Meaning |\n|---|---|---|"
    for name, field in fields.items():
        if name not in shared or field.description != shared[name].description:
            yield f"| `{name}` | `{json.dumps(field.default)}` | {field.description} |"


def lines() -> Iterator[str]:
    everywhere, training = config.Parameters.model_fields, TrainingParameters.model_fields
    yield HEAD
    yield from section("Every notebook", everywhere, {})
    for name, model in {**dict(sorted(config.NOTEBOOKS.items())), **OTHERS}.items():
        if model is config.MtftParameters:
            yield from section("Both trainings", training, everywhere)
        yield from section(
            name, model.model_fields, training if issubclass(model, TrainingParameters) else everywhere
        )


if __name__ == "__main__":
    print(*lines(), sep="\n")
