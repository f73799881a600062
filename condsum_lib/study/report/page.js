const WIDE_FROM = 700; // pixels; below this, a figure takes its narrow layout
const PAGE_WIDTH = 700; // of the text on A4, with page.css's margins
const PRINTED_FIGURE_WIDTH = 920; // page.css shrinks it to the page
let openedForPrint = null; // while the page is being printed, the folds to close afterwards

// Draws each figure from the JSON beside it. One inside a closed fold has no width yet, and waits.
async function drawVisibleFigures() {
  for (const figure of document.querySelectorAll(".figure")) {
    const form = openedForPrint ? "printed" : figure.clientWidth < WIDE_FROM ? "narrow" : "wide";
    if (figure.dataset.form === form || figure.closest("details:not([open])")) continue;
    figure.dataset.form = form;
    try {
      await Plotly.newPlot(figure, inForm(JSON.parse(figure.nextElementSibling.textContent), form));
      figure.dataset.drawn = "yes";
    } catch (error) {
      figure.textContent = `This figure could not be drawn: ${error}`;
      figure.dataset.drawn = "failed";
    }
  }
}

function inForm({ data, layout, frames = [], narrow }, form) {
  const config = { responsive: true, displaylogo: false, showSendToCloud: false };
  if (form === "printed") layout.width = PRINTED_FIGURE_WIDTH;
  if (form === "narrow") {
    layout = narrow.layout;
    frames.forEach((frame, place) => (frame.layout = narrow.frames[place]));
  }
  if (form !== "wide") config.displayModeBar = false;
  // A swipe must scroll the page, not zoom the plot.
  if (form === "narrow" || matchMedia("(any-pointer: coarse)").matches) layout.dragmode = false;
  return { data, layout, frames, config };
}

// Paper neither unfolds nor scrolls, so open the folds, but for code and skipped text, and shrink each table to fit.
addEventListener("beforeprint", () => {
  openedForPrint ??= document.querySelectorAll("details:not([open], .code, .skipped)");
  openedForPrint.forEach((fold) => (fold.open = true));
  for (const table of document.querySelectorAll("table")) {
    table.classList.add("narrowest");
    table.style.setProperty("--shrink", Math.min(1, (0.97 * PAGE_WIDTH) / table.offsetWidth));
    table.classList.remove("narrowest");
  }
  drawVisibleFigures();
});

addEventListener("afterprint", () => {
  openedForPrint?.forEach((fold) => (fold.open = false));
  openedForPrint = null;
  drawVisibleFigures();
});

addEventListener("resize", drawVisibleFigures);
document.addEventListener("toggle", drawVisibleFigures, true);
drawVisibleFigures();
