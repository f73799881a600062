import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import condsum_lib as cs
from condsum_lib.config import Decoding, MtftParameters
from condsum_lib.data import Prompt
from condsum_lib.data.aspects import aspect_labels
from condsum_lib.models import ConditionalSummarizer, load_summarizer
from condsum_lib.models.aspects import AspectSettings
from condsum_lib.models.backbones import inference_backbone
from condsum_lib.models.counting import CountingModel
from condsum_lib.runs import Manifest, Run
from condsum_lib.study.cli import main

FIRST = "The café opened in May.\nIt closed in June."
SECOND = "Nobody came to the harbour. " * 20


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    (tmp_path / "first.txt").write_text(FIRST, encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "second.txt").write_text(SECOND)
    (tmp_path / "utf16.txt").write_text(FIRST, encoding="utf-16")
    (tmp_path / "empty.txt").write_text("\n")
    (tmp_path / "list.ipynb").write_text("[]")


@pytest.fixture
def calls(monkeypatch):
    """What the conditional summarizer was asked, and what it answered."""
    seen, summarize = [], ConditionalSummarizer.summarize

    def spy(self, *arguments):
        seen.append((*arguments, summarize(self, *arguments)))
        return seen[-1][-1]

    monkeypatch.setattr(ConditionalSummarizer, "summarize", spy)
    return seen


def trained_run(model, tasks):
    params = MtftParameters(max_source_tokens=48, truncation="fair", prompt_style="name")
    manifest = Manifest(kind="mtft", parameters=params.result_parameters(), data=dict.fromkeys(tasks, "hash"))
    run = Run(params.out_path / "runs/mine")
    with run.recording(manifest):
        shutil.copytree(model, run.model_dir)
    return run


def test_help_loads_no_heavy_library():
    script = "import sys; from condsum_lib.study import cli; cli._parser(); print(*sys.modules)"

    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    assert not {"torch", "pandas", "pydantic", "papermill", "plotly"} & set(loaded)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("", "required: COMMAND"),
        ("rnu params/demo", "invalid choice: 'rnu'"),
        ("run params/demo", "condsum init"),
        ("report gone.ipynb -o r.html", "gone.ipynb: No such file"),
        ("report first.txt -o r.html", "first.txt is not a Jupyter notebook"),
        ("report list.ipynb -o r.html", "list.ipynb is not a Jupyter notebook"),
        ("report list.ipynb -o list.ipynb", "would replace list.ipynb"),
        ("summarize --model . gone.txt", "gone.txt: No such file"),
        ("summarize --model . utf16.txt", "not utf-8"),
        ("summarize --question Why?", "Give text files"),
        ("summarize --input first.txt", "both --input and --output"),
        ("summarize --set encodng=cp1252 first.txt", "Did you mean 'encoding'"),
        ("summarize --count 2 first.txt", "Only MODABS takes a count"),
        ("summarize --model . empty.txt", "is empty"),
        ("summarize --model gone first.txt", "gone is not a folder"),
        ("summarize --model . first.txt", "Cannot load the model"),
        ("score --predictions first.txt --references first.txt --metrics rogue1", "Did you mean 'rouge1'?"),
        ("runs gone", "not an output folder"),
        ("init first.txt", "first.txt"),
    ],
)
def test_a_mistake_gives_status_2_and_one_message(capsys, command, cause):
    assert main(command.split()) == 2

    printed = capsys.readouterr()
    assert printed.out == ""
    assert len(printed.err.splitlines()) == 1
    assert cause in printed.err


@pytest.mark.parametrize("folder", ["path", "model_dir"])
def test_summarize_reads_the_files_as_one_input_with_the_limits_of_the_run(
    tiny_models, calls, capsys, folder
):
    model = getattr(trained_run(tiny_models["bart"], ["a", "b"]), folder)

    assert main(["summarize", "--model", str(model), "--question", "When?", "first.txt", "second.txt"]) == 0

    ((*asked, (summary,)),) = calls
    record = {"condition": "When?", "documents": [FIRST, SECOND.strip()]}
    decoding = Decoding(no_repeat_ngram_size=6, source_contrast=0.5)
    assert asked == [[record], Prompt(name="chiqa s2a extract"), decoding, 48, "fair"]
    printed = capsys.readouterr()
    assert printed.out.split() == summary.split() != []
    assert "longer than the 48 tokens" in printed.err


