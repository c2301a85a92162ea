"""The first thing that each Python process of a measured command, or of a watched row, runs.

Python finds it on `PYTHONPATH`. If the command has replaced that variable, `torchtare.pth` runs it instead.
"""

import importlib.machinery
import importlib.util
import os
import sys


def _load(name: str, spec: importlib.machinery.ModuleSpec | None) -> None:
    if spec and spec.loader:
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])


if sys.version_info >= (3, 10) and "torchtare" not in sys.modules and "TORCHTARE_HOOK" in os.environ:
    _harness = os.path.join(os.path.dirname(os.environ["TORCHTARE_HOOK"]), "..", "..", "..", "__init__.py")
    _load("torchtare", importlib.util.spec_from_file_location("torchtare", os.path.normpath(_harness)))
    if "TORCHTARE_FOOTPRINT" in os.environ:
        importlib.import_module("torchtare.worker.probes.footprints").begin()
    if "TORCHTARE_ORDER" in os.environ:
        importlib.import_module("torchtare.worker.programs.start").in_a_new_interpreter()

if __name__ == "sitecustomize":  # The user's own file of this name still runs.
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    _load("sitecustomize", importlib.machinery.PathFinder.find_spec("sitecustomize"))
