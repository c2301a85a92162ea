"""Deals a run's groups out to shards. A group stays whole, since its rows are timed against each other."""

import hashlib

from torchtare.model.plan import Group, Settings, Shard
from torchtare.model.results import Part


def deal(groups: list[Group], shard: Shard, settings: Settings) -> tuple[set[str], Part]:
    """Returns the ids of the shard's groups, and where its rows belong in the whole run."""
    # Sorting by device spreads the CUDA groups evenly, which matters when a machine without a GPU skips them.
    ordered = dict.fromkeys(group.name.id for group in sorted(groups, key=lambda group: group.name.device))
    mine = set(list(ordered)[shard.number - 1 :: shard.of])
    owners = [group.name.id for group in groups for _ in group.selected]
    plan = [(group.name.id, group.selected, group.version, group.threshold, group.budgets) for group in groups]
    digest = hashlib.sha256(repr((plan, settings.confidence, settings.threads, settings.metric)).encode()).hexdigest()
    return mine, Part(shard, digest, [position for position, owner in enumerate(owners) if owner in mine])
