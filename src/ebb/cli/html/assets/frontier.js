// Plots each setting's cost against its evictions, with a line through those that are not beaten.
(() => {
  const { dataset } = document.getElementById("frontier");
  const points = JSON.parse(dataset.points);
  const font = { family: "system-ui, sans-serif", size: 12, color: "#5f6b77" };
  const grid = { gridcolor: "#eceff2", zeroline: false, automargin: true };
  // Evictions run from none to thousands.
  const x = (evictions) => Math.log10(1 + evictions);
  const ticks = [0, 3, 10, 30, 100, 300, 1000, 3000, 10000, 30000, 100000];

  function series(name, some, style) {
    return {
      name,
      x: some.map((point) => x(point.evictions)),
      y: some.map((point) => point.cost),
      hovertext: some.map((point) => point.label),
      hoverinfo: "text",
      mode: "markers",
      ...style,
    };
  }

  const traces = [
    series("frontier", points.filter((point) => !point.isBeaten), {
      mode: "lines",
      hoverinfo: "skip",
      line: { color: "#c8d1da", width: 2 },
    }),
    series("stock", points.filter((point) => !point.isEbb), { marker: { color: "#1f2933", size: 10 } }),
    series("with ebb", points.filter((point) => point.isEbb), {
      marker: { color: "#0b62c4", size: 11, symbol: "diamond" },
    }),
    series("recommended", points.filter((point) => point.isChosen), {
      marker: { color: "#1b7f4d", size: 22, symbol: "circle-open", line: { width: 2 } },
    }),
  ];
  // Points often lie close together, so each label gets a row with no point in it, and a line to its own.
  const HEIGHT = 420;
  const ROW = 17;
  const plotted = HEIGHT - 90;
  const costs = points.map((point) => point.cost);
  const margin = 0.08 * (Math.max(...costs) - Math.min(...costs)) || 1;
  const range = [Math.min(...costs) - margin, Math.max(...costs) + margin];
  const rowHeight = (ROW * (range[1] - range[0])) / plotted;
  const xs = points.map((point) => x(point.evictions));
  const middle = (Math.min(...xs) + Math.max(...xs)) / 2;
  let lastRow = -Infinity;
  const annotations = points.map((point) => {
    lastRow = Math.max(point.cost, lastRow) + rowHeight;
    while (costs.some((cost) => Math.abs(cost - lastRow) < 0.8 * rowHeight)) lastRow += rowHeight / 4;
    const isLeft = x(point.evictions) <= middle;
    return {
      x: x(point.evictions),
      y: point.cost,
      text: point.name,
      xanchor: isLeft ? "left" : "right",
      ax: isLeft ? 24 : -24,
      ay: lastRow,
      ayref: "y",
      arrowhead: 0,
      arrowwidth: 1,
      arrowcolor: "#c8d1da",
      standoff: 6,
      font: { ...font, size: 11 },
    };
  });
  const extraRows = Math.max(0, (lastRow - range[1]) / rowHeight + 1);
  range[1] += extraRows * rowHeight;
  const layout = {
    font,
    annotations,
    height: HEIGHT + extraRows * ROW,
    legend: { orientation: "h", y: 1.12 },
    margin: { t: 8, r: 20, b: 40, l: 50 },
    xaxis: { ...grid, title: { text: "Evictions" }, tickvals: ticks.map(x), ticktext: ticks.map(String) },
    yaxis: { ...grid, range, title: { text: dataset.cost } },
  };
  Plotly.newPlot("chart-frontier", traces, layout, { responsive: true, displayModeBar: false });
})();
