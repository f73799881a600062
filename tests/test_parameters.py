import ast
import runpy

import nbformat
import papermill
import pytest

from benchmarks.parameters import BenchmarkParameters
from condsum_lib.config import NOTEBOOKS, MtftParameters, PlaygroundParameters, SearchParameters
from condsum_lib.errors import CondsumError

MODELS = {
    **NOTEBOOKS,
    "benchmark": BenchmarkParameters,
    "playground": PlaygroundParameters,
    "choose_winner": SearchParameters,
}


def test_every_notebook_has_a_model(root):
    assert {file.stem for file in root.glob("notebooks/*.ipynb")} == set(MODELS)


@pytest.mark.parametrize("name", MODELS)
def test_the_parameters_cell_shows_the_models_defaults_and_no_output_is_stored(root, name):
    file = root / "notebooks" / f"{name}.ipynb"
    shown = papermill.inspect_notebook(file)
    defaults = {parameter: ast.literal_eval(line["default"]) for parameter, line in shown.items()}
    comments = {parameter: line["help"] for parameter, line in shown.items()}

    assert defaults == MODELS[name]().model_dump(mode="json")
    assert comments == {
        parameter: field.description for parameter, field in MODELS[name].model_fields.items()
    }
    assert not any(cell.get("outputs") for cell in nbformat.read(file, 4).cells)


@pytest.mark.parametrize("name", MODELS)
def test_no_later_cell_overwrites_a_parameter(root, name):
    cells = nbformat.read(root / "notebooks" / f"{name}.ipynb", 4).cells
    later = [c for c in cells if c.cell_type == "code" and "parameters" not in c.metadata.get("tags", [])]
    names = [
        node for cell in later for node in ast.walk(ast.parse(cell.source)) if isinstance(node, ast.Name)
    ]

    assert {n.id for n in names if isinstance(n.ctx, ast.Store)} & MODELS[name].model_fields.keys() == set()


def test_values_that_papermill_passes_as_text_mean_what_they_say():
    params = MtftParameters.check({"compile_model": "false", "learning_rate": "1e-4", "tasks": "[a, b]"})

    assert (params.compile_model, params.learning_rate, params.tasks) == (False, 1e-4, ["a", "b"])


@pytest.mark.parametrize(
    ("values", "advice"),
    [
        ({"gama": 4}, "Did you mean 'gamma'"),
        ({"mixing": "self_adaptive"}, "Did you mean 'self-adaptive'"),
        ({"precision": "fp16"}, "precision cannot be 'fp16'"),
        ({"gamma": -1}, "greater than or equal to 0"),
        ({"learning_rate": "nan"}, "finite"),
        ({"epochs": True}, "must be a number"),
        ({"run_name": 7}, "Quote it"),
        ({"run_name": "../up"}, "letters, digits"),
        ({"weights": "{a: 1, a: 2}"}, "gives 'a' twice"),
        ({"tasks": "[a, b"}, "Write it as YAML"),
        ({"accumulation": 9}, "cannot exceed batch_size"),
        ({"mixing": "aligned"}, "needs a target_task"),
    ],
)
def test_a_bad_value_gets_advice(values, advice):
    with pytest.raises(CondsumError, match=advice):
        MtftParameters.check(values)


def test_an_injected_name_passes_only_if_the_notebook_declares_it():
    namespace = {
        "mine": 2,
        "gamma": 4,
        "In": ["", "mine = 1\ngamma = 2", "# Parameters\nmine = 2\ngamma = 4\n"],
    }
    assert MtftParameters.from_notebook(namespace).gamma == 4

    namespace["In"][1] = "gamma = 2"
    with pytest.raises(CondsumError, match="Unknown parameter 'mine'"):
        MtftParameters.from_notebook(namespace)


def test_the_manuals_list_of_parameters_is_current(root):
    lines = runpy.run_path(str(root / "docs/parameters.py"))["lines"]()

    assert (root / "docs/parameters.md").read_text(encoding="utf-8") == "\n".join(lines) + "\n"
