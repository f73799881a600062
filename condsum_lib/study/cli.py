"""The `condsum` command. Each subcommand imports what it needs, so that the others start at once."""

import json
import shlex
import signal
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from io import TextIOWrapper
from pathlib import Path
from typing import NoReturn

from condsum_lib import __version__
from condsum_lib.errors import FULL_DISK, CondsumError, tells_of_a_full_disk

FAILED, MISTAKE, INTERRUPTED = 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    # A cluster's scheduler stops a job with SIGTERM: clean up as after Ctrl-C.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, TextIOWrapper):  # a batch job's locale may be ASCII, and summaries are not
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        arguments = _parser().parse_args(argv)
        return arguments.command(arguments) or 0
    except CondsumError as error:
        return _stop(str(error), MISTAKE)
    except OSError as error:
        if tells_of_a_full_disk(str(error)):
            return _stop(FULL_DISK, MISTAKE)
        if error.filename is None:
            raise
        return _stop(f"Cannot use {error.filename}: {error.strerror}. Check the path.", MISTAKE)
    except KeyboardInterrupt:
        return _stop("Interrupted. Repeat the command to continue.", INTERRUPTED)
    finally:
        signal.signal(signal.SIGTERM, previous)


def _stop(message: str, status: int) -> int:
    print(f"condsum: {message}", file=sys.stderr, flush=True)
    return status


def _run(arguments: Namespace) -> int:
    """Run a study and write its report.

    It runs one notebook per parameter file, skips finished stages, resumes broken ones, and writes
    DIR/report.html.
    """
    from condsum_lib.study import slurm
    from condsum_lib.study.dry_run import dry_run_lines
    from condsum_lib.study.runner import require_replaceable_outputs, run_study, write_study_report
    from condsum_lib.study.study import load_study

    if arguments.runs_per_gpu < 1 or (arguments.runs_per_gpu > 1 and not arguments.gpus):
        raise CondsumError("--runs-per-gpu is 1 or more, and needs --gpus.")
    study = load_study(arguments.study, dict(arguments.set), arguments.out)
    selected = study.select(arguments.only)
    require_replaceable_outputs(study)
    if arguments.dry_run:
        print(*dry_run_lines(study, selected), sep="\n")
        return 0
    queued = slurm.queued_jobs(study)
    if queued or arguments.slurm:
        if queued:
            print("This study still has jobs in Slurm's queue, so nothing was started.", file=sys.stderr)
        elif count := slurm.submit(study, selected, arguments.slurm):
            print(f"Submitted {count} jobs. Repeat the command to see how far they are.", file=sys.stderr)
            queued = slurm.queued_jobs(study)
        print(*slurm.status_lines(study, queued), write_study_report(study), sep="\n")
        return 0
    report, failures = run_study(study, selected, arguments.gpus, arguments.runs_per_gpu)
    status = 0
    if failures:
        mistakes = all(failure.users_mistake for failure in failures.values())
        labels = "; ".join(stage.label for stage in failures)
        status = _stop(f"The report is partial. Failed: {labels}", MISTAKE if mistakes else FAILED)
    print(report)
    return status


def _runs(arguments: Namespace) -> None:
    """List the runs in an output folder.

    Each has what sets it apart, its state, why it is out of date if it is, and its size.
    """
    from condsum_lib.study.listing import run_lines

    print(*run_lines(arguments.out.expanduser()), sep="\n")


def _fetch(arguments: Namespace) -> None:
    """Download what a study needs.

    Its datasets go into data_dir and its models into the Hugging Face cache, so that it runs with no network.
    """
    from condsum_lib.study.dry_run import fetch_all
    from condsum_lib.study.study import load_study

    fetch_all(load_study(arguments.study, dict(arguments.set)).stages)
    print("Everything is here. Where there is no network, run the study with HF_HUB_OFFLINE=1.")


def _report(arguments: Namespace) -> None:
    """Turn executed notebooks into one HTML file that needs no network."""
    from condsum_lib.study.report import write_report
    from condsum_lib.study.report.executions import Execution

    target = arguments.output
    if target.is_dir() or target.suffix in (".ipynb", ".json", ".csv", ".pt", ".arrow"):  # inputs and results
        raise CondsumError(f"The report would replace {target}. Give -o a file such as report.html.")
    write_report([Execution.read(path) for path in arguments.notebooks], target)
    print(target.resolve())


def _figures(arguments: Namespace) -> None:
    """Export every figure as PDF and SVG, at a column's width."""
    from condsum_lib.study.report.figures import export_figures

    if not 2 <= arguments.width <= 20:
        raise CondsumError("--width is in inches, from 2 to 20.")
    source = arguments.source.expanduser()
    notebooks = sorted(source.glob("executed/*.ipynb")) if source.is_dir() else [source]
    folder = arguments.output or (source if source.is_dir() else source.parent) / "figures"
    print(*export_figures(notebooks, folder, arguments.width), sep="\n")


