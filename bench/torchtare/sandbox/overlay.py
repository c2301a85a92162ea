"""Gives a process a view of the whole machine in which it reads the user's files, and its own writes are private.

The view is a tree of the kernel's overlay file systems, one or more for each mount, which becomes the process's root.
"""

import collections
import contextlib
import itertools
import os
import re
import shutil
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from torchtare.sandbox import linux
from torchtare.sandbox.copies import LARGEST_FILE_TO_COPY, MOST_FILES
from torchtare.sandbox.layout import Arrangement

_ROOT = Path("/")
_KERNELS = (Path("/proc"), Path("/sys"), Path("/dev"))
_SYSTEMS = {*_KERNELS, *map(Path, ("/usr", "/etc", "/snap", "/nix", "/var/lib", "/run"))}
_SHARED_MEMORY = Path("/dev/shm")
_SHARE_OF_THE_MEMORY = 4
"""What a process writes to a file system in memory may take one part in so many of the machine's."""
_LOCKED_FLAGS = os.ST_RDONLY | 0x2 | 0x4 | 0x8
"""Read-only, nosuid, nodev and noexec. They have the same values for `mount` as in `statvfs`."""


class Overlay:
    """A fork can call `enter` again, and then leaves the view that it has inherited for one of its own."""

    def __init__(self, arrangement: Arrangement) -> None:
        """Raises OSError where the system denies mount namespaces. The process must have only one thread."""
        self._arrangement = arrangement
        self._real_root: int | None = None
        self.is_privileged = True
        try:
            linux.call("unshare", linux.NEW_MOUNTS)
        except OSError:
            self.is_privileged, user, group = False, os.geteuid(), os.getegid()
            linux.call("unshare", linux.NEW_USERS | linux.NEW_MOUNTS)
            for file, text in (
                ("setgroups", "deny"),
                ("uid_map", f"{user} {user} 1"),
                ("gid_map", f"{group} {group} 1"),
            ):
                Path("/proc/self", file).write_text(text)

    def enter(self, folder: Path, private: Iterable[str]) -> None:
        """What the process writes goes into `folder`. Raises OSError unless that holds for all the `private` ones."""
        here = os.getcwd()
        if self._real_root is not None:
            linux.call("unshare", linux.OWN_ROOT)
            os.chdir(self._real_root)
            os.chroot(".")
            os.close(self._real_root)
            linux.call("unshare", linux.NEW_MOUNTS)
        linux.mount("none", _ROOT, linux.RECURSIVE | linux.PRIVATE)
        view = _View(self._arrangement, folder, [*map(Path, private)], is_privileged=self.is_privileged)
        view.show(_ROOT)
        view.connect_sockets()
        self._real_root = os.open(_ROOT, os.O_PATH)
        os.chroot(view.root)
        os.chdir(here)


