"""Features that are written in YAML, configured there, or added by another package."""

import pytest

from projects import Project

SHOP = """
    import contextlib, logging, os
    import torch
    from torch.profiler import record_function

    log = logging.getLogger("shop.model")
    audited, scale = False, 1
    FROM_START = os.environ.get("SHOP_AUDIT")

    def audit():
        return sum(range(20000))

    @contextlib.contextmanager
    def auditing(times):
        global audited
        audited = times
        yield
        audited = False

    def step():
        log.debug("scoring %s", 1)
        log.debug("scored")
        for name in ("shop.a", "shop.b", "other"):
            with record_function(name):
                pass
        for _ in range(int(FROM_START == "007") + audited):
            audit()
        return torch.ones(2) * scale
"""
SUITE = """
    features:
      debug_log:
        idle: {log: {shop.model: WARNING}}
        active: {log: {shop.model: debug}}
        events: {log: shop.model}
      labels:
        absent: {drop_labels: shop.*}
        active: {with: "torch.profiler:profile"}
        events: {label: shop.*}
      idle_labels:
        absent: {drop_labels: [shop.a]}
        events: {label: shop.a}
      setting:
        active: {set: {shop.audited: 2}}
        events: {calls: shop.audit}
      manager:
        active: {with: "shop:auditing", args: {times: 3}}
        events: {calls: shop.audit}
      variable:
        active: {env: {SHOP_AUDIT: 007}}
        events: {calls: shop.audit}
      uncounted:
        active: {set: {shop.audited: 1}}
        events: false
      silent:
        active: {log: {shop.model: INFO}}
        events: {log: shop.model}
      sticky:
        absent: {drop_labels: shop.a}
        events: {label: shop.*}
      scaling:
        active: {set: {shop.scale: 2, shop.audited: 1}}
        events: {calls: shop.audit}
      often: {use: profiler_sampled, args: {every: 4}}
      twice: {use: plugged, args: {times: 2}}
    cases:
      - name: a
        workload: w.py:work
        threshold: 9999%
        features: [debug_log, manager, uncounted, scaling, twice]
      - {name: b, workload: "w.py:work", features: variable}
      - {name: c, workload: "w.py:work", threshold: 9999%, features: labels}
      - {name: d, workload: "w.py:work", threshold: 9999%, features: [idle_labels, setting, silent, sticky, often]}
"""
PLUGIN = """
    import torchtare

    class Plugged(torchtare.Feature):
        def __init__(self, times=1):
            self.times, self.count = times, 0

        def active(self):
            return self.idle()

        def wrap(self, step):
            def counted():
                self.count += self.times
                return step()
            return counted

        def events(self):
            return self.count
"""
FILES = {
    "s.yaml": SUITE,
    "shop.py": SHOP,
    "w.py": "import shop\ndef work(device):\n    return shop.step",
    "site/plugin.py": PLUGIN,
    "site/plugin-1.dist-info/METADATA": "Name: plugin\nVersion: 1",
    "site/plugin-1.dist-info/entry_points.txt": "[torchtare.features]\nplugged = plugin:Plugged",
}


def run(project: Project, *args):
    return project.write(FILES).run(*args, env={"PYTHONPATH": str(project.root / "site")})


@pytest.fixture(scope="module")
def result(shared_project):
    return run(shared_project, "run", "s.yaml", "-k", "s/a/")


@pytest.fixture(scope="module")
def others(shared_project):
    """The profile of `labels` is only inspected. As a row, it would have its growing memory followed for long."""
    return run(shared_project, "run", "s.yaml", "-k", "s/d/", "-k", "s/c/labels/cpu/idle")


@pytest.mark.parametrize(
    ("fixture", "row", "events"),
    [
        ("result", "a/debug_log/cpu/active", 2),
        ("result", "a/manager/cpu/active", 3),
        ("result", "a/twice/cpu/active", 2),
        pytest.param("others", "c/labels/cpu/idle", 2, marks=pytest.mark.slow),
        pytest.param("others", "d/idle_labels/cpu/idle", 1, marks=pytest.mark.slow),
        pytest.param("others", "d/setting/cpu/active", 2, marks=pytest.mark.slow),
    ],
)
def test_each_kind_of_state_and_of_event(request, fixture, row, events):
    result = request.getfixturevalue(fixture)
    found = result.rows[f"s/{row}"]
    assert (found["status"], found["events"]) == ("ok", events), result
    assert not [warning for warning in found["warnings"] if "unverified" in warning]


def test_a_declared_state_is_in_force_while_it_is_timed(result):
    assert result.rows["s/a/manager/cpu/active"]["overhead"]["ratio"] > 3


@pytest.mark.slow
def test_a_built_in_feature_takes_its_arguments(others):
    """One step in four is exported, and has `ones` with its two parts, and `mul` with the copy of its scalar."""
    assert others.rows["s/d/often/cpu/active"]["events"] * 4 in range(4, 12)


def test_what_is_not_counted_is_marked(result):
    row = result.rows["s/a/uncounted/cpu/active"]
    assert (row["status"], row["events"]) == ("ok", None)
    assert row["warnings"] == ["unverified: its events are not counted"]


def test_a_declared_feature_may_not_change_the_output(result):
    assert (result.code, "output differs" in result.rows["s/a/scaling/cpu/idle"]["reason"]) == (3, True)


@pytest.mark.slow
@pytest.mark.parametrize(("feature", "reason"), [("silent", "did not fire"), ("sticky", "was not removed")])
def test_a_declared_feature_has_to_fire_and_to_be_removed(others, feature, reason):
    assert (others.code, reason in others.rows[f"s/d/{feature}/cpu/idle"]["reason"]) == (3, True)


def test_a_variable_is_set_as_it_was_typed_before_anything_is_imported(project):
    result = run(project, "trace", "s.yaml", "-k", "variable")
    assert result.code == 0, result
    assert "one step, 1 event" in result.out
    assert "* shop.audit" in result.out


@pytest.mark.slow
def test_declared_built_in_and_own_features_of_one_case_are_each_measured(project):
    suite = """
        features:
          few: {active: {set: {shop.audited: 2}}, events: {calls: shop.audit}}
          many: {active: {set: {shop.audited: 20}}, events: {calls: shop.audit}}
          own: plugin.py:Plugged
        cases: [{name: a, workload: "w.py:work", threshold: 9999%, features: [few, many, dispatch_mode, own]}]
    """
    result = project.write({**FILES, "s.yaml": suite, "plugin.py": PLUGIN}).run("run", "s.yaml")
    assert result.code == 0, result
    assert result.rows["s/a/many/cpu/active"]["seconds"] > 3 * result.rows["s/a/few/cpu/active"]["seconds"]
