"""Builds the whole site."""

from collections.abc import Callable
from pathlib import Path

from torchtare.history import addresses, asv_site, findings, pages, reading, regressions
from torchtare.history.commits import Branch
from torchtare.model.samples import Progress
from torchtare.sides.git import Repository
from torchtare.store import site_config
from torchtare.store.site_config import SiteConfig

_STAGES = 3
_REPORTS_WHILE_READING = 10
_FEWEST_FILES_FOR_A_REPORT = 100


def build(site: Path, results: Path, repository: Repository, tell: Callable[[Progress], None], *, has_run: bool) -> int:
    """Fills an empty folder, and returns how many commits it shows results of. With none, it writes nothing."""

    def reading_files(done: int, total: int) -> None:
        if done % max(_FEWEST_FILES_FOR_A_REPORT, total // _REPORTS_WHILE_READING) == 0:
            tell(Progress("", f"reading the results: {done:,} of {total:,} files", done, total * _STAGES))

    config = _with_public_addresses(site_config.load(repository.root, results), repository)
    branch = Branch(repository, config.branches[0])
    history = reading.read(results, branch, reading_files)
    measured = {int(commit) for line in history.lines for commit in line.table[:, 0].tolist()}
    measured.update(gate.head for gate in history.gates)
    if not history.lines:
        return 0
    found = findings.find(history, config, branch)
    tell(Progress("", "asv is publishing its pages", 1, _STAGES))
    regressions.write(site, history, found, config, asv_site.publish(site, history, config, repository))
    tell(Progress("", "writing the pages of the history", 2, _STAGES))
    pages.write(site, history, found, config, branch, has_run=has_run)
    return len(measured)


def _with_public_addresses(config: SiteConfig, repository: Repository) -> SiteConfig:
    remote = addresses.of_remote(repository)
    commits = addresses.public(config.show_commit_url) or (remote and addresses.commit_prefix(remote))
    home = addresses.public(config.project_url) or remote
    return config.model_copy(update={"project_url": home, "show_commit_url": commits})
