// The browser's half of LiveFigure, in widgets.py.

// Importing plotly.js defines `Plotly`. All the figures of a page share one import.
function importPlotly(source) {
  const url = () => URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
  return (window.condsumPlotly ??= import(url()).then(() => window.Plotly));
}

// Plotly keeps a hidden trace hidden by its uid, so a trace needs the same one however the others change.
function identify(traces, uids) {
  const counts = {};
  for (const trace of traces) {
    const name = `${trace.xaxis} ${trace.name}`;
    counts[name] = (counts[name] ?? 0) + 1;
    trace.uid = uids[`${name} ${counts[name]}`] ??= `trace${Object.keys(uids).length}`;
  }
}

export default {
  async render({ model, el }) {
    const source = (name) => model.widget_manager.get_model(model.get("sources")[name]);
    const [library, figure] = await Promise.all([source("library"), source("figure")]);
    const Plotly = await importPlotly(library.get("value"));
    const uids = {};
    const draw = () => {
      const { data, layout } = JSON.parse(figure.get("value"));
      if (!data) return;
      identify(data, uids);
      layout.uirevision ??= "unchanged"; // a redraw keeps the zoom and the legend's choices
      el.style.height = `${layout.height}px`;
      Plotly.react(el, data, layout, { displaylogo: false, showSendToCloud: false });
    };
    figure.on("change:value", draw);
    new ResizeObserver(() => el.data && el.offsetWidth && Plotly.Plots.resize(el)).observe(el);
    draw();
    return () => figure.off("change:value", draw);
  },
};
