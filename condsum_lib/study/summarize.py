"""`condsum summarize`: a model on the user's text files, or on each row of a table."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError

from condsum_lib.config.data import Columns, FileOptions
from condsum_lib.config.decoding import SummarySettings
from condsum_lib.config.evaluation import FAITHFULNESS_MODEL
from condsum_lib.data.catalog import Source
from condsum_lib.data.readers.formats import file_rows
from condsum_lib.data.readers.rows import Row, column_key, columns_in, document_text
from condsum_lib.data.records import MAX_RECORD_CHARACTERS, Record, Summary, one_line, size, too_large
from condsum_lib.data.tokens import require_readable
from condsum_lib.errors import CondsumError
from condsum_lib.evaluation.metrics.faithfulness import Faithfulness, checker_at_hand, unsupported_sentences
from condsum_lib.models.system import Unfinished, plugin_code
from condsum_lib.runs.folder import manifest_of
from condsum_lib.support.files import claimed, digest, resolve
from condsum_lib.support.pretrained import model_folder
from condsum_lib.support.progress import ProgressLog, say
from condsum_lib.support.stamp import MODEL_MANIFEST, content_hash, read_json, write_versioned

if TYPE_CHECKING:
    from condsum_lib.models.loading import LoadedModel

_SAVE_EVERY = {"cpu": 32, "cuda": 512}  # documents
_LINE_START = b'{"id"'
_USUAL_COLUMNS = Columns(id="id", condition="question", documents=["document"])
_OWN_NAMES = Columns.check({name: name for name in Columns.model_fields})  # as in data with no `columns`
_QUESTION_NAME = re.compile("question|quer[yi]|condition|topic|aspect|prompt|instruction")


@dataclass(frozen=True)
class SummaryRequest:
    """What the command's flags ask of every text."""

    model: str | None = None
    question: str | None = None  # "" says that a table has none
    task: str | None = None
    count: int | None = None
    options: FileOptions = field(default_factory=FileOptions)
    decoding: Mapping[str, Any] = field(default_factory=dict)

    @property
    def language(self) -> str | None:
        return self.options.language if "language" in self.options.model_fields_set else None

    @cached_property
    def trained_columns(self) -> list[Columns | None]:
        """Those of each task that the model trained on, or of the named one. None stands for unknown ones."""
        if self.model is None:
            return [None]
        folder = resolve(model_folder(self.model))
        if not folder.is_dir():
            with suppress(EntryNotFoundError, OSError, ValueError):  # loading it will report a wrong name
                folder = Path(hf_hub_download(self.model, MODEL_MANIFEST)).parent
        if not (manifest := manifest_of(folder)):
            return [None]
        tasks = [(name, task.columns) for run in manifest.lineage for name, task in run.tasks.items()]
        found = [columns for name, columns in tasks if name == self.task] or [each for _, each in tasks]
        found = [_OWN_NAMES if columns == Columns() else columns for columns in found]
        return found if manifest.method.is_multi_task else [*filter(None, found)]  # no question to miss

    def load(self) -> "LoadedModel":
        from condsum_lib.models.loading import LoadedModel, load  # slow, so only once the input has passed

        loaded = LoadedModel() if self.model is None else load(self.model)
        loaded.require_accepted(self.question or "", self.task, self.count, **self.decoding)
        return loaded


def file_options(settings: Mapping[str, str]) -> FileOptions:
    """The keys that say how an entry of `own` is read, as `--set` gives them."""
    options = FileOptions.check({key: value for key, value in settings.items() if key != "reader"})
    given = options.model_dump(exclude_unset=True)
    return Source.check({"files": {}, "own_reader": settings.get("reader"), **given})


def summary_lines(
    request: SummaryRequest,
    files: Sequence[Path],
    with_sources: bool = False,
    faithfulness_model: str | None = None,
) -> Iterator[str]:
    """A line per summary. With its sources, indented lines follow it, the unsupported sentences last."""
    documents = [_read_text(file, request.options.encoding) for file in files]
    loaded = request.load()
    language = request.language or loaded.language
    answer = loaded.answer(
        documents,
        request.question or "",
        task=request.task,
        count=request.count,
        language=language,
        **request.decoding,
    )
    if answer.remark:
        say(answer.remark)
    wants_check = with_sources and request.model
    checker = checker_at_hand(faithfulness_model) if wants_check else None
    if wants_check and (refusal := Faithfulness(checker or FAITHFULNESS_MODEL).refusal(language)):
        say(f"Unsupported sentences are not marked. {refusal}")
        checker = None
    elif wants_check and not checker:
        say(
            "Unsupported sentences are not marked, since that needs a download of 1 GB. To allow it, add "
            f"--faithfulness-model {FAITHFULNESS_MODEL}."
        )
    for aspect, label in zip(answer.aspects, answer.labels, strict=True):
        yield one_line(aspect.summary)
        if with_sources:
            if label:
                yield f"  Keywords: {label}"
            yield from (f"    {answer.sentences[row]}" for row in aspect.sentences)
        if checker:
            for sentence in unsupported_sentences(aspect.summary, answer.source, checker, language):
                yield f"  Unsupported: {sentence}"