def _summarize(arguments: Namespace) -> None:
    """Summarize your own text.

    The text files are summarized together, as the documents of one input; or else each row of --input is.
    An MTFT model gives one summary, and a MODABS model one for each aspect. With no model, the answer is
    the sentences nearest the question.
    """
    from condsum_lib.config.decoding import SummarySettings
    from condsum_lib.study.summarize import SummaryRequest, file_options, summarize_rows, summary_lines

    if bool(arguments.files) == bool(arguments.input) or bool(arguments.input) != bool(arguments.output):
        raise CondsumError(
            "Give text files, or else both --input and --output. See `condsum summarize --help`."
        )
    with_sources = arguments.sources or bool(arguments.faithfulness_model)
    if with_sources and arguments.input:
        raise CondsumError("--sources and --faithfulness-model work on text files, and not with --input.")
    reading = {
        name: value for name in ("truncation", "max_source_tokens") if (value := vars(arguments)[name])
    }
    if (arguments.decoding or reading) and not arguments.model:
        flag = min(reading, default="decoding").replace("_", "-")
        raise CondsumError(f"--{flag} needs --model. With no model, the answer is an extract.")
    options = file_options(dict(arguments.set))
    settings = SummarySettings.check(dict(arguments.decoding) | reading)
    decoding = {name: value for name, value in settings if name in settings.model_fields_set}
    request = SummaryRequest(
        _from_here(arguments.model), arguments.question, arguments.task, arguments.count, options, decoding
    )
    if arguments.input:
        summarize_rows(request, arguments.input, arguments.output)
    else:
        faithfulness_model = _from_here(arguments.faithfulness_model)
        for line in summary_lines(request, arguments.files, with_sources, faithfulness_model):
            print(line, flush=True)


def _from_here(model: str | None) -> str | None:
    """On a command line, a relative path starts at the current folder rather than at the project's root."""
    return str(Path(model).resolve()) if model and Path(model).exists() else model


def _score(arguments: Namespace) -> None:
    """Score any system's summaries, against references or sources.

    A file is text with one item a line, or JSONL with `id` and `summary`. Sources may also be a table with
    `id` and `document`.
    """
    from condsum_lib.evaluation import score_files, signatures

    names = ("language", "vectors", "bertscore_model", "faithfulness_model", "faithfulness_items")
    options = {name: value for name in names if (value := getattr(arguments, name)) is not None}
    scores = score_files(
        arguments.predictions, arguments.references, arguments.metrics, sources=arguments.sources, **options
    )
    if arguments.json:
        print(json.dumps(scores))
        return
    described = signatures(arguments.metrics or list(scores), arguments.references, **options)
    width = max(map(len, scores))
    for metric, value in scores.items():
        print(f"{metric:<{width}}  {value:6.2f}  {described[metric]}")


def _init(arguments: Namespace) -> None:
    """Copy notebooks/, params/ and benchmarks/ into a folder. A file that you edited is never replaced."""
    from condsum_lib.study.project import init_project, shipped

    folder = shlex.quote(str(arguments.folder))
    files = init_project(arguments.folder, arguments.update)
    total = sum(map(len, files.values()))
    print(f"Added {len(files['missing'])} of {total} files to {arguments.folder.resolve()}")
    if arguments.update:
        print(f"Updated {len(files['outdated'])}.")
    elif files["outdated"]:
        print(f"Out of date: {len(files['outdated'])}. To refresh them: condsum init --update {folder}")
    if files["edited"]:
        print("Kept, because you have edited them:", *files["edited"], sep="\n  ")
        print(f"This release's versions are in {shipped()}")
        print("To take one, move your file out of its folder and repeat the command.")
    print(f"Next: cd {folder} && condsum run params/demo")


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise CondsumError(f"{message}. See `{self.prog} --help`.")


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise ArgumentTypeError(f"write KEY=VALUE, not {text!r}")
    return key, value


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _gpus(text: str) -> list[str]:
    names = _names(text)
    well_formed = all(name.isdecimal() or name.startswith(("GPU-", "MIG-")) for name in names)
    if not well_formed or len(set(names)) < len(names):
        raise ArgumentTypeError("name each GPU once, as CUDA_VISIBLE_DEVICES does: 0,1,2")
    return names


def _add_settings(parser: ArgumentParser, purpose: str, flag: str = "--set") -> None:
    about = f"{purpose}; repeatable"
    parser.add_argument(flag, metavar="KEY=VALUE", type=_setting, action="append", default=[], help=about)


