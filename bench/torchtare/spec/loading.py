"""Joins flags, a config and its suites into what a command is to measure."""

import difflib
import glob
import shlex
import shutil
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchtare.errors import UsageError, suggest
from torchtare.model.paths import repository_top
from torchtare.model.plan import USUAL_START_METHOD, Group, Metric, Settings
from torchtare.spec import builtin, document, existing
from torchtare.spec.problems import Place
from torchtare.spec.schema import Config
from torchtare.spec.signatures import Importer
from torchtare.spec.suites import Overrides, SuiteReader
from torchtare.spec.values import DEVICES

PROJECT_CONFIG = "torchtare.conf.yaml"


@dataclass(frozen=True)
class Request:
    """The command line, parsed."""

    suites: tuple[str, ...] = ()
    config: str | None = None
    keywords: tuple[str, ...] = ()
    overrides: Overrides = field(default_factory=Overrides)
    time: float | None = None
    strict: bool = False
    results: Path | None = None
    metric: Metric = "time"
    cases: existing.Flags = field(default_factory=existing.Flags)
    all_rows: bool = False

    @property
    def follows_the_change(self) -> bool:
        """Whether a gate leaves out the rows that the change does not reach."""
        return not (self.all_rows or self.keywords)

    @property
    def names_what_to_measure(self) -> bool:
        """Whether the config's own suites are left out."""
        return bool(self.suites or any(self.cases.cases()))


@dataclass(frozen=True)
class Selection:
    groups: list[Group]
    features: dict[str, str]
    """Maps every available feature to a one-line summary."""


