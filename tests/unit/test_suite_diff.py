"""What a pull request does to its own suites, and what it accepts."""

import pytest

from torchtare.commands import planning
from torchtare.process.pool import open_pool
from torchtare.sides.assembly import Comparison, SideSpec
from torchtare.spec.loading import Request

CODE = "def work(device): ..."


def case(name, extra=""):
    return f"- {{name: {name}, workload: 'w.py:work', {extra}}}\n"


def plan(request=None, base="main", **comparison):
    with open_pool() as pool:
        return planning.plan(request or Request(suites=("s.yaml",)), Comparison(SideSpec(base), **comparison), pool)


def test_renamed_deleted_and_loosened_cases_are_listed(project):
    guarded = "features: sync_timer, threshold: {}, budget: {{{}}}, check_output: {}"
    before = case("old") + case("kept", guarded.format("2%", "idle: 1%, active: 5us", "true"))
    after = case("renamed") + case("kept", guarded.format("9%", "idle: 2%", "false"))
    project.write({"w.py": CODE, "s.yaml": f"cases:\n{before}{case('tighter', 'threshold: 5%')}"}).commit()
    project.write({"s.yaml": f"cases:\n{after}{case('tighter', 'threshold: 1%')}"})
    made = plan()
    assert made.suite_changes == [
        "removed: s/old/cpu/plain",
        "loosened: s/kept/sync_timer/cpu: the threshold went from 2% to 9%",
        "loosened: s/kept/sync_timer/cpu: outputs are no longer compared",
        "loosened: s/kept/sync_timer/cpu/idle: the budget went from 1% to 2%",
        "loosened: s/kept/sync_timer/cpu/active: the budget went from 5us to none",
        "new: s/renamed/cpu/plain",
    ]
    assert [group.new for group in made.groups] == [("plain",), (), ()]
    assert plan(Request(suites=("s.yaml",), keywords=("tighter",))).suite_changes == []


def test_a_proof_or_a_check_that_is_dropped_is_listed(project):
    suite = "features: {f: {active: {}, events: {log: shop}}}\ncases:\n" + case("a", "features: f")
    project.write({"w.py": CODE, "s.yaml": suite, "c.yaml": "suites: s.yaml"}).commit()
    project.write({"s.yaml": suite.replace("{log: shop}", "false"), "c.yaml": "suites: s.yaml\nfail_on: []"})
    assert plan(Request(config="c.yaml")).suite_changes == [
        "loosened: the config no longer fails on memory",
        "loosened: s/a/f/cpu: events are no longer counted",
    ]


def test_the_bases_own_config_is_read_too(project):
    suites = {f"{name}.yaml": f"cases:\n{case('a')}" for name in ("kept", "deleted")}
    project.write({**suites, "w.py": CODE, "ci/c.yaml": "suites: ../*.yaml\nunsure: fail"}).commit()
    project.write({"ci/c.yaml": "suites: ../*.yaml\nthreshold: 4%", "added.yaml": f"cases:\n{case('a')}"})
    (project.root / "deleted.yaml").unlink()
    assert plan(Request(config="ci/c.yaml")).suite_changes == [
        "removed: deleted/a/cpu/plain",
        "loosened: the config no longer fails on an unsure row",
        "loosened: kept/a/cpu: the threshold went from 3% to 4%",
        "new: added/a/cpu/plain",
    ]


@pytest.mark.parametrize(("base_suite", "new"), [(None, ("plain",)), ("cases: [", ())])
def test_only_a_suite_that_the_base_surely_lacks_is_new(project, base_suite, new):
    project.write({"w.py": CODE, **({"s.yaml": base_suite} if base_suite else {})}).commit()
    project.write({"s.yaml": f"cases:\n{case('a')}"})
    assert plan().groups[0].new == new


def test_a_suite_outside_the_sides_is_the_same_on_both(project):
    project.write({"w.py": CODE, "s.yaml": f"cases:\n{case('a')}", "old/x.py": "", "new/x.py": ""})
    assert plan(base="old", head=SideSpec("new")).suite_changes == []


def test_trailers_between_the_sides_accept_as_the_flag_does(project):
    project.write({"w.py": CODE, "s.yaml": "cases:\n" + "".join(map(case, ("aa", "bb", "cc", "dd")))})
    project.commit("before\n\nPerf-Accept: aa")
    project.git("checkout", "-q", "-b", "topic")
    project.commit("slower\n\nWhy.\n\nPerf-Accept: s/bb\nperf-accept:\nPerf-Accept: gone")
    project.commit("later")
    made = plan(accept=("cc",))
    assert [group.name.case for group in made.groups if group.accepted] == ["bb", "cc"]
    assert made.notes == ["'gone' is to be accepted, and no selected row's id contains it"]


def test_a_raised_limit_and_a_dropped_check_are_listed(project):
    before = case("a", "limits: {p99: 5ms, peak_memory: 1GB}, fail_on: [p99]") + case("b", "fail_on: [p99]")
    project.write({"w.py": CODE, "s.yaml": f"cases:\n{before}"}).commit()
    project.write({"s.yaml": f"cases:\n{case('a', 'limits: {p99: 9ms}, fail_on: []')}{case('b', 'fail_on: [p99]')}"})
    assert set(plan().suite_changes) == {
        "loosened: s/a/cpu: it no longer fails on p99",
        "loosened: s/a/cpu: the limit on p99 went from 5ms to 9ms",
        "loosened: s/a/cpu: the limit on peak_memory went from 1000MB to none",
    }
