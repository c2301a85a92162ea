"""The benchmark's command line."""

from peer_benchmark import driver
from quantity_benchmark import project, trials

_HEADER = ["Experiment", "Right", "Exit 0", "Change read", "Gate"]


def _cells(score: trials.Score) -> list[str]:
    read = f"{score.ratio - 1:+.0%}" if score.ratio else ""
    return [score.experiment, f"{score.right} of {score.runs}", str(score.passed), read, f"{score.seconds:.0f} s"]


driver.command("quantities", trials.RUNS, trials.Trial, trials.Result, project.run, trials.scores, _HEADER, _cells)()
