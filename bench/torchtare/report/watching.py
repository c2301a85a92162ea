"""Says which rows and which changed functions a gate has left out, and how far it looked."""

from torchtare.model.results import Run
from torchtare.report import units

_MOST_FUNCTIONS_NAMED = 20


def sentences(run: Run) -> list[str]:
    if (watching := run.watching) is None:
        return []
    lines, count = [], sum(row.unreached for row in run.rows)
    if watching.doubt and len(run.rows) > 1:
        lines.append(f"No row was left out, since {watching.doubt}.")
    if count:
        lines.append(f"Skipped {units.plural(count, 'row')} that the change does not reach. --all measures every row.")
    if watching.not_run:
        lines.append(f"Changed, and run by no row{' in this shard' * bool(run.part)}: {_named(watching.not_run)}.")
    if (count or watching.not_run) and watching.steps:
        far = f"{units.plural(watching.steps, 'step')} and {units.seconds(watching.seconds)}"
        lines.append(f"Rows were watched through their set-up and exit, and for at least {far}.")
    if watching.not_run and watching.has_stopped_a_program:
        lines.append("The program was stopped before its end, and may run those later. --horizon 1h would tell.")
    return lines


def _named(lines: dict[str, int]) -> str:
    parts = [(*name.rpartition(":"), line) for name, line in lines.items()]
    shown = ", ".join(f"{name} ({file}:{line})" for file, _, name, line in parts[:_MOST_FUNCTIONS_NAMED])
    return shown + f", and {len(parts) - _MOST_FUNCTIONS_NAMED:,} more" * (len(parts) > _MOST_FUNCTIONS_NAMED)
