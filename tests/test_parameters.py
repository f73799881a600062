import ast
import re
import runpy

import nbformat
import papermill
import pytest

from benchmarks.parameters import BenchmarkParameters
from condsum_lib import CondsumError
from condsum_lib.config import (
    NOTEBOOKS,
    DataParameters,
    ModabsParameters,
    MtftParameters,
    PlaygroundParameters,
    SearchParameters,
)
from condsum_lib.config.data import OwnData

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


@pytest.mark.parametrize("name", MODELS)
def test_the_first_cell_to_use_the_parameters_reads_them(root, name):
    code = [
        c.source for c in nbformat.read(root / f"notebooks/{name}.ipynb", 4).cells if c.cell_type == "code"
    ]
    first = next(cell for cell in code if re.search(r"\bparams\b(?!/)", cell))

    assert re.search(rf"params = (resolved\()?{MODELS[name].__name__}.from_notebook\(globals", first)
    assert any(
        f"{MODELS[name].__name__}.reset_notebook(globals())" in cell for cell in code[: code.index(first)]
    )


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
        ({"mixing": "uniform", "weights": {"a": 1}}, "weights mean fixed mixing"),
        ({"epochs": 0}, "greater than 0"),
        ({"mixing": "aligned"}, "needs a target_task"),
    ],
)
def test_a_bad_value_gets_advice(values, advice):
    with pytest.raises(CondsumError, match=advice):
        MtftParameters.check(values)


@pytest.mark.parametrize(
    ("model", "values", "message"),
    [
        (
            MtftParameters,
            {"weights": {7: 1}},
            "weights cannot have the key 7: it must be text. Quote it in YAML.",
        ),
        (
            DataParameters,
            {"own": "{x: {path: {train: [a]}}}"},
            "own.x.path.train cannot be ['a']: it must be text.",
        ),
        (
            DataParameters,
            {"own": {"x": {"path": "a", "columns": 3}}},
            "own.x.columns cannot be 3: it must be a mapping.",
        ),
        (MtftParameters, {"weights": {"a": "much"}}, "weights.a cannot be 'much': it must be a number."),
        (MtftParameters, {"tasks": []}, "tasks cannot be []: it must not be empty."),
        (MtftParameters, {"epochs": 1.5}, "epochs cannot be 1.5: it must be a whole number."),
        (
            ModabsParameters,
            {"cluster_grid": {"min_dist": [0, 2]}},
            "cluster_grid.min_dist.1 cannot be 2: it must be less than or equal to 1.",
        ),
    ],
)
def test_a_message_names_the_place_as_the_user_wrote_it(model, values, message):
    with pytest.raises(CondsumError) as raised:
        model.check(values)

    assert str(raised.value) == f"Parameter {message}"


@pytest.mark.parametrize("name", MODELS)
def test_no_wrong_value_shows_pydantics_own_words(name):
    odd = [None, True, -1.5, "a b", "", [], [[1]], {1: 2}, {"a b": [1]}, {"x": {"y": 1}}, {"x": 1}]
    cases = [{field: value} for field in MODELS[name].model_fields for value in odd]
    if MODELS[name] is DataParameters:
        cases += [{"own": {"x": {"path": "a", key: value}}} for key in OwnData.model_fields for value in odd]
    messages = []
    for values in cases:
        try:
            MODELS[name].check(values)
        except CondsumError as error:
            messages.append(str(error))

    internals = r"\[key\]|(dict|list|literal|function-\w+)\[|\.str\b|constrained"
    internals += r"|instance of|validation,|pattern|Plugin\(|nput should"
    assert len(messages) > len(cases) / 2
    assert [message for message in messages if re.search(internals, message)] == []


@pytest.mark.parametrize(
    ("typo", "meant"), [("gama", "gamma"), ("sead", "seed"), ("modle", "model"), ("EPOCHS", "epochs")]
)
def test_a_variable_that_resembles_a_parameter_is_a_typo(typo, meant):
    with pytest.raises(CondsumError, match=f"Unknown parameter '{typo}'. Did you mean '{meant}'"):
        MtftParameters.from_notebook({typo: 4})


def test_what_a_later_cell_builds_under_a_parameters_name_is_not_that_parameter():
    class Mine:
        pass

    assert MtftParameters.from_notebook({"objective": Mine, "params": None}).objective == "Mine"
    assert MtftParameters.from_notebook({"params": None, "objective": Mine()}).objective is None


def test_an_injected_name_is_refused_unless_it_is_a_parameter_or_the_notebook_declares_it():
    cells = ["", "gamma = 2.0\nscale = 1", "# Parameters\ngamma = 4\nscale = 3\n"]
    namespace = {"In": cells, "gamma": 4, "scale": 3, "lr": 1}
    assert MtftParameters.from_notebook(namespace).gamma == 4

    cells[-1] += "lr = 1\n"
    with pytest.raises(CondsumError, match="Unknown parameter 'lr'"):
        MtftParameters.from_notebook(namespace)


def test_the_manuals_list_of_parameters_is_current(root):
    lines = runpy.run_path(str(root / "docs/parameters.py"))["lines"]()

    assert (root / "docs/parameters.md").read_text(encoding="utf-8") == "\n".join(lines) + "\n"
