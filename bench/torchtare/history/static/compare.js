// The comparison of two commits, and the page of one.
"use strict";

/** A row stands under the first of these that any of its quantities has. Each has its words and what they mean. */
const SECTIONS = {
  "slower": ["slower", "The change is past the threshold, and its interval leaves out zero."],
  "faster": ["faster", "The change is past the threshold, and its interval leaves out zero."],
  "unsure": ["too noisy to tell", "A slowdown past the threshold is neither shown nor ruled out."],
  "same": ["not slower", "A slowdown past the threshold is ruled out."],
  "not compared": ["not compared", "Times of separate runs, and runs on different machines, cannot be held against each other."],
  "not measured": ["not measured", "One of the two commits has no result."],
};
const FOLDED_SECTIONS = ["same", "not compared"];

async function compare(site, parameters) {
  const to = parameters.to ? namedCommit(site, parameters.to) : site.commits.at(-1);
  const from = parameters.from ? namedCommit(site, parameters.from) : commitBefore(site, to) ?? to;
  // A copied link has to show the same two commits after later ones have been measured.
  history.replaceState(history.state, "", address({ ...parameters, ...comparison(from, to) }));
  const choices = form("Compare",
    commitChoice(site, "From", "from", site.commits, from),
    commitChoice(site, "To", "to", site.commits, to),
    machineChoice(site, parameters.machine));
  if (from === to) return ["Compare", [element("h1", {}, "Choose two different commits."), choices]];
  const sections = sectionsOf(await entriesOf(site, from, to, parameters.machine));
  const title = `${shortName(site, from)} to ${shortName(site, to)}`;
  return [title, [
    element("h1", {}, tally(sections)),
    element("p", {}, "From ", commitWithSubject(site, from), " to ", commitWithSubject(site, to), "."),
    choices,
    sections.map((section) => entrySection(site, section)),
  ]];
}

async function commitPage(site, { commit: name, machine }) {
  const commit = namedCommit(site, name);
  const [before, after] = [commitBefore(site, commit), site.commits[commit.at + 1]];
  const points = (await site.pointsAt(commit)).filter((point) => isOn(machine, point.line));
  const findings = site.findings.filter((found) => found.to === commit && isOn(machine, found));
  const hash = element("code", {}, commit.hash);
  return [shortName(site, commit), [
    element("h1", {}, commit.subject || shortName(site, commit)),
    element("p", {}, site.commitUrl ? element("a", { href: site.commitUrl + commit.hash }, hash) : hash,
      ["", new Date(commit.date * 1000).toISOString().slice(0, 10), ...commit.tags].join(", ")),
    before && element("p", {}, link(comparison(before, commit), "Compare with the commit before"), ", ", commitWithSubject(site, before)),
    after && element("p", {}, "Next: ", commitWithSubject(site, after)),
    findings.length > 0 && findingsTable(site, findings),
    element("h2", {}, points.length ? "What was measured" : "Nothing was measured at this commit"),
    table(points, {
      "Row": ({ line }) => rowLink(line.benchmark.row),
      "Quantity": ({ line }) => quantityName(line.benchmark),
      "Value": pointFigure,
      "Machine": ({ line }) => site.series.length > 1 && seriesName(line.series, site.series),
    }),
  ]];
}

function commitBefore(site, commit) {
  return site.commits.findLast((each) => !each.aside && each.at < commit.at);
}

async function entriesOf(site, from, to, machine) {
  const [linksOf, ...both] = await Promise.all([site.links(machine), site.pointsAt(from), site.pointsAt(to)]);
  const [before, after] = both.map((points) => (
    groupedBy(points.filter((point) => isOn(machine, point.line)), (point) => point.line.benchmark.row)
  ));
  return site.rows.flatMap((row) => compareRow(row, from, to, before.get(row) ?? [], after.get(row) ?? [], linksOf));
}

/** The headline and the sections both come from this, so each counts a row once and in the same place. */
function sectionsOf(entries) {
  const order = Object.keys(SECTIONS);
  const rank = (entry) => order.indexOf(entry.verdict);
  const rows = [...groupedBy(entries, (entry) => entry.benchmark.row).values()];
  const byRank = groupedBy(rows.map((own) => own.sort((one, other) => rank(one) - rank(other))), ([first]) => rank(first));
  return order.map((verdict, at) => ({ verdict, rows: byRank.get(at) })).filter((section) => section.rows);
}

function tally(sections) {
  const parts = sections.map(({ verdict, rows: { length } }, at) => (
    `${at ? length : `${plural(length, "row")} ${length === 1 ? "is" : "are"}`} ${SECTIONS[verdict][0]}`
  ));
  return parts.length ? `${parts.join(", ")}.` : "Nothing was measured at these commits.";
}

function entrySection(site, { verdict, rows }) {
  const [words, meaning] = SECTIONS[verdict];
  const title = `${capitalized(words)}: ${plural(rows.length, "row")}`;
  const content = () => element("div", {}, aside(meaning), entriesTable(site, rows.flat()));
  return element("section", { id: verdict.replace(" ", "-") },
    FOLDED_SECTIONS.includes(verdict) ? folded(title, content) : [element("h2", {}, title), content()]);
}

function entriesTable(site, entries) {
  const isApart = ({ before, after }) => before && after && before.line !== after.line;
  return table(entries, {
    "Row": ({ benchmark }) => [rowLink(benchmark.row), " ", element("small", {}, quantityName(benchmark))],
    "Verdict": ({ verdict }) => entries.some((each) => each.verdict !== verdict) && SECTIONS[verdict][0],
    "Change": ({ change, verdict }) => change && figure(change, "ratio", verdict),
    "Threshold": ({ change, threshold }) => change && thresholdText(threshold),
    "From": (entry) => !entry.gates && pointFigure(entry.before),
    "To": (entry) => !entry.gates && pointFigure(entry.after),
    "Measured by": (entry) => (
      isApart(entry) ? "runs that differ in machine, software or definition" : entry.change && howMeasured(entry)
    ),
    "Machine": ({ series }) => series && site.series.length > 1 && seriesName(series, site.series),
  });
}
