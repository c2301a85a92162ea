"""The benchmark's command line."""

from bisect_benchmark import project, scoring, trials
from peer_benchmark import driver

_HEADER = ["Experiment", "Right", "Wrong commits", "Function named", "Bisect", "Gate", "Gates, median", "Most"]


def _cells(score: scoring.Score) -> list[str]:
    return [
        score.experiment,
        f"{score.right} of {score.runs}",
        str(score.wrong),
        f"{score.explained} of {score.named}",
        f"{score.seconds:.0f} s",
        f"{score.gate_seconds:.0f} s",
        f"{score.usual_gates:.1f}",
        f"{score.most_gates:.1f}",
    ]


driver.command("bisections", trials.RUNS, trials.Trial, trials.Result, project.run, scoring.scores, _HEADER, _cells)()
