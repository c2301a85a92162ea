"""Picks each feature's dense case and its transformer out of a run."""

from torchtare.model.results import Row, Run
from torchtare.spec.catalogue import BUILTIN

Case = dict[str, Row]
"""A case maps each state to its row."""

_MODELS = "models"
_TRANSFORMERS = ("transformer", "warm_start")


def dense(run: Run) -> dict[str, Case]:
    """Maps each feature to its dense case, which is the first that its suite lists."""
    return _first([case for case in _cases(run) if not _is_transformer(case)])


def transformers(run: Run) -> dict[str, Case]:
    return _first([case for case in _cases(run) if _is_transformer(case)])


def models(run: Run) -> list[Case]:
    return _cases(run, of_models=True)


def _cases(run: Run, *, of_models: bool = False) -> list[Case]:
    found: dict[str, Case] = {}
    for row in run.rows:
        if row.status == "ok" and (row.group.suite == _MODELS) == of_models:
            found.setdefault(row.group.id, {})[row.state] = row
    return [case for case in found.values() if "active" in case]


def _is_transformer(case: Case) -> bool:
    return any(word in case["active"].group.variant for word in _TRANSFORMERS)


def _first(cases: list[Case]) -> dict[str, Case]:
    by_feature = {case["active"].group.feature: case for case in reversed(cases)}
    return {name: by_feature[name] for name in BUILTIN if name in by_feature}
