"""The settings of the history's site, which come from the project's asv config."""

import re
from pathlib import Path
from typing import Any

from asv import util
from pydantic import BaseModel, Field, ValidationError, field_validator

from torchtare.errors import UsageError

_CONFIG_NAMES = ("asv.conf.json", "asv.conf.jsonc")


class SiteConfig(BaseModel):
    """The keys of an asv config that the site honours. They mean what they do in asv."""

    project: str
    project_url: str | None = None
    show_commit_url: str | None = None
    hash_length: int = Field(default=8, ge=1)
    branches: list[str] = ["HEAD"]
    regressions_first_commits: dict[re.Pattern[str], str | None] = {}
    regressions_thresholds: dict[re.Pattern[str], float] = {}

    @field_validator("branches", mode="before")
    @classmethod
    def _head_unless_named(cls, branches: Any) -> Any:
        return [each or "HEAD" for each in branches or [None]] if isinstance(branches, list | None) else branches

    def threshold(self, benchmark: str) -> float | None:
        patterns = self.regressions_thresholds
        return max((patterns[each] for each in patterns if each.match(self._on_branch(benchmark))), default=None)

    def first_commits(self, benchmark: str) -> list[str | None]:
        """Returns the refs up to which the benchmark's changes are not listed. None among them stands for all."""
        patterns = self.regressions_first_commits
        return [patterns[each] for each in patterns if each.match(self._on_branch(benchmark))]

    def _on_branch(self, benchmark: str) -> str:
        return f"{benchmark}@{self.branches[0]}"


def load(repository: Path, results: Path) -> SiteConfig:
    """Reads the nearest asv config above the results that points at them."""
    folders = [*(folder for folder in results.parents if repository in folder.parents), repository]
    for path in filter(Path.is_file, (folder / name for folder in folders for name in _CONFIG_NAMES)):
        try:
            own = util.load_json(str(path), js_comments=True)
            if isinstance(own, dict) and (path.parent / str(own.get("results_dir"))).resolve() == results / "asv":
                return SiteConfig.model_validate({"project": repository.name} | own)
        except ValidationError as error:
            first = error.errors()[0]
            raise UsageError(f"{path} cannot be used; correct '{first['loc'][0]}': {first['msg']}") from None
        except (util.UserError, ValueError) as error:
            raise UsageError(f"{path} cannot be read; correct it: {error}") from None
    return SiteConfig(project=repository.name)
