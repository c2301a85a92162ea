"""Whether `torch.compile` took a worse path: in a state than in its baseline, or on the head than on the base."""

from dataclasses import replace

from torchtare.engine.quantity import Quantity, with_reading
from torchtare.engine.series import Series
from torchtare.engine.side_costs import SideCosts
from torchtare.model.jobs import Compilation
from torchtare.model.plan import BASE, HEAD
from torchtare.model.results import Interval, Reading, Row

_AFTERWARDS = "once the feature has stopped, "


class CompilePath(Quantity):
    """The counts do not vary, so a change needs no interval and takes no share of the risk."""

    name = "path"

    def added_to(self, row: Row, series: Series) -> Row:
        costs = {key: each.inspection.costs for key, each in series.measurement.programs.items()}
        if not any(each.compilation for each in costs.values()):
            return row
        (_, baseline), own = next(iter(costs)), costs[HEAD, row.state]
        said = differences(f"in '{baseline}'", _during(costs[HEAD, baseline]), _during(own))
        after = series.group.states[-2] if own.compilation_afterwards else ""
        if own.compilation_afterwards and (HEAD, after) in costs:
            found = _eager(f"in '{after}'", _during(costs[HEAD, after]), own.compilation_afterwards)
            said += [_AFTERWARDS + each for each in found]
        row = replace(row, warnings=row.warnings + [f"changed path: {each}" for each in said])
        reading = _reading(own, costs[BASE, row.state] if row.change else None)
        return with_reading(row, reading, can_fail=self.name in series.group.fail_on)


def _during(costs: SideCosts) -> Compilation:
    return costs.compilation or Compilation()


def _reading(on_head: SideCosts, on_base: SideCosts | None) -> Reading:
    """Its figure is the graph breaks and recompiles. Its change also counts each graph that no longer runs."""
    head, base = _during(on_head), on_base and _during(on_base)
    sides = {
        side: Interval(*[each.breaks + each.recompiles] * 3) for side, each in ((BASE, base), (HEAD, head)) if each
    }
    if not (base and on_base):
        return Reading(CompilePath.name, 0, sides)
    pairs = [("", base, head)]
    if on_base.compilation_afterwards and on_head.compilation_afterwards:
        pairs.append((_AFTERWARDS, on_base.compilation_afterwards, on_head.compilation_afterwards))
    notes, more = [], 0
    # Code that the base does not compile at all cannot have taken a worse path.
    for when, before, now in pairs if base.graphs else ():
        if said := differences("on the base", before, now):
            notes += [when + each for each in said if each not in notes]
            lost = before.graph_calls - now.graph_calls
            more += sum(max(0, each) for each in (now.breaks - before.breaks, now.recompiles - before.recompiles, lost))
    change = Interval(*[1 + more / (1 + base.breaks + base.recompiles)] * 3)
    return Reading(CompilePath.name, 0, sides, change, "slower" if notes else "same", notes=notes)


def differences(elsewhere: str, usual: Compilation, found: Compilation) -> list[str]:
    """Says how a compilation is worse than the usual one, which took place `elsewhere`."""
    said = _eager(elsewhere, usual, found)
    if found.breaks > usual.breaks:
        said.append(f"it causes graph breaks: {found.breaks}, against {usual.breaks} {elsewhere}")
    if found.recompiles > usual.recompiles:
        said.append(f"it causes recompiles: {found.recompiles}, against {usual.recompiles} {elsewhere}")
    return said


def _eager(elsewhere: str, usual: Compilation, found: Compilation) -> list[str]:
    """Fewer graphs that hold as many operators are the same code, compiled in larger pieces."""
    if usual.graph_calls and not found.graph_calls:
        return [f"compiled code runs eagerly, and not {elsewhere}"]
    if found.graph_calls < usual.graph_calls and found.operators < usual.operators and found.breaks >= usual.breaks:
        return [f"some compiled code runs eagerly: a step calls {found.graph_calls} of {usual.graph_calls} graphs"]
    return []
