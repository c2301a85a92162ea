// Loads the files that pages.py writes, and gives their flat lists of numbers names.
"use strict";

const BUILT = document.querySelector("meta[name=built]").content;
const delivered = new Map();
const scripts = new Map();

/** Each data file calls this. */
function received(name, content) {
  delivered.set(name, content);
}

function loadScript(path) {
  if (!scripts.has(path)) {
    const script = Object.assign(document.createElement("script"), { src: `history/${path}.js?${BUILT}` });
    scripts.set(path, new Promise((resolve, reject) => {
      script.onload = resolve;
      script.onerror = () => {
        scripts.delete(path);
        reject(new Error(`history/${path}.js could not be loaded`));
      };
    }));
    document.head.append(script);
  }
  return scripts.get(path);
}

async function loadData(name) {
  await loadScript(`data/${name}`);
  const { built, content } = delivered.get(name);
  // The files refer to each other by position, so those of two builds would put figures under the wrong names.
  if (built !== BUILT) throw new Error("the site has been published again since it was opened; reload it");
  return content;
}

function records(numbers, width) {
  return Array.from({ length: numbers.length / width }, (_, at) => numbers.slice(at * width, (at + 1) * width));
}

function groupedBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

/** A row has a benchmark for each quantity, and a benchmark has a line for each series and version. */
class Site {
  constructor(index) {
    Object.assign(this, index);
    this.commits = index.commits.map(([hash, number, date, subject, tags, aside], at) => (
      { at, hash, number, date, subject, tags, aside }
    ));
    this.rows = index.rows.map((id, at) => ({ at, id, benchmarks: [] }));
    this.benchmarks = index.benchmarks.map(([row, quantity, unit, threshold], at) => (
      { at, row: this.rows[row], quantity, unit, threshold, lines: [] }
    ));
    this.reasons = new Map(index.failures.map(([line, commit, reason]) => [`${line} ${commit}`, reason]));
    this.lines = index.lines.map(([benchmark, series, measured, noise, last], at) => {
      const line = { at, benchmark: this.benchmarks[benchmark], series: index.series[series], measured, noise };
      return Object.assign(line, { last: this.point(line, last) });
    });
    for (const benchmark of this.benchmarks) benchmark.row.benchmarks.push(benchmark);
    for (const line of this.lines) line.benchmark.lines.push(line);
    this.findings = index.findings.map(({ benchmark, series, old, change, ...rest }) => ({
      ...rest,
      benchmark: this.benchmarks[benchmark],
      series: index.series[series],
      from: this.commits[old],
      to: this.commits[rest.new],
      change: change && { estimate: change[0], low: change[1], high: change[2] },
    }));
    this.failures = index.failures.map(([line, commit]) => this.point(this.lines[line], [commit, NaN]))
      .sort((one, other) => other.commit.at - one.commit.at);
    this.machines = [...new Set(index.series.map((series) => series.machine))].sort();
  }

  point(line, [commit, estimate, low, high, mark]) {
    const marks = { odd: mark === 1, carried: mark === 2, failed: isNaN(estimate) };
    const reason = marks.failed && this.reasons.get(`${line.at} ${commit}`);
    return { line, commit: this.commits[commit], estimate, low, high, reason, ...marks };
  }

  /** Returns the commit with that tag, or the only one whose hash starts so. */
  commit(name) {
    const tagged = this.commits.find((commit) => commit.tags.includes(name));
    const matching = name ? this.commits.filter((commit) => commit.hash.startsWith(name)) : [];
    return tagged ?? (matching.length === 1 ? matching[0] : undefined);
  }

  async pointsOf(row) {
    const tables = Object.entries(await loadData(`row-${row.at}`));
    return tables.flatMap(([line, numbers]) => records(numbers, 5).map((each) => this.point(this.lines[line], each)));
  }

  async pointsAt(commit) {
    const numbers = await loadData(`commits-${Math.floor(commit.at / this.commitsInAFile)}`);
    const own = records(numbers, 6).filter(([, at]) => at === commit.at);
    return own.map(([line, ...rest]) => this.point(this.lines[line], rest));
  }

  /** Returns a function that gives the changes which gates measured in a benchmark, on one machine or on all. */
  async links(machine) {
    const tables = await loadData("links");
    return (benchmark) => records(tables[benchmark.at] ?? [], 6)
      .map(([gate, estimate, low, high, threshold, verdict]) => {
        const [base, head, series] = this.gates[gate];
        return { base, head, series: this.series[series], estimate, low, high, threshold, verdict: this.verdicts[verdict] };
      })
      .filter((link) => isOn(machine, link));
  }
}

function isOn(machine, { series }) {
  return !machine || series.machine === machine;
}
