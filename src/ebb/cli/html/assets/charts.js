// Draws the three charts from the section's data, again whenever a policy is ticked.
(() => {
  const section = document.getElementById("charts");
  const data = JSON.parse(section.dataset.charts);
  const boxes = [...section.querySelectorAll("input")];
  const end = data.hours.at(-1);
  const font = { family: "system-ui, sans-serif", size: 12, color: "#5f6b77" };
  const grid = { gridcolor: "#eceff2", zeroline: false, automargin: true };

  const bound = {
    name: "lower bound",
    x: data.hours,
    y: data.bound,
    mode: "lines",
    fill: "tozeroy",
    fillcolor: "rgba(200, 209, 218, 0.5)",
    line: { width: 0, color: "#c8d1da" },
  };
  const warmUp = {
    type: "line",
    x0: data.warmUp,
    x1: data.warmUp,
    yref: "paper",
    y0: 0,
    y1: 1,
    line: { width: 1, dash: "dot", color: font.color },
  };
  const measured = {
    text: "measured from here",
    x: data.warmUp,
    xanchor: "left",
    yref: "paper",
    y: 0,
    showarrow: false,
  };

  function trace(name, series) {
    const policy = data.policies[name];
    const line = { color: policy.colour, width: policy.isBold ? 2.2 : 1.2 };
    return { name, x: data.hours, y: policy[series], mode: "lines", line };
  }

  function draw(series, format, others = []) {
    const traces = boxes.filter((box) => box.checked).map((box) => trace(box.value, series));
    const dtick = [0.25, 1, 2, 6, 12, 24, 48, 168, 336].find((it) => end / it <= 8);
    const layout = {
      font,
      showlegend: false,
      hovermode: "x unified",
      margin: { t: 8, r: 20, b: 28, l: 40 },
      xaxis: { ...grid, range: [0, end], dtick, ticksuffix: " h", hoverformat: ".1f" },
      yaxis: { ...grid, rangemode: "nonnegative", autorangeoptions: { include: 0 }, ...format },
      shapes: data.warmUp ? [warmUp] : [],
      annotations: data.warmUp && series === "nodes" ? [measured] : [],
    };
    const options = { responsive: true, displayModeBar: false };
    Plotly.react(`chart-${series}`, [...others, ...traces], layout, options);
  }

  function drawAll() {
    draw("nodes", { hoverformat: ".1f" }, [bound]);
    draw("skew", { tickformat: ".0%", hoverformat: ".1%" });
    draw("gap", { hoverformat: ".1f" });
  }

  section.addEventListener("change", drawAll);
  drawAll();
})();
