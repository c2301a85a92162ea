// Adds up the stored figures for the commits that a reader has chosen. It draws nothing.
"use strict";

/** Looks the verdict up in the table that stats/verdicts.py has filled. */
function verdictOn({ estimate, low, high }, threshold) {
  const zone = (ratio) => [1 / (1 + threshold), 1, 1 + threshold].filter((edge) => edge < ratio).length;
  return delivered.get("index").content.verdictsByZone[[estimate, low, high].map(zone).join("")];
}

/**
 * Returns the change from one commit to each other that an unbroken chain of gates leads to, by the commit's index.
 *
 * Gates are independent, so their changes add up in logarithms and their margins add up in squares. A gate may be
 * followed from its head to its base. Of several chains the one with the narrowest interval is taken, by Dijkstra's
 * algorithm. That choice looks at no estimate, so it favours no result.
 */
function chainsFrom(start, links) {
  const steps = groupedBy(links.flatMap((link) => {
    const log = Math.log(link.estimate);
    const down = (log - Math.log(link.low)) ** 2;
    const up = (Math.log(link.high) - log) ** 2;
    return [
      { from: link.base, to: link.head, log, down, up, link },
      { from: link.head, to: link.base, log: -log, down: up, up: down, link },
    ];
  }), (step) => step.from);
  const settled = new Map();
  const open = new Map([[start, { log: 0, down: 0, up: 0, gates: 0, unreached: 0, threshold: 0 }]]);
  const width = (sum) => sum.down + sum.up;
  while (open.size) {
    const [at, sum] = [...open].reduce((best, each) => (width(each[1]) < width(best[1]) ? each : best));
    open.delete(at);
    settled.set(at, sum);
    for (const { to, log, down, up, link } of steps.get(at) ?? []) {
      const further = {
        log: sum.log + log,
        down: sum.down + down,
        up: sum.up + up,
        gates: sum.gates + 1,
        unreached: sum.unreached + (link.verdict === "unreached"),
        threshold: Math.max(sum.threshold, link.threshold),
        ownVerdict: sum.gates === 0 && link.base === at && link.verdict !== "unreached" ? link.verdict : undefined,
      };
      if (!settled.has(to) && (!open.has(to) || width(further) < width(open.get(to)))) open.set(to, further);
    }
  }
  settled.delete(start);
  return new Map([...settled].map(([at, { log, down, up, gates, unreached, threshold, ownVerdict }]) => {
    const change = { estimate: Math.exp(log), low: Math.exp(log - Math.sqrt(down)), high: Math.exp(log + Math.sqrt(up)) };
    return [at, { change, gates, unreached, threshold, verdict: ownVerdict ?? verdictOn(change, threshold) }];
  }));
}

/** Returns the longest stretch that gates cover without a break up to the last commit that they reach, or null. */
function creep(links) {
  if (!links.length) return null;
  const to = links.reduce((last, link) => Math.max(last, link.head), 0);
  const from = [...chainsFrom(to, links).keys()].reduce((first, at) => Math.min(first, at));
  return { from, to, ...chainsFrom(from, links).get(to) };
}

/**
 * Compares one line's points from separate runs. stats/steps.py bounds those of neighbouring commits alike.
 *
 * `line.noise` is how far apart two runs of the same code may lie, in logarithms.
 */
function betweenRuns(before, after) {
  const { noise, benchmark: { threshold } } = before.line;
  if (threshold === null) return { verdict: "not compared" };
  const [old, now] = [before, after].map((point) => (
    [point.low, point.estimate, point.high].map((value) => Math.log(Math.max(value, 1e-30)))
  ));
  const log = now[1] - old[1];
  const change = {
    estimate: Math.exp(log),
    low: Math.exp(Math.min(now[0] - old[2], log - (noise ?? 0))),
    high: Math.exp(Math.max(now[2] - old[0], log + (noise ?? 0))),
  };
  const verdict = verdictOn(change, threshold);
  const isOdd = ["slower", "faster"].includes(verdict) && (before.odd || after.odd);
  return { change: before.estimate > 0 ? change : null, threshold, verdict: isOdd ? "unsure" : verdict, isOdd };
}

/**
 * Returns the entries of one row in a comparison of two commits. `before` and `after` are the row's points at them.
 *
 * Gates time both commits side by side, so they go before separate runs. Their change in the step's time also answers
 * for its overhead, unless the overhead of separate runs has moved while the step has not.
 */
function compareRow(row, from, to, before, after, linksOf) {
  const entries = [];
  for (const benchmark of row.benchmarks) {
    const [olds, news] = [before, after].map((points) => points.filter((point) => point.line.benchmark === benchmark));
    const pairs = olds.flatMap((old) => news.filter((now) => now.line === old.line).map((now) => [old, now]));
    const chained = chainsFrom(from.at, linksOf(benchmark)).get(to.at);
    if (chained) {
      entries.push({ benchmark, ...chained });
    } else if (pairs.length) {
      for (const [old, now] of pairs) {
        const found = old.failed || now.failed ? { verdict: "not measured" } : betweenRuns(old, now);
        entries.push({ benchmark, series: old.line.series, before: old, after: now, ...found });
      }
    } else if (olds.length || news.length) {
      const [old, now] = [olds, news].map((points) => points.find((point) => !point.failed) ?? points[0]);
      const hasBoth = old && now && !old.failed && !now.failed;
      entries.push({ benchmark, before: old, after: now, verdict: hasBoth ? "not compared" : "not measured" });
    }
  }
  const step = entries.find((entry) => entry.gates && isTheStep(entry.benchmark));
  return entries.filter((entry) => !(step && isTheOverhead(entry.benchmark) && !hasMovedApart(entry, step)));
}

function hasMovedApart(overhead, step) {
  return ["slower", "faster"].includes(overhead.verdict) && overhead.verdict !== step.verdict;
}

function isTheStep(benchmark) {
  return ["time", "instructions"].includes(benchmark.quantity);
}

function isTheOverhead(benchmark) {
  return ["overhead", "instruction_overhead"].includes(benchmark.quantity);
}

/** Returns the last point of whichever line reaches furthest. */
function latestPoint(lines) {
  const order = (one, other) => one.last.commit.at - other.last.commit.at || one.measured - other.measured;
  return [...lines].sort(order).at(-1)?.last;
}

/** Returns the last slowdown that is known, and the rows whose gates add up to one that no listed change explains. */
function worries(findings, creeps) {
  const slowdowns = findings.filter((found) => found.verdict === "slower");
  const isExplained = (row, { from, change, threshold }) => {
    const own = slowdowns.filter((found) => found.benchmark.row === row && found.to.at > from && found.change);
    const known = own.reduce((product, found) => product * found.change.estimate, 1);
    return verdictOn({ estimate: change.estimate / known, low: change.low / known, high: Infinity }, threshold) !== "slower";
  };
  const crept = [...creeps].filter(([row, total]) => total?.verdict === "slower" && !isExplained(row, total));
  const largest = (one, other) => other.to.at - one.to.at || (other.change?.estimate ?? 0) - (one.change?.estimate ?? 0);
  return {
    slowdown: [...slowdowns].sort(largest)[0],
    crept: crept.sort(([, one], [, other]) => other.change.estimate - one.change.estimate),
  };
}
