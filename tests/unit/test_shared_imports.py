"""Which libraries are shared, and the bytecode that is kept."""

import os
from importlib.machinery import SourceFileLoader

from torchtare.engine.shared_imports import SharedImports
from torchtare.model.jobs import Library, Reference
from torchtare.worker import bytecode

WORKLOAD, NEIGHBOUR = Reference("/w.py", "a"), Reference("/w.py", "b")
A, B, C = map(Library, "abc")


def after(*processes):
    """Returns what is shared after these processes, and whether each could stand."""
    shared = SharedImports()
    return [shared.learn(WORKLOAD, each) for each in processes], shared.of(WORKLOAD)


def test_only_what_every_process_imports_is_shared():
    assert after([A, B, C], [C, A], [A, B, C]) == ([True, False, True], (A, C))


def test_a_library_that_is_imported_with_other_variables_ends_the_sharing():
    assert after([A, B, C], [A, B._replace(env=(("LEVEL", "5"),)), C]) == ([True, False], (A,))


def test_a_lazy_part_stays_while_its_package_is_used():
    part = Library("a.part", indirect=True)
    assert after([A, part], [A]) == ([True, True], (A, part))
    assert after([A, part, B], [B]) == ([True, False], (B,))
    assert after([A, part._replace(indirect=False)], [A]) == ([True, False], (A,))


def test_another_workload_of_the_file_starts_from_its_libraries_and_then_has_its_own():
    shared = SharedImports()
    shared.learn(WORKLOAD, [A, B])
    assert (shared.of(NEIGHBOUR), shared.of(Reference("/other.py", "a"))) == ((A, B), ())
    assert not shared.learn(NEIGHBOUR, [A, C])
    assert (shared.of(NEIGHBOUR), shared.of(WORKLOAD)) == ((A, C), (A, B))


def test_bytecode_is_found_by_content_and_names_the_file_that_is_loaded(tmp_path, monkeypatch):
    compiled, usual = [], SourceFileLoader.source_to_code

    def counting(self, data, path):
        compiled.append(path)
        return usual(self, data, path)

    def load(source, path):
        names = {}
        exec(SourceFileLoader("m", path).source_to_code(source, path), names)
        return names["f"](), names["f"].__code__.co_filename

    monkeypatch.setattr(SourceFileLoader, "source_to_code", counting)
    bytecode.keep_in(str(tmp_path))
    one, two = b"def f(): return 1", b"def f(): return 2"
    assert [load(one, "base.py"), load(one, "head.py"), load(two, "head.py")] == [
        (1, "base.py"),
        (1, "head.py"),
        (2, "head.py"),
    ]
    assert compiled == ["base.py", "head.py"]
    for entry in tmp_path.iterdir():
        os.truncate(entry, 9)
    assert load(two, "head.py") == (2, "head.py")
