import json

import pytest


def spans(path, name):
    return [each for each in json.loads(path.read_text())["traceEvents"] if name in each["name"] and each["ph"] == "X"]


def test_the_prefetch_labels_are_in_the_tree_and_in_the_file(project):
    result = project.run("trace", "fsdp", "-k", "fsdp2[model=linear]", "--perfetto", "out/t.json")
    assert result.code == 0, result
    marked = [line for line in result.out.splitlines() if line.startswith("*")]
    assert len(marked) == len(spans(project.root / "out/t.json", "_prefetch for")) == 6


@pytest.mark.slow
def test_the_timed_synchronize_is_a_span_among_the_operators(project):
    result = project.run("trace", "autotuner", "-k", "warm_start", "--perfetto", "t.json")
    assert result.code == 0, result
    timed, layers = (spans(project.root / "t.json", name) for name in (".synchronize", "_encoder_layer_fwd"))
    order = [each["name"] for each in sorted(timed + layers, key=lambda each: each["ts"])]
    assert order == ["CachingAutotuner.synchronize", "aten::_transformer_encoder_layer_fwd"] * 8


def test_several_rows_are_listed_to_choose_from(project):
    result = project.run("trace", "fsdp", "-k", "linear")
    assert result.code == 2
    assert "fsdp/fsdp2[model=linear]/fsdp_prefetch/cpu" in result.err


def test_a_feature_that_records_nothing_is_an_error_with_what_it_needs(project):
    suite = "cases: [{name: a, workload: 'w.py:work', features: module_hooks}]"
    project.write({"s.yaml": suite, "w.py": "def work(device):\n    return int"})
    result = project.run("trace", "s.yaml", "--perfetto", "t.json")
    assert result.code == 3
    assert "it needs a step that calls an nn.Module" in result.err
    assert not (project.root / "t.json").exists()
