"""Checks a commit out in the shape of the user's working tree: as sparse, and with the same submodules.

The checkout is a repository of its own that borrows the user's objects. A build can ask it for the commit and its tags,
and nothing that is done there reaches the user's repository.
"""

import os
import shlex
import shutil
from pathlib import Path

from torchtare.errors import UsageError
from torchtare.sides import git, lfs
from torchtare.sides.git import Location, Repository

# The user's settings give it the remotes and their credentials. Git takes neither a format nor a working tree from an
# included file.
_CONFIG = """\
[include]
	path = "{included}"
[core]
	repositoryFormatVersion = {version}
	bare = false
	hooksPath = .git/hooks
	sparseCheckout = false
	fsmonitor =
[gc]
	auto = 0
[lfs]
	storage = lfs
"""
_SHA1_DIGITS = 40


def write(repository: Repository, commit: str, destination: Path, prefix: str = "") -> None:
    """`prefix` is the path of a submodule from the top, for messages."""
    own = _new_repository(repository, commit, destination)
    # Unlike checkout-index and archive, read-tree follows the sparse patterns and fetches missing blobs in one request.
    command = (*git.WITHOUT_LFS, "-c", "index.sparse=false", "read-tree", "--reset", "-u", "--no-recurse-submodules")
    done = repository.run(*command, commit, GIT_WORK_TREE=str(destination), GIT_INDEX_FILE=f"{destination}/.git/index")
    git.output(done, f"check out {commit[:7]}" + (f" of the submodule {prefix[:-1]}" if prefix else ""))
    lfs.fill(own, repository)
    for path, pinned, left_out in own.entries():
        if not pinned or not (holders := _holders(repository, own, path, left_out=left_out)):
            continue
        holder = next((each for each in holders if each.commit(pinned)), None)
        if holder is None:
            raise UsageError(
                f"the submodule {prefix}{path} lacks {pinned[:12]}, which {commit[:7]} uses; "
                f"run '{_fetch_command(holders[0], pinned)}'"
            )
        write(holder, pinned, destination / path, f"{prefix}{path}/")


def _new_repository(source: Repository, commit: str, root: Path) -> Repository:
    folder = root / ".git"
    git.borrow_objects(folder / "objects", source.objects)
    for name in ("refs", "info"):
        (folder / name).mkdir()
    is_sha1 = len(commit) == _SHA1_DIGITS
    included = str(source.location.common_dir / "config").replace("\\", "\\\\").replace('"', '\\"')
    config = _CONFIG.format(included=included, version=0 if is_sha1 else 1)
    files = {
        "HEAD": f"{commit}\n",
        "config": config if is_sha1 else f"{config}[extensions]\n\tobjectFormat = sha256\n",
        "packed-refs": git.output(source.run("for-each-ref", "--format=%(objectname) %(refname)"), "list the refs"),
    }
    for name, text in files.items():
        (folder / name).write_bytes(os.fsencode(text))
    for name in ("shallow", "info/exclude", "info/attributes"):
        if (source.location.common_dir / name).is_file():
            shutil.copyfile(source.location.common_dir / name, folder / name)
    return Repository(root, known=Location(root, folder, folder))


def _holders(repository: Repository, checkout: Repository, path: str, *, left_out: bool) -> list[Repository]:
    """Returns the repositories that may have a submodule's commit. With none, the submodule stays empty."""
    checked_out, folder = repository.submodule(path), repository.root / path
    if not checked_out and (left_out or (folder.is_dir() and not any(folder.iterdir()))):
        return []  # The working tree goes without it, so both sides do.
    # Git keeps the repository of a submodule that the working tree has since moved or removed.
    declared = checkout.ask("config", "-z", "--file", ".gitmodules", "--get-regexp", r"^submodule\..*\.path$") or ""
    pairs = (each.partition("\n") for each in declared.split("\0"))
    names = [key.removeprefix("submodule.").removesuffix(".path") for key, _, value in pairs if value == path]
    homes = dict.fromkeys((repository.location.git_dir, repository.location.common_dir))
    kept = (home / "modules" / name for name in names if ".." not in Path(name).parts for home in homes)
    places = (Location(each, each, each) for each in kept if (each / "HEAD").is_file())
    stored = [Repository(place.top, repository.scratch, place) for place in places]
    return [checked_out, *stored] if checked_out else stored


def _fetch_command(holder: Repository, commit: str) -> str:
    # A stored repository still names the working tree that it had, and git stops if that is gone.
    elsewhere = ["--git-dir=.", "--work-tree=."] if holder.root == holder.location.git_dir else []
    return shlex.join(["git", "-C", str(holder.root), *elsewhere, "fetch", "origin", commit])
