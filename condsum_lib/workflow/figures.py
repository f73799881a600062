"""The figures of executed notebooks, as PDF and SVG files for a paper."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from condsum_lib.errors import CondsumError
from condsum_lib.support.files import replacing, require_replaceable
from condsum_lib.workflow.notebooks import read_notebook
from condsum_lib.workflow.report.blocks import PLOTLY
from condsum_lib.workflow.report.narrow import Spec, narrow_layout

_PIXELS_PER_INCH = 96
_WIDE_FROM = 6  # inches; at this width, panels have room to stand side by side


def export_figures(notebooks: Sequence[Path], folder: Path, inches: float) -> list[Path]:
    """Write every figure in both formats, named after its notebook and its title."""
    figures: dict[str, Spec] = {}
    for path in notebooks:
        outputs = [output for cell in read_notebook(path).cells for output in cell.get("outputs", [])]
        for figure in (output.data[PLOTLY] for output in outputs if PLOTLY in output.get("data", {})):
            name = _unused_name(path, figure, figures)
            figures[name] = _for_paper(figure, inches)
    if not figures:
        raise CondsumError("There are no figures there. Give an output folder, or an executed notebook.")
    files = {folder / f"{name}.{form}": figure for name, figure in figures.items() for form in ("pdf", "svg")}
    for file in files:
        require_replaceable(file)
    with TemporaryDirectory() as drawn:
        _draw({Path(drawn, file.name): figure for file, figure in files.items()})
        for file in files:
            with replacing(file) as draft:
                shutil.copyfile(Path(drawn, file.name), draft)
    return list(files)


def _unused_name(notebook: Path, figure: Spec, taken: dict[str, Spec]) -> str:
    """A name that LaTeX's \\includegraphics takes as it is."""
    title = figure.get("layout", {}).get("title", {}).get("text", "")
    stem = "-".join(re.findall(r"\w+", f"{notebook.stem} {title[:60].lower()}", re.ASCII))
    name, number = stem, 1
    while name in taken:
        number += 1
        name = f"{stem}-{number}"
    return name


def _for_paper(figure: Spec, inches: float) -> Spec:
    """The figure at this width. A slider is removed, and its current setting goes into the title."""
    layout, width = figure.setdefault("layout", {}), round(inches * _PIXELS_PER_INCH)
    for slider in layout.pop("sliders", []):
        prefix = slider.get("currentvalue", {}).get("prefix", "")
        step = slider["steps"][slider.get("active", 0)]
        title = layout.setdefault("title", {})
        title["text"] = f"{title.get('text', '')} ({prefix}{step.get('label', '')})"
    if inches < _WIDE_FROM:
        layout = narrow_layout(figure, width)
    return {"data": figure.get("data", []), "layout": {"height": 450, **layout, "width": width}}


def _draw(figures: dict[Path, Spec]) -> None:
    try:
        import kaleido
        from kaleido.errors import ChromeNotFoundError
    except ImportError:
        raise CondsumError("Exporting figures needs kaleido: pip install 'condsum[figures]'.") from None
    jobs = [{"fig": figure, "path": path} for path, figure in figures.items()]
    try:
        # Left to itself, kaleido would download MathJax, which no figure needs.
        kaleido.write_fig_from_object_sync(jobs, kopts={"mathjax": False}, cancel_on_error=True)
    except ChromeNotFoundError:
        raise CondsumError(
            "Exporting figures needs Chrome or Chromium. Install either, or run `kaleido_get_chrome`."
        ) from None
