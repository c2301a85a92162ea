"""The data that requests and their answers carry. Paths are text, so that any Python can read them."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from torchtare.model.pieces import Removal
from torchtare.model.workloads import Existing

STATES = ("absent", "idle", "active")
PLAIN = "plain"
FAKE = "fake"
BACKENDS = ("gloo", "nccl", FAKE)
COUNTS_FOLDER = "TORCHTARE_COUNTS"
"""The variable that tells callgrind, and a worker under it, where the counts go."""
BYTECODE_FOLDER = "TORCHTARE_BYTECODE"
"""The variable that tells a parent where to keep bytecode."""
EARLY_VARIABLES = "TORCHTARE_EARLY"
"""The variable that gives a parent its launch's `early`, as JSON."""
Variables = tuple[tuple[str, str | None], ...]
"""Environment variables that were set, or with None removed."""


@dataclass(frozen=True)
class Reference:
    """A function or class, in a file or in an importable module. With no source, anything that has a dotted name."""

    source: str
    name: str
    args: dict[str, Any] = field(default_factory=dict, compare=False)
    """The keywords to call it with."""

    @property
    def is_file(self) -> bool:
        return self.source.endswith(".py")


@dataclass(frozen=True)
class DeclaredState:
    env: dict[str, str]
    assignments: dict[str, Any]
    levels: dict[str, int]
    manager: Reference | None
    dropped_labels: tuple[str, ...]
    argv: tuple[str, ...] = ()
    removal: Removal | None = field(default=None, repr=False)
    """It stays out of the repr, which is part of the name of a stored bisection."""


UNCHANGED = DeclaredState({}, {}, {}, None, ())


@dataclass(frozen=True)
class Declaration:
    """A feature that is written in YAML."""

    states: dict[str, DeclaredState]
    events: tuple[str, str] | None
    """What is counted: its kind, and the logger, glob or dotted name. It is None when nothing can be counted."""

    @property
    def takes_out(self) -> bool:
        return any(state.removal for state in self.states.values())


@dataclass(frozen=True)
class Member:
    name: str
    source: Reference | Declaration
    states: tuple[str, ...]

    def nearest(self, state: str) -> str:
        """Its own state that is nearest to this one. Of two as near, it is the one that records nothing."""
        return min(self.states, key=lambda own: abs(STATES.index(own) - STATES.index(state)))


@dataclass(frozen=True)
class Combination:
    """Several features at once."""

    members: tuple[Member, ...]

    @property
    def states(self) -> tuple[str, ...]:
        """Those that any member has."""
        return tuple(state for state in STATES if any(state in member.states for member in self.members))


FeatureSource = Reference | Declaration | Combination
Workload = Reference | Existing


def parts_of(feature: FeatureSource | None) -> list[Reference | Declaration]:
    """The members of a combination, or else the feature itself."""
    if isinstance(feature, Combination):
        return [member.source for member in feature.members]
    return [feature] if feature else []


def arguments_of(feature: FeatureSource | None) -> tuple[str, ...]:
    """Returns the arguments that any of the feature's states adds to a program's own."""
    declared = (each for each in parts_of(feature) if isinstance(each, Declaration))
    return tuple(word for each in declared for state in each.states.values() for word in state.argv)


def arguments_in(feature: FeatureSource | None, states: tuple[str, ...]) -> tuple[str, ...]:
    """Returns the arguments that the innermost of these states adds."""
    if isinstance(feature, Combination):
        return tuple(
            word for each in feature.members for word in arguments_in(each.source, (each.nearest(states[-1]),))
        )
    return feature.states[states[-1]].argv if isinstance(feature, Declaration) else ()


@dataclass(frozen=True)
class CallableSignature:
    parameters: tuple[str, ...]
    required: tuple[str, ...]
    takes_any: bool
    code: str = ""


@dataclass(frozen=True)
class FeatureSignature:
    states: tuple[str, ...]
    counts_events: bool
    constructor: CallableSignature = CallableSignature((), (), takes_any=False)


Signature = CallableSignature | FeatureSignature


