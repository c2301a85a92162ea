"""Suites and configs as people type them."""

import codecs
import textwrap

import pytest

from torchtare.commands import planning
from torchtare.errors import UsageError
from torchtare.model.plan import Budget
from torchtare.process.pool import open_pool
from torchtare.spec.loading import Request, Spec
from torchtare.spec.suites import Overrides

CODE = """
    import torchtare

    def work(device, batch=1, lr=0.1, mode=None):
        return int

    def needy(device, size):
        return int

    class Spans(torchtare.Feature):
        def absent(self): ...
        def active(self): ...
        def events(self): ...

    class Folding(torchtare.Feature):
        idle = None
        def absent(self): ...
        def active(self): ...
        def events(self): ...

    class Stateless(torchtare.Feature): ...

    class Uncounted(torchtare.Feature):
        def active(self): ...
"""
CASE = "cases:\n  - name: a\n    workload: code_.py:work\n"


@pytest.fixture(autouse=True)
def _code(project):
    project.write({"code_.py": CODE})


def select(text, config=None, **request):
    for name, content in {"s.yml": text, "c.yaml": config}.items():
        if content is not None:
            with open(name, "wb") as file:
                file.write(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
    return planning.select(Request(**{"suites": ("s.yml",), "config": config and "c.yaml", **request})).groups


def ids(groups):
    return [group.name.row_id(state) for group in groups for state in group.selected]


def problems(*args, **request):
    with pytest.raises(UsageError) as caught:
        select(*args, **request)
    return caught.value.problems


def test_cases_multiply_out_into_rows():
    groups = select(
        "features: {spans: code_.py:Spans, fold: 'code_.py:Folding'}\n"
        f"{CASE}    params: {{mode: [[1, 2]], batch: [8, 64]}}\n    features: [fold]\n"
        "  - {name: b, workload: 'code_.py:work', devices: [CPU, cuda]}\n"
    )
    assert ids(groups) == [
        "s/a[batch=8,mode=[1,2]]/fold/cpu/absent",
        "s/a[batch=8,mode=[1,2]]/fold/cpu/active",
        "s/a[batch=64,mode=[1,2]]/fold/cpu/absent",
        "s/a[batch=64,mode=[1,2]]/fold/cpu/active",
        "s/b/cpu/plain",
        "s/b/cuda/plain",
    ]


@pytest.mark.parametrize(
    ("line", "attribute", "expected"),
    [
        *((f"threshold: {typed}", "threshold", 0.025) for typed in ["2.5%", "2.5 %", '"2.5%"', "2.5\u00a0%"]),
        *((f"timeout: {typed}", "timeout", 90) for typed in ["90s", "1.5 min", "0.025h", "90000 ms", "90 Seconds"]),
        *((f"timeout: {typed}", "timeout", pytest.approx(5e-6)) for typed in ["5us", "5 µs", "5μs"]),
        *((f"threshold: {typed}", "threshold", 0.03) for typed in ["3%", "3 %", '"3%"']),
        ("timeout: 2 min", "timeout", 120),
        ("timeout: 1.5h", "timeout", 5400),
        ("period: 1_000", "period", 1000),
        ("slice: 2 s", "slice", 2),
        ("cores: 4", "cores", 4),
        ("check_output: False", "check_output", False),
    ],
)
def test_a_value_may_be_spelled_many_ways(line, attribute, expected):
    assert getattr(select(f"{CASE}    {line}\n")[0], attribute) == expected


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("1e-3", [0.001]),
        ("[on, off, no, yes]", ["on", "off", "no", "yes"]),
        ("[true, False, null, '3', 1_000, -2, .5]", [True, False, None, "3", 1000, -2, 0.5]),
        ("[2026-01-05, 1:30, 0x10, .inf]", ["2026-01-05", "1:30", "0x10", ".inf"]),
        ("{a: [1, b]}", [{"a": [1, "b"]}]),
    ],
)
def test_parameters_keep_their_meaning(typed, expected):
    found = [group.name.params["mode"] for group in select(f"{CASE}    params:\n      mode: {typed}\n")]
    assert [(value, type(value)) for value in found] == [(value, type(value)) for value in expected]


@pytest.mark.parametrize("typed", ["2.10", "2026-01-05", "no", "007", "Zoë 👨\u200d🔬"])
def test_a_name_is_the_text_as_typed(typed):
    assert ids(select(f"name: {typed}\n" + CASE.replace("name: a", f"name: {typed}"))) == [f"{typed}/{typed}/cpu/plain"]


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + CASE.encode(),
        CASE.encode("utf-16"),
        CASE.replace("\n", "\r\n").encode(),
        f"---\n# note\n{CASE}    devices: cpu  # one\n...\n",
        f"{CASE}---\n",
    ],
)
def test_a_file_may_be_saved_many_ways(saved):
    assert select(saved) == select(CASE)


