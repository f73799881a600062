"""The interface that every system has, built in or a user's own, and the cache of what one has decoded."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

from filelock import FileLock

from condsum_lib.config import EvaluateParameters
from condsum_lib.data.records import Kind, Record, Summary, size, source_text
from condsum_lib.data.sentences import list_items, whole_sentences
from condsum_lib.support.code_hashes import describe, plugin_hash
from condsum_lib.support.files import digest
from condsum_lib.support.plugins import plugins_in
from condsum_lib.support.progress import ProgressLog
from condsum_lib.support.stamp import Stamp, read_json, write_versioned

# In the order of table rows. An "external" system is a file of predictions or an entry of `systems`,
# "matched" is lead at another system's length, and a "bound" reads the references.
Role = Literal["trained", "external", "untuned", "baseline", "matched", "bound"]

Predict = Callable[[Sequence[Record]], Sequence[Summary]]


class Unfinished(str):
    """A summary that reached its token limit before the model had ended it."""


class System(ABC):
    """Anything that turns records into summaries.

    >>> class FirstDocument(System):
    ...     def summarize(self, records):
    ...         return [record["documents"][0] for record in records]
    >>> FirstDocument().summarize([{"condition": "", "documents": ["It rained.", "It stopped."]}])
    ['It rained.']
    """

    takes: ClassVar[Kind | None] = None  # the kind of dataset that it is scored on; None is both
    takes_new_conditions: bool = True  # so that condition gain can ask another item's question

    # What tables ask of a built-in system. A user's own always gets these defaults.
    is_main_baseline: ClassVar[bool] = False  # listed first among the baselines, and shown beside examples
    in_paper_tables: ClassVar[bool] = False  # shown beneath the papers' own rows, for context
    predicts_count: ClassVar[bool] = True  # its number of aspects is a prediction, and so worth comparing

    # A built-in system is made for one dataset of one evaluation, and these describe its row there.
    name: str
    role: Role
    setting: str  # for the reader: how it makes its summaries
    folder: Path  # where its scores go
    stamp: Stamp  # of its summaries
    entry: str | dict[str, Any] | None = None  # its entry in notebook 05's `systems`, if it has one

    @abstractmethod
    def summarize(self, records: Sequence[Record]) -> Sequence[Summary]:
        """One summary per record, in order: a string, or on an aspect dataset a list of strings."""

    def ignored(self, params: EvaluateParameters) -> list[str]:
        """The decoding settings that were given, and that this system's model does not read."""
        return []

    def cuts(self, records: Sequence[Record]) -> list[bool] | None:
        """Whether it reads only part of each record. None if that is not known."""
        return None

    def release(self) -> None:  # noqa: B027 - most systems hold nothing
        """Free whatever predicting has loaded."""


def shared_folder(out_dir: Path, system: str) -> Path:
    """Where the scores of a system that is not a run go."""
    return out_dir / "eval" / system


def as_conditional(record: Record) -> Record:
    """An aspect record as one document, with no condition."""
    language = {"language": record["language"]} if "language" in record else {}
    return {"condition": "", "documents": [source_text(record)], **language}


def as_aspects(summary: str, language: str) -> list[str]:
    r"""How a single summary is scored on an aspect dataset: each item of its list, or else each sentence.

    >>> as_aspects("Steps:\n- Boil it. Wait.\n- Pour it", "en"), as_aspects("Boil it\npour it. Go. Go.", "en")
    (['Boil it. Wait.', 'Pour it'], ['Boil it', 'pour it.', 'Go.'])
    """
    aspects = list_items(summary) if "\n" in summary else []
    sentences = (sentence for line in summary.splitlines() for sentence in whole_sentences(line, language))
    return list(dict.fromkeys(aspects or sentences))


def cached(
    predict: Predict,
    records: Sequence[Record],
    store: Path,
    label: str,
    save_every: int,
    retry_blank: bool = False,
) -> list[Any]:
    """What `predict` gives for the records, kept per input so that none is decoded twice.

    The folder `store` is named after all else that shapes a summary. With `retry_blank`, a blank answer is a
    failure: it is returned, but asked for again next time.
    """
    inputs = [without_answers(record) for record in records]
    keys = [digest(record) for record in inputs]
    store.mkdir(parents=True, exist_ok=True)
    with FileLock(store / ".lock"):  # a second process waits, then finds the work done
        known = _read(store, retry_blank)
        new = {key: record for key, record in zip(keys, inputs, strict=True) if key not in known}
        waiting = sorted(new, key=lambda key: (-size(new[key]), key))  # like lengths share a batch
        progress = ProgressLog(label, len(waiting))
        for start in range(0, len(waiting), save_every):
            chunk = waiting[start : start + save_every]
            summaries = dict(zip(chunk, predict([new[key] for key in chunk]), strict=True))
            unfinished = [key for key, summary in summaries.items() if isinstance(summary, Unfinished)]
            write_versioned(
                store / f"{digest(chunk)}.json", {"by_input": summaries, "unfinished": unfinished}
            )
            known |= summaries
            progress.update(start + len(chunk))
    return [known[key] for key in keys]


def plugin_code(settings: Mapping[str, Any]) -> tuple[list[str], list[Path]]:
    """A hash of each plug-in among some decoding settings, and the user's files that hold their code."""
    built = [(plugin, plugin.build(shallow=True)) for plugin, _ in plugins_in(dict(settings))]
    files = {file for _, made in built for file in describe(made).files}
    return [plugin_hash(plugin, made) for plugin, made in built], sorted(files)


def without_answers(record: Record) -> Record:
    """What a model may see. No reference can shape an input that does not hold it."""
    return {
        name: value for name, value in record.items() if name not in ("id", "references", "sentence_aspects")
    }


def _summaries(stored: dict[str, Any]) -> dict[str, Summary]:
    summaries = dict(stored["by_input"])
    return summaries | {key: Unfinished(summaries[key]) for key in stored.get("unfinished", ())}


def _read(store: Path, skip_blank: bool) -> dict[str, Summary]:
    known: dict[str, Summary] = {}
    for file in store.glob("*.json"):
        advice = "Remove it, and its items will be decoded again."
        stored = read_json(file, advice, _summaries)
        known |= {key: summary for key, summary in stored.items() if summary or not skip_blank}
    return known
