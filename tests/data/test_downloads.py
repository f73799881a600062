import hashlib
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest

from condsum_lib import CondsumError
from condsum_lib.data.catalog import Url, catalog
from condsum_lib.data.sources import download

BODY = b"".join(b"Sentence %d.\tHow long?\ta day\tyes\tEvent Duration\n" % n for n in range(5000))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        mode = self.server.mode
        self.server.requests += 1
        if mode == "missing":
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(BODY)))
        self.end_headers()
        self.wfile.write({"whole": BODY, "changed": BODY.upper()}.get(mode, BODY[: len(BODY) // 2]))
        if mode == "stalled":
            self.server.finished.wait(30)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.mode, server.requests, server.finished = "whole", 0, threading.Event()
        server.origin = Url(
            url=f"http://127.0.0.1:{server.server_port}/", sha256=hashlib.sha256(BODY).hexdigest()
        )
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.finished.set()
        server.shutdown()


def files_in(folder):
    return [file.name for file in folder.iterdir() if file.suffix != ".lock"]


@pytest.mark.parametrize(
    ("mode", "cause"), [("cut", "cut short"), ("changed", "checksum"), ("missing", "404")]
)
def test_a_failed_download_leaves_nothing_and_the_next_one_works(server, tmp_path, mode, cause):
    server.mode = mode
    with pytest.raises(CondsumError, match=cause):
        download(server.origin, tmp_path / "set.tsv")
    assert files_in(tmp_path) == []

    server.mode = "whole"
    download(server.origin, tmp_path / "set.tsv")
    assert (tmp_path / "set.tsv").read_bytes() == BODY


def test_a_killed_download_is_not_taken_for_the_file(server, tmp_path):
    server.mode, target, draft = "stalled", tmp_path / "set.tsv", tmp_path / ".set.tsv.partial"
    code = (
        "import pathlib, sys; from condsum_lib.data.sources import Url, download; "
        "download(Url.model_validate_json(sys.argv[1]), pathlib.Path(sys.argv[2]))"
    )
    with subprocess.Popen([sys.executable, "-c", code, server.origin.model_dump_json(), target]) as process:
        while process.poll() is None and not (draft.exists() and draft.stat().st_size):
            time.sleep(0.02)
        process.kill()
    assert files_in(tmp_path) == [draft.name]

    server.mode = "whole"
    download(server.origin, target)
    assert files_in(tmp_path) == [target.name]
    assert target.read_bytes() == BODY


def test_an_open_dataset_downloads_on_first_use_only(server, build, monkeypatch):
    entry = catalog()["mc_taco"]
    source = entry.sources[0].model_copy(update={"files": {"train": ["taco.tsv"]}})
    served = entry.model_copy(update={"sources": [source], "downloads": {"taco.tsv": server.origin}})
    monkeypatch.setitem(catalog(), "mc_taco", served)

    with pytest.raises(CondsumError, match="Set download: true"):
        build(datasets=["mc_taco"])
    for _ in range(2):
        assert build(datasets=["mc_taco"], download=True)["mc_taco"].sizes == {
            "train": 4500,
            "validation": 500,
        }
    assert server.requests == 1


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """`datasets` reads a folder named like a Hub id as it would that repository."""
    import datasets

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    return {"hub": "lab/notes", "columns": {"documents": "text", "references": "summary"}}


def test_a_hub_id_builds_with_its_own_splits(hub, build, write, articles):
    train, test = articles(20), articles(3)
    write("lab/notes/train.parquet", pd.DataFrame(train).to_parquet())
    write("lab/notes/test.parquet", pd.DataFrame(test).to_parquet())
    task = build(own={"notes": hub | {"hub_splits": {"train": "train", "test": "test"}}}, download=True)[
        "notes"
    ]

    assert task.sizes == {"train": 18, "validation": 2, "test": 3}
    assert list(task.split("test")["references"]) == [[row["summary"]] for row in test]


def test_a_loading_script_is_refused_with_the_cause(hub, build, write):
    write("lab/notes/notes.py", "")
    with pytest.raises(CondsumError, match=r"lab/notes.*scripts are no longer supported"):
        build(own={"notes": hub}, download=True)


def test_a_short_body_is_refused_even_without_a_checksum(server, tmp_path):
    origin, server.mode = server.origin.model_copy(update={"sha256": None}), "cut"
    with pytest.raises(CondsumError, match="cut short"):
        download(origin, tmp_path / "set.tsv")

    server.mode = "whole"
    download(origin, tmp_path / "set.tsv")
    assert (tmp_path / "set.tsv").read_bytes() == BODY


def test_a_hub_id_keeps_its_splits_with_no_setting_and_then_needs_no_hub(
    hub, build, write, articles, tmp_path
):
    for name, count in {"train": 9, "dev": 4, "test": 3}.items():
        write(f"lab/notes/{name}.parquet", pd.DataFrame(articles(count)).to_parquet())
    entries = {"notes": hub}

    assert build(own=entries, download=True)["notes"].sizes == {"train": 9, "validation": 4, "test": 3}
    (tmp_path / "lab").rename(tmp_path / "gone")
    scored = build(own={"notes": hub | {"role": "evaluate"}}, download=True)["notes"]
    assert (scored.sizes, scored.skipped) == ({"validation": 4, "test": 3}, {})


def test_a_training_split_that_was_saved_alone_stays_the_whole_dataset(hub, build, write, articles):
    write("hub/lab/notes/default/train.parquet", pd.DataFrame(articles(10)).to_parquet())
    assert build(own={"notes": hub}, download=True)["notes"].sizes == {"train": 8, "validation": 1, "test": 1}