def test_a_budget_applies_to_the_features_that_have_the_state():
    text = f"features: {{s: 'code_.py:Spans', f: 'code_.py:Folding'}}\n{CASE}    features: [s, f]\n"
    spans, folding = select(f"{text}    budget: {{idle: 2 s, active: -5%}}\n")
    assert spans.budgets == {"idle": Budget(2, in_seconds=True), "active": Budget(-0.05, in_seconds=False)}
    assert list(folding.budgets) == ["active"]


@pytest.mark.parametrize(
    ("keys", "worlds"),
    [
        ("", [None, None]),
        ("ranks: 2", [("gloo", 2), ("nccl", 2)]),
        ("backend: Gloo", [("gloo", 1), ("gloo", 1)]),
        ("backend: fake, ranks: 1024", [("fake", 1024)] * 2),
    ],
)
def test_the_backend_follows_the_device_unless_it_is_named(keys, worlds):
    groups = select(f"cases: [{{name: a, workload: 'code_.py:work', devices: [cpu, cuda], {keys}}}]")
    assert [group.world and group.world[:2] for group in groups] == worlds


def test_anchors_and_merges():
    groups = select("cases:\n- &a {name: a, workload: 'code_.py:work', threshold: 5%}\n- {name: b, <<: *a}\n")
    assert [(group.name.case, group.threshold) for group in groups] == [("a", 0.05), ("b", 0.05)]


def declared(*lines):
    return "features:\n  f:\n" + "".join(f"    {line}\n" for line in lines) + f"{CASE}    features: f\n"


def test_a_declared_feature_is_idle_unless_it_says_otherwise():
    [usual] = select(declared("active: {env: {A: 1}}", "events: false"))
    [without] = select(declared("absent: {}", "idle: false", "active: {env: {A: 1}}", "events: false"))
    assert (usual.states, without.states) == (("idle", "active"), ("absent", "active"))


def test_a_changed_declaration_starts_a_new_history():
    versions = {select(declared("use: profiler_sampled", f"args: {{every: {n}}}"))[0].version for n in (5, 5, 6)}
    assert len(versions) == 2


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
TOWER = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 2000))


