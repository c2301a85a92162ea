"""The benchmark's command line."""

from audit_benchmark import trials
from peer_benchmark import driver

_HEADER = ["Program", "What", "Audit", "Plain timing"]

driver.command(
    "audits", trials.RUNS, trials.Trial, trials.Result, trials.run, trials.scores, _HEADER, lambda each: list(each[:4])
)()
