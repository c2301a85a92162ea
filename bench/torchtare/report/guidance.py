"""What `init` and `report` say that they did, and what comes next."""

from torchtare.report import units


def after_init(written: dict[str, bool], *, top: str | None, source_is_known: bool) -> str:
    """Returns the message that follows `init`. `top` is the path to the repository's top, or None outside one."""
    steps = [
        *(["git init                 a gate compares with a commit"] if top is None else []),
        "torchtare run            what the example's debug log costs",
        "git add -A && git commit",
        "torchtare gate           fails once an edit makes overhead/example_model.py slower",
    ]
    notes = []
    if top not in (None, "."):
        notes.append(f"GitHub reads workflows only from {top}/.github, so move that one there.")
    if not source_is_known:
        notes.append(
            "For the workflow, set the repository variable TORCHTARE to a git URL of torchtare, with a commit."
        )
    files = "\n".join(f"wrote  {name}" if new else f"kept   {name}, which exists" for name, new in written.items())
    return "\n\n".join([files, "\n    ".join(["Next:", *steps]), *notes])


def after_report(place: str, commits: int, *, has_run: bool, served: bool) -> str:
    """Returns the message that follows `report`. `place` is a folder or an address, and ends in a slash."""
    lines = [f"The latest run: {place}run.html"] * has_run
    if commits:
        how = "" if served else ", which 'torchtare report --serve' shows"
        lines.append(f"The history of {units.plural(commits, 'commit')}: {place}{how}")
    else:
        lines.append("There is no history yet: it takes a run or a gate of a commit, in a clean git working tree.")
    return "\n".join(lines + ["Ctrl-C stops the server."] * served)