@pytest.mark.parametrize(
    ("text", "line", "says"),
    [
        *((f"{CASE}    threshold: {typed}\n", 4, "ambiguous") for typed in ["3", "0.03", "1.03", "2,5%"]),
        (f"{CASE}    threshold: 0%\n", 4, "above zero"),
        (f"{CASE}    threshold:\n", 4, "has no value"),
        (f"{CASE}    timeout: 90\n", 4, "as in 90s"),
        (f"{CASE}    check_output: no\n", 4, "choose from: false, true"),
        (f"{CASE}    feautres: [a]\n", 4, "did you mean 'features'"),
        (f"{CASE}    features:\n    - sync_timer\n    - fsdp_prefech\n", 6, "did you mean 'fsdp_prefetch'"),
        (f"{CASE}    params:\n      bacth: 2\n", 5, "did you mean 'batch'"),
        (f"{CASE}    params: {{device: cpu}}\n", 4, "passes 'device' itself"),
        (f"{CASE}    params: {{batch: []}}\n", 4, "gives no rows"),
        (f"{CASE}    params: {{batch: [8, 8]}}\n", 4, "listed twice"),
        (f"{CASE}    params: {{batch: 010}}\n", 4, "leading zero"),
        (f"{CASE}    params:\n      lr: 0,1\n", 5, "comma"),
        (f"{CASE}    devices: [cpu, cdua]\n", 4, "did you mean 'cuda'"),
        (f"{CASE}    name: b\n", 4, "already set on line 2"),
        (f"{CASE}  - name: a\n    workload: code_.py:work\n", 4, "already defined at s.yml:2"),
        (f"{CASE}    budget: {{idle: 1%}}\n", 4, "no overhead in a state 'idle'"),
        (f"{CASE}    features: sync_timer\n    budget: {{absent: 1%}}\n", 5, "no overhead in a state 'absent'"),
        (f"{CASE}    features: sync_timer\n    budget:\n      idel: 1%\n", 6, "did you mean 'idle'"),
        (f"{CASE}    features: sync_timer\n    budget: {{idle: 5}}\n", 5, "ambiguous"),
        (f"{CASE}    features: sync_timer\n    budget: 5%\n", 5, "key: value"),
        (f"{CASE}    measure: frist_step\n", 4, "did you mean 'first_step'"),
        (f"{CASE}    measure: first_step\n    period: 10\n", 5, "only the first is measured"),
        (f"{CASE}    backend: mpi\n", 4, "choose from: fake, gloo, nccl"),
        (f"{CASE}    backend: nccl\n    devices: cpu\n", 4, "only on GPUs"),
        (f"{CASE}    ranks: 1024\n", 4, "'backend: fake'"),
        (f"features:\n  log: {{active: {{}}}}\n{CASE}    features: log\n", 2, "add 'events:'"),
        (declared("activ: {}", "events: false"), 3, "did you mean 'active'"),
        (declared("idle: false", "active: {}", "events: false"), 2, "two of the states"),
        (declared("active: {log: {a: DEBGU}}", "events: false"), 3, "did you mean"),
        (declared("active: {args: {a: 1}}", "events: false"), 3, "keywords of 'with'"),
        (declared("active: {with: 'code_.py:work', args: {device: 1, bacth: 1}}", "events: false"), 3, "'batch'"),
        (declared("active: {with: 'code_.py:Spans'}", "events: false"), 3, "write 'use:'"),
        (declared("active: {}", "events: {log: a, label: b}"), 4, "exactly one"),
        (declared("active: {set: {os.lnesep: 1}}", "events: false"), 3, "did you mean 'linesep'"),
        (declared("active: {}", "events: {calls: os.sep}"), 4, "cannot be called"),
        (declared("use: profiler_sampled", "args: {evry: 5}"), 4, "did you mean 'every'"),
        (declared("use: profiler_sampled", "args: {every: 0}"), 4, "1 or more"),
        (f"features: {{f: code_.py:Stateless}}\n{CASE}", 1, "two of the states"),
        (f"features: {{f: code_.py:Uncounted}}\n{CASE}", 1, "events()"),
        (f"features: {{f: code_.py:work}}\n{CASE}", 1, "not a feature"),
        (CASE.replace(":work", ":wrok"), 3, "did you mean 'work'"),
        (CASE.replace("code_", "code"), 3, "did you mean 'code_.py'"),
        (CASE.replace(":work", ""), 3, "file.py:name"),
        (CASE.replace(":work", ":needy"), 3, "needs 'size'"),
        ("cases:\n  - name: a\n", 2, "has no 'workload'"),
        ("cases: [a]\n", 1, "key: value"),
        ("name: x\ncases: []\n", 2, "no cases"),
        ("cases:\n\t- name: a\n", 2, "tab"),
        ("cases: [a\nname: b\n", 2, "starts on line 1"),
        (CASE.replace("name: ", "name:\u00a0"), 2, "no-break space"),
        (f"```yaml\n{CASE}```\n", 1, "Markdown fence"),
        (CASE.replace("name: a", 'name: "a\\nb"'), 2, "line break"),
        ("# nothing\n", 1, "empty"),
        ("", 1, "empty"),
        (f"{CASE}---\n{CASE}", 5, "second document"),
        ("a: 1\nb: !!python/object/apply:os.mkdir [made]\n", 2, "!!python"),
        ("a: &a [*a]\n", 1, "needs a finished &a"),
        ("# fine\nname: caf\xe9\n".encode("latin-1"), 2, "UTF-8"),
        pytest.param("a: " + "[" * 100_000, 1, "limit of 50", id="deep"),
        pytest.param(TOWER, 49, "limit of 50", id="deep through aliases"),
        pytest.param(BOMB, 16, "limit of 200,000", id="aliases without bound"),
        pytest.param(
            f"{CASE}    params: {{batch: &n {list(range(999))}, lr: *n, mode: *n}}",
            2,
            "10,000 rows",
            id="rows",
        ),
    ],
)
def test_a_bad_suite_names_the_line_and_the_fix(text, line, says, project):
    [problem] = problems(text)
    assert problem.startswith(f"s.yml:{line}: ")
    assert says in problem
    assert not (project.root / "made").exists()


def test_a_file_over_a_megabyte_is_refused():
    assert "limit of 1 MB" in problems(CASE + "#" * 1_000_000)[0]


def test_all_problems_come_at_once():
    text = f"nmae: x\n{CASE}    threshold: 3\n    features: [nope]\n    params: {{bacth: 1}}\n  - name: b\n"
    found = problems(text, config="treads: 2\n")
    assert [problem.split(": ")[0] for problem in found] == [
        "c.yaml:1",
        *(f"s.yml:{n}" for n in (1, 5, 6, 7, 8)),
    ]


