"""Texts to read: items beside their predictions, as plain HTML that a report keeps, and in a browser."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from itertools import groupby

import ipywidgets as widgets
import pandas as pd
from IPython.display import HTML, display

from condsum_lib.data.aspects import aspect_labels, sentence_aspects, supporting_sentences
from condsum_lib.data.records import Record, source_text
from condsum_lib.data.sentences import document_sentences, language_of, split_sentences
from condsum_lib.errors import CondsumError, suggest
from condsum_lib.evaluation.comparison import Comparison
from condsum_lib.evaluation.metrics import metric_named
from condsum_lib.evaluation.metrics.alignment import align_in_order
from condsum_lib.evaluation.metrics.faithfulness import copied_pieces
from condsum_lib.evaluation.predictions import ITEM_COLUMNS, predictions_on, side_by_side
from condsum_lib.evaluation.tables import number
from condsum_lib.lab.tables import NO_MATH, note
from condsum_lib.lab.theme import PALETTE
from condsum_lib.lab.widgets import control, display_widget, is_attended

_PAGE = 5  # items
_TRACED = 2  # the systems whose supporting sentences are marked, beside the references'
_LONGEST_UNFOLDED = 600  # characters of a source between two marked sentences
_ORDERS = ("lowest score", "highest score", "lowest difference", "highest difference")
_CARD = (
    "border:1px solid #d0d7de;border-radius:6px;padding:8px 12px;margin:8px 0;font-size:13px;"
    "line-height:1.5;overflow-wrap:anywhere"
)
# Columns wrap on a narrow screen. While they stand side by side, the subgrid keeps their lines level.
_GRID = "display:grid;grid-template-columns:repeat(auto-fit,minmax(168px,1fr));gap:4px 12px;margin:6px 0"
_COLUMN = "display:grid;grid-template-rows:subgrid"
_TITLE = "align-self:end;padding-top:4px;border-bottom:1px solid #d0d7de"
_TEXT = "max-height:24em;overflow-y:auto;padding-bottom:5px"  # or the last line's underline is clipped
_MARK = "background:#fff0b3;color:#24292f"
_UNDERLINED = '<u style="text-decoration:underline wavy #e5484d;text-underline-offset:3px">{}</u>'
UNSUPPORTED_LEGEND = (
    f"A checker model found no support in the source for {_UNDERLINED.format('underlined')} sentences. "
    "It can be wrong either way."
)


class ItemBrowser:
    """Menus over the rows of `cs.predictions`, and a page of the items that they choose."""

    def __init__(self, rows: pd.DataFrame, metric: str = "rougeL") -> None:
        _check(rows, metric)
        self._sets = {
            f"{name}, {split}": own for (name, split), own in rows.groupby(["dataset", "split"], sort=False)
        }
        self.dataset = control(widgets.Dropdown, "dataset", options=list(self._sets))
        self.system, self.beside = control(widgets.Dropdown, "system"), control(widgets.Dropdown, "beside")
        self.metric = control(widgets.Dropdown, "score", options=[metric])
        self.order = control(widgets.Dropdown, "first", options=_ORDERS)
        self.page = control(widgets.BoundedIntText, "page", min=1)
        self.cards = widgets.HTML()
        self._menus = [self.dataset, self.metric, self.system, self.order, self.beside, self.page]
        self._is_updating = False
        for menu in self._menus:
            menu.observe(self.refresh, "value")

    def _ipython_display_(self) -> None:
        if not is_attended():
            display(note("Run this notebook in JupyterLab to browse every item of any system."))
            return
        self.refresh()
        menus = widgets.Box(self._menus, layout={"flex_flow": "row wrap", "max_width": "820px"})
        display_widget(widgets.VBox([menus, self.cards]))

    def refresh(self, change: Mapping[str, object] = {}) -> None:
        if self._is_updating:  # one menu changes the others
            return
        self._is_updating = True
        try:
            self.cards.value = self._page(is_turned=change.get("owner") is self.page)
        except Exception as error:  # it would otherwise go to a hidden log
            self.cards.value = note(str(error) if isinstance(error, CondsumError) else repr(error)).data
        finally:
            self._is_updating = False

    def _page(self, is_turned: bool) -> str:
        rows = self._sets[self.dataset.value]
        metric = _offer(self.metric, list(rows.select_dtypes("float64", "Float64").dropna(axis=1, how="all")))
        scores = _score_grid(rows, metric)
        system = _offer(self.system, list(scores))
        beside = _offer(self.beside, ["(none)", *scores.columns.drop(system)])
        by_difference, is_descending = divmod(self.order.index, 2)
        if by_difference and beside not in scores:
            raise CondsumError("To sort by the difference, choose a second system under 'beside'.")
        keys = scores[system] - scores[beside] if by_difference else scores[system]
        ids = keys.sort_values(ascending=not is_descending, kind="stable").index
        self.page.max = (len(ids) - 1) // _PAGE + 1
        self.page.value = self.page.value if is_turned else 1
        start = (self.page.value - 1) * _PAGE
        place = note(f"Items {start + 1:,} to {min(start + _PAGE, len(ids)):,} of {len(ids):,}.").data
        return place + item_cards(_chosen(rows, ids[start : start + _PAGE], [system, beside]), metric).data


def _offer(menu: widgets.Dropdown, options: list[str]) -> str:
    """Give a menu these options, and keep its choice if that is one of them."""
    chosen = menu.value if menu.value in options else options[0]
    menu.options = options
    menu.value = chosen
    return chosen


def item_cards(rows: pd.DataFrame, metric: str = "rougeL") -> HTML:
    """A card for each item in these rows of `cs.predictions`. Rows of one item stand side by side."""
    _check(rows, metric)
    return _examples(_cards(rows, metric), rows)


def example_folds(comparison: Comparison, count: int) -> HTML:
    """The winner's worst and best items, and those on which it differs most from the next system."""
    board, dataset, metric = comparison.board, comparison.dataset, comparison.metric
    rows = predictions_on(board, dataset, side_by_side(board, dataset))
    rows = rows.drop_duplicates(["system", "id"])  # each system's first seed
    scores = _score_grid(rows, metric.name) * (-1 if metric.lower_is_better else 1)
    first, *others = scores
    own = scores[first]
    worst = own[own < own.max()].nsmallest(count)
    picks = {f"Worst for {first}": worst, f"Best for {first}": own[own > worst.max()].nlargest(count)}
    if worst.empty:
        picks = {f"Every item scores the same for {first}": own.nsmallest(count)}
    for other in others[:1]:
        gaps = (own - scores[other]).abs()
        picks[f"Most different from {other}"] = gaps[gaps > 0].nlargest(count)
    if "faithfulness" in rows:
        shares = _score_grid(rows, "faithfulness")[first]
        picks[f"Least faithful for {first}"] = shares[shares < 100].nsmallest(count)
    cards = {name: _cards(_chosen(rows, own.index, list(scores)), metric.name) for name, own in picks.items()}
    folds = [_fold(escape(name), cards[name], is_open=not n) for n, name in enumerate(cards) if cards[name]]
    return _examples(f"<p><strong>{escape(dataset.label)}</strong></p>{''.join(folds)}", rows)


