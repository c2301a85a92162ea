"""What `init`, `report` and `prune` say that they did, and what comes next."""

from collections.abc import Iterator
from dataclasses import dataclass

from torchtare.report import units
from torchtare.store.pruning import Pruned


@dataclass(frozen=True)
class Started:
    """What `init` did and found. Every path is relative to where it ran."""

    files: dict[str, bool]
    """Maps each file to whether it was written. The others existed."""
    in_repository: bool
    example: str | None
    """The example's model, if the suite measures that."""
    benchmarks: list[str]
    """The project's own benchmarks that the new suite names."""
    unreadable: list[str]
    """The asv configs that are not valid."""
    ignored: list[str]
    """The files that were written, and that git ignores."""
    workflow: str
    lacks_source: bool
    """Whether the new workflow has to be told where to get torchtare."""
    unread: list[str]
    """The lock files and environments that the new workflow does not follow."""
    cuda_lock: str | None


def after_init(started: Started) -> str:
    steps = [
        *["git init                 a gate compares with a commit"] * (not started.in_repository),
        "torchtare run            what the example's debug log costs"
        if started.example
        else "torchtare list           the rows that a gate compares",
        "git add -A && git commit",
        f"torchtare gate           fails once an edit makes {started.example or 'one of them'} slower",
    ]
    files = (f"wrote  {name}" if new else f"kept   {name}, which exists" for name, new in started.files.items())
    found = [f"The suite uses the benchmarks that you have: {', '.join(started.benchmarks)}"] * bool(started.benchmarks)
    return "\n\n".join(["\n".join(files), *found, "\n    ".join(["Next:", *steps]), *_left_to_do(started)])


def _left_to_do(started: Started) -> Iterator[str]:
    workflow = started.workflow
    if started.lacks_source:
        yield f"Set TORCHTARE in {workflow} to a git URL of torchtare with a commit, unless the project depends on it."
    if started.ignored:
        yield f"git ignores these, so add them with 'git add --force': {', '.join(started.ignored)}"
    for name in started.unreadable:
        yield f"asv cannot read {name}, so the suite leaves it out."
    for name in started.unread:
        yield f"The workflow installs with pip, and does not read {name}. To follow that file, edit {workflow}."
    if started.cuda_lock:
        yield f"{started.cuda_lock} has torch with CUDA, so the workflow installs several GB. A CPU build is quicker."


def after_report(place: str, commits: int, *, has_run: bool, served: bool) -> str:
    """Returns the message that follows `report`. `place` is a folder or an address, and ends in a slash."""
    lines = [f"The latest run: {place}run.html"] * has_run
    if commits:
        lines.append(f"The history of {units.plural(commits, 'commit')}: {place}{'' if served else 'index.html'}")
    else:
        lines.append("There is no history yet: it takes a run or a gate of a commit, in a clean git working tree.")
    return "\n".join(lines + ["Ctrl-C stops the server."] * served)


def after_prune(done: Pruned, *, dry_run: bool) -> str:
    what = f"the raw samples of {units.plural(done.records, 'run')} and {units.plural(done.gates, 'gate folder')}"
    removed = f"{'Would remove' if dry_run else 'Removed'} {what}: {units.size(done.size)}."
    summary = removed if done.records or done.gates else "There is nothing to remove."
    return "\n".join([*(f"error: {each}" for each in done.problems), f"{summary} Every point of the history stays."])
