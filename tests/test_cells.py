"""Parameters as a user edits them in JupyterLab, in a real kernel."""

import nbformat
import pytest
from jupyter_client.manager import start_new_kernel

READ = "params = MtftParameters.from_notebook(globals())"


@pytest.fixture(scope="module")
def kernel():
    manager, client = start_new_kernel(kernel_name="python3", startup_timeout=120)
    yield client
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@pytest.fixture
def run(kernel):
    """Runs cells in an emptied notebook, and returns all that they printed or raised. An error stops it."""

    def run(*cells):
        shown = []
        for cell in cells:
            reply = kernel.execute_interactive(
                cell, output_hook=shown.append, timeout=120, stop_on_error=False
            )
            if reply["content"]["status"] != "ok":
                break
        contents = [message["content"] for message in shown]
        return "".join(content.get("text") or content.get("evalue", "") for content in contents).strip()

    run("%reset -f")
    return run


@pytest.fixture
def parameters(root):
    cells = nbformat.read(root / "notebooks/03_train_mtft.ipynb", 4).cells
    return next(cell.source for cell in cells if "parameters" in cell.metadata.get("tags", []))


def test_an_edit_counts_and_prints_nothing(run, parameters):
    edited = parameters.replace("gamma = 2.0", "gamma = 4.0")

    assert run(parameters, READ, edited, READ, "print(params.gamma)") == "4.0"


def test_a_typo_is_refused_until_it_is_mended(run, parameters):
    typo = parameters + "\nlearning_rat = 0.5"
    run(parameters, READ)

    for cells in [(typo, READ), (READ,), (typo, READ)]:
        assert "Did you mean 'learning_rate'?" in run(*cells)
    assert run(parameters + "\nlearning_rate = 0.5", READ, "print(params.learning_rate)") == "0.5"


def test_a_deleted_line_takes_its_value_with_it(run, parameters):
    without = "\n".join(line for line in parameters.splitlines() if not line.startswith("gamma"))

    assert run(without + "\ngamma = 9", READ, without, READ, "print(params.gamma)") == "2.0"


def test_the_users_own_parameters_and_variables_work(run, parameters):
    own = "class Mixing: ...\nmy_model = 't5'\nmixing, epochs = 'Mixing', 2 * scale"
    notebook = [parameters + "\nscale = 1", "scale = 3", own, READ, "for task in 'ab': ..."]

    assert run(*notebook, *notebook, READ, "print(params.mixing, params.epochs, task)") == "Mixing 6 b"


def test_reading_again_keeps_every_value_and_takes_new_ones(run, parameters):
    cells = [parameters + "\ngamma = 9", READ, "epochs = 7", READ, READ]

    assert run(*cells, "print(params.gamma, params.epochs)") == "9.0 7"


def test_no_cell_gets_the_parameters_from_before_an_edit(run, parameters):
    assert run(parameters, READ, parameters + "\ngamma = 9", "params.gamma") == "name 'params' is not defined"
