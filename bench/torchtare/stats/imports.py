"""Finds the modules whose import takes longer on the head."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence

from torchtare.model.results import GrownImport
from torchtare.model.samples import ModuleImport

Imports = Mapping[str, ModuleImport]
_LEAST_SHARE_OF_THE_GROWTH = 0.1
_MOST_MODULES = 5


def grown(pairs: Sequence[tuple[Imports, Imports]], added_seconds: float) -> list[GrownImport]:
    """`pairs` has the head's imports and the base's in each trial. The largest growth comes first.

    A module that only the head loads stands for all that it loads in turn, since one line brought them all.
    """
    head, base = pairs[0]
    added: dict[str, float] = defaultdict(float)
    for name in head:
        differences = (_time(name, on_head) - _time(name, on_base) for on_head, on_base in pairs)
        added[_outermost_new(name, head, base)] += statistics.median(differences) / 1e9
    largest = sorted(added, key=added.__getitem__, reverse=True)[:_MOST_MODULES]
    return [
        GrownImport(name, head[name].importer, added[name], is_new=name not in base)
        for name in largest
        if added[name] >= _LEAST_SHARE_OF_THE_GROWTH * added_seconds
    ]


def _time(name: str, imports: Imports) -> int:
    return imports[name].nanoseconds if name in imports else 0


def _outermost_new(name: str, head: Imports, base: Imports) -> str:
    seen = {name}
    while name not in base and (importer := head[name].importer) in head and not (importer in base or importer in seen):
        assert importer
        seen.add(name := importer)
    return name
