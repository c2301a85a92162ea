// The first page, and the list of changes.
"use strict";

const CHANGES_ON_THE_FIRST_PAGE = 3;

async function overview(site, { machine, q }) {
  const linksOf = await site.links(machine);
  const creeps = new Map(site.rows.map((row) => (
    [row, row.benchmarks.filter(isTheStep).map((benchmark) => creep(linksOf(benchmark))).find(Boolean)]
  )));
  const findings = site.findings.filter((found) => isOn(machine, found));
  const entries = site.rows.flatMap((row) => latestOnEachMachine(row, machine));
  const rows = table(entries, {
    "Row": ({ row }) => rowLink(row),
    "Machine": ({ step }) => site.machines.length > 1 && step.line.series.machine,
    "Overhead": ({ overhead }) => overhead && pointFigure(overhead),
    "Per step": ({ step }) => pointFigure(step),
    "Measured at": ({ step }) => commitLink(site, step.commit),
    "Total of the gates": ({ row, isFirst }) => isFirst && creepCell(site, creeps.get(row)),
  });
  const none = element("p", { role: "status" });
  const search = element("input", { type: "search", name: "q", value: q, placeholder: "Any part of a row's id" });
  const narrow = () => {
    const words = search.value.normalize().toLowerCase().split(/[\s*]+/);
    const matches = entries.map(({ row }) => words.every((word) => row.id.normalize().toLowerCase().includes(word)));
    [...rows.tBodies[0].rows].forEach((line, at) => { line.hidden = !matches[at]; });
    none.textContent = matches.includes(true) ? "" : "No row matches.";
  };
  search.addEventListener("input", () => {
    narrow();
    remember({ q: search.value });
  });
  narrow();
  return ["Overview", [
    element("h1", {}, answer(site, worries(findings, creeps))),
    findings.length > 0 && [
      findingsTable(site, findings.slice(0, CHANGES_ON_THE_FIRST_PAGE)),
      findings.length > CHANGES_ON_THE_FIRST_PAGE && aside(link({ view: "changes" }, `All ${plural(findings.length, "change")}`)),
    ],
    failuresSection(site, site.failures.filter(({ line }) => isOn(machine, line))),
    element("h2", {}, "Each row as it was last measured"),
    form("Show", element("label", {}, "Search", search), machineChoice(site, machine)),
    rows,
    none,
    aside("An overhead is what a state adds to its baseline in the same run. Each figure has its interval in brackets. ",
      "The total of the gates multiplies the changes that they measured, commit after commit. ",
      "A time holds only for its own run, since a busy machine can double it."),
  ]];
}

function latestOnEachMachine(row, machine) {
  const lines = row.benchmarks.flatMap((benchmark) => benchmark.lines).filter((line) => isOn(machine, line));
  return [...groupedBy(lines, (line) => line.series.machine).values()].flatMap((own, at) => {
    const step = latestPoint(own.filter((line) => isTheStep(line.benchmark)));
    const beside = own.filter((line) => isTheOverhead(line.benchmark) && line.last.commit === step?.commit);
    return step ? [{ row, step, overhead: latestPoint(beside), isFirst: at === 0 }] : [];
  });
}

function creepCell(site, total) {
  if (!total) return null;
  const [from, to] = [site.commits[total.from], site.commits[total.to]];
  const until = to === site.commits.at(-1) ? "" : ` until ${shortName(site, to)}`;
  const since = link(comparison(from, to), `since ${shortName(site, from)}${until}`);
  // A long chain can have a large estimate that is all noise, so an unsure one gives only its interval.
  const interval = element("small", {}, `(${percent(total.change.low)} to ${percent(total.change.high)})`);
  const shown = total.verdict === "unsure" ? ["too noisy to tell ", interval] : figure(total.change, "ratio", total.verdict);
  return [shown, " ", element("small", {}, since)];
}

function answer(site, { slowdown, crept }) {
  const sentences = [];
  if (slowdown) {
    const { benchmark, confirmed } = slowdown;
    const what = isTheStep(benchmark) || isTheOverhead(benchmark) ? "" : ` in its ${quantityName(benchmark)}`;
    sentences.push(confirmed ? "The last slowdown: " : "One run suggests a slowdown: ", rowLink(benchmark.row), " by ",
      findingFigure(slowdown), `${what}, `, placeOf(site, slowdown), ". ");
  }
  if (crept.length) {
    const [row, total] = crept[0];
    const others = crept.length > 1 ? `, the most of ${plural(crept.length, "row")}` : "";
    sentences.push(rowLink(row), " has crept up by ", figure(total.change, "ratio", "slower"),
      ` over ${plural(total.gates, "gate")} since `, commitLink(site, site.commits[total.from]), `${others}.`);
  }
  if (sentences.length) return sentences;
  if (site.commits.length === 1) return "One commit has been measured, so there is nothing to compare yet.";
  if (!site.gates.length && site.benchmarks.every((benchmark) => benchmark.threshold === null)) {
    return "These commits have only times from separate runs, which cannot be compared. Gates would compare them.";
  }
  return "No slowdown stands out from the noise.";
}

async function changes(site, { machine }) {
  const findings = site.findings.filter((found) => isOn(machine, found));
  const some = findings.length === 1 ? "1 change stands" : `${plural(findings.length, "change")} stand`;
  return ["Changes", [
    element("h1", {}, `${findings.length ? some : "No change stands"} out from the noise.`),
    site.machines.length > 1 && form("Show", machineChoice(site, machine)),
    findings.length > 0 && findingsTable(site, findings),
    aside("A gate times two commits side by side. Between separate runs, a change has to lie beyond both intervals and ",
      "beyond the scatter of that row's history, and has to last."),
    failuresSection(site, site.failures.filter(({ line }) => isOn(machine, line))),
  ]];
}