@pytest.mark.parametrize(
    ("config", "says"),
    [
        ("suites: [suites/*.yaml]", "matches no file"),
        ("threads: 1", "no suite is named"),
        ("suites: s.yml\nrequire: [cdua]", "did you mean 'cuda'"),
        ("suites: s.yml\nconfidence: 100%", "under 100%"),
        ("suites: s.yml\nthreads: 0", "1 or more"),
    ],
)
def test_a_bad_config(config, says):
    [problem] = problems(CASE, config=config, suites=())
    assert problem.startswith(f"c.yaml:{config.count(chr(10)) + 1}: ")
    assert says in problem


def test_a_flag_beats_the_case_which_beats_the_config():
    own = f"{CASE}    threshold: 5%\n    devices: cpu\n  - name: b\n    workload: code_.py:work\n"
    config = "threshold: 7%\ndevices: [cuda]\n"

    def settings(*args, **request):
        return [(group.threshold, group.name.device) for group in select(own, *args, **request)]

    assert settings() == [(0.05, "cpu"), (0.03, "cpu")]
    assert settings(config) == [(0.05, "cpu"), (0.07, "cuda")]
    assert settings(config, overrides=Overrides(("cuda",), 0.09)) == [(0.09, "cuda")] * 2


def test_a_configs_paths_are_relative_to_it(project):
    project.write({"how/ci.yaml": "suites: [../*.yml]\nresults: ../kept\ntime: 90s", "s.yml": CASE})
    request = Request(config="how/ci.yaml")
    assert ids(planning.select(request).groups) == ["s/a/cpu/plain"]
    assert (Spec(request).settings.results, Spec(request).settings.time) == (project.root / "kept", 90)


def test_a_build_has_a_limit_that_the_config_can_change(project):
    project.write({"c.yaml": "build: echo started; sleep 600\nbuild_timeout: 0.2s", "s.yml": CASE})
    with (
        open_pool() as pool,
        pytest.raises(UsageError, match=r"after 0\.2 s; if it needs longer, raise 'build_timeout'"),
    ):
        planning.plan(Request(suites=("s.yml",), config="c.yaml"), None, pool)


def test_a_keyword_brings_the_baseline_along():
    text = f"features: {{spans: code_.py:Spans}}\n{CASE}    features: spans\n"
    assert ids(select(text, keywords=("active",))) == ["s/a/spans/cpu/absent", "s/a/spans/cpu/active"]
    assert "the nearest ids are s/a/spans/cpu/idle" in problems(text, keywords=("s/a/span/cpu/idle",))[0]


def test_what_the_source_cannot_tell_is_learned_by_importing(project):
    derived = "from code_ import Folding, work\nclass Derived(Folding): ...\n"
    project.write({"package/__init__.py": derived})
    text = "features: {f: 'package:Derived'}\ncases:\n- {name: a, workload: 'package:work', features: f}\n"
    assert ids(select(text)) == ["s/a/f/cpu/absent", "s/a/f/cpu/active"]


def test_with_no_suite_and_no_config_the_quick_set_is_used():
    groups = planning.select(Request()).groups
    assert {group.name.feature for group in groups} == {"dispatch_trace", "fsdp_prefetch", "sync_timer"}
    assert {group.name.suite for group in planning.select(Request(suites=("fsdp",))).groups} == {"fsdp"}


@pytest.mark.parametrize("size", ["500MB", "500 mb", "0.5GB", "500000kB", "5e8B"])
def test_limits_are_read_as_people_type_them(size):
    [group] = select(f"{CASE}    limits:\n      p99: 5 ms\n      peak_memory: {size}\n    fail_on: p99\n")
    assert (group.limits, group.fail_on) == ({"p99": 0.005, "peak_memory": 5e8}, ("p99",))


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("limits: {peak_memory: 500}", "write one number and its unit"),
        ("limits: {peak_memory: '1,5GB'}", "comma"),
        ("limits: {p99: 5}", "p99"),
        ("limits: {p98: 5ms}", "p99"),
        ("limits: 5ms", "{p99: 5ms, peak_memory: 500MB}"),
        ("fail_on: [startup]", "start_up"),
        ("features: [[profiler, profiler]]", "combined with itself"),
        ("features: [[]]", "an empty list"),
    ],
)
def test_a_bad_limit_check_or_combination_names_its_line_and_the_fix(line, said):
    [problem] = problems(f"{CASE}    {line}\n")
    assert "s.yml:4" in str(problem)
    assert said in str(problem)


def test_a_list_of_features_is_one_group_with_every_state_that_a_member_has():
    assert ids(select(f"{CASE}    features: [[flop_counter, module_hooks]]\n")) == [
        f"s/a/flop_counter+module_hooks/cpu/{state}" for state in ("absent", "idle", "active")
    ]
