"""Training scripts whose instrumentation is known. Deleting a piece by hand is deleting the lines that bear its mark.

Each also has work that changes training, which an audit must not list.
"""

import re
from typing import NamedTuple

_PLAIN = """\
import logging, sys
import torch
from torch import nn
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

logging.basicConfig(filename="train.log", level=logging.INFO)
log = logging.getLogger("train")
activity = {}

def log_gradient_norms(model, step):
    for name, weight in model.named_parameters():
        log.info("%d %s %.4f %.4f", step, name, weight.grad.norm().item(), weight.grad.std().item())

def check_for_nans(model):
    for name, weight in model.named_parameters():
        if not torch.isfinite(weight).all():
            raise FloatingPointError(name)

def note_activity(module, inputs, output):
    activity[module] = output.detach().std().item(), (output > 0).float().mean().item()

@torch.no_grad()
def update_average(average, model):
    for name, weight in model.named_parameters():
        average[name] = 0.99 * average[name] + 0.01 * weight

def limit_gradients(model):
    nn.utils.clip_grad_norm_(model.parameters(), 1000.0)

def next_batch():
    rows = torch.randint(len(data), (128,))
    return data[rows], labels[rows]

@torch.no_grad()
def evaluate(model):
    model.eval()
    loss = nn.functional.cross_entropy(model(data), labels).item()
    model.train()
    return loss

data, labels = torch.randn(4096, 128), torch.randint(10, (4096,))
model = nn.Sequential(*(each for _ in range(6) for each in (nn.Linear(128, 128), nn.GELU())), nn.Linear(128, 10))
average = {name: weight.detach().clone() for name, weight in model.named_parameters()}
optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 100_000)
writer = SummaryWriter("runs")
for layer in model:  # hook note_activity
    layer.register_forward_hook(note_activity)  # hook note_activity
steps = range(int(sys.argv[1]))
steps = tqdm(steps)  # progress bar
for step in steps:
    inputs, targets = next_batch()
    loss = nn.functional.cross_entropy(model(inputs), targets)
    optimizer.zero_grad()
    loss.backward()
    limit_gradients(model)
    log_gradient_norms(model, step)  # log_gradient_norms
    optimizer.step()
    scheduler.step()
    update_average(average, model)
    check_for_nans(model)  # check_for_nans
    writer.add_scalar("loss", loss.item(), step)  # TensorBoard
    writer.add_scalar("rate", scheduler.get_last_lr()[0], step)  # TensorBoard
    steps.set_postfix(loss=loss.item())  # progress bar
    if step % 200 == 199:
        print(evaluate(model))
"""
_LIGHTNING = """\
import sys
import lightning as L
import torch, torchmetrics
from lightning.pytorch.callbacks import Callback
from lightning.pytorch.loggers import CSVLogger
from torch import nn

class WeightStatistics(Callback):
    def on_train_batch_end(self, trainer, module, *rest):
        self.latest = {name: (each.std().item(), each.abs().max().item()) for name, each in module.named_parameters()}

class Average(Callback):
    def on_fit_start(self, trainer, module):
        self.weights = [each.detach().clone() for each in module.parameters()]

    def on_train_batch_end(self, trainer, module, *rest):
        self.weights = [0.99 * old + 0.01 * new.detach() for old, new in zip(self.weights, module.parameters())]

class Classifier(L.LightningModule):
    def __init__(self):
        super().__init__()
        layers = (each for _ in range(6) for each in (nn.Linear(128, 128), nn.GELU()))
        self.net = nn.Sequential(*layers, nn.Linear(128, 10))
        self.accuracy = torchmetrics.Accuracy("multiclass", num_classes=10)

    def training_step(self, batch, index):
        logits = self.net(batch[0])
        loss = nn.functional.cross_entropy(logits, batch[1])
        self.accuracy(logits, batch[1])  # torchmetrics
        self.log("loss", loss)  # self.log
        self.log("confidence", logits.softmax(1).max(1).values.mean())  # self.log
        return loss

    def on_after_backward(self):  # Classifier.on_after_backward
        gradients = [each.grad for each in self.parameters()]  # Classifier.on_after_backward
        self.norms = [(each.norm().item(), each.std().item()) for each in gradients]  # Classifier.on_after_backward

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), 1e-3)
        scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 10_000)
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]

batches = [(torch.randn(128, 128), torch.randint(10, (128,))) for _ in range(32)] * 1000
callbacks = [Average()]
callbacks += [WeightStatistics()]  # WeightStatistics
has_a_bar = False
has_a_bar = True  # RichProgressBar
L.Trainer(
    max_steps=int(sys.argv[1]), gradient_clip_val=1.0, callbacks=callbacks, logger=CSVLogger("logs"),
    enable_progress_bar=has_a_bar, enable_checkpointing=False, enable_model_summary=False,
).fit(Classifier(), torch.utils.data.DataLoader(batches, batch_size=None))
"""
_TRAINER = """\
import sys
import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments

seen = {}

class GradientStatistics(TrainerCallback):
    def on_pre_optimizer_step(self, args, state, control, model, **rest):
        seen["gradients"] = [(each.grad.norm().item(), each.grad.std().item()) for each in model.parameters()]

class NanCheck(TrainerCallback):
    def on_step_end(self, args, state, control, model, **rest):
        assert all(torch.isfinite(each).all() for each in model.parameters())

class Average(TrainerCallback):
    weights = None

    def on_step_end(self, args, state, control, model, **rest):
        new = [each.detach().clone() for each in model.parameters()]
        self.weights = [0.99 * old + 0.01 * own for old, own in zip(self.weights or new, new)]

def note_activity(module, inputs, output):
    seen[module] = output.detach().std().item(), output.detach().abs().max().item()

def collate(rows):
    tokens = torch.stack(rows)
    return {"input_ids": tokens, "labels": tokens}

model = GPT2LMHeadModel(GPT2Config(vocab_size=256, n_positions=32, n_embd=64, n_layer=2, n_head=4))
for name, layer in model.named_modules():  # hook note_activity
    if name.rpartition(".")[2].startswith(("c_", "ln_")):  # hook note_activity
        layer.register_forward_hook(note_activity)  # hook note_activity
report_to = "none"
report_to = "tensorboard"  # TensorBoardCallback
options = TrainingArguments(
    "out", max_steps=int(sys.argv[1]), per_device_train_batch_size=4, logging_steps=1, report_to=report_to,
    save_strategy="no",
)
callbacks = [Average()]
callbacks += [GradientStatistics()]  # GradientStatistics
callbacks += [NanCheck()]  # NanCheck
rows = list(torch.randint(256, (65536, 32)))
trainer = Trainer(model, options, train_dataset=rows, data_collator=collate, callbacks=callbacks)
bar = trainer.pop_callback(type(trainer.callback_handler.callbacks[-1]))
trainer.add_callback(bar)  # ProgressCallback
trainer.train()
"""
_MARK = re.compile(r"  # (.+)$", re.MULTILINE)


class Script(NamedTuple):
    text: str
    changes_training: tuple[str, ...]

    @property
    def pieces(self) -> list[str]:
        return list(dict.fromkeys(_MARK.findall(self.text)))

    def without(self, *pieces: str) -> str:
        lines = self.text.splitlines(keepends=True)
        return "".join(line for line in lines if not ((mark := _MARK.search(line)) and mark[1] in pieces))


_OF_THE_LOOP = ("update_average", "limit_gradients", "next_batch", "evaluate")
SCRIPTS = {
    "plain": Script(_PLAIN, _OF_THE_LOOP),
    "lightning": Script(_LIGHTNING, ("Average", "training_step", "configure_optimizers")),
    "trainer": Script(_TRAINER, ("Average", "collate", "DefaultFlowCallback")),
}
SCRIPTS["bare"] = Script(SCRIPTS["plain"].without(*SCRIPTS["plain"].pieces), _OF_THE_LOOP)
