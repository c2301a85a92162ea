"""Chooses the starter files for a project and writes them. It overwrites nothing."""

import hashlib
import json
import os
import re
import shlex
from pathlib import Path

from torchtare import redaction
from torchtare.errors import UsageError
from torchtare.init import asv_configs, dependencies, layout, pytest_tests
from torchtare.init.project import Project, known_to_git
from torchtare.init.templates import render
from torchtare.report.guidance import Started
from torchtare.spec import commands, json_schema
from torchtare.spec.loading import PROJECT_CONFIG

FOLDER = "torchtare.bench"
"""The dot keeps every build backend from taking this folder for a package, and asv from importing it."""
_WORKFLOWS = Path(".github", "workflows")


def write(root: Path, source: str | None, command: tuple[str, ...] = ()) -> Started:
    """Writes the missing files. `source` is where CI installs torchtare from, and `command` what to measure.

    A project that has a config already gets only the workflow, since its config would not name a new suite.
    """
    project = Project.at(root)
    files, config = project.files(), root / PROJECT_CONFIG
    if command:
        _check(command, config)
    tests, asv = pytest_tests.find(project, [] if command else files), asv_configs.find([] if command else files)
    cases = [*(("pytest", path) for path in tests.paths), *(("asv", path) for path in asv.usable)]
    installation = dependencies.installation(project, [path for _, path in cases])
    is_new = not os.path.lexists(config)
    texts = _suite_files(project, cases, command) if is_new else {}
    workflow = project.top / _WORKFLOWS / f"{_name(project)}.yml"
    texts[workflow] = _workflow(project, installation, source, ["pytest", tests.plugin] if tests.paths else [])
    # The config comes last, so that an init that fails half way can be run again.
    has_example, folders = not (cases or command), layout.source(project, installation.folder)
    texts[config] = render("config.yaml", source=folders, has_example=has_example, has_a_program=bool(command))
    written = {path: _create(path, text) for path, text in texts.items()}

    def shown(path: Path) -> str:
        return os.path.relpath(path, root)

    known = known_to_git(project.top)
    is_installing = written[workflow]
    return Started(
        files={shown(path): new for path, new in written.items()},
        in_repository=(project.top / ".git").exists(),
        example=f"{FOLDER}/example_model.py" if is_new and has_example else None,
        benchmarks=[shown(path) for _, path in cases if written.get(root / FOLDER / "suite.yaml")],
        unreadable=list(map(shown, asv.unreadable)) if is_new else [],
        ignored=[shown(path) for path, new in written.items() if new and known is not None and path not in known],
        workflow=shown(workflow),
        lacks_source=is_installing and source is None,
        unread=list(map(shown, installation.unread)) if is_installing else [],
        cuda_lock=shown(installation.cuda_lock) if is_installing and installation.cuda_lock else None,
    )


def _check(command: tuple[str, ...], config: Path) -> None:
    try:
        commands.runnable(command)
    except ValueError as error:
        raise UsageError(str(error)) from None
    if (shown := redaction.hidden_arguments(command)) != command:
        fix = "have the program read it from a variable, and run init again"
        raise UsageError(f"the suite would be committed with a secret in it ({shlex.join(shown)}); {fix}")
    if os.path.lexists(config):
        case = (
            f"- {{name: {commands.name_of(command)}, command: {json.dumps(shlex.join(command), ensure_ascii=False)}}}"
        )
        raise UsageError(f"{config.name} exists, and init overwrites nothing; add this to the cases of a suite: {case}")


def _suite_files(project: Project, cases: list[tuple[str, Path]], command: tuple[str, ...]) -> dict[Path, str]:
    folder, title = project.root / FOLDER, _printable(project.root.name) or "project"
    if command:
        typed = shlex.join(command)
        texts = {"suite.yaml": render("command.yaml", name=title, case=commands.name_of(command), command=typed)}
    elif cases:
        named: dict[str, tuple[str, str]] = {}
        for key, path in cases:
            relative = path.relative_to(project.root)
            last = "asv" if key == "asv" else path.name.removesuffix(".py")
            name = _printable(".".join([*relative.parts[:-1], last]))
            while name in named:
                name += "_"
            named[name] = key, f"../{relative}"
        texts = {"suite.yaml": render("benchmarks.yaml", name=title, cases=named)}
    else:
        texts = {name: render(name) for name in ("suite.yaml", "workloads.py", "example_model.py")}
    top = os.path.relpath(project.top, folder)
    texts["asv.conf.json"] = render("asv.conf.json", project=project.root.name, repository=top)
    texts |= {f"{kind}.schema.json": json_schema.text(kind) for kind in json_schema.KINDS}
    return {folder / name: text for name, text in texts.items()}


def _workflow(project: Project, installation: dependencies.Installation, source: str | None, tools: list[str]) -> str:
    return render(
        "workflow.yml",
        name=_name(project),
        directory=str(project.root.relative_to(project.top)),
        install_in=str(installation.folder.relative_to(project.top)),
        installation=installation,
        source=source or "",
        tools=tools,
        has_submodules=(project.top / ".gitmodules").is_file(),
    )


def _name(project: Project) -> str:
    """Returns a name for the workflow, its check and its caches, which no other folder of the repository gets."""
    parts = project.root.relative_to(project.top).parts
    if not parts:
        return "torchtare"
    name = ".".join(re.sub(r"[^a-z0-9_-]+", "-", part.lower()) for part in parts)[-80:]
    if name.split(".") != list(parts):
        name += f"-{hashlib.sha256(os.fsencode('/'.join(parts))).hexdigest()[:8]}"
    return f"torchtare-{name}"


def _printable(name: str) -> str:
    return "".join(char if char.isprintable() else "_" for char in name)


def _create(path: Path, text: str) -> bool:
    if os.path.lexists(path):
        return False
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}; put that right and run init again") from None
    return True