def _parser() -> ArgumentParser:
    parser = _Parser(prog="condsum", description="Conditional summarization: MTFT and MODABS.")
    parser.add_argument("--version", action="version", version=f"condsum {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, command: Callable[[Namespace], int | None]) -> ArgumentParser:
        """The command's docstring is its help."""
        about = command.__doc__ or ""
        subparser = commands.add_parser(
            name, help=about.split("\n")[0], description=about, allow_abbrev=False
        )
        subparser.set_defaults(command=command)
        return subparser

    run, fetch = add("run", _run), add("fetch", _fetch)
    for each in (run, fetch):
        each.add_argument("study", metavar="STUDY", type=Path, help="a folder such as params/demo")
        _add_settings(each, "override a parameter in every notebook that has it")
    run.add_argument("--out", metavar="DIR", type=Path, help="default: out_dir, else reports/<study>")
    run.add_argument(
        "--only", metavar="NOTEBOOK", action="append", default=[], help="such as 05_evaluate; repeatable"
    )
    run.add_argument(
        "--dry-run",
        action="store_true",
        help="validate, and list what would run, its cost, and what is missing",
    )

    place = run.add_mutually_exclusive_group()
    place.add_argument(
        "--gpus", metavar="0,1", type=_gpus, default=[], help="run stages side by side on these GPUs"
    )
    place.add_argument(
        "--slurm", metavar="FILE", type=Path, help="submit to Slurm, with this file's settings"
    )
    run.add_argument(
        "--runs-per-gpu", metavar="N", type=int, default=1, help="with --gpus: let small runs share a GPU"
    )

    runs = add("runs", _runs)
    runs.add_argument("out", metavar="OUT", type=Path, help="a folder such as reports/demo")

    report = add("report", _report)
    report.add_argument("notebooks", metavar="NOTEBOOK", type=Path, nargs="+", help="papermill's output")
    report.add_argument("-o", dest="output", metavar="FILE", type=Path, required=True, help="the HTML file")

    figures = add("figures", _figures)
    figures.add_argument("source", metavar="OUT", type=Path, help="an output folder, or an executed notebook")
    figures.add_argument("-o", dest="output", metavar="DIR", type=Path, help="default: figures/ there")
    figures.add_argument("--width", metavar="INCHES", type=float, default=3.25, help="default: 3.25")

    summarize = add("summarize", _summarize)
    summarize.add_argument("files", metavar="FILE", type=Path, nargs="*", help="UTF-8 text, WebVTT or SRT")
    summarize.add_argument(
        "--input",
        metavar="FILE",
        type=Path,
        nargs="+",
        help="a table with the columns that the model trained on, or id, question and document",
    )
    summarize.add_argument(
        "--output", metavar="FILE", type=Path, help="JSONL; repeat the command to resume it"
    )
    summarize.add_argument("--model", metavar="M", help="a run, a model folder or a Hub id")
    summarize.add_argument("--question", metavar="Q", help="what to answer; not for MODABS")
    summarize.add_argument(
        "--task", metavar="NAME", help="whose prompt to use: a task that the model learnt, or any other name"
    )
    summarize.add_argument("--count", metavar="N", type=int, help="for MODABS: write this many summaries")
    summarize.add_argument("--truncation", metavar="RULE", help="what a long text keeps: right, hybrid, ...")
    summarize.add_argument("--max-source-tokens", metavar="N", help="how much the model reads")
    summarize.add_argument("--sources", action="store_true", help="list the sentences that each rests on")
    summarize.add_argument(
        "--faithfulness-model",
        metavar="M",
        help="--sources, with unsupported sentences marked by this checker",
    )
    _add_settings(summarize, "how to read the input, as for own data: encoding, language, sheet, each, ...")
    _add_settings(summarize, "how to decode: num_beams, do_sample, candidates, quote, ...", "--decoding")

    score = add("score", _score)
    score.add_argument("--predictions", metavar="F", type=Path, required=True, help="the system's summaries")
    score.add_argument(
        "--references",
        metavar="F",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        help="one file per set of references",
    )
    score.add_argument("--sources", metavar="F", type=Path, help="the documents, for faithfulness")
    score.add_argument("--metrics", metavar="a,b", type=_names, help="such as rouge1,rougeLsum,bleu4")
    score.add_argument("--language", metavar="CODE", help="such as de or zh; the default is en")
    score.add_argument("--json", action="store_true", help="print one object: metric name to value")
    score.add_argument("--vectors", metavar="F", type=Path, help="word vectors, for eacs, vecs and gms")
    score.add_argument("--bertscore-model", metavar="NAME", help="a Hub id or a folder, for bertscore")
    score.add_argument(
        "--faithfulness-model", metavar="NAME", help="the checker: a Hub id, folder or chat:NAME"
    )
    score.add_argument("--faithfulness-items", metavar="N", type=int, help="check only a seeded sample")

    init = add("init", _init)
    init.add_argument("folder", metavar="DIR", type=Path, help="created if it is missing")
    init.add_argument("--update", action="store_true", help="also refresh the files that you have not edited")
    return parser
