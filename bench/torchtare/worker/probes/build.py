"""Describes how this torch was built, as far as that decides its speed."""

import platform
import re
import sysconfig

import torch

_SETTINGS = {
    "BLAS_INFO": "BLAS",
    "BUILD_TYPE": "build type",
    "USE_MKLDNN": "oneDNN",
    "USE_OPENMP": "OpenMP",
}
_SWITCHES = {"ON": "on", "1": "on", "TRUE": "on", "OFF": "off", "0": "off", "FALSE": "off"}


def describe() -> dict[str, str]:
    settings = dict(re.findall(r"(\w+)=([^,\s]*)", torch.__config__.show()))
    version = torch.version
    device = f"CUDA {version.cuda}" if version.cuda else f"ROCm {version.hip}" if version.hip else "CPU"
    free_threaded = "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
    return {
        "device": device,
        **{
            name: _SWITCHES.get(settings[key].upper(), settings[key])
            for key, name in _SETTINGS.items()
            if key in settings
        },
        "Python": ".".join(platform.python_version_tuple()[:2]) + free_threaded,
    }
