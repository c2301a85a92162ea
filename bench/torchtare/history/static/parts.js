// The pieces that the views are made of. Users' text only ever becomes a text node.
"use strict";

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) made.setAttribute(name, value);
  }
  made.append(...children.flat(Infinity).filter(Boolean));
  return made;
}

/** The address of a view. It keeps the chosen machine. */
function address(parameters) {
  const all = Object.entries({ machine: currentAddress().machine, ...parameters });
  return `#${new URLSearchParams(all.filter(([, value]) => value))}`;
}

function currentAddress() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

/** Notes a choice in the address, and leaves the page as it is. */
function remember(parameters) {
  history.replaceState(history.state, "", address({ ...currentAddress(), ...parameters }));
}

function link(parameters, ...children) {
  return element("a", { href: address(parameters) }, children);
}

function rowLink(row, more = {}) {
  return link({ view: "row", row: row.id, ...more }, row.id.split(/(?<=\/)/).map((part) => [part, element("wbr", {})]));
}

function comparison(from, to) {
  return { view: "compare", from: from.hash.slice(0, 12), to: to.hash.slice(0, 12) };
}

function shortName(site, commit) {
  return commit.tags[0] ?? commit.hash.slice(0, site.hashLength);
}

function commitLink(site, commit) {
  const name = element("code", { title: commit.subject }, shortName(site, commit));
  return link({ view: "commit", commit: commit.hash.slice(0, 12) }, name);
}

function commitWithSubject(site, commit) {
  return [commitLink(site, commit), ` “${commit.subject}”`];
}

