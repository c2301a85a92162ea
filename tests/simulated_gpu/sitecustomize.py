"""With this folder on PYTHONPATH, torch has the simulated GPU in every worker, and in the GPU check's reference."""

import sys

is_the_reference = any(argument.endswith("reference.py") for argument in sys.orig_argv)
if is_the_reference or any(argument.endswith("boot.py") for argument in sys.orig_argv):
    import simulator

    simulator.install()
    if is_the_reference:
        simulator.install_triton()
