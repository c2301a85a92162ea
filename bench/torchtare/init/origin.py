"""Finds where CI can get the torchtare that is running."""

import importlib.metadata
import json
import re
import subprocess
import urllib.parse
from pathlib import Path


def installed_from() -> str | None:
    """Returns a pinned https URL for pip, without credentials, or None if this copy came from nowhere like that."""
    origin = json.loads(importlib.metadata.distribution("torchtare").read_text("direct_url.json") or "{}")
    url, checkout = origin.get("url", ""), origin.get("vcs_info", {})
    commit = checkout.get("commit_id") if checkout.get("vcs") == "git" else None
    if url.startswith("file:"):
        url, commit = _published(Path(urllib.parse.unquote(urllib.parse.urlsplit(url).path)), commit or "HEAD")
    address = _over_https(url)
    if address and commit:
        return f"git+{address}@{commit}"
    # A query may hold a token, and the archive cannot be had without it.
    return address if "archive_info" in origin and "?" not in url else None


def _published(clone: Path, ref: str) -> tuple[str, str | None]:
    """Returns the address that a clone came from and the commit, provided that the commit is there too."""

    def git(*arguments: str) -> str:
        try:
            return subprocess.check_output(["git", *arguments], cwd=clone, stderr=subprocess.DEVNULL, text=True).strip()
        except (OSError, ValueError, subprocess.CalledProcessError):
            return ""

    # Without a .git of its own, the folder may be a copy inside some other project's repository.
    if (clone / ".git").exists() and git("for-each-ref", f"--contains={ref}", "refs/remotes/origin"):
        return git("config", "remote.origin.url"), git("rev-parse", ref)
    return "", None


def _over_https(url: str) -> str | None:
    """A fork's job has no key, so an address for ssh becomes the same host's address for https."""
    parts = urllib.parse.urlsplit(re.sub(r"^([\w.-]+@[\w.-]+):/?", r"ssh://\1/", url))
    host = {"https": parts.netloc.rpartition("@")[2], "ssh": parts.hostname}.get(parts.scheme)
    return f"https://{host}{urllib.parse.quote(parts.path, '/%')}" if host else None
