"""Decoding methods and systems that start from a model, where results are stored and resumed."""

import json
import shutil

import pytest

import condsum_lib as cs
from condsum_lib.evaluation import Scoreboard
from condsum_lib.models import ConditionalSummarizer
from condsum_lib.study.cli import main

FAVOUR = """
class Favour:
    def __init__(self, token):
        self.token = token

    def __call__(self, input_ids, scores):
        scores[:, self.token] += 1000
        return scores
"""
FEW = {"test_sets": ["demo_questions"], "test_items": 3, "validation_items": 2, "swapped_items": 0}


class Shouting(cs.ModelBasedSystem):
    def summarize(self, records):
        return [text.upper() for text in self.generate(records, do_sample=True)]


@pytest.fixture
def decoded(monkeypatch):
    """The records that a model has been given."""
    records, summarize = [], ConditionalSummarizer.summarize
    monkeypatch.setattr(
        ConditionalSummarizer,
        "summarize",
        lambda self, given, *settings: records.extend(given) or summarize(self, given, *settings),
    )
    return records


@pytest.fixture
def evaluate(out_dir):
    def predictions(systems, **settings):
        cs.evaluate(out_dir=out_dir, runs=None, systems=systems, max_new_tokens=3, **FEW | settings)
        rows = cs.predictions(out_dir).query("split == 'test'")
        return {name: [*own.prediction] for name, own in rows.groupby("system") if name.split()[0] in systems}

    return predictions


def test_a_processors_arguments_and_code_decide_what_is_decoded_again(
    evaluate, tiny_models, tmp_path, decoded
):
    (file := tmp_path / "decoding.py").write_text(FAVOUR)

    def favouring(token):
        decoded.clear()
        processors = [{"class": f"{file}:Favour", "token": token}]
        return evaluate({"t5": tiny_models["t5"]}, logits_processors=processors)

    first = favouring(100)
    assert (favouring(100), decoded) == (first, [])
    both = favouring(101)
    assert sorted(both) == ["t5 token=100", "t5 token=101"]
    assert both["t5 token=100"] == first["t5"] != both["t5 token=101"]
    file.write_text(FAVOUR.replace("self.token] +=", "self.token + 1] +="))
    assert both["t5 token=101"] in favouring(100).values()


def test_samples_are_the_same_among_fewer_items(evaluate, tiny_models, out_dir):
    systems, sampling = {"t5": tiny_models["t5"]}, {"do_sample": True, "sampling_temperature": 5}
    (drawn,) = evaluate(systems, **sampling).values()
    shutil.rmtree(out_dir / "eval")

    (fewer,) = evaluate(systems, **sampling, test_items=2).values()

    assert set(fewer) < set(drawn)


def test_a_system_starts_from_a_model_and_is_outdated_with_it(
    evaluate, tiny_llama, out_dir, tmp_path, decoded
):
    model = shutil.copytree(tiny_llama, tmp_path / "model")
    systems = {"plain": {"model": model, "do_sample": True}, "loud": Shouting(model)}

    found = evaluate(systems)

    assert found["loud"] == [text.upper() for text in found["plain"]] != found["plain"]
    decoded.clear()
    assert (evaluate(systems), decoded) == (found, [])
    (alone,) = Shouting(model).summarize([{"condition": "", "documents": ["Fog."]}])
    assert alone == cs.load(model).summarize("Fog.", do_sample=True).upper()
    (model / "model.safetensors").write_bytes(b"other weights")
    assert "loud" not in set(Scoreboard(out_dir).scores().system)


def test_the_command_resumes_only_with_the_same_plug_in(tiny_models, tmp_path, capsys):
    (file := tmp_path / "decoding.py").write_text(FAVOUR)
    (tmp_path / "in.csv").write_text("document\n" + "Winters bring thick fog. " * 20)
    command = [
        "summarize", f"--model={tiny_models['t5']}", f"--input={tmp_path}/in.csv",
        f"--output={tmp_path}/out.jsonl",
        f"--decoding=logits_processors={{class: '{file}:Favour', token: 100}}", "--decoding=max_new_tokens=2",
        "--truncation=right", "--max-source-tokens=32",
    ]  # fmt: skip

    assert [main(command), main(command)] == [0, 0]
    written = cs.load(tiny_models["t5"]).summarizer.backbone.text([100, 100])
    assert json.loads((tmp_path / "out.jsonl").read_text())["summary"] == written
    assert "read only part of 1" in capsys.readouterr().err
    file.write_text(FAVOUR.replace("1000", "999"))
    assert main(command) == 2
