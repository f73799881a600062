import condsum_lib as cs
from condsum_lib.config import PlaygroundParameters
from condsum_lib.lab.playground import _Form
from condsum_lib.runs import Run


def test_a_run_that_has_gone_is_named_and_takes_no_input(out_dir, tiny_models, monkeypatch):
    monkeypatch.setattr("condsum_lib.lab.playground.checker_at_hand", lambda model: None)
    run, gone = cs.train("lead", out_dir=out_dir, model=tiny_models["t5"]), Run(out_dir / "runs/gone")
    form = _Form([run, gone], PlaygroundParameters(out_dir=out_dir))
    form._count.disabled = False  # as a MODABS run leaves it

    form._run.value = gone
    assert all(box.disabled for box in (form._question, form._task, form._count, form._button))
    assert "runs/gone/manifest.json is missing" in form._result.value

    form._run.value = run
    assert not form._button.disabled
