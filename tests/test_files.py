"""condsum replaces and deletes only what it wrote."""

import errno
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file

from condsum_lib import CondsumError
from condsum_lib.evaluation.export import Table, export
from condsum_lib.support.files import LEDGER, creating, is_ours, remove, replacing, write_json, write_text

RELEASED = Path(__file__).parent / "release/ed79361/reports/study"


def contents(folder):
    files = [file for file in folder.rglob("[!.]*") if file.is_file()]
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def write_dataset(folder, *splits):
    with replacing(folder) as draft:
        write_json(draft / "task.json", {"format_version": 1})
        for split in splits:
            (draft / f"{split}.arrow").write_text("new")


@pytest.mark.parametrize(
    "name", ["scores.csv", "report.html", "plan.json", "tables/runs.tex", "executed/05_evaluate.ipynb"]
)
def test_a_users_file_is_never_replaced_or_removed(tmp_path, name):
    (file := tmp_path / name).parent.mkdir(exist_ok=True)
    file.write_text('{\n "cells": []\n}\n')
    before = contents(tmp_path)

    with pytest.raises(CondsumError, match="did not write it"):
        write_text(file, "ours")
    remove(file)
    remove(tmp_path)

    assert contents(tmp_path) == before


EDITABLE = {
    "scores.csv": "dataset,system,seed,metric,value,n\n",
    "report.html": '<meta name="generator" content="condsum">',
    "executed/05_evaluate.ipynb": '{\n "metadata": {\n  "condsum": {',
    "figures/loss.svg": "<svg>",
}


@pytest.mark.parametrize(("name", "opening"), EDITABLE.items())
def test_each_edit_of_our_file_is_kept_and_an_untouched_one_leaves_nothing(tmp_path, capsys, name, opening):
    file = tmp_path / name
    for version in ("one", "two"):
        write_text(file, opening + version)
    assert set(contents(tmp_path)) == {name}

    for edit in (f"{opening} tidied", "rewritten"):
        file.write_text(edit)
        remove(file)
        write_text(file, f"{opening}three")

    kept = [file.parent / "earlier" / f"{file.stem}{number}{file.suffix}" for number in ("", "-2")]
    assert [each.read_text() for each in (file, *kept)] == [
        f"{opening}three",
        f"{opening} tidied",
        "rewritten",
    ]
    assert [line.partition(" kept as ")[2] for line in capsys.readouterr().err.splitlines()] == [
        f"{each}." for each in kept
    ]


def test_a_write_that_fails_leaves_the_edit_in_its_place(tmp_path):
    write_text(file := tmp_path / "table.md", "ours")
    file.write_text("mine")
    with pytest.raises(KeyboardInterrupt), replacing(file):
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"table.md": b"mine"}


def test_a_link_is_the_users_even_if_it_points_at_our_file(tmp_path):
    write_dataset(tmp_path / "shared", "train")
    (tmp_path / "link").symlink_to(tmp_path / "shared")
    with pytest.raises(CondsumError, match="did not write it"):
        write_dataset(tmp_path / "link", "test")
    remove(tmp_path / "link")
    assert set(contents(tmp_path / "shared")) == {"task.json", "train.arrow"}


@pytest.mark.parametrize("rest", ["", "{", '{\n  "form', '{\n  "format_version": 1, "jo'])
def test_our_json_is_replaced_however_short_it_was_cut(tmp_path, rest):
    (tmp_path / "jobs.json").write_text(rest)
    write_json(tmp_path / "jobs.json", {"format_version": 1})
    assert (tmp_path / "jobs.json").read_text().endswith("}\n")


def test_replacing_our_folder_drops_our_old_files_and_keeps_the_users(tmp_path):
    write_dataset(folder := tmp_path / "mine", "train", "test")
    (folder / "notes").mkdir()
    (folder / "notes/todo.txt").touch()
    shutil.copy(folder / "task.json", folder / "task-backup.json")

    write_dataset(folder, "train")

    assert set(contents(folder)) == {"task.json", "train.arrow", "notes/todo.txt", "task-backup.json"}


