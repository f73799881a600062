// Draws each figure from the JSON beside it. One inside a closed fold has no width yet, and waits.
async function drawVisibleFigures() {
  for (const figure of document.querySelectorAll(".figure:not([data-drawn])")) {
    if (figure.dataset.drawn || figure.closest("details:not([open])")) continue;
    figure.dataset.drawn = "started";
    const config = { responsive: true, displaylogo: false, showSendToCloud: false };
    try {
      await Plotly.newPlot(figure, { ...JSON.parse(figure.nextElementSibling.textContent), config });
      figure.dataset.drawn = "yes";
    } catch (error) {
      figure.textContent = `This figure could not be drawn: ${error}`;
      figure.dataset.drawn = "failed";
    }
  }
}

document.addEventListener("toggle", drawVisibleFigures, true);
drawVisibleFigures();
