import json
import random
import string

import pytest

from condsum_lib.config import DataParameters
from condsum_lib.data import build_tasks


@pytest.fixture
def parameters(tmp_path, tiny_tokenizer_folder):
    """Notebook 01's parameters, with raw files in `tmp_path` and no downloads."""

    def make(**values):
        defaults = {"datasets": [], "data_dir": str(tmp_path), "out_dir": str(tmp_path / "out")}
        return DataParameters.check(
            defaults | {"download": False, "tokenizer": tiny_tokenizer_folder} | values
        )

    return make


@pytest.fixture
def build(parameters):
    return lambda **values: build_tasks(parameters(**values))


@pytest.fixture
def write(tmp_path):
    """Write a file under `tmp_path`: bytes, text, or values as JSON or JSON lines."""

    def save(name, content):
        if name.endswith(".jsonl") and isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        elif not isinstance(content, str | bytes):
            content = json.dumps(content)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return save


@pytest.fixture
def articles():
    """Rows of nonsense in which no sentence occurs twice."""
    rng = random.Random(0)

    def sentence():
        words = ("".join(rng.choices(string.ascii_lowercase, k=5)) for _ in range(10))
        return " ".join(words).capitalize() + "."

    def make(count):
        return [
            {"question": sentence(), "text": " ".join(sentence() for _ in range(3)), "summary": sentence()}
            for _ in range(count)
        ]

    return make


@pytest.fixture
def own(write):
    """An entry of the `own` parameter, for such rows."""

    def entry(rows, file="mine.jsonl", **settings):
        columns = {"documents": "text", "references": "summary"}
        if settings.get("task") != "aspects":
            columns["condition"] = "question"
        return {"path": write(file, rows), "columns": columns} | settings

    return entry


@pytest.fixture(scope="session")
def tiny_tokenizer_folder(tmp_path_factory):
    """A tokenizer with a token per character, so that lengths can be checked by hand."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast

    vocabulary = ["<pad>", "</s>", "<unk>", "▁", *string.printable.strip()]
    tokens = Tokenizer(models.BPE({token: n for n, token in enumerate(vocabulary)}, [], unk_token="<unk>"))
    tokens.pre_tokenizer, tokens.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokens.post_processor = processors.TemplateProcessing("$A </s>", None, [("</s>", 1)])
    folder = str(tmp_path_factory.mktemp("characters"))
    PreTrainedTokenizerFast(tokenizer_object=tokens, pad_token="<pad>", eos_token="</s>").save_pretrained(
        folder
    )
    return folder