def test_a_kill_between_the_two_renames_loses_nothing(tmp_path, monkeypatch):
    write_dataset(folder := tmp_path / "mine", "train")
    (folder / "notes.txt").write_text("mine")
    rename = Path.rename

    def killed(path, target):
        if target == folder:
            raise KeyboardInterrupt
        return rename(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", killed)
        with pytest.raises(KeyboardInterrupt):
            write_dataset(folder, "train")
    write_dataset(folder, "train")

    assert (folder / "notes.txt").read_text() == "mine"
    assert list(tmp_path.iterdir()) == [folder]


def test_removing_a_folder_leaves_just_the_users_files(tmp_path):
    run = shutil.copytree(next(RELEASED.glob("runs/mtft-seed1-*")), tmp_path / "run")
    shutil.copy(run / "checkpoint/best-3.pt", run / "checkpoint/best-3-copy.pt")
    remove(run / "checkpoint")
    assert set(contents(run / "checkpoint")) == {"best-3-copy.pt"}

    (run / "checkpoint/best-3-copy.pt").rename(run / "checkpoint/best-3.pt")
    remove(run / "checkpoint")
    assert not (run / "checkpoint").exists()


def test_what_the_release_would_write_again_is_ours(tmp_path):
    out = shutil.copytree(RELEASED, tmp_path / "out")

    files = [
        file for file in out.rglob("[!.]*") if file.is_file() and file.parent.name not in ("model", "tables")
    ]
    assert {file.name for file in files if not is_ours(file)} == {"history.jsonl", "scores.csv"}
    assert all(map(is_ours, [*out.glob("runs/*/model"), *out.glob("data/*/")]))


def test_creating_leaves_no_record_and_replaces_nothing(tmp_path):
    with creating(tmp_path / "set.tsv") as draft:
        draft.write_text("first")
    with pytest.raises(CondsumError, match="untouched"), creating(tmp_path / "set.tsv") as draft:
        draft.write_text("second")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("set.tsv", "first")]


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EDQUOT])
def test_a_full_disk_is_named_and_the_old_file_stays(tmp_path, code):
    write_text(file := tmp_path / "table.md", "old")
    with pytest.raises(CondsumError, match=r"Cannot write .*table.md. The disk is full"), replacing(file):
        raise OSError(code, os.strerror(code))
    assert contents(tmp_path) == {"table.md": b"old"}


@pytest.mark.parametrize("first_release", [True, False])
def test_tables_that_no_ledger_lists_are_neither_overwritten_nor_deleted(tmp_path, capsys, first_release):
    folder, cells = tmp_path / "tables", pd.DataFrame({"System": ["lead"]})
    tables = [Table(name, "A caption", cells) for name in ("results_towns", "runs")]
    if first_release:
        shutil.copytree(RELEASED / "tables", folder)
    else:  # as if copied without hidden files
        export(tables, folder)
        (folder / LEDGER).unlink()
    for suffix in ("csv", "md", "tex"):
        shutil.copy(folder / f"results_towns.{suffix}", folder / f"results_towns_submitted.{suffix}")
    with (folder / "results_towns.tex").open("a") as file:
        file.write("% my edit")
    before = contents(folder)
    export(tables, folder)
    export(tables, folder)

    after = contents(folder)
    kept = {name.removeprefix("earlier/") for name in after if name.startswith("earlier/")}
    assert {name: after[f"earlier/{name}" if name in kept else name] for name in before} == before
    assert len(kept) == capsys.readouterr().err.count("is kept as") == (6 if first_release else 1)


@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o007, 0o660), (0o077, 0o600)])
def test_saved_weights_are_as_readable_as_any_other_new_file(tmp_path, umask, mode):
    before = os.umask(umask)
    try:
        with replacing(tmp_path / "model") as draft:
            draft.mkdir()
            save_file({"weight": np.ones(1)}, draft / "model.safetensors")
    finally:
        os.umask(before)

    assert (tmp_path / "model/model.safetensors").stat().st_mode & 0o777 == mode
