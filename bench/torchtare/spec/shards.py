"""Deals a run's groups out to shards. A group stays whole, since its rows are timed against each other."""

import hashlib

from torchtare.model.plan import Group, Settings, Shard
from torchtare.model.results import Part


def deal(groups: list[Group], shard: Shard, settings: Settings) -> tuple[set[str], Part]:
    """The ids of the shard's groups, and its place in the whole."""
    # By device first, so that the groups which a machine without a GPU skips are spread evenly too.
    ordered = dict.fromkeys(group.name.id for group in sorted(groups, key=lambda group: group.name.device))
    mine = set(list(ordered)[shard.number - 1 :: shard.of])
    owners = [group.name.id for group in groups for _ in group.selected]
    plan = [(group.name.id, group.selected, group.version, group.threshold, group.budgets) for group in groups]
    digest = hashlib.sha256(repr((plan, settings.confidence, settings.threads, settings.metric)).encode()).hexdigest()
    return mine, Part(shard, digest, [position for position, owner in enumerate(owners) if owner in mine])
