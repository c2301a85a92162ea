"""Turns one side's torch into the other's inside a worker, where the two differ only in the bodies of functions."""

import gc
from collections.abc import Iterator, Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType

_Place = tuple[str, int, str]
"""The file, the first line and the name of a function."""


def swap(files: Sequence[tuple[str, str]]) -> None:
    """Give the functions of each loaded file the code of the file paired with it, and load that one from now on.

    Raises ValueError if a function exists that cannot take the other code.
    """
    own = dict(files)
    new: dict[_Place, list[CodeType]] = {}
    for loaded, wanted in files:
        others = dict(_functions(_compiled(wanted)))
        for path, code in _functions(_compiled(loaded)):
            new.setdefault(_place(code), []).extend([others[path]] if path in others else [])
    gc.unfreeze()  # The collector does not list the objects that came from the parent otherwise.
    functions = [each for each in gc.get_objects() if type(each) is FunctionType and each.__code__.co_filename in own]
    gc.freeze()
    for function in functions:
        found = new.get(_place(function.__code__), [])
        if len(found) != 1 or found[0].co_freevars != function.__code__.co_freevars:
            raise ValueError(f"{function.__qualname__} cannot be given the other side's code")
        function.__code__ = found[0]
    get_code = SourceFileLoader.get_code

    def own_code(self: SourceFileLoader, fullname: str) -> CodeType | None:
        return _compiled(own[self.path]) if self.path in own else get_code(self, fullname)

    SourceFileLoader.get_code = own_code  # type: ignore[method-assign, assignment]


def _compiled(file: str) -> CodeType:
    return SourceFileLoader("", file).source_to_code(Path(file).read_bytes(), file)


def _place(code: CodeType) -> _Place:
    return code.co_filename, code.co_firstlineno, code.co_name


def _functions(code: CodeType, above: tuple[object, ...] = ()) -> Iterator[tuple[tuple[object, ...], CodeType]]:
    """Yields the code of each function inside, with a path that identifies it in both versions of a file.

    Namesakes, such as lambdas, are told apart by their order, which holds only while their number stays the same.
    """
    inner = [each for each in code.co_consts if isinstance(each, CodeType)]
    for each in inner:
        namesakes = [id(other) for other in inner if other.co_name == each.co_name]
        path = (*above, each.co_name, namesakes.index(id(each)), len(namesakes))
        yield path, each
        yield from _functions(each, path)
