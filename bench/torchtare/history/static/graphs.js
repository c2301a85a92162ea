// Draws points with their intervals, with Plotly. No line joins them, since nothing was measured in between.
"use strict";

const COLOURS = ["#3b82d6", "#d9822b", "#a371d6", "#1fa39a", "#d6609f", "#8c959f"];
const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "triangle-down"];
const MOST_POINTS_DRAWN_LARGE = 100;
const ROOM_FOR_THE_AXIS = 120, ROOM_FOR_A_LABEL = 100, LONGEST_LABEL = 12;

/** Plotly reads a few HTML tags in any text, and no other markup. */
function plain(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

/**
 * `sets` maps a name to its points. The graph is drawn once it is on the page and knows its width.
 *
 * The address holds its zoom and its chosen point, under keys that start with `key`.
 */
function graph(site, key, title, unit, sets, failures) {
  const place = element("div", { class: "graph", role: "group", "aria-label": `Graph: ${title}` });
  const chosen = element("p", { class: "chosen", role: "status" });
  const all = [...sets.values(), failures].flat();
  const redraw = () => {
    const zoom = readZoom(site, currentAddress()[`${key}-zoom`]);
    return Plotly.react(place, ...plotted(site, unit, sets, failures, place.clientWidth, zoom), { displayModeBar: false, doubleClick: false, showTips: false });
  };
  const showChoice = () => {
    const commit = site.commit(currentAddress()[`${key}-point`]);
    const own = all.filter((point) => point.commit === commit).map((point) => (point.line ? pointFigure(point) : figure(point, unit)));
    chosen.replaceChildren(element("span", {}, own.length
      ? [commitWithSubject(site, commit), own.map((each, at) => [at ? "; " : ": ", each])]
      : element("small", {}, "Choose a point to see its commit. Drag to zoom, and double-click to zoom out.")));
  };
  const zoomTo = (text) => {
    remember({ [`${key}-zoom`]: text });
    redraw();
  };
  place.draw = async () => {
    await redraw();
    place.on("plotly_click", ({ points }) => {
      remember({ [`${key}-point`]: site.commits[points[0].x].hash.slice(0, 12) });
      showChoice();
    });
    place.on("plotly_relayout", (changes) => {
      if (Object.keys(changes).some((each) => each.includes(".range["))) zoomTo(zoomText(site, place.layout));
    });
    place.on("plotly_doubleclick", () => zoomTo(""));
    new ResizeObserver(() => place.isConnected && place.clientWidth !== place.layout.width && redraw()).observe(place);
  };
  showChoice();
  return [place, chosen];
}

/** The first and the last commit go by their hashes, so that a link shows the same view after later builds. */
function zoomText(site, { xaxis, yaxis }) {
  const first = Math.max(0, Math.min(Math.ceil(xaxis.range[0]), site.commits.length - 1));
  const last = Math.max(first, Math.min(Math.floor(xaxis.range[1]), site.commits.length - 1));
  const hashes = [first, last].map((at) => site.commits[at].hash.slice(0, 12));
  return [...hashes, ...yaxis.range.map((value) => value.toPrecision(5))].join("_");
}

function readZoom(site, text = "") {
  const [first, last, ...heights] = text.split("_");
  const zoom = { x: [first, last].map((name) => site.commit(name)?.at), y: heights.map(Number) };
  return zoom.y.length === 2 && [...zoom.x, ...zoom.y].every(Number.isFinite) ? zoom : null;
}

function plotted(site, unit, sets, failures, width, zoom) {
  const all = [...sets.values(), failures].flat();
  const [size, suffix] = scaleFor(all.reduce((most, point) => Math.max(most, point.estimate || 0), 0), unit);
  const scaled = (value) => (unit === "ratio" ? (value - 1) * 100 : value / size);
  const x = (commit) => commit.at;
  const about = ({ commit }) => plain(`${shortName(site, commit)} ${commit.subject.slice(0, 60)}`);
  const isCrowded = all.length > MOST_POINTS_DRAWN_LARGE;
  const traces = [...sets].map(([name, points], index) => {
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
  if (failures.length) {
    traces.push({
      name: "failed",
      mode: "markers",
      yaxis: "y2",
      x: failures.map((point) => x(point.commit)),
      y: failures.map(() => 0.03),
      marker: { color: colour("--slower"), symbol: "x", size: 9 },
      hovertext: failures.map((point) => `${about(point)}<br>${plain(pointFigure(point).textContent.slice(0, 80))}`),
      hoverinfo: "text",
    });
  }
  const places = all.map((point) => point.commit.at).sort((one, other) => one - other);
  const [first, last] = zoom?.x ?? [places[0], places.at(-1)];
  const commits = site.commits.slice(first, last + 1);
  const stride = Math.ceil(commits.length / Math.max(1, Math.floor((width - ROOM_FOR_THE_AXIS) / ROOM_FOR_A_LABEL)));
  const ticks = commits.filter((_, at) => (commits.length - 1 - at) % stride === 0);
  const axis = { automargin: true, gridcolor: colour("--rule"), zerolinecolor: colour("--faint") };
  const layout = {
    width,
    margin: { t: 10, r: 30, b: 10, l: 10 },
    font: { color: colour("--text"), family: "system-ui, sans-serif" },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // A finger has to scroll the page.
    showlegend: traces.length > 1,
    legend: { orientation: "h", y: 1.02, yanchor: "bottom" },
    xaxis: {
      ...axis,
      range: [first - 0.5, last + 0.5],
      zeroline: false,
      tickangle: 0,
      tickvals: ticks.map(x),
      ticktext: ticks.map((commit) => plain(shortName(site, commit).slice(-LONGEST_LABEL))),
      ticks: "outside",
      showgrid: false,
    },
    // From zero, so that a small scatter does not fill the graph and look like a change.
    yaxis: {
      ...axis,
      rangemode: "tozero",
      ...(zoom ? { range: zoom.y } : { autorange: true }),
      tickformat: unit === "ratio" ? "+,.4~r" : ",.4~r",
      ticksuffix: unit === "ratio" ? "%" : ` ${suffix}`,
      labelalias: { "+0%": "0%" },
    },
    yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
  };
  return [traces, layout];
}