function plural(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

function percent(ratio) {
  const change = (ratio - 1) * 100;
  const digits = Math.abs(change) >= 9.95 ? 0 : 1;
  const options = { minimumFractionDigits: digits, maximumFractionDigits: digits, signDisplay: "exceptZero" };
  return `${change.toLocaleString("en", options)}%`;
}

const SCALES = {
  seconds: [[1, "s"], [1e-3, "ms"], [1e-6, "µs"], [1e-9, "ns"]],
  bytes: [[1e9, "GB"], [1e6, "MB"], [1e3, "kB"], [1, "B"]],
};

function scaleFor(value, unit) {
  const scales = SCALES[unit] ?? [[1, ""]];
  return scales.find(([size]) => value >= size) ?? scales.at(-1);
}

function amount(value, unit) {
  if (unit === "ratio") return percent(value);
  const [size, name] = scaleFor(value, unit);
  const digits = name ? { minimumSignificantDigits: 3, maximumSignificantDigits: 3 } : { maximumFractionDigits: 1 };
  return `${(value / size).toLocaleString("en", digits)} ${name}`.trim();
}

/** An estimate with its interval. Only a verdict gives it a colour. */
function figure({ estimate, low, high }, unit, verdict) {
  const interval = low === high ? "" : `(${amount(low, unit)} to ${amount(high, unit)})`;
  return element("span", { class: "figure" },
    element("span", { class: verdict }, amount(estimate, unit)), " ", element("small", {}, interval));
}

const FAILURES_SHOWN = 3;
const CARRIED = "carried forward, not measured";

function pointFigure(point) {
  if (!point) return "not measured";
  if (point.failed) return element("span", {}, "failed", point.reason && [": ", element("code", { class: "long" }, point.reason)]);
  const shown = figure(point, point.line.benchmark.unit);
  return point.carried ? element("span", {}, shown, " ", element("small", {}, CARRIED)) : shown;
}

const QUANTITIES = {
  overhead: "overhead",
  instruction_overhead: "overhead in instructions",
  total_overhead: "overhead with the work at exit",
  host_overhead: "overhead on the host",
  time: "time per step",
  instructions: "instructions per step",
  device: "time on the device",
  p99: "99th percentile of the steps",
  peak_memory: "peak memory",
  peak_gpu_memory: "peak GPU memory",
  start_up: "start-up",
  start_up_with_torch: "start-up with torch",
  residue: "slowdown left after the feature is turned off",
  path: "graph breaks and recompiles",
};

function quantityName({ quantity }) {
  return QUANTITIES[quantity] ?? quantity;
}

function capitalized(text) {
  return text[0].toUpperCase() + text.slice(1);
}

/** Names a series by its machine, and by whatever else tells it from that machine's other series. */
function seriesName(series, among, ignored = []) {
  const others = among.filter((other) => other.machine === series.machine);
  const differing = Object.keys(series).filter((key) => others.some((other) => other[key] !== series[key]));
  return [series.machine, ...differing.filter((key) => !ignored.includes(key)).map((key) => `${key} ${series[key]}`)].join(", ");
}

/** `columns` maps each title to a function of an item. A column with nothing in it is left out. */
function table(items, columns) {
  const cells = items.map((item) => Object.values(columns).map((cell) => cell(item)));
  const shown = Object.keys(columns).map((title, at) => [title, at]).filter(([, at]) => cells.some((line) => line[at]));
  const lines = cells.map((line) => element("tr", {}, shown.map(([title, at]) => element("td", { "data-title": title }, line[at]))));
  return element("table", {},
    element("thead", {}, element("tr", {}, shown.map(([title]) => element("th", { scope: "col" }, title)))),
    element("tbody", {}, lines));
}

/** The content is made only once it is opened, since it can have thousands of lines. */
function folded(title, content) {
  const details = element("details", {}, element("summary", {}, title));
  details.addEventListener("toggle", () => details.append(content()), { once: true });
  return details;
}

function aside(...children) {
  return element("p", { class: "aside" }, children);
}

/** `options` are pairs of a value and its text. */
function choice(title, name, options, chosen) {
  const listed = options.map(([value, text]) => element("option", { value, selected: value === chosen }, text));
  return element("label", {}, title, element("select", { name }, listed));
}

function commitChoice(site, title, name, commits, chosen) {
  const options = commits.map((each) => [each.hash.slice(0, 12), `${shortName(site, each)} ${each.subject.slice(0, 80)}`]);
  return choice(title, name, options.reverse(), chosen?.hash.slice(0, 12));
}

function machineChoice(site, machine) {
  const options = [["", "All"], ...site.machines.map((name) => [name, name])];
  return site.machines.length > 1 && choice("Machine", "machine", options, machine);
}

/** Its fields become part of the address. Nothing happens until it is sent, so the arrow keys can browse a list. */
function form(button, ...fields) {
  const made = element("form", {}, fields, element("button", {}, button));
  made.addEventListener("submit", (event) => {
    event.preventDefault();
    location.hash = address({ ...currentAddress(), ...Object.fromEntries(new FormData(made)) });
  });
  return made;
}

function howMeasured({ gates, unreached = 0, paired, confirmed, isOdd }) {
  if (gates && gates === unreached) return "no timing, since nothing that it runs has changed";
  if (gates - unreached > 1) return `a chain of ${plural(gates - unreached, "gate")}`;
  if (gates || paired) return "a gate";
  if (isOdd) return "separate runs, one of which stands apart from its neighbours";
  return confirmed === false ? "separate runs, and no later run has confirmed it" : "separate runs";
}

function findingFigure({ change, verdict, confirmed }) {
  const colour = confirmed ? verdict : "unsure";
  return change ? figure(change, "ratio", colour) : element("span", { class: colour }, "up from zero");
}

function placeOf(site, { from, to }) {
  const apart = to.number - from.number;
  return [apart === 1 ? "at " : `in the ${plural(apart, "commit")} up to `, commitWithSubject(site, to)];
}

function findingsTable(site, findings) {
  return table(findings, {
    "Row": ({ benchmark }) => [rowLink(benchmark.row), " ", element("small", {}, quantityName(benchmark))],
    "Change": (found) => [findingFigure(found), ` ${found.confirmed ? "" : "maybe "}${found.verdict}`],
    "Where": (found) => placeOf(site, found),
    "Measured by": (found) => link(comparison(found.from, found.to), howMeasured(found)),
    "Machine": ({ series }) => site.machines.length > 1 && series.machine,
    "Cause": ({ culprit, command }) => (
      (culprit || command) && [command && "To find it, run ", element("code", { class: "long" }, culprit ?? command)]
    ),
  });
}

/** A line for each commit and reason, with the latest first. */
function failuresSection(site, failures) {
  const alike = groupedBy(failures, ({ commit, line, reason }) => `${commit.at} ${line.series.machine} ${reason}`);
  const lines = [...alike.values()];
  const content = (shown) => table(shown, {
    "Commit": ([{ commit }]) => commitWithSubject(site, commit),
    "Row": ([{ line }, ...others]) => [rowLink(line.benchmark.row), others.length > 0 && ` and ${others.length} more`],
    "Reason": ([{ reason }]) => (reason ? element("code", { class: "long" }, reason) : "not stored"),
    "Machine": ([{ line }]) => site.machines.length > 1 && line.series.machine,
  });
  const earlier = lines.slice(FAILURES_SHOWN);
  return lines.length > 0 && element("section", { id: "failures" },
    element("h2", {}, "Runs that failed"),
    content(lines.slice(0, FAILURES_SHOWN)),
    earlier.length > 0 && folded(plural(earlier.length, "earlier one"), () => content(earlier)));
}

/** What a view throws when its address names something that the history lacks. */
class NotFound extends Error {}

function namedCommit(site, name) {
  const commit = site.commit(name);
  if (!commit) throw new NotFound(`This history has no measured commit “${name}”.`);
  return commit;
}

function thresholdText(threshold) {
  return `${Number((threshold * 100).toPrecision(6))}%`;
}
