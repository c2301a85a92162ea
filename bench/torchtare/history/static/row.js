// The page of one row: a graph for each of its quantities, and the total of its gates.
"use strict";

async function rowPage(site, { row: id, machine, since }) {
  const row = site.rows.find((each) => each.id === id);
  if (!row) throw new NotFound(`This history has no row “${id}”.`);
  const [points, linksOf] = await Promise.all([site.pointsOf(row), site.links(machine), loadScript("plotly")]);
  const byBenchmark = groupedBy(points.filter((point) => isOn(machine, point.line)), (point) => point.line.benchmark);
  const rank = (benchmark) => Object.keys(QUANTITIES).indexOf(benchmark.quantity) >>> 0; // An unknown one comes last.
  const benchmarks = [...byBenchmark.keys()].sort((one, other) => rank(one) - rank(other));
  const findings = site.findings.filter((found) => found.benchmark.row === row && isOn(machine, found));
  const failures = site.failures.filter(({ line }) => line.benchmark.row === row && isOn(machine, line));
  const sections = benchmarks.map((benchmark) => quantitySection(site, benchmark, byBenchmark.get(benchmark), failures));
  const gated = row.benchmarks.filter(isTheStep).map(linksOf).find((links) => links.length);
  sections.splice(benchmarks.filter(isTheOverhead).length, 0, gated && creepSection(site, gated, since));
  return [row.id, [
    element("h1", {}, row.id),
    site.machines.length > 1 && form("Show", machineChoice(site, machine)),
    findings.length > 0 && findingsTable(site, findings),
    failuresSection(site, failures),
    !benchmarks.length && element("p", {}, "This row was not measured here."),
    sections,
  ]];
}

function quantitySection(site, benchmark, points, failures) {
  const title = capitalized(quantityName(benchmark));
  // One runner label gets several models of CPU. A ratio holds across them, and a time does not.
  const ignored = benchmark.unit === "ratio" ? ["cpu"] : [];
  const nameOf = (line) => {
    const versions = benchmark.lines.filter((other) => other.series === line.series);
    const isOutdated = versions.some((other) => other.measured > line.measured);
    const name = seriesName(line.series, benchmark.lines.map((each) => each.series), ignored);
    return isOutdated ? `${name}, an earlier definition` : name;
  };
  const names = new Map(benchmark.lines.map((line) => [line, nameOf(line)]));
  const latestFirst = [...points].sort((one, other) => other.commit.at - one.commit.at);
  return element("section", { id: benchmark.quantity },
    element("h2", {}, title),
    benchmark.threshold === null && aside("These come from separate runs, so a rise may be only a busier machine."),
    graph(site, benchmark.quantity, title, benchmark.unit, groupedBy(points.filter((point) => !point.failed), (point) => names.get(point.line)), failures),
    folded(`The ${plural(points.length, "point")} as a table`, () => table(latestFirst, {
      "Commit": ({ commit }) => commitWithSubject(site, commit),
      [title]: pointFigure,
      "Machine": ({ line }) => names.get(line),
    })));
}

function creepSection(site, links, since) {
  const whole = creep(links);
  const from = since ? namedCommit(site, since) : site.commits[whole.from];
  const totals = [...chainsFrom(from.at, links)].filter(([at]) => at > from.at).sort(([one], [other]) => one - other);
  const points = totals.map(([at, total]) => ({ ...total.change, total, commit: site.commits[at] }));
  const starts = [...new Set([from.at, ...links.map((each) => each.base)])].sort((one, other) => one - other);
  const last = points.at(-1);
  const start = { estimate: 1, low: 1, high: 1, commit: from };
  const isBroken = last ? last.commit.at < whole.to : false;
  return element("section", { id: "creep" },
    element("h2", {}, "Total of the gates"),
    element("p", {}, last
      ? ["From ", commitLink(site, from), " to ", commitLink(site, last.commit), " a step changed by ",
        figure(last, "ratio", last.total.verdict), `, by ${howMeasured(last.total)}. `,
        `The threshold is ${thresholdText(last.total.threshold)}.`,
        isBroken && " No gate connects that commit with the later ones, so the total stops there."]
      : ["No gate connects ", commitLink(site, from), " with a later commit."]),
    form("Show", commitChoice(site, "Since", "since", starts.map((at) => site.commits[at]), from)),
    last && graph(site, "creep", `Change since ${shortName(site, from)}`, "ratio", new Map([["total", [start, ...points]]]), []),
    last && folded(`The ${plural(points.length, "total")} as a table`, () => table([...points].reverse(), {
      "Commit": ({ commit }) => commitWithSubject(site, commit),
      "Total": (point) => figure(point, "ratio", point.total.verdict),
      "Measured by": ({ total }) => howMeasured(total),
    })));
}
