"""Writes the starter files, and overwrites nothing."""

import importlib.metadata
import json
import re
import urllib.parse
from pathlib import Path

from torchtare.errors import UsageError
from torchtare.spec import json_schema, loading

_TEMPLATES = {
    loading.PROJECT_CONFIG: "config.yaml",
    "overhead/suite.yaml": "suite.yaml",
    "overhead/workloads.py": "workloads.py",
    "overhead/example_model.py": "example_model.py",
    "asv.conf.json": "asv.conf.json",
    ".github/workflows/torchtare.yml": "workflow.yml",
}


def write(root: Path, source: str | None) -> dict[str, bool]:
    """Writes the missing files, and maps each name to whether it was written.

    `source` is where CI installs torchtare from.
    """
    blanks = {"@PROJECT@": json.dumps(root.name), "@SOURCE@": f" || '{source}'" if source else ""}
    texts = {
        name: re.sub("@[A-Z]+@", lambda blank: blanks[blank[0]], _template(template))
        for name, template in _TEMPLATES.items()
    }
    texts |= {f"overhead/{kind}.schema.json": json_schema.text(kind) for kind in json_schema.KINDS}
    return {name: _create(root / name, text) for name, text in texts.items()}


def installed_from() -> str | None:
    """Returns a git URL, without credentials, of the commit that this torchtare came from, if it is fetchable."""
    origin = json.loads(importlib.metadata.distribution("torchtare").read_text("direct_url.json") or "{}")
    url, checkout = urllib.parse.urlsplit(origin.get("url", "")), origin.get("vcs_info", {})
    if url.scheme != "https" or checkout.get("vcs") != "git":
        return None
    return f"git+https://{url.netloc.rpartition('@')[2]}{urllib.parse.quote(url.path, '/%')}@{checkout['commit_id']}"


def _template(name: str) -> str:
    return Path(__file__).with_name(f"{name}.template").read_text("utf-8")


def _create(path: Path, text: str) -> bool:
    if path.exists() or path.is_symlink():
        return False
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}; put that right and run init again") from None
    return True