class Spec:
    """Reads the settings first and the suites later, because the settings say where the suites' code is found."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.config_file = None
        self.on_its_device: Callable[[Group], Group] = lambda group: group
        """Gives a program, for which the user has named no device, the one that it takes."""
        self._problems: list[str] = []
        self._place: Place | None = None
        self._config = Config()
        results = Path("torchtare.bench/results" if request.cases.asv else "results")  # The latter is asv's own.
        if path := _config_file(request):
            self.config_file = path
            self._place = Place(path, document.read(path), self._problems)
            self._config = self._place.validate(Config) or self._config
            if self._config.results:
                results = path.parent / Path(self._config.results).expanduser()
            if not self._config.devices:
                self._place.complain("an empty list gives no rows; name a device or remove the key", "devices")
        config, start_method = self._config, self._config.start_method or USUAL_START_METHOD
        self.settings = Settings(
            confidence=config.confidence,
            time=request.time or config.time,
            strict=request.strict or config.unsure == "fail",
            threads=config.threads,
            require=(*map(_requirement, config.require), *request.overrides.devices),
            machine=config.machine,
            source=tuple(config.source),
            results=(request.results or results).resolve(),
            build=config.build,
            build_timeout=config.build_timeout,
            lanes=config.lanes,
            metric=request.metric,
            share_imports=config.share_imports and start_method == "fork",
            start_method=start_method,
            time_is_set=bool(request.time) or "time" in config.model_fields_set,
        )

    def checked_settings(self) -> Settings:
        """Returns the settings for a command that reads no suite. Raises UsageError if the config has problems."""
        if self._problems:
            raise UsageError(*self._problems)
        return self.settings

    def select(self, importer: Importer, collector: existing.Collector, files: list[Path] | None = None) -> Selection:
        """The selected groups. Raises UsageError with every problem of the config and the suites.

        `files` are the base's copies of the suites, where it is the base that is read.
        """
        flags = self.request.overrides
        reader = SuiteReader(self._config, flags, importer, collector, self._problems, is_the_bases=files is not None)
        for path in {path.resolve(): path for path in (self.suite_files() if files is None else files)}.values():
            reader.read(path)
        reader.read_flags(self.request.cases)
        if self._place and not self._problems:
            known = [*DEVICES, *reader.features.summaries]
            for index, name in enumerate(self._config.require):
                if _requirement(name) not in known:
                    message = f"'{name}' is neither a device nor a feature; {suggest(name, known)}"
                    self._place.complain(message, "require", index)
        for group, count in Counter(group.name.id for group in reader.groups).items():
            if count > 1:
                self._problems.append(f"two cases give the id '{group}'; rename one")
        if self._problems:
            raise UsageError(*self._problems)
        # Under callgrind, a horizon would take fifty times as long.
        groups = [group if self.request.metric == "time" else replace(group, horizon=None) for group in reader.groups]
        groups = [self.on_its_device(group) if group.picks_its_device else group for group in groups]
        return Selection(_matching(groups, self.request.keywords), reader.features.summaries)

    def suite_files(self, *, must_exist: bool = True) -> list[Path]:
        if self.request.names_what_to_measure or self._place is None:
            return [_suite_file(typed) for typed in self.request.suites]
        place, builtins = self._place, builtin.files("suite")
        if must_exist and not self._config.suites and not self._problems:
            place.complain("no suite is named; add 'suites:' here, or give one on the command line")
        files = []
        for index, pattern in enumerate(self._config.suites):
            folder = place.path.parent
            names = (
                [pattern]
                if (folder / pattern).is_file()
                else sorted(glob.glob(pattern, root_dir=folder, recursive=True))
            )
            found = [folder / name for name in names if (folder / name).is_file()]
            if found or pattern in builtins:
                files += found or [builtins[pattern]]
            elif must_exist:
                beside = [str(Path(pattern).parent / p.name) for p in (folder / pattern).parent.glob("*.y*ml")]
                message = f"'{pattern}' matches no file from {folder}; {suggest(pattern, [*beside, *builtins])}"
                place.complain(message, "suites", index)
        return files


def _config_file(request: Request) -> Path | None:
    """Finds the config. A project's config is looked for here and in each parent up to the repository's top."""
    if request.config:
        return builtin.find("config", request.config)
    folders = [Path.cwd(), *Path.cwd().parents]
    top = folders.index(repository_top(folders[0]) or folders[0])
    candidates = (Path(*[".."] * up, PROJECT_CONFIG) for up in range(top + 1))
    usual = None if request.names_what_to_measure else builtin.files("config")["quick"]
    return next(filter(Path.is_file, candidates), usual)


def _suite_file(typed: str) -> Path:
    path = Path(typed.partition("::")[0])
    if path.name.startswith("asv.conf.json"):
        raise UsageError(f"'{typed}' is asv's config and not a suite; write --asv {shlex.quote(typed)}")
    is_a_test = path.suffix == ".py" and (path.stem.startswith("test_") or path.stem.endswith("_test"))
    if is_a_test or (path.is_dir() and typed not in builtin.files("suite")):
        raise UsageError(f"'{typed}' is not a suite; for pytest-benchmark tests, write --pytest {shlex.quote(typed)}")
    if path.suffix == ".py":
        raise UsageError(f"'{typed}' is a script and not a suite; write -- python {shlex.quote(typed)} ITS ARGUMENTS")
    if not path.exists() and typed not in builtin.files("suite") and shutil.which(typed):
        raise UsageError(f"'{typed}' is a program and not a suite; put -- before the command")
    return builtin.find("suite", typed)


def _requirement(name: str) -> str:
    return name.lower() if name.lower() in DEVICES else name


def _matching(groups: list[Group], keywords: tuple[str, ...]) -> list[Group]:
    if not keywords:
        return groups
    ids = [group.name.row_id(state) for group in groups for state in group.states]
    for keyword in keywords:
        if not any(keyword in row for row in ids):
            nearest = ", ".join(difflib.get_close_matches(keyword, ids, n=3, cutoff=0))
            raise UsageError(f"-k '{keyword}' selects no row; the nearest ids are {nearest}")
    chosen = []
    for group in groups:
        if states := group.matching(keywords):
            chosen.append(replace(group, selected=tuple(dict.fromkeys([group.states[0], *states]))))
    return chosen
