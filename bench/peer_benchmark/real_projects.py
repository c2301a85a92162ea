"""The real workloads: a transformers model, Lightning's own source, and patches to torch."""

import functools
import importlib.util
import shutil
from pathlib import Path

from peer_benchmark import planting
from peer_benchmark.project import Project

CHECKOUT = Path(__file__).resolve().parents[2]

_SERVING = """\
import torch
from transformers import AutoModelForCausalLM

class Server:
    def __init__(self):
        self.model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
        self.tokens = torch.arange(1000, 1016).unsqueeze(0)

    def predict(self):
        with torch.no_grad():
            return self.model(self.tokens).logits[0, -1].argmax()

def step(kind, units=None):
    return Server().predict
"""
# Trainer.fit owns its loop, so a short fit sets everything up, and the step is then one turn of that loop.
_FITTING = """\
import itertools
import lightning
import torch

class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.ReLU(), torch.nn.Linear(256, 1))

    def training_step(self, batch):
        loss = torch.nn.functional.mse_loss(self.layers(batch[0]), batch[1])
        self.log("loss", loss)
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())

def step(kind, units=None):
    torch.manual_seed(0)
    batches = itertools.cycle([(torch.randn(32, 64), torch.randn(32, 1)) for _ in range(64)])
    trainer = lightning.Trainer(
        accelerator="cpu", max_steps=1, logger=False,
        enable_checkpointing=False, enable_progress_bar=False, enable_model_summary=False,
    )
    trainer.fit(Regression(), batches)
    loop = trainer.fit_loop
    trainer.training, loop.epoch_loop.max_steps, loop._combined_loader = True, -1, None
    loop.setup_data()
    iter(loop._data_fetcher)
    return lambda: loop.epoch_loop.advance(loop._data_fetcher)
"""
_ENCODING = """\
import torch

def step(kind, units=None):
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(128, 4, 512, dropout=0.0, batch_first=True)
    x = torch.randn(4, 32, 128)
    return lambda: layer(x)
"""
_BUILT_IN = f"""\
import sys
import torch
from torch.testing._internal.distributed.fake_pg import FakeStore

sys.path.insert(0, {str(CHECKOUT / "suites")!r})

def step(kind, units=None):
    import fsdp_workloads

    cpu = torch.device("cpu")
    torch.distributed.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
    steps = [fsdp_workloads.fsdp2(cpu, "linear")]
    if kind == "releases":
        import autotuner_workloads, dispatch_workloads

        steps += [dispatch_workloads.clone(cpu), autotuner_workloads.make_launchers(cpu)]
    return lambda: [each() for each in steps]
"""
_LABELLED = ("to_sharded", "to_unsharded", "init_unsharded_param", "free_unsharded_param")
_PROJECTS = {
    "transformers": (_SERVING, "work/__init__.py", "Server.predict"),
    "lightning": (_FITTING, "lightning/pytorch/loops/training_epoch_loop.py", "_TrainingEpochLoop.advance"),
    "patch": (_ENCODING, "torch/nn/modules/transformer.py", "TransformerEncoderLayer.forward"),
    "fsdp": (
        _BUILT_IN,
        "torch/distributed/fsdp/_fully_shard/_fsdp_param.py",
        *(f"FSDPParam.{name}" for name in _LABELLED),
    ),
    "releases": (_BUILT_IN, "work/__init__.py"),
    "bench": (_BUILT_IN, "work/__init__.py"),
}
"""Maps each kind to its workload, the file that a head edits, and the functions that it edits there."""


class RealProject(Project):
    """A repository in which each head edits the given functions of one file."""

    def __init__(self, scratch: Path, kind: str) -> None:
        work, file, *functions = _PROJECTS[kind]
        package = Path(file).parts[0]
        super().__init__(scratch, {"work/__init__.py": work}, [kind], sorted({"work", package}))
        if package == "torch":
            _link_all_but(Path(file), _installed(package), self.root)
        elif package != "work":
            shutil.copytree(_installed(package), self.root / package, ignore=shutil.ignore_patterns("__pycache__"))
        self._file, self._functions, self._source = file, functions, (self.root / file).read_text("utf-8")
        self.patches_torch = package == "torch"
        self.base = self._commit(file, self._source)

    def head(self, percent: int, form: str) -> str:
        text = f"{self._source}# On the head.\n"
        if form == "labels":
            text = functools.reduce(planting.with_label, self._functions, self._source)
        elif percent:
            text = planting.with_cost(self._source, self._functions[0], percent)
        return self._commit(self._file, text)

    def patch(self, head: str) -> Path:
        file = self.scratch / "change.diff"
        self._git("diff", "--no-ext-diff", "--no-color", f"--output={file}", self.base, head)
        return file

    @functools.cached_property
    def elsewhere(self) -> Path:
        """A folder with the suite and its workload and without the links to torch, as a patch's author would have."""
        return Path(
            shutil.copytree(self.root, self.scratch / "elsewhere", ignore=shutil.ignore_patterns("torch", ".*"))
        )


def _installed(package: str) -> Path:
    spec = importlib.util.find_spec(package)
    if not (spec and spec.origin):
        raise ModuleNotFoundError(f"{package} is not installed")
    return Path(spec.origin).parent


def _link_all_but(file: Path, package: Path, root: Path) -> None:
    """Makes a package of links in which one file is a copy, so that a commit can patch torch for the peers.

    The bytecode is linked file by file, so that Python replaces a stale link and never writes into the package.
    """
    above = file.parents[:-1]
    for folder in [*reversed(above), *(each / "__pycache__" for each in above)]:
        (root / folder).unlink(missing_ok=True)
        (root / folder).mkdir()
        for entry in (package.parent / folder).glob("*"):
            (root / folder / entry.name).symlink_to(entry)
    (root / file).unlink()
    shutil.copy(package.parent / file, root / file)
