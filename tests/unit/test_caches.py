import os
from dataclasses import replace

import pytest

from torchtare.model.jobs import Launch
from torchtare.model.plan import Side
from torchtare.sides import caches

SIZE = 1 << 20


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "torchtare"


@pytest.fixture
def tree(project, root):
    project.write({"a.py": "old"}).commit()
    project.write({"a.py": "new"})
    return Side("head", "working tree", project.root.resolve(), ())


def fill(root, *names):
    """Writes files that were last used in the given order."""
    for used_at, name in enumerate(names, 1000):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(bytes(SIZE))
        for path in (root / name, (root / name).parent):
            os.utime(path, (used_at, used_at))
    return lambda: [name for name in names if (root / name).exists()]


def test_an_edited_tree_keeps_its_cache_until_its_code_changes(project, tree):
    first = caches._lasting(tree)
    project.write({"report.json": "{}"})
    assert caches._lasting(tree) == first
    seen = {None, first, caches._lasting(replace(tree, role="base"))}
    for edit in ({"a.py": "newer"}, {"untracked.py": "1"}, {"untracked.py": "2"}):
        project.write(edit)
        seen.add(caches._lasting(tree))
    assert len(seen) == 6


def test_code_that_git_cannot_describe_gets_no_lasting_cache(project, tree):
    project.write({".gitignore": "copy", "copy/a.py": ""})
    assert caches._lasting(replace(tree, root=tree.root / "copy")) is None
    assert caches._lasting(replace(tree, built=True)) is None


def test_a_patched_torch_is_known_by_its_files_wherever_the_overlay_is(tree, tmp_path):
    def lasting(place, text):
        (tmp_path / place / "torch").mkdir(parents=True)
        (tmp_path / place / "torch" / "patched.py").write_text(text)
        launch = Launch((("PYTHONPATH", str(tmp_path / place)),))
        return caches._lasting(replace(tree, overlay=tmp_path / place, launch=launch))

    assert lasting("a", "one") == lasting("b", "one") != lasting("c", "other")


def test_the_least_recently_used_entries_go_first(root, monkeypatch):
    monkeypatch.setattr(caches, "_MOST_BYTES", 2.5 * SIZE)
    left = fill(root, "files/bytecode/a", "compiled/x/a", "operators-1/a", "compiled/y/a", "files/bytecode/b")
    assert caches.folder("bytecode") == root / "files" / "bytecode"
    assert left() == ["compiled/y/a", "files/bytecode/b"]


def test_what_a_running_command_may_use_is_never_dropped(root, tree):
    used = f"compiled/{caches._lasting(tree).name}/a"
    left = fill(root, used, "operators-1/a", "compiled/other/a", "files/bytecode/a")
    caches._prune(root, 0)
    assert left() == [used, "operators-1/a"]


def test_a_folder_that_was_pruned_lately_is_not_read_again(root, monkeypatch):
    monkeypatch.setattr(caches, "_MOST_BYTES", 0)
    left = fill(root, "files/bytecode/a")
    (root / "last-pruned").touch()
    caches.folder("bytecode")
    assert left() == ["files/bytecode/a"]


def test_there_is_no_folder_where_none_can_be_made(root, tree):
    root.parent.write_text("")
    assert (caches.folder("bytecode"), caches._lasting(tree)) == (None, None)
