"""Gathers the wheels that the GPU check needs, and runs the check from them. It uses only the standard library.

python bench/gpu_check/offline.py gather --python 3.12    where there is a network
python bench/gpu_check/offline.py check --out results/gpu-check    with the interpreter that has torch
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
_TO_BUILD_AND_INSTALL = ("pip", "hatchling", "editables")
_NOT_GATHERED = ("torch", "plotly")
"""torch is already installed, and Plotly only draws the history."""
_GLIBC_VERSIONS = ("2_28", "2_17", "2014")


def requirements() -> list[str]:
    listed = re.search(r"(?ms)^dependencies = \[(.*?)^\]", (REPOSITORY / "pyproject.toml").read_text("utf-8"))
    assert listed
    return [each for each in re.findall(r'"(.+)"', listed[1]) if not each.startswith(_NOT_GATHERED)]


def gather(wheels: Path, python: str, machine: str, without: list[str]) -> int:
    platforms = (f"--platform=manylinux{'_' * ('_' in each)}{each}_{machine}" for each in _GLIBC_VERSIONS)
    options = ["--dest", str(wheels), "--only-binary=:all:", f"--python-version={python}", *platforms]
    code = subprocess.call([sys.executable, "-m", "pip", "download", *options, *_TO_BUILD_AND_INSTALL, *requirements()])
    for name in without:
        for wheel in wheels.glob(f"{name.replace('-', '_')}-*.whl"):
            wheel.unlink()
    print(f"{sum(each.stat().st_size for each in wheels.glob('*.whl')) / 1e6:.0f} MB are in {wheels}")
    return code


def check(wheels: Path, arguments: list[str]) -> int:
    """Installs into a temporary environment that also sees this interpreter's packages, and changes none."""
    if not (pip := next(wheels.glob("pip-*.whl"), None)):
        sys.exit(f"{wheels} has no wheels; run this with 'gather' where there is a network, and bring the folder along")
    with tempfile.TemporaryDirectory(prefix="gpu-check-") as folder:
        venv.create(folder, symlinks=True)
        [packages] = Path(folder).glob("lib/python*/site-packages")
        installed = (each for each in sys.path if each.endswith(("site-packages", "dist-packages")))
        lines = (f"import site; site.addsitedir({each!r})\n" for each in installed)
        (packages / "installed.pth").write_text("".join(lines), "utf-8")
        python = str(Path(folder, "bin", "python"))
        install = [python, str(pip / "pip"), "--isolated", "install", "--quiet", "--no-compile", "--no-index"]
        install += ["--disable-pip-version-check", "--no-warn-conflicts", "--find-links", str(wheels)]
        for wanted in (requirements(), ["--no-deps", "--editable", str(REPOSITORY)]):
            if code := subprocess.call([*install, *wanted], env=os.environ | {"PIP_CONFIG_FILE": os.devnull}):
                return code
        return subprocess.call([python, "-m", "gpu_check", *arguments])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=["gather", "check"])
    parser.add_argument("--wheels", type=Path, default=REPOSITORY / "wheels")
    parser.add_argument("--python", default="3.12", help="gather: the version of Python on the GPU's machine")
    parser.add_argument("--machine", default="x86_64", help="gather: its architecture")
    parser.add_argument("--without", nargs="+", default=[], metavar="NAME", help="gather: packages that it has")
    flags, for_the_check = parser.parse_known_args()
    if flags.command == "check":
        return check(flags.wheels.resolve(), for_the_check)
    parser.parse_args()
    return gather(flags.wheels, flags.python, flags.machine, flags.without)


if __name__ == "__main__":
    sys.exit(main())