def _check(rows: pd.DataFrame, metric: str) -> None:
    if not isinstance(rows, pd.DataFrame) or not {*ITEM_COLUMNS, "prediction"} <= set(rows):
        raise CondsumError("Give a DataFrame of whole rows of cs.predictions, such as rows.head(10).")
    if metric not in (scores := rows.select_dtypes("number").columns):
        raise CondsumError(f"These predictions have no score {metric!r}. {suggest(metric, scores)}")


def _titles(rows: pd.DataFrame) -> pd.Series:
    return rows.system + (", seed " + rows.seed.astype("string")).fillna("")


def _score_grid(rows: pd.DataFrame, metric: str) -> pd.DataFrame:
    """A line for each item, and a column for each system and seed, in the order of the rows."""
    return pd.DataFrame(
        {title: own.set_index("id")[metric] for title, own in rows.groupby(_titles(rows), sort=False)}
    )


def _chosen(rows: pd.DataFrame, ids: Iterable[str], titles: Sequence[str]) -> pd.DataFrame:
    """The rows of these items and systems, in this order."""
    wanted = pd.MultiIndex.from_product([list(ids), titles], names=["id", "_title"]).to_frame(index=False)
    return wanted.merge(rows.assign(_title=_titles(rows)))


def _examples(body: str, rows: pd.DataFrame) -> HTML:
    if "unsupported" in rows:
        body += f"<p>{UNSUPPORTED_LEGEND} It checked the summaries whose heading counts them.</p>"
    return HTML(f'<div class="condsum-examples {NO_MATH}">{body}</div>')


def _cards(rows: pd.DataFrame, metric: str) -> str:
    items = rows.assign(_title=_titles(rows)).groupby(["dataset", "split", "id"], sort=False)
    return "".join(_card([row.dropna().to_dict() for _, row in own.iterrows()], metric) for _, own in items)


def marked_summary(summary: str, unsupported: Sequence[str], language: str = "en", source: str = "") -> str:
    """A summary as HTML. Unsupported sentences are underlined, and pieces of the source highlighted."""
    spans = []
    for is_unsupported, run in groupby(split_sentences(summary, language), lambda text: text in unsupported):
        span = "".join(
            f'<mark style="{_MARK}">{escape(piece)}</mark>' if is_copied else escape(piece)
            for piece, is_copied in copied_pieces(" ".join(run), source)
        )
        spans.append(_UNDERLINED.format(span) if is_unsupported else span)
    return " ".join(spans)


