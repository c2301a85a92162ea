"""The kinds of instrumentation that an audit knows. A new library is one more entry.

The first entry that matches a class or a call decides its kind.
"""

from typing import Any, Literal, NamedTuple


class Kind(NamedTuple):
    name: str
    advice: str = ""
    calls: tuple[str, ...] = ()
    """Globs of the dotted names that the project calls. A method goes by the name of any class that it comes from."""
    methods: tuple[str, ...] = ()
    """Methods that libraries call, each as the dotted name of a base class and a glob."""
    role: Literal["observes", "lasts", "hooks", "periodic", "trains"] = "observes"
    """What `lasts` or `hooks` has its cost after its call has returned."""
    each: bool = False
    """Whether each class or hook is a piece of its own."""
    switch: tuple[str, Any] | None = None
    """The keyword that turns such a call off, where the program cannot do without the call."""
    is_off_by_default: bool = False


def _lightning(*names: str) -> tuple[str, ...]:
    return tuple(f"{package}.{name}" for package in ("lightning.pytorch", "pytorch_lightning") for name in names)


_TENSORBOARD = ("torch.utils.tensorboard.writer.SummaryWriter", "tensorboardX.writer.SummaryWriter")
_RARER_BARS = "Update the bar's text every 50 steps or so, and pass refresh=False to set_postfix."
_ANOMALY = "Turn anomaly detection on only to find the source of a NaN."
_PROFILER = "Profile a few steps with a schedule, and leave out with_stack and record_shapes."
EVALUATION = Kind(
    "evaluation",
    methods=(*_lightning("loops.evaluation_loop._EvaluationLoop.run"), "transformers.trainer.Trainer.evaluate"),
    role="periodic",
)
"""The project's own call of a model counts too, if it is in eval mode or makes no gradients."""

