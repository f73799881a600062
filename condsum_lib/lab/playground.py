"""A form that sends pasted text to a trained model."""

from collections.abc import Sequence
from functools import lru_cache
from html import escape

import ipywidgets as widgets
from IPython.display import HTML

from condsum_lib.config import PlaygroundParameters
from condsum_lib.config.evaluation import FAITHFULNESS_MODEL
from condsum_lib.errors import CondsumError
from condsum_lib.evaluation.metrics.faithfulness import Faithfulness, checker_at_hand, unsupported_sentences
from condsum_lib.lab.examples import UNSUPPORTED_LEGEND, aspect_badge, coloured_sentences, marked_summary
from condsum_lib.lab.tables import text_block
from condsum_lib.lab.widgets import is_attended
from condsum_lib.models.loading import Answer, LoadedModel, known_tasks, staleness
from condsum_lib.runs import Run
from condsum_lib.runs.names import run_label, run_labels, runs_matching

_loaded = lru_cache(maxsize=1)(LoadedModel)


def runs_to_try(params: PlaygroundParameters) -> list[Run]:
    """The finished runs, the current ones first. MODABS leads, or MTFT if there is a question or a task."""
    runs = [run for run in runs_matching(params.out_path, params.runs) if run.finished]
    if not runs:
        raise CondsumError(
            f"No finished run matches {params.runs!r} in {params.out_path / 'runs'}. Run notebook "
            "03_train_mtft or 04_train_modabs first."
        )
    is_asked = bool(params.question or params.task)

    def rank(run: Run) -> tuple[bool, ...]:
        suits = ("question" if is_asked else "count") in run.manifest.method.accepts
        can_answer = run.model_dir.is_dir() and (suits or not is_asked)
        return not can_answer, bool(staleness(run)), not suits

    return sorted(runs, key=rank)


def playground(runs: Sequence[Run], params: PlaygroundParameters) -> widgets.Widget | HTML:
    """The form in JupyterLab. Under papermill, the first run's answer."""
    if is_attended():
        return _Form(runs, params)
    answer = _loaded(runs[0]).answer(params.text, params.question, task=params.task, count=params.count)
    checker = checker_at_hand(params.faithfulness_model)
    return HTML(_card(runs[0], run_label(runs[0]), params.question, answer, checker))


class _Form(widgets.VBox):
    def __init__(self, runs: Sequence[Run], params: PlaygroundParameters) -> None:
        wide = {"layout": {"width": "95%"}}
        labels = run_labels(params.out_path, params.runs)
        options = [(labels.get(run, run.path.name), run) for run in runs]
        self._run = widgets.Dropdown(description="run", options=options, **wide)
        self._text = widgets.Textarea(params.text, description="text", rows=8, **wide)
        self._question = widgets.Text(params.question, description="question", **wide)
        self._task = widgets.Combobox(
            params.task or "", description="task", placeholder="whose prompt to use"
        )
        self._count = widgets.Text(
            str(params.count or ""), description="count", placeholder="the model's own"
        )
        at_hand = checker_at_hand(params.faithfulness_model)
        self._checker = at_hand or FAITHFULNESS_MODEL
        cost = "" if at_hand else " (downloads a model of 1 GB)"
        self._mark = widgets.Checkbox(bool(at_hand), description=f"Mark unsupported sentences{cost}", **wide)
        self._button, self._result = widgets.Button(description="Summarize"), widgets.HTML()
        inputs = [self._run, self._text, self._question, self._task, self._count, self._mark]
        self._remarks = widgets.Output()  # what a model prints would otherwise go to a hidden log
        super().__init__([*inputs, self._button, self._remarks, self._result])
        for box in inputs:
            box.observe(self._clear_answer, "value")
        self._run.observe(self._enable_accepted_inputs, "value")
        self._button.on_click(self._summarize)
        self._enable_accepted_inputs()
        if not runs[0].manifest.method.is_paid:  # a request may cost money, so it waits for a click
            self._summarize()

    def _enable_accepted_inputs(self, change: object = None) -> None:
        run, self._button.disabled = self._run.value, False
        try:
            accepts, self._warning = run.manifest.method.accepts, _warning(run)
            self._task.options = tuple(known_tasks(run.manifest, run)) if "task" in accepts else ()
        except (CondsumError, OSError) as error:
            accepts, self._warning = (), _error(f"Choose another run. {error}")
            self._button.disabled = True
        self._question.disabled = "question" not in accepts
        self._task.disabled = "task" not in accepts
        self._count.disabled = "count" not in accepts
        self._clear_answer()

    def _clear_answer(self, change: object = None) -> None:
        self._remarks.outputs, self._result.value = (), self._warning

    def _summarize(self, button: object = None) -> None:
        self._clear_answer()
        with self._remarks:
            self._answer()

    def _answer(self) -> None:
        run, shown = self._run.value, ""
        self._result.value = "Working…"
        boxes = self._question, self._task, self._count
        question, task, count = ("" if box.disabled else box.value.strip() for box in boxes)
        try:
            if count and not count.isdecimal():
                raise CondsumError("The count is a whole number, or empty.")
            answer = _loaded(run).answer(
                self._text.value, question, task=task, count=int(count) if count else None
            )
            shown = _card(run, self._run.label, question, answer, None)
            if self._mark.value:  # this takes seconds, so the answer comes first
                self._result.value = f"{shown}Checking its sentences…"
                shown = _card(run, self._run.label, question, answer, self._checker)
        except Exception as error:  # which would otherwise go to a hidden log
            shown += _error(str(error))
        self._result.value = shown


def _error(message: str) -> str:
    return text_block(f'<p role="alert" style="color:#b42318">{escape(message)}</p>')


def _warning(run: Run) -> str:
    warning = staleness(run)
    return text_block(f'<p role="alert" style="color:#b54708">{escape(warning)}</p>') if warning else ""


def _card(run: Run, label: str, question: str, answer: Answer, checker: str | None) -> str:
    """`checker` is the model that marks unsupported sentences, if any does."""
    aspects, language = list(enumerate(answer.aspects)), _loaded(run).language
    refusal = Faithfulness(checker).refusal(language) if checker else ""
    checker, lines = None if refusal else checker, []
    for number, aspect in aspects:
        unsupported = (
            unsupported_sentences(aspect.summary, answer.source, checker, language) if checker else []
        )
        keywords = f"<strong>{escape(answer.labels[number])}:</strong> " if answer.labels[number] else ""
        summary = marked_summary(aspect.summary, unsupported, language)
        lines.append(f"<div>{aspect_badge(number)} {keywords}{summary}</div>")
    legend = f"<p><small>{escape(refusal) or UNSUPPORTED_LEGEND}</small></p>" if checker or refusal else ""
    source = coloured_sentences(
        (sentence, [number for number, aspect in aspects if row in aspect.sentences])
        for row, sentence in enumerate(answer.sentences)
    )
    return _warning(run) + text_block(
        f'<p><code title="{escape(run.path.name)}">{escape(label)}</code> '
        f"<strong>{escape(question)}</strong></p>"
        f"{''.join(lines) or 'It gave no summary.'}{legend}"
        f"<hr><p>{source}</p><p><em>{escape(answer.remark)}</em></p>"
    )
