"""The web addresses that the site links to. None of them carries a credential."""

import re
from urllib.parse import urlsplit

from torchtare import redaction
from torchtare.sides.git import Repository

_LIKE_SCP = re.compile(r"(?:[^/]*@)?(?P<host>[^/:@]+):(?!//)(?P<path>.*)")
_HOST = re.compile(r"[A-Za-z0-9.-]+")
_PATH = re.compile(r"[\w./~%+=?&;-]*")


def public(address: str | None) -> str | None:
    """Returns a web address without its user and password, or None for anything else, such as a script."""
    try:
        parts = urlsplit(address or "")
        host, port = parts.hostname or "", f":{parts.port}" if parts.port else ""
    except ValueError:
        return None
    rest = parts.path + (f"?{parts.query}" if parts.query else "")
    is_plain = (
        redaction.hidden(rest) == rest
        and parts.scheme in ("http", "https")
        and _HOST.fullmatch(host)
        and _PATH.fullmatch(rest)
    )
    return f"{parts.scheme}://{host}{port}{rest}" if is_plain else None


def of_remote(repository: Repository) -> str | None:
    """Returns the page of the remote `origin`, or of the only remote."""
    remotes = (repository.ask("remote") or "").splitlines()
    name = remotes[0] if len(remotes) == 1 else "origin"
    return web_page(repository.ask("config", "--get", f"remote.{name}.url") or "")


def web_page(remote: str) -> str | None:
    if scp := _LIKE_SCP.fullmatch(remote):
        remote = f"ssh://{scp['host']}/{scp['path'].lstrip('/')}"
    remote = re.split(r"[?#]", remote)[0].rstrip("/").removesuffix(".git")
    # The port of ssh is not that of the web server.
    page = public(re.sub(r"^(?:ssh|git|git\+ssh)://(?:[^/]*@)?([^/:]+)(?::\d+)?/", r"https://\1/", remote))
    host = urlsplit(page).hostname or "" if page else ""
    return page if "." in host else None  # A host with no dot is an alias in the user's ssh config.


def commit_prefix(page: str) -> str:
    """Returns the address that a commit's hash is appended to. GitLab and Gitea accept GitHub's form."""
    return f"{page}/commits/" if urlsplit(page).hostname == "bitbucket.org" else f"{page}/commit/"
