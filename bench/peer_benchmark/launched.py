"""Training programs of others, started with the command from their own README, and made small and offline."""

import functools
import random
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from peer_benchmark import commands, planting

_NANOGPT = "https://github.com/karpathy/nanoGPT", "3adf61e154c3fe3fca428ad6bc3818b27a3b8291"
_TEMPLATE = "https://github.com/ashleve/lightning-hydra-template", "bddbc24b82ab6ccfa6243e815a49dc5bfe8d4144"
_SMALL_GPT = (
    "train.py config/train_shakespeare_char.py --device=cpu --compile=False --eval_iters=20 --log_interval=1 "
    "--block_size=64 --batch_size=12 --n_layer=4 --n_head=4 --n_embd=128 --lr_decay_iters=2000 --dropout=0.0"
)
_TRAINER = """\
import sys
import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

def collate(rows):
    tokens = torch.stack(rows)
    return {"input_ids": tokens, "labels": tokens}

if __name__ == "__main__":
    model = GPT2LMHeadModel(GPT2Config(vocab_size=512, n_positions=64, n_embd=128, n_layer=2, n_head=4))
    options = TrainingArguments("out", max_steps=int(sys.argv[2]), per_device_train_batch_size=8, report_to="none")
    Trainer(model, options, train_dataset=list(torch.randint(512, (4096, 64))), data_collator=collate).train()
"""
_NOISE = """
def MNIST(folder, train, download=False):
    count = 60_000 if train else 10_000
    return torch.utils.data.TensorDataset(torch.rand(1, 1, 28, 28).expand(count, -1, -1, -1), torch.arange(count) % 10)
"""
_FIRST_GUESS, _WARM_STEPS = 20_000, 5
# Only the plain timing has this. It prints the planted time, and the rest of the loop's time, from the warm steps on.
_CLOCKED = f"""
def {planting.CULPRIT}(count, work={planting.CULPRIT}, calls=[]):
    import atexit, time
    if not calls:
        atexit.register(lambda: print("planted", *(
            sum(b[end] - a[1] for a, b in zip(calls[{_WARM_STEPS}:], calls[{_WARM_STEPS} + 1:])) for end in (0, 1)
        ), flush=True))
    start = time.perf_counter()
    work(count)
    calls.append((start, time.perf_counter()))
"""


def _text(root: Path) -> None:
    """nanoGPT's own script prepares the data, and finds this where it would download Shakespeare."""
    letters = random.Random(0).choices("abcdefghijklmnopqrstuvwxyz \n", k=200_000)
    (root / "data/shakespeare_char/input.txt").write_text("".join(letters), "utf-8")
    subprocess.run([sys.executable, "data/shakespeare_char/prepare.py"], cwd=root, check=True, capture_output=True)


def _nanogpt_on_gloo(root: Path) -> None:
    """nanoGPT gives each rank a GPU, so two lines have to go."""
    _text(root)
    text = (root / "train.py").read_text("utf-8").replace(", device_ids=[ddp_local_rank]", "")
    text = re.sub(r"    device = f'cuda:.*\n    torch.cuda.set_device\(device\)\n", "", text)
    (root / "train.py").write_text(text, "utf-8")


def _digits(root: Path) -> None:
    """Noise stands in for MNIST, and for torchvision, which would download that."""
    file = root / "src/data/mnist_datamodule.py"
    text = re.sub(
        r"(?m)^from torchvision.*\n|self.transforms = transforms.Compose\(\n.*\n.*\n", "", file.read_text("utf-8")
    )
    file.write_text(text.replace(", transform=self.transforms", "") + _NOISE, "utf-8")


class Kind(NamedTuple):
    origin: tuple[str, str] | None
    prepare: Callable[[Path], object]
    command: str
    steps: str
    """The arguments that make it end after so many steps."""
    file: str
    function: str
    """It is called once in each step, and gets the planted cost."""
    packages: tuple[str, ...] = ()


KINDS = {
    "nanogpt": Kind(_NANOGPT, _text, f"python {_SMALL_GPT} --max_iters=2000", "--max_iters={}", "train.py", "get_lr"),
    "torchrun": Kind(
        _NANOGPT,
        _nanogpt_on_gloo,
        f"torchrun --standalone --nproc_per_node=2 {_SMALL_GPT} --max_iters=2000 --backend=gloo "
        "--gradient_accumulation_steps=2",
        "--max_iters={}",
        "train.py",
        "get_lr",
    ),
    "hydra": Kind(
        _TEMPLATE,
        _digits,
        "python src/train.py trainer=cpu test=false",  # Its test cannot load its checkpoint with today's torch.
        "trainer.max_epochs=1 +trainer.limit_train_batches={} +trainer.limit_val_batches=1",
        "src/models/mnist_module.py",
        "MNISTLitModule.training_step",
        ("hydra", "hydra_plugins.hydra_colorlog", "lightning", "rootutils"),
    ),
    "accelerate": Kind(
        None,
        lambda root: (root / "train.py").write_text(_TRAINER, "utf-8"),
        "accelerate launch --cpu train.py --steps 2000",
        "{}",
        "train.py",
        "collate",
        ("accelerate", "transformers"),
    ),
}


class Launched:
    """A clone whose working tree is the head."""

    def __init__(self, root: Path, name: str) -> None:
        self.root, self._kind = root, KINDS[name]
        root.mkdir(parents=True)
        self._git("init", "-q", "-b", "main")
        if self._kind.origin:
            self._git("fetch", "-q", *self._kind.origin)
            self._git("reset", "-q", "--hard", "FETCH_HEAD")
        self._kind.prepare(root)
        self._git("add", "-A")
        self._git(
            "-c",
            "user.name=benchmark",
            "-c",
            "user.email=benchmark@example.invalid",
            "commit",
            "-qm",
            "base",
            "--allow-empty",
        )
        self._source = (root / self._kind.file).read_text("utf-8")
        self.command = self._kind.command.split()

    def make_the_head(self, percent: int) -> None:
        self._write(self._with_work(self._work(percent)) if percent else f"{self._source}# On the head.\n")

    def run_plainly(self, steps: int, text: str | None = None) -> commands.Done:
        """Runs the base, or this text in place of its file, and then removes what that wrote."""
        self._write(text or self._source)
        words = self.command[:-1] if self._kind.steps == "{}" else self.command
        done = commands.run(*words, *self._kind.steps.format(steps).split(), cwd=self.root, threads=None)
        self._git("clean", "-qfd")
        return done

    def plain_change(self, percent: int, work: int | None = None) -> float:
        """Returns the per cent that the planted work adds to the steps of a plain run, which clocks it itself."""
        done = self.run_plainly(120, self._with_work(work or self._work(percent), _CLOCKED))
        if not (found := re.findall(r"planted ([\d.e-]+) ([\d.e-]+)", done.output)):
            raise RuntimeError(f"the plain run failed:\n{done.output}")
        rest, whole = map(float, found[-1])
        return (whole / rest - 1) * 100

    @functools.cached_property
    def _work_for_a_percent(self) -> float:
        return _FIRST_GUESS / self.plain_change(0, _FIRST_GUESS)

    def _work(self, percent: int) -> int:
        return round(percent * self._work_for_a_percent)

    def _with_work(self, count: int, more: str = "") -> str:
        return planting.with_fixed_work(self._source, self._kind.function, count, more)

    def _write(self, text: str) -> None:
        (self.root / self._kind.file).write_text(text, "utf-8")

    def _git(self, *words: str) -> None:
        subprocess.run(["git", *words], cwd=self.root, check=True)