def aspect_badge(aspect: int) -> str:
    """The number tells aspects apart where colour cannot."""
    style = f"background:{_aspect_colour(aspect)};color:white;border-radius:8px;padding:0 5px;font-size:11px"
    return f'<b style="{style}">{aspect + 1}</b>'


def coloured_sentences(sentences: Iterable[tuple[str, Sequence[int]]]) -> str:
    """Each sentence comes with its aspects. One that has none stays plain."""
    return " ".join(_coloured_sentence(sentence, aspects) for sentence, aspects in sentences)


def _coloured_sentence(sentence: str, aspects: Sequence[int]) -> str:
    if not aspects:
        return escape(sentence)
    badges = "".join(map(aspect_badge, aspects))
    return f'<span style="background:{_aspect_colour(aspects[0])}33">{badges}&nbsp;{escape(sentence)}</span>'


def _aspect_colour(aspect: int) -> str:
    return PALETTE[aspect % len(PALETTE)]


def _fold(heading: str, body: str, is_open: bool = False) -> str:
    tag = "<details open>" if is_open else "<details>"
    return f'{tag}<summary style="cursor:pointer">{heading}</summary>{body}</details>'


def _card(rows: Sequence[Record], metric: str) -> str:
    """One item. A number ties a text to the source's sentences that support it."""
    if "documents" not in (item := rows[0]):
        raise CondsumError(f"The texts of {item['dataset']} are gone. Run notebook 01_build_data again.")
    source, references, language = source_text(item), item["references"], language_of(item)

    def marked(text: str, unsupported: Sequence[str] = ()) -> str:
        return marked_summary(text, unsupported, language, source) or "–"

    def aspect_lines(row: Record) -> list[str]:
        """Each beside the reference that it was paired with."""
        texts = [text for text, _ in align_in_order(row["prediction"], references, item.get("language", ""))]
        return [
            (label and f"<em>{escape(label)}:</em> ") + marked(text, row.get("unsupported", ()))
            for label, text in zip(aspect_labels(texts, item["sentences"], language), texts, strict=True)
        ]

    if "sentences" in item:
        sentences, above = item["sentences"], []
        marks = [[aspect] if aspect >= 0 else [] for aspect in sentence_aspects(item)]
        texts = [("Reference", [f"{aspect_badge(n)} {marked(text)}" for n, text in enumerate(references)])]
        texts += [(_title(row, metric), aspect_lines(row)) for row in rows]
    else:
        sentences, texts = document_sentences(item), []
        traced = [" ".join(references), *(row["prediction"] for row in rows[:_TRACED])]
        support = [_support(sentences, text, language) for text in traced]
        marks = [[n for n, found in enumerate(support) if place in found] for place in range(len(sentences))]
        above = [f"<div>{aspect_badge(0)} <b>Reference</b> {marked(text)}</div>" for text in references]
        for n, row in enumerate(rows, 1):
            title = f"{aspect_badge(n) if n <= _TRACED else ''} {_title(row, metric)}"
            texts.append((title, [marked(row["prediction"], row.get("unsupported", ()))]))
    lines = max(len(cells) for _, cells in texts)
    grid = "".join(
        f'<div style="{_COLUMN};grid-row:span {lines + 1}"><strong style="{_TITLE}">{title}</strong>'
        + "".join(f'<div style="{_TEXT}">{cell}</div>' for cell in cells)
        + "</div>"
        for title, cells in texts
    )
    return (
        f'<div style="{_CARD}"><code>{escape(item["id"])}</code> <strong>{escape(item["condition"])}</strong>'
        f'<div style="max-height:9em;overflow-y:auto">{"".join(above)}</div>'
        f'<div style="{_GRID};max-height:60em;overflow-y:auto">{grid}</div>'
        f"{_fold('Source', _whole_source(list(zip(sentences, marks, strict=True))))}</div>"
    )


def _title(row: Record, metric: str) -> str:
    shown = metric_named(metric)
    count = f"; {len(row['unsupported'])} unsupported" if "unsupported" in row else ""
    return escape(f"{row['_title']} ({shown.label} {number(row.get(metric), shown.digits)}{count})")


def _support(sentences: Sequence[str], summary: str, language: str) -> set[int]:
    claims = split_sentences(summary, language) if sentences else []
    return {place for places in supporting_sentences(sentences, claims) for place in places}


def _whole_source(sentences: Sequence[tuple[str, Sequence[int]]]) -> str:
    """Long stretches without a mark are folded, so that a marked sentence needs no searching."""
    pieces = []
    for is_marked, run in groupby(sentences, lambda sentence: bool(sentence[1])):
        text = coloured_sentences(own := list(run))
        if not is_marked and len(own) > 1 and len(text) > _LONGEST_UNFOLDED:
            heading = f'<summary style="cursor:pointer;opacity:.75">{len(own):,} more sentences</summary>'
            text = f'<details class="skipped">{heading}{text}</details>'
        pieces.append(text)
    return f"<div>{' '.join(pieces)}</div>"
