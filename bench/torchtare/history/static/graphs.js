// Draws points with their intervals, with Plotly. No line joins them, since nothing was measured in between.
"use strict";

const COLOURS = ["#3b82d6", "#d9822b", "#a371d6", "#1fa39a", "#d6609f", "#8c959f"];
const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "triangle-down"];
const MOST_POINTS_DRAWN_LARGE = 100;

/** Plotly reads a few HTML tags in any text, and no other markup. */
function plain(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

/** `sets` maps a name to its points. The graph is drawn once it is on the page and knows its width. */
function graph(site, title, unit, sets) {
  const place = element("div", { class: "graph", role: "group", "aria-label": `Graph: ${title}` });
  place.draw = async () => {
    await Plotly.newPlot(place, ...plotted(site, title, unit, sets, place.clientWidth), {
      responsive: true,
      displayModeBar: false,
    });
    place.on("plotly_click", ({ points }) => { location.hash = address({ view: "commit", commit: points[0].x }); });
  };
  return place;
}

function plotted(site, title, unit, sets, width) {
  const all = [...sets.values()].flat();
  const [size, suffix] = scaleFor(all.reduce((most, point) => Math.max(most, point.estimate || 0), 0), unit);
  const scaled = (value) => (unit === "ratio" ? (value - 1) * 100 : value / size);
  const x = (commit) => commit.hash.slice(0, 12);
  const about = ({ commit }) => plain(`${shortName(site, commit)} ${commit.subject.slice(0, 60)}`);
  const isCrowded = all.length > MOST_POINTS_DRAWN_LARGE;
  const traces = [...sets].map(([name, own], index) => {
    const points = own.filter((point) => !point.failed);
    const color = COLOURS[index % COLOURS.length];
    const symbol = SYMBOLS[index % SYMBOLS.length];
    return {
      name: plain(name),
      mode: "markers",
      x: points.map((point) => x(point.commit)),
      y: points.map((point) => scaled(point.estimate)),
      error_y: {
        array: points.map((point) => scaled(point.high) - scaled(point.estimate)),
        arrayminus: points.map((point) => scaled(point.estimate) - scaled(point.low)),
        color,
        thickness: isCrowded ? 0.5 : 1.5,
        width: isCrowded ? 0 : 3,
      },
      marker: { color, size: isCrowded ? 4 : 8, symbol: points.map((point) => symbol + (point.carried ? "-open" : "")) },
      hovertext: points.map((point) => `${about(point)}<br>${figure(point, unit).textContent}${point.carried ? `<br>${CARRIED}` : ""}`),
      hoverinfo: "text",
    };
  });
  const colour = (name) => getComputedStyle(document.body).getPropertyValue(name);
  const failures = all.filter((point) => point.failed);
  if (failures.length) {
    traces.push({
      name: "failed",
      mode: "markers",
      yaxis: "y2",
      x: failures.map((point) => x(point.commit)),
      y: failures.map(() => 0.03),
      marker: { color: colour("--faint"), symbol: "x", size: 9 },
      hovertext: failures.map((point) => `${about(point)}<br>failed`),
      hoverinfo: "text",
    });
  }
  const places = all.map((point) => point.commit.at).sort((one, other) => one - other);
  const commits = site.commits.slice(places[0], places.at(-1) + 1);
  const stride = Math.ceil(commits.length / Math.max(2, Math.floor(width / 110)));
  const ticks = commits.filter((_, at) => (commits.length - 1 - at) % stride === 0);
  const axis = { automargin: true, gridcolor: colour("--rule"), zerolinecolor: colour("--faint") };
  const layout = {
    margin: { t: 10, r: 30, b: 10, l: 10 },
    font: { color: colour("--text"), family: "system-ui, sans-serif" },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // A finger has to scroll the page.
    showlegend: traces.length > 1,
    legend: { orientation: "h", y: 1.02, yanchor: "bottom" },
    xaxis: {
      ...axis,
      type: "category",
      categoryorder: "array",
      categoryarray: commits.map(x),
      range: [-0.5, commits.length - 0.5],
      tickvals: ticks.map(x),
      ticktext: ticks.map((commit) => plain(shortName(site, commit))),
      ticks: "outside",
      showgrid: false,
    },
    // From zero, so that a small scatter does not fill the graph and look like a change.
    yaxis: {
      ...axis,
      title: { text: plain(title), standoff: 10 },
      rangemode: "tozero",
      tickformat: unit === "ratio" ? "+,.4~r" : ",.4~r",
      ticksuffix: unit === "ratio" ? "%" : ` ${suffix}`,
      labelalias: { "+0%": "0%" },
    },
    yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
  };
  return [traces, layout];
}