def _read_text(file: Path, encoding: str) -> str:
    if not (text := document_text(file, encoding)):
        raise CondsumError(f"{file} is empty, so there is nothing to summarize.")
    return text


def summarize_rows(request: SummaryRequest, files: Sequence[Path], output: Path) -> None:
    """Append to `output` a summary of each row that it lacks.

    The input is read twice, a row at a time: first to find any mistake before the model loads, and then to
    summarize. A hidden file beside the output holds a hash of what each summary is made from, so that
    summaries of other texts, or by another model, are never taken for finished work.
    """
    if output.exists() and not output.is_file():
        raise CondsumError(f"{output} is not a file. Give --output one such as summaries.jsonl.")
    hashes, hashes_file = _row_hashes(request, files), output.with_name(f".{output.name}.inputs.json")
    with claimed(output.with_name(f".{output.name}.lock"), f"Another process is writing {output}."):
        done = _resume(output, hashes, hashes_file) if output.exists() else set()
        write_versioned(hashes_file, {"rows": hashes})
        if len(done) < len(hashes):
            say(f"Summarizing {len(hashes) - len(done):,} of {len(hashes):,} rows.")
            records = (record for record in _records(request, files) if record["id"] not in done)
            _append_summaries(request, records, output, len(done), len(hashes))
    say(f"{output} has a line for each of the {len(hashes):,} rows.")


def _records(request: SummaryRequest, files: Sequence[Path]) -> Iterator[Record]:
    """Without an id, a row is known by its `key`, as in a folder, or else by its number."""
    rows = chain.from_iterable(_rows(request, file) for file in files)
    for number, (row, columns) in enumerate(rows, 1):
        record = {
            "id": row.text(columns.id) or row.text("key") or str(number),
            "condition": (columns.condition and row.one_text(columns.condition)) or request.question or "",
            "documents": row.texts(*columns.documents),
            "choices": row.texts(*columns.choices),
            "where": row.where,
        }
        if size(record) > MAX_RECORD_CHARACTERS:
            raise too_large(row.where)
        yield record


def _rows(request: SummaryRequest, file: Path) -> Iterator[tuple[Row, Columns]]:
    """A file's rows, each with its columns: those that the model trained on, or else the usual ones."""
    trained = request.trained_columns
    mappings = [*filter(None, trained), _USUAL_COLUMNS]
    documents, rows = _open(file, mappings, request.options)
    others = [name for each in mappings for name in (*each.references, each.group, each.split)]
    taken = _keys(*documents, *others)
    for number, row in enumerate(rows):
        found: dict[str, Any] = {}
        for role in ("id", "condition", "choices"):
            for named in filter(None, (getattr(each, role) for each in mappings)):
                keys = _keys(*named) if isinstance(named, list) else _keys(named)
                is_present = all(key in row.names or row[key] is not None for key in keys)
                if is_present and (role == "id" or not keys <= taken):
                    found.setdefault(role, named)
        columns = Columns(documents=documents, **found)
        if number == 0 and not columns.condition and request.question is None:
            used = taken | _keys(columns.id, *columns.choices, "id", "key")
            _refuse_unread_question(row, [name for name in row.names if name not in used], trained)
        yield row, columns


def _open(file: Path, mappings: Sequence[Columns], options: FileOptions) -> tuple[list[str], Iterator[Row]]:
    """The first documents' columns that the file has, and its rows. A table's header is found by them."""
    errors = []
    for documents in filter(None, (each.documents for each in mappings)):
        rows = file_rows(file, [*chain(*map(columns_in, documents))], options)
        try:
            return documents, chain([*islice(rows, 1)], rows)
        except CondsumError as error:
            errors.append(error)
    raise errors[0]


def _keys(*names: str | None) -> set[str]:
    return {column_key(column) for name in filter(None, names) for column in columns_in(name)}


def _refuse_unread_question(row: Row, unread: list[str], trained: Sequence[Columns | None]) -> None:
    """Any column may be the question of a model that had one. If that is not known, one that looks it."""
    asked = [each.condition for each in trained if each and each.condition]
    for name in unread:
        looks_it = _QUESTION_NAME.search(name) or str(row[name]).rstrip().endswith(("?", "？"))
        if asked or (looks_it and None in trained):
            raise CondsumError(
                f"{row.where} has no column {[*asked, 'question'][0]!r}, and {', '.join(map(repr, unread))} "
                'would go unread. Rename the one that holds the question, or give --question "" if none does.'
            )


