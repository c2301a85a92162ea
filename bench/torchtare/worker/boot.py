"""The script that starts a parent process: boot.py DESCRIPTOR [LIBRARY...].

It loads torchtare from beside itself, so that no side and no installed copy can replace the harness.
"""

import ctypes
import importlib.util
import json
import os
import sys


def _set(variables: dict[str, str | None]) -> None:
    for name, value in variables.items():
        os.environ.pop(name, None)
        os.environ.update({} if value is None else {name: value})


if __name__ == "__main__":
    # The collector stays on during the imports, though they would be quicker without it. The order in which it leaves
    # their objects decides what a later collection costs, and with it off that was half as much again as in a program.
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != here]
    spec = importlib.util.spec_from_file_location("torchtare", os.path.join(os.path.dirname(here), "__init__.py"))
    assert spec
    assert spec.loader
    sys.modules["torchtare"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["torchtare"])

    from torchtare.sandbox import private_files

    private_files.start()
    descriptor, *libraries = sys.argv[1:]
    del sys.argv[1:]
    for library in libraries:
        ctypes.CDLL(library, mode=ctypes.RTLD_GLOBAL)

    from torchtare.model.jobs import BYTECODE_FOLDER, EARLY_VARIABLES
    from torchtare.worker import bytecode

    if folder := os.environ.pop(BYTECODE_FOLDER, None):
        bytecode.keep_in(folder)

    from torchtare.model.footprints import FROM_THE_START
    from torchtare.worker.probes import footprints, imports

    if FROM_THE_START in os.environ:
        footprints.begin()

    # This lets an import ask whether there is a GPU without starting the driver, which forks cannot inherit.
    nvml_check = "PYTORCH_NVML_BASED_CUDA_CHECK"
    users_choice = os.environ.get(nvml_check)
    os.environ[nvml_check] = "1"

    early = dict(json.loads(os.environ.pop(EARLY_VARIABLES, "[]")))
    usual = {name: os.environ.get(name) for name in early}
    _set(early)
    with imports.timed(imports.OF_TORCH):
        importlib.import_module("torch")
    _set(usual)

    from torchtare.worker import parent

    work = parent.serve(int(descriptor))
    # With it on, every `Adam.step` would ask NVML for the devices, which a program's does not.
    _set({nvml_check: users_choice})
    try:
        program = work()
    except BaseException:  # The controller has gone, and no exit handler should run.
        os._exit(0)
    if program:  # This is a fork that stands in for a command's interpreter, and it ends as that would.
        program()
