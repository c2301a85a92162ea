"""What a row has run and opened while it was watched."""

from typing import Literal, NamedTuple

LOG = "TORCHTARE_FOOTPRINT"
"""The variable that tells each watched Python process where to write what it does, one list of JSON to a line."""
FROM_THE_START = "TORCHTARE_MARKS_TORCH"
"""The variable that has a parent watch its own import of torch, for the sake of a patch."""

Kind = Literal["outline", "names", "function", "whole", "exists", "listed", "variable", "package", "opaque", "blind"]
"""What a row depends on.

- A module that it imports gives its `outline`, and the `names` of its functions.
- A `function` was called, or its source was read, as TorchScript and Triton do.
- A `whole` file was read, or was run without marks.
- A path was asked whether it `exists`, or a folder was `listed`.
- An environment `variable` was read, or a top-level `package` was asked for.
- It is `opaque` if it runs the project's native code or another program, whose reads cannot be seen.
- It is `blind` if it may have run the project's Python code unseen.
"""


class Item(NamedTuple):
    kind: Kind
    path: str = ""
    """It is relative to the side's root, or absolute for a file that both sides share."""
    name: str = ""


class Footprint(NamedTuple):
    items: frozenset[Item]
    steps: int
    seconds: float
    is_whole: bool
    """Whether it was watched to its own end."""