def test_summarize_uses_the_prompt_of_a_runs_only_task(tiny_models, calls, tmp_path):
    rows = [{"text": f"Document {number}.", "gist": f"Gist {number}."} for number in range(30)]
    (tmp_path / "mine.jsonl").write_text("\n".join(map(json.dumps, rows)))
    own = {
        "path": "mine.jsonl",
        "prompt_name": "my notes",
        "columns": {"documents": "text", "references": "gist"},
    }
    cs.build(datasets=[], own={"mine": own})

    assert (
        main(["summarize", "--model", str(trained_run(tiny_models["t5"], ["mine"]).path), "first.txt"]) == 0
    )
    assert calls[0][1].name == "my notes"


def test_summarize_uses_the_prompt_of_the_task_that_is_named(tiny_models, calls):
    assert main(["summarize", "--model", tiny_models["t5"], "--task", "my notes", "first.txt"]) == 0
    assert calls[0][1].name == "my notes"


def test_summarize_prints_a_line_per_aspect(tiny_models, tmp_path, capsys):
    settings = AspectSettings(max_aspects=3, max_source_tokens=256, max_summary_tokens=5)
    CountingModel(inference_backbone(tiny_models["bart"], "fp32"), settings).save(tmp_path / "aspects")
    sentences = [*FIRST.split("\n"), *["Nobody came to the harbour."] * 20]
    (expected,) = load_summarizer("aspects").summarize([{"sentences": sentences}])
    assert len(expected) > 1

    assert main(["summarize", "--model", "aspects", "first.txt", "second.txt"]) == 0
    assert [line.split() for line in capsys.readouterr().out.splitlines()] == [s.split() for s in expected]
    assert main(["summarize", "--model", "aspects", "--question", "When?", "first.txt"]) == 2

    command = ["summarize", "--model", "aspects", "--count", "2", "--sources", "first.txt"]
    assert main(command) == 0
    aspects, expected = load_summarizer("aspects").aspects(sentences[:2], count=2), []
    labels = aspect_labels([aspect.summary for aspect in aspects], sentences[:2])
    for aspect, label in zip(aspects, labels, strict=True):
        expected += [aspect.summary, f"  Keywords: {label}"] if label else [aspect.summary]
        expected += [f"    {sentences[row]}" for row in aspect.sentences]
    assert any(labels)
    printed = capsys.readouterr()
    assert printed.out.splitlines() == expected
    assert "Unsupported sentences are not marked" in printed.err


def test_sources_marks_the_sentences_that_the_entailment_model_rejects(
    tiny_models, entailment_model, monkeypatch, capsys
):
    monkeypatch.setattr(ConditionalSummarizer, "summarize", lambda *_: ["It closed in June. It sold boats."])
    monkeypatch.setattr("condsum_lib.evaluation.metrics.faithfulness.THRESHOLD", 1)  # only a copy passes
    flags = ["--model", tiny_models["t5"], "--sources", "--faithfulness-model", entailment_model]

    assert main(["summarize", *flags, "first.txt"]) == 0

    assert capsys.readouterr().out.splitlines()[1:] == [
        "    It closed in June.",
        "  Unsupported: It sold boats.",
    ]


@pytest.mark.parametrize("ending", [".", ""], ids=["sentences", "no punctuation"])
def test_with_no_model_the_answer_is_a_short_extract_near_the_question(ending, tmp_path, monkeypatch, capsys):
    def embed(encoder, texts):
        return np.array([[1, 0] if "ferry" in text else [0, 1] for text in texts], np.float32)

    monkeypatch.setattr("condsum_lib.data.retrieval._embed", embed)
    sentences = [f"Shop number {number} sells bread{ending}" for number in range(400)]
    sentences[300] = f"The ferry leaves at noon{ending}"
    (tmp_path / "long.txt").write_text(" ".join(sentences))

    assert main(["summarize", "--question", "When is the ferry?", "--sources", "long.txt"]) == 0

    answer, *sources = capsys.readouterr().out.splitlines()
    assert "ferry" in answer
    assert len(answer.split()) < 250
    assert " ".join(map(str.strip, sources)) == answer


def test_score_prints_one_json_object_or_a_line_per_metric(tmp_path, capsys):
    (tmp_path / "p.txt").write_text("cat dog\n")
    (tmp_path / "r.txt").write_text("cat fox\n")
    (tmp_path / "vectors.txt").write_text("cat 1 0\ndog 0 1\nfox 0 1\n")
    files = ["--predictions", "p.txt", "--references", "r.txt", "--vectors", "vectors.txt"]

    assert main(["score", *files, "--metrics", "rouge1, eacs", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == pytest.approx({"rouge1": 50, "eacs": 100})

    assert main(["score", *files, "--metrics", "rouge1,eacs"]) == 0
    rouge, eacs = capsys.readouterr().out.splitlines()
    assert rouge.split()[:2] == ["rouge1", "50.00"]
    assert "vectors.txt" in eacs