KINDS = (
    EVALUATION,
    Kind(
        "checkpoints",
        calls=(
            "torch.serialization.save",
            "safetensors.*.save*",
            "torch.distributed.checkpoint.*save",
            "*.save_pretrained",
        ),
        methods=(
            *_lightning("trainer.trainer.Trainer.save_checkpoint"),
            "transformers.trainer.Trainer._save_checkpoint",
            "accelerate.accelerator.Accelerator.save_state",
        ),
        role="periodic",
    ),
    Kind(
        "callbacks that steer training",
        methods=(
            *_lightning(
                "callbacks.checkpoint.Checkpoint.on_*",
                "callbacks.early_stopping.EarlyStopping.on_*",
                "callbacks.finetuning.BaseFinetuning.on_*",
                "callbacks.gradient_accumulation_scheduler.GradientAccumulationScheduler.on_*",
                "callbacks.pruning.ModelPruning.on_*",
                "callbacks.stochastic_weight_avg.StochasticWeightAveraging.on_*",
                "callbacks.timer.Timer.on_*",
                "callbacks.weight_averaging.WeightAveraging.on_*",
            ),
            "transformers.trainer_callback.DefaultFlowCallback.on_*",
            "transformers.trainer_callback.EarlyStoppingCallback.on_*",
        ),
        role="trains",
    ),
    Kind(
        "print", "Print every 50 steps or so. On a GPU, each printed tensor waits for the device.", ("builtins.print",)
    ),
    Kind(
        "logging",
        "Log every 50 steps or so, and pass values as arguments so that unused messages are not formatted.",
        tuple(
            f"{logger}.{level}"
            for logger in ("logging", "logging.Logger", "logging.LoggerAdapter", "loguru._logger.Logger")
            for level in ("debug", "info", "warning", "log")
        ),
        ("logging.Logger.handle",),
    ),
    Kind(
        "progress bar",
        _RARER_BARS,
        ("tqdm.std.tqdm", "tqdm.*trange", "rich.progress.track", "rich.progress.Progress"),
        role="lasts",
        switch=("disable", True),
    ),
    Kind(
        "progress bar",
        _RARER_BARS,
        (
            "tqdm.std.tqdm.set_*",
            "tqdm.std.tqdm.write",
            "rich.progress.Progress.advance",
            "rich.progress.Progress.update",
        ),
        ("tqdm.std.tqdm.update", "tqdm.std.tqdm.set_*"),
    ),
    Kind(
        "rich", "Print every 50 steps or so.", ("rich.print", "rich.console.Console.print", "rich.console.Console.log")
    ),
    Kind(
        "TensorBoard",
        "Write scalars every 50 steps or so, and histograms and images far more rarely.",
        tuple(f"{writer}.{method}" for writer in _TENSORBOARD for method in ("add_*", "flush")),
        tuple(f"{writer}.add_*" for writer in _TENSORBOARD),
    ),
    Kind(
        "CSV", "Keep the file open, and flush it every 100 rows or so.", ("_csv.writer.write*", "csv.DictWriter.write*")
    ),
    Kind("W&B", "Gather a step's values in one log call, and make it every 50 steps or so.", ("wandb.*.log",)),
    Kind("wandb.watch", "Raise its log_freq, or leave it out of long runs.", ("wandb.*.watch",), role="lasts"),
    Kind("MLflow", "Use one log_metrics call with synchronous=False, every 50 steps or so.", ("mlflow.*.log_metric*",)),
    Kind(
        "Accelerate's trackers",
        "Call accelerator.log every 50 steps or so.",
        ("accelerate.accelerator.Accelerator.log",),
    ),
    Kind(
        "self.log",
        "Log fewer values in each step, and leave out prog_bar and sync_dist where you can.",
        _lightning("core.module.LightningModule.log", "core.module.LightningModule.log_dict"),
    ),
    Kind(
        "Lightning's progress bar",
        "Raise the bar's refresh_rate, or pass enable_progress_bar=False.",
        methods=_lightning("callbacks.progress.progress_bar.ProgressBar.on_*"),
        each=True,
    ),
    Kind(
        "Lightning callback",
        "Let it act every 50 steps or so. Lightning's own callbacks follow log_every_n_steps.",
        methods=_lightning("callbacks.callback.Callback.on_*"),
        each=True,
    ),
    Kind(
        "Lightning logger",
        "Raise the Trainer's log_every_n_steps.",
        methods=_lightning("loggers.logger.Logger.log_metrics", "loggers.logger.Logger.save"),
        each=True,
    ),
    Kind(
        "Lightning profiler",
        "Pass profiler=None outside of profiling runs.",
        methods=_lightning(
            *(f"profilers.{name.lower()}.{name}Profiler.st*" for name in ("Simple", "Advanced", "PyTorch"))
        ),
        each=True,
    ),
    Kind(
        "Trainer's progress bar",
        "Raise logging_steps, or pass disable_tqdm=True.",
        methods=("transformers.trainer_callback.ProgressCallback.on_*",),
        each=True,
    ),
    Kind(
        "Trainer callback",
        "Let it act only in on_log, and raise logging_steps.",
        methods=("transformers.trainer_callback.TrainerCallback.on_*",),
        each=True,
    ),
    Kind(
        "torchmetrics",
        "Call update() in place of the metric itself, compute() only when you log, and pass validate_args=False.",
        (
            "torchmetrics.functional.*",
            *(
                f"torchmetrics.{name}.{method}"
                for name in ("metric.Metric", "collections.MetricCollection")
                for method in ("__call__", "forward", "update", "compute")
            ),
        ),
    ),
    Kind(
        "torch.profiler",
        _PROFILER,
        ("torch.profiler.profiler.profile", "torch.autograd.profiler.profile"),
        role="lasts",
    ),
    Kind(
        "record_function",
        "Label only large regions, or use contextlib.nullcontext while no profiler runs.",
        ("torch.autograd.profiler.record_function",),
        role="lasts",
    ),
    Kind(
        "NVTX",
        "Mark only large regions, or only under Nsight.",
        ("torch.cuda.nvtx.*", "nvtx.*", "torch.autograd.profiler.emit_nvtx"),
        role="lasts",
    ),
    Kind(
        "hook",
        "Register it only for the steps that you log, and remove its handle afterwards.",
        (
            "torch.nn.modules.module.*register_*ward_*hook",
            "torch._tensor.Tensor.register_*hook",
            "torch.optim.optimizer.*register_*step_*hook",
        ),
        role="hooks",
        each=True,
    ),
    Kind(
        "mode",
        "A mode sends every operator through Python, so enter it for a few steps only.",
        (
            "torch.utils._python_dispatch.TorchDispatchMode",
            "torch.overrides.TorchFunctionMode",
            "torch.utils.flop_counter.FlopCounterMode",
        ),
        role="lasts",
        each=True,
    ),
    Kind("anomaly detection", _ANOMALY, ("torch.autograd.anomaly_mode.*detect_anomaly",), role="lasts"),
    Kind(
        "anomaly detection",
        _ANOMALY,
        _lightning("trainer.trainer.Trainer"),
        role="lasts",
        switch=("detect_anomaly", False),
        is_off_by_default=True,
    ),
    Kind(
        "OpenTelemetry",
        "Sample traces with TraceIdRatioBased, and export them through a BatchSpanProcessor.",
        ("opentelemetry.trace.Tracer.start_*span", "opentelemetry.*.Counter.add", "opentelemetry.*.Histogram.record"),
        role="lasts",
    ),
    Kind(
        "synchronize",
        "Time with CUDA events, and read them a few steps later.",
        ("torch.cuda.synchronize", "torch.accelerator.synchronize", "torch.cuda.streams.*.synchronize"),
    ),
)

CALLBACK_HOLDERS = (*_lightning("trainer.trainer.Trainer"), "transformers.trainer_callback.CallbackHandler")
"""Each calls the `on_*` methods of all that are in its list `callbacks`."""

TRAINING_CALLS = (
    *("backward", "step", "zero_grad", "update_parameters", "load_state_dict", "requires_grad_", "*clip*"),
    *("addc*_", "clamp*_", "copy_", "div_", "lerp_", "mul_", "nan_to_num_", "sub_", "_foreach_*_", "barrier"),
)
TRAINING_FIELDS = ("data", "grad", "lr", "requires_grad", "should_stop", "should_training_stop")
"""A function that makes such a call or sets such a field is part of training, even in steps in which it does not."""