class Sandbox(NamedTuple):
    """What a process and its children may do to the world outside."""

    writable: tuple[str, ...] | None
    """The folders whose writes are real. None leaves all files unprotected."""
    network: bool
    repository: str
    named: tuple[str, ...] = ()
    """The folders outside the repository that its arguments and variables lead into."""
    own_ports: bool = False
    """Whether each worker gets other ports in place of the fixed ones that it listens on."""


class Refused(NamedTuple):
    """A path or an address that a sandbox kept a process from."""

    kind: Literal["write", "network"]
    target: str
    in_steps: bool
    """Whether the thread that takes the steps asked for it, after the set-up."""


@dataclass(frozen=True)
class Launch:
    """What must be in place before torch is imported. Equal launches can share a parent process."""

    env: tuple[tuple[str, str], ...] = ()
    libraries: tuple[str, ...] = ()
    python: str | None = None
    """The interpreter. None stands for the one that runs the controller."""
    counted: bool = False
    """Whether it runs under callgrind."""
    bare: bool = False
    """Whether its parent stays as `import torch` left it, and never imports more of torch for its workers."""
    sandbox: Sandbox | None = None
    own_threads: bool = False
    """Whether libraries choose their number of threads, as they do in a program that is started by hand."""
    early: Variables = ()
    """The variables that a program sets before it imports torch. They hold for that import alone."""

    def within(self, side: "Launch") -> "Launch":
        """Apply this launch, which is a feature's, on top of a side's or of another state's."""
        libraries = tuple(dict.fromkeys(side.libraries + self.libraries))
        return Launch(tuple((dict(side.env) | dict(self.env)).items()), libraries, side.python)


class OwnCode(NamedTuple):
    """Where the code under test and the suite's own lie, on any side. No parent imports from there."""

    roots: tuple[str, ...]
    folders: tuple[str, ...]
    """The folders that go on a worker's import path."""


class Library(NamedTuple):
    """One import of installed code, as in `from module import member`."""

    module: str
    member: str = ""
    env: Variables = ()
    """The variables that the workload had set or removed by then."""
    indirect: bool = False
    """Whether a library made the import while it was being called, as one that loads its parts lazily does."""
    part_of_torch: str = ""
    """The outermost module of its name that `import torch` leaves out, such as `torch.utils.tensorboard`."""

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]

    @property
    def is_torch(self) -> bool:
        """A part that `import torch` leaves out, such as Dynamo. A parent takes those over for every workload."""
        return self.package == "torch"


class Imported(NamedTuple):
    """What a worker sends in the middle of a request: it has spent so many seconds on an import."""

    library: Library
    seconds: float


class Preload(NamedTuple):
    """The libraries that a worker inherits from its parent, in the order of their import."""

    libraries: tuple[Library, ...]
    own: OwnCode


class Folders(NamedTuple):
    """The folders that a process is given."""

    own: str = ""
    """An empty folder directly in the run's scratch folder, which is removed when the process has ended."""
    sides: str = ""
    """A folder that the processes of one side share for the run. It may not exist yet."""
    checkouts: tuple[str, ...] = ()
    """The sides' folders, which a sandbox has to make private."""


@dataclass(frozen=True)
class Imports:
    """Where a worker finds code."""

    first: tuple[str, ...]
    suite_dir: str | None = None
    twins: tuple[tuple[str, str], ...] = ()
    """Each file that has to be loaded for its module, with the other copy that the import path may lead to."""
    lent: tuple[tuple[str, str], ...] = ()
    """Packages of ours, by name and file, for an interpreter that lacks them."""
    directory: str | None = None
    """The working directory to change to."""
    env: tuple[tuple[str, str], ...] = ()
    uncached: str | None = None
    """The folder whose modules are compiled from their source, whatever bytecode lies beside them."""
    audited: bool = False
    """Whether to note the files that are opened and the interpreters that are started, which slows the process."""
    swapped: tuple[tuple[str, str], ...] = ()
    """Each file of the parent's torch whose functions get the code of another file, with that file."""
    watched: OwnCode | None = None
    """If it is given, the worker reports the libraries that it imports up to the end of its first step."""
    folders: Folders = Folders()  # noqa: RUF009
    maps_libraries: bool = False
    """Whether the worker first takes in the pages of libraries that its parent holds, as a program would have."""
    launch: Launch | None = None
    """It is given to a worker that is to start a command, whose new interpreters need the same."""