class _View:
    def __init__(self, arrangement: Arrangement, folder: Path, private: list[Path], *, is_privileged: bool) -> None:
        self.root, self._disk, self._memory = folder / "root", folder / "layers", folder / "memory"
        self._scratch, self._private, self._is_privileged = Path(arrangement.scratch), private, is_privileged
        self._foreign = [*map(Path, arrangement.foreign)]
        self._kinds = {path: kind for path, kind in _mounts() if not path.is_relative_to(self._scratch)}
        self._is_real = {_ROOT: False} | dict.fromkeys([*_KERNELS, self._scratch], True)
        self._is_real |= dict.fromkeys([_SHARED_MEMORY.resolve(), *private], False)
        self._is_real |= dict.fromkeys(map(Path, arrangement.writable), True)
        self._numbers = itertools.count()
        for each in (self.root, self._disk, self._memory):
            each.mkdir(parents=True)
        size = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // _SHARE_OF_THE_MEMORY
        linux.mount("tmpfs", self._memory, 0, "tmpfs", f"size={size}")

    def show(self, path: Path) -> None:
        """Mounts the path in the view, with all that is below it."""
        below = [each for each in self._kinds if path in each.parents]
        # The view itself lies in the scratch folder, and must not show up within itself.
        recursive = linux.RECURSIVE * (path != self._scratch)
        if self._has_real_writes(path):
            linux.mount(path, self._in_view(path), linux.BIND | recursive)
            below = []
        elif os.statvfs(path).f_flag & os.ST_RDONLY or not os.access(path, os.X_OK if path.is_dir() else os.W_OK):
            linux.mount(path, self._in_view(path), linux.BIND | recursive)
        elif not path.is_dir():
            self._show_file(path)
        elif not self._overlaid(path):
            if below:
                self._show_each_entry(path)
                return
            if any(each.is_relative_to(path) for each in self._private):
                raise OSError(f"no overlay can be laid on {path}")
            self._show_read_only(path)
        is_real = self._has_real_writes(path)
        others = (each for each, real in self._is_real.items() if path in each.parents and real != is_real)
        places = {*below, *others}
        for place in sorted(each for each in places if places.isdisjoint(each.parents)):
            if os.path.exists(place):  # Another mount can hide it, or it is out of this user's reach.
                self.show(place)

    def connect_sockets(self) -> None:
        """An overlay shows a socket's name, but nobody answers there. Local services are reached as loopback is."""
        listed = re.findall(rb"(?m)^\S+ (?:\S+ +){6}(/.*)$", Path("/proc/net/unix").read_bytes())
        for path in {Path(os.path.realpath(os.fsdecode(each))) for each in set(listed)}:
            with contextlib.suppress(OSError):
                if path.is_socket() and not self._has_real_writes(path):
                    linux.mount(path, self._in_view(path), linux.BIND)

    def _has_real_writes(self, path: Path) -> bool:
        return next(self._is_real[each] for each in (path, *path.parents) if each in self._is_real)

    def _in_view(self, path: Path) -> Path:
        return self.root / path.relative_to(_ROOT)

    def _new_layer(self, path: Path) -> Path:
        """A write to memory stays in memory, and one to a disk goes to a disk, so that each takes as long as usual."""
        kind = next((self._kinds[each] for each in (path, *path.parents) if each in self._kinds), "")
        return (self._memory if kind in ("tmpfs", "devtmpfs") else self._disk) / str(next(self._numbers))

    def _overlaid(self, path: Path) -> bool:
        """Some file systems cannot lie under an overlay. Without privileges, no folder with a mount in it can."""
        layer = self._new_layer(path)
        (layer / "work").mkdir(parents=True)
        _make_like(path, layer / "upper")
        for folder in (each.relative_to(path) for each in self._foreign if path in each.parents):
            for part in (*reversed(folder.parents[:-1]), folder):
                _make_like(path / part, layer / "upper" / part)
        # These are named by their descriptors, since a path could hold the options' own commas and colons.
        with contextlib.suppress(OSError), linux.opened(path) as lower, linux.opened(layer) as own:
            options = f"lowerdir=/proc/self/fd/{lower},upperdir=/proc/self/fd/{own}/upper"
            options += f",workdir=/proc/self/fd/{own}/work,{'redirect_dir=on' if self._is_privileged else 'userxattr'}"
            linux.mount("overlay", self._in_view(path), 0, "overlay", options)
            return True
        return False

    def _show_each_entry(self, path: Path) -> None:
        _make_like(path, layer := self._new_layer(path))
        linux.mount(layer, self._in_view(path), linux.BIND)
        ways_down = (each.relative_to(path).parts[0] for each in (*self._kinds, *self._is_real) if path in each.parents)
        for entry in (path / name for name in {*(os.listdir(path) if os.access(path, os.R_OK) else ()), *ways_down}):
            own = layer / entry.name
            with contextlib.suppress(FileNotFoundError, PermissionError):  # It has just gone, or is out of reach.
                if entry.is_symlink():
                    own.symlink_to(entry.readlink())
                elif self._has_real_writes(entry) or not _copied(entry, own):
                    own.mkdir() if stat.S_ISDIR(entry.stat().st_mode) else own.touch()
                    self.show(entry)

    def _show_file(self, path: Path) -> None:
        if _copied(path, copy := self._new_layer(path)):
            linux.mount(copy, self._in_view(path), linux.BIND)
        else:
            self._show_read_only(path)

    def _show_read_only(self, path: Path) -> None:
        linux.mount(path, self._in_view(path), linux.BIND)
        flags = os.statvfs(path).f_flag & _LOCKED_FLAGS
        linux.mount("none", self._in_view(path), linux.REMOUNT | linux.BIND | linux.READ_ONLY | flags)


def foreign_entries(repository: Path, named: Iterable[Path]) -> Iterator[Path]:
    """Yields what this user may change, and an overlay without privileges cannot copy on the first write.

    Such an overlay copies only what has this user as its owner and the user's primary group, in folders that do too.
    The search covers the first entries below each of the places that a program is likely to use.
    """
    searched = set(_SYSTEMS)
    for top in (repository, *named, repository.parent, _ROOT):
        yield top
        waiting, left = collections.deque([top]), MOST_FILES
        while waiting and left:
            if (folder := waiting.popleft()) in searched or folder.name == ".git":
                continue
            searched.add(folder)
            with contextlib.suppress(OSError), os.scandir(folder) as entries:
                is_in_a_foreign_folder = is_foreign(folder.stat())
                for entry in itertools.islice(entries, left):
                    left -= 1
                    waiting += [Path(entry)] * entry.is_dir(follow_symlinks=False)
                    if (entry.is_dir() or entry.is_file()) and not entry.is_symlink() and os.access(entry, os.W_OK):
                        yield from [folder] * is_in_a_foreign_folder + [Path(entry)] * is_foreign(entry.stat())


def is_foreign(status: os.stat_result) -> bool:
    return (status.st_uid, status.st_gid) != (os.geteuid(), os.getegid())


def _mounts() -> Iterator[tuple[Path, str]]:
    for line in Path("/proc/self/mountinfo").read_bytes().splitlines():
        place = re.sub(rb"\\([0-7]{3})", lambda digits: bytes([int(digits[1], 8)]), line.split(b" ")[4])
        yield Path(os.fsdecode(place)), line.partition(b" - ")[2].split()[0].decode()


def _make_like(folder: Path, new: Path) -> None:
    """The owner is kept where that is allowed. Elsewhere the folder is ours, and we keep the right to use it."""
    with contextlib.suppress(FileExistsError, FileNotFoundError):
        status = folder.stat()
        new.mkdir()
        new.chmod(status.st_mode | stat.S_IRWXU)
        with contextlib.suppress(OSError):
            os.chown(new, status.st_uid, status.st_gid)


def _copied(file: Path, copy: Path) -> bool:
    if can := file.is_file() and file.stat().st_size <= LARGEST_FILE_TO_COPY and os.access(file, os.R_OK | os.W_OK):
        shutil.copy2(file, copy)
    return can