def _row_hashes(request: SummaryRequest, files: Sequence[Path]) -> dict[str, str]:
    """By id, a hash of everything that shapes the row's summary."""
    weights = request.model and content_hash(resolve(model_folder(request.model)))
    model = [weights] if weights else request.model
    decoding = SummarySettings.check(request.decoding).model_dump(mode="json", exclude_unset=True)
    code, _ = plugin_code(request.decoding)
    settings = [model, request.task, request.count, request.language, *sorted(decoding.items()), *code]
    hashes: dict[str, str] = {}
    for record in _records(request, files):
        if record["id"] in hashes:
            raise CondsumError(
                f"{record['where']} repeats the id {record['id']!r:.60}. Give each row its own."
            )
        hashes[record["id"]] = digest(
            [settings, record["condition"], record["documents"], *record["choices"]]
        )
    if not hashes:
        raise CondsumError(f"{files[0]} has no rows, so there is nothing to summarize.")
    return hashes


def _resume(output: Path, hashes: Mapping[str, str], hashes_file: Path) -> set[str]:
    """The ids that the output has. A half-written last line is removed, if all the others are ours."""
    advice = "Move it away, or choose another --output. It is untouched."
    not_ours = CondsumError(f"{output} is not condsum's output for this input. {advice}")
    is_recorded = hashes_file.exists()  # the output may have been copied here without it
    recorded = read_json(hashes_file, "Remove it.", lambda file: file["rows"]) if is_recorded else hashes
    done, kept_bytes, last_line = set[str](), 0, b"\n"
    with output.open("r+b") as file:
        for line in file:
            name = _id_in(line)
            if name is None and _is_half_written(line) and (is_recorded or done):
                break
            if name is None or name not in recorded or name in done:
                raise not_ours
            if recorded[name] != hashes.get(name):
                raise CondsumError(
                    f"{output} has a summary of {name!r:.60} from another model, setting, question or text. "
                    f"{advice}"
                )
            done.add(name)
            kept_bytes += len(line)
            last_line = line
        if done and not is_recorded:
            if len(done) == len(hashes):  # with nothing to resume, it is more likely a file of references
                raise not_ours
            say(f"There is no record of which model wrote the first {len(done):,} lines of {output}.")
        file.truncate(kept_bytes)
        if not last_line.endswith(b"\n"):
            file.seek(kept_bytes)
            file.write(b"\n")
    return done


def _id_in(line: bytes) -> str | None:
    """None if the line is not JSON. JSON that we did not write gets the empty id, which no row has."""
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return str(value["id"]) if isinstance(value, dict) and value.keys() == {"id", "summary"} else ""


def _is_half_written(line: bytes) -> bool:
    return not line.endswith(b"\n") and _LINE_START.startswith(line[: len(_LINE_START)])


def _append_summaries(
    request: SummaryRequest, rows: Iterator[Record], output: Path, done: int, total: int
) -> None:
    from condsum_lib.support.devices import default_device

    loaded, progress = request.load(), ProgressLog("Summarized", total, done)
    remarks_said, truncated, unfinished, empty = set[str](), 0, 0, 0
    while chunk := list(islice(rows, _SAVE_EVERY[default_device().type])):
        records = [loaded.in_language(row, request.language) for row in chunk if row["documents"]]
        for record in records:
            if loaded.generates:  # the model's own check is of the whole chunk
                require_readable(loaded.summarizer.tokenizer, [record], record["where"])
            remark = loaded.question_remark(record["condition"], request.task)
            if remark and remark not in remarks_said:
                say(remark)
                remarks_said.add(remark)
            if loaded.length_remark(record, request.task, request.decoding.get("max_source_tokens")):
                truncated += 1
        summaries = iter(
            loaded.summaries(records, request.task, request.count, **request.decoding) if records else []
        )
        blank: Summary = [] if loaded.finds_aspects else ""
        with output.open("a", encoding="utf-8", newline="\n") as file:
            for row in chunk:
                line = {"id": row["id"], "summary": next(summaries) if row["documents"] else blank}
                empty += not line["summary"]
                unfinished += isinstance(line["summary"], Unfinished)
                print(json.dumps(line, ensure_ascii=False), file=file)
        done += len(chunk)
        progress.update(done)
    if truncated:
        say(f"The model read only part of {truncated:,} of these documents, which were too long for it.")
    if unfinished:
        say(f"{unfinished:,} of these summaries reached max_new_tokens before they had ended.")
    if empty:
        say(f"{empty:,} of these rows have an empty summary: no document, or nothing found in it.")