class World(NamedTuple):
    """A process group. In the fake one, a single process stands for rank 0."""

    backend: str
    size: int
    spans_the_job: bool = False
    """Whether each process of a torchrun job holds one of its ranks. Otherwise one process starts them all."""

    @property
    def is_real(self) -> bool:
        return self.backend != FAKE


class JobStore(NamedTuple):
    """Where the ranks of a torchrun job meet, and one rank's place on its machine."""

    host: str
    port: int
    prefix: str
    local_rank: int
    local_size: int


Rendezvous = str | JobStore
"""The ranks that one process has started meet in a file."""


@dataclass(frozen=True)
class Job:
    workload: Workload
    params: dict[str, Any]
    feature: FeatureSource | None
    device: str
    threads: int | None
    """None leaves the number to the program."""
    world: World | None
    prepared: tuple[Any, ...] = ()
    """What the feature built beforehand, for each rank."""
    extra: float | None = None
    """See `Side.extra`."""
    verifying: bool = False
    """Whether the process is never timed, so that counting events may cost anything."""
    seed: int = 0
    """The seed of the random number generators. The processes of one trial share it."""
    rank: int = 0
    rendezvous: Rendezvous | None = None
    cold_l2: bool = False
    """Whether the GPU's L2 cache is flushed before each step."""
    finds_pieces: bool = False
    """Whether the project's code is edited to clock its calls for an audit."""

    @property
    def local_rank(self) -> int:
        return self.rendezvous.local_rank if isinstance(self.rendezvous, JobStore) else self.rank


@dataclass(frozen=True)
class Survey:
    """What a feature says of itself once it is loaded."""

    launches: dict[str, Launch | str]
    """For each state, what its process needs, or the reason why the state cannot be had."""
    prepares: bool = False
    period: int = 1
    witness: str | None = "active"
    """The state whose events are counted."""
    can_stop: bool = True
    fires_on: str = ""
    needs_cuda: bool = False


@dataclass(frozen=True)
class Gpu:
    """The first GPU that torch sees."""

    name: str
    uuid: str
    memory: int
    count: int
    cuda: str | None


@dataclass(frozen=True)
class Interpreter:
    python: str
    torch: str
    torch_file: str
    gpu: Gpu | None
    backends: tuple[str, ...]
    build: dict[str, str] = field(default_factory=dict)
    """The settings of its build that decide its speed, by their names in a report."""


@dataclass(frozen=True)
class Watched:
    """A function that a torch patch changed."""

    name: str
    file: str
    line: int


class Load(NamedTuple):
    """What a program has put through one step. A zero means that it could not be counted."""

    samples: float
    passes: int
    """The backward passes of its model."""


@dataclass(frozen=True)
class Loaded:
    """Which code a worker ended up with."""

    files: dict[str, str]
    """The file of each module, leaving out the standard library and installed packages."""
    packages: dict[str, tuple[str, tuple[str, ...]]]
    """For each outermost package or module, installed or not, the folder that it was found in and its imported files.

    The key and the files are paths from that folder, such as `shop` and `shop/cart.py`.
    """
    shadowed: dict[str, str]
    """The side's packages that torch had already imported from elsewhere."""
    compiled: bool
    threads: int
    memory: int
    """The most bytes that it has held beyond what it inherited."""
    gpu_free: int | None = None
    """The fewest bytes that it has left free on its GPU."""
    opened: tuple[str, ...] = ()
    """The files that it opened or gave to another program, if it was audited."""
    started_python: bool = False
    """Whether it started another interpreter, whose imports cannot be seen from here."""
    has_children: bool = False
    processes: int = 1
    """How many processes take the steps."""
    loads: tuple[Load, ...] = ()
    """What a program has put through each of its first steps, in all of those processes."""
    model: str = ""
    """The class whose calls are a program's steps, if any."""
    holds_a_lock: bool = False
    """Whether it holds the lock of a file that a second copy of it would see."""
    gpu: str | None = None
    """The UUID of the GPU that it uses."""


@dataclass(frozen=True)
class Compilation:
    """What `torch.compile` has done in a process so far."""

    graphs: int = 0
    breaks: int = 0
    recompiles: int = 0
    graph_calls: int = 0
    operators: int = 0
    """The operators in the graphs that were called, counted once for each call."""
