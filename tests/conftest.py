import os
import runpy
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("seeded")

# The tiny models gain nothing from more threads, and lose much when two tests run at once.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("NUMBA_NUM_THREADS", "1")  # or UMAP would raise torch's count again
# Compiling UMAP takes a minute, and the tests give it a few points.
os.environ.setdefault("NUMBA_DISABLE_JIT", "1")
# Importing submitit would close every logging handler, and absl's would close pytest's captured stderr.
os.environ.setdefault("SUBMITIT_LOG_LEVEL", "NOCONFIG")
# A file can hold no downloads, so no test or kernel finds or fetches the real sentence encoder.
os.environ["SENTENCE_TRANSFORMERS_HOME"] = __file__

ROOT = Path(__file__).parent.parent

# Every kernel, worker and command that a test starts gets these settings, and so does this process.
STARTUP = ROOT / "tests" / "startup"
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(STARTUP), os.environ.get("PYTHONPATH")]))
runpy.run_path(str(STARTUP / "sitecustomize.py"))


@pytest.fixture(scope="module", autouse=True)
def one_way_to_decode():
    """Trying the real candidates, with their beams, would take longer than a test's training."""
    from condsum_lib.runs.folder import DecodingChoice

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("condsum_lib.training.tuning._CANDIDATES", [DecodingChoice()])
        yield


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def real_data():
    """Raw datasets beside the checkout. They are not ours to ship."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real datasets are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def tiny_models(tmp_path_factory):
    """Folders with a two-layer T5 and BART: random weights, a 300-token vocabulary, and no download."""
    import torch
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
    from transformers import AutoModelForSeq2SeqLM, BartConfig, PreTrainedTokenizerFast, T5Config

    from condsum_lib.data.demo import demo_corpus

    def tokenizer(template, **special):
        learned = Tokenizer(models.BPE(unk_token="<unk>"))
        learned.pre_tokenizer, learned.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
        names = ["<pad>", "</s>", "<unk>", "<s>", "<mask>", "<extra_id_0>"]
        trainer = trainers.BpeTrainer(vocab_size=300, special_tokens=names, show_progress=False)
        records = demo_corpus(0)["demo_facets"]["train"][:200]
        texts = [text for r in records for text in (r["condition"], *r["documents"], *r["references"])]
        learned.train_from_iterator(texts, trainer)
        learned.post_processor = processors.TemplateProcessing(template, None, [("</s>", 1), ("<s>", 3)])
        return PreTrainedTokenizerFast(
            tokenizer_object=learned, pad_token="<pad>", eos_token="</s>", unk_token="<unk>", **special
        )

    shared = {"vocab_size": 300, "d_model": 64, "pad_token_id": 0, "eos_token_id": 1}
    sizes = {"layers": 2, "attention_heads": 4, "ffn_dim": 128}
    bart_sizes = {f"{stack}_{name}": size for stack in ("encoder", "decoder") for name, size in sizes.items()}
    kinds = {
        "t5": (
            T5Config(**shared, d_kv=16, d_ff=128, num_layers=2, num_heads=4, decoder_start_token_id=0),
            tokenizer("$A </s>"),
        ),
        "bart": (
            BartConfig(**shared, **bart_sizes, bos_token_id=3, decoder_start_token_id=1, init_std=0.1),
            tokenizer("<s> $A </s>", bos_token="<s>", mask_token="<mask>"),
        ),
    }
    folders = {}
    for kind, (config, tokens) in kinds.items():
        torch.manual_seed(0)
        model = AutoModelForSeq2SeqLM.from_config(config)
        if kind == "bart":
            model.final_logits_bias.normal_(std=0.1)
        # Like bart-large-cnn, these checkpoints ask for decoding settings that we must not inherit.
        model.generation_config.update(num_beams=4, min_length=8, no_repeat_ngram_size=2)
        folders[kind] = str(tmp_path_factory.mktemp(kind))
        model.save_pretrained(folders[kind])
        tokens.save_pretrained(folders[kind])
    return folders


@pytest.fixture(scope="session")
def tiny_llama(tiny_models, tmp_path_factory):
    """A two-layer decoder-only chat model with random weights."""
    import torch
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

    folder, tokenizer = tmp_path_factory.mktemp("llama"), AutoTokenizer.from_pretrained(tiny_models["bart"])
    tokenizer.add_tokens(["\n"])
    tokenizer.chat_template = "{% for message in messages %}{{ message.content }}<mask>{% endfor %}"
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
    torch.manual_seed(0)
    config = LlamaConfig(vocab_size=len(tokenizer), eos_token_id=[1, 4], pad_token_id=0, **sizes)
    LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def sentence_encoder(tiny_models, tmp_path_factory):
    from transformers import AutoTokenizer, BertConfig, BertModel

    folder, sizes = tmp_path_factory.mktemp("encoder"), {"num_hidden_layers": 1, "num_attention_heads": 2}
    config = BertConfig(vocab_size=300, hidden_size=16, intermediate_size=16, **sizes)
    BertModel(config).save_pretrained(folder)
    AutoTokenizer.from_pretrained(tiny_models["bart"]).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def entailment_model(tiny_models, tmp_path_factory):
    """A tiny BART classifier with random weights. Its labels are not in bart-large-mnli's order."""
    import torch
    from tokenizers import processors
    from transformers import AutoTokenizer, BartConfig, BartForSequenceClassification

    folder, tokenizer = tmp_path_factory.mktemp("nli"), AutoTokenizer.from_pretrained(tiny_models["bart"])
    tokenizer.backend_tokenizer.post_processor = processors.RobertaProcessing(("</s>", 1), ("<s>", 3))
    config = BartConfig.from_pretrained(tiny_models["bart"], init_std=0.3)
    config.id2label = dict(enumerate(["NEUTRAL", "ENTAILMENT", "CONTRADICTION"]))
    torch.manual_seed(0)
    BartForSequenceClassification(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.fixture(params=["t5", "bart"])
def tiny_model(request, tiny_models):
    return tiny_models[request.param]


@pytest.fixture(scope="session")
def built_demo(tiny_models, tmp_path_factory):
    """The demo corpus as notebook 01 builds it, and a copy of its largest task with shuffled targets."""
    from condsum_lib.config import DataParameters
    from condsum_lib.data import build_tasks

    out = tmp_path_factory.mktemp("demo-data")
    settings = {"tokenizer": tiny_models["t5"], "shuffled_targets": {"bad": "demo_facets"}}
    build_tasks(DataParameters(out_dir=str(out), **settings))
    return out / "data"


@pytest.fixture
def out_dir(built_demo, tmp_path):
    return shutil.copytree(built_demo, tmp_path / "out" / "data").parent


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def pytest_addoption(parser):
    parser.addoption(
        "--rehearse-gpu", action="store_true", help="run the gpu tests on a CPU, on shrunk models"
    )


def pytest_collection_modifyitems(items):
    """Files with slow tests go first, so that the quick ones fill in and parallel workers end together."""
    slow_files = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow_files)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        is_rehearsed = item.config.getoption("rehearse_gpu") and not item.get_closest_marker("cuda")
        if not torch.cuda.is_available() and not is_rehearsed:
            pytest.skip("needs a CUDA device")
