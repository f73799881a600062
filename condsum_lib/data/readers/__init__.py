"""Raw files to records. A reader takes the files of one split, and yields records.

Beside a record's own fields, it may set `split` (to overrule the file's), `group` (records that a
hold-out must keep together), `labels` (short cells, to group scores by) and `where` (for messages).
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from xml.etree.ElementTree import ParseError

from condsum_lib.data.catalog import Source
from condsum_lib.data.readers import columns, derived, general, medical, nist
from condsum_lib.data.readers.formats import RawSplit
from condsum_lib.data.records import MAX_RECORD_CHARACTERS, Record, SkipLog, size, too_large
from condsum_lib.errors import CondsumError

READERS: dict[str, Callable[[RawSplit], Iterator[Record]]] = {
    reader.__name__: reader
    for reader in (
        columns.columns, columns.aspect_columns,
        general.demo, general.cnn_dailymail, general.joined, general.scientific_papers, general.aligned_lines,
        general.movie_rationales, general.newts, general.qmsum,
        general.copa, general.cosmos_qa, general.ibm_evidence, general.mc_taco, general.qa4mre,
        general.qa4mre_hub,
        general.wikihow, general.oasum, general.released, general.aclsum,
        medical.nlm_collection, medical.nlm_bioasq, medical.nlm_ebm, medical.bioasq_snippets, medical.ebm,
        medical.pubmedqa, medical.mediqa2021,
        derived.cnn_topics, derived.pubmedqa_passages,
        nist.duc2004, nist.duc2007, nist.tac,
    )
}  # fmt: skip


def read_source(
    source: Source, data_dir: Path, skipped: SkipLog, seed: int = 0, holds_out: bool = False
) -> Iterator[Record]:
    """Every record of a source, each with an `id`, a `split` and a `where`.

    A record with no id is numbered within its split, or as an "item" if the build `holds_out` training rows.
    """
    for split, names in source.files.items():
        raw = RawSplit(split, [data_dir / name for name in names], source, skipped, seed)
        file, number = ", ".join(map(str, raw.paths[:1])), 0
        label = "item" if holds_out and split == "train" else split
        try:
            for number, record in enumerate(READERS[source.reader](raw), 1):
                found = {"split": split, "where": f"{file}, record {number}", **record}
                if size(found) > MAX_RECORD_CHARACTERS:
                    raise too_large(found["where"])
                yield found | {"id": record.get("id") or f"{label}-{number}"}
        except CondsumError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError, OSError, ParseError) as error:
            raise CondsumError(
                f"{file} cannot be read at record {number + 1} ({type(error).__name__}: {error}). "
                "Check that the file is whole, and of the kind that its name says."
            ) from error
