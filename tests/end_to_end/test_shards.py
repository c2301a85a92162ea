from projects import asv, marked

SUITE = "cases: [{name: a, workload: 'w.py:work', params: {name: [steady, dearer]}, threshold: 50%}]"
WORKLOAD = "import sizes\ndef work(device, name):\n    return lambda: sum(range(getattr(sizes, name)))"
STEADY, DEARER = (f"s/a[name={name}]/cpu/plain" for name in ("steady", "dearer"))


def test_three_shards_merge_into_the_whole_gate(project):
    project.write({"s.yaml": SUITE, "w.py": WORKLOAD, "sizes.py": "steady = dearer = 2000"}).commit()
    project.write({"sizes.py": "steady, dearer = 2000, 10000"})
    gate = ["gate", "s.yaml", "--base", "main", "--all"]
    codes = [project.run(*gate, "--shard", f"{n}/3", "--json", f"shards/{n}.json").code for n in (1, 2, 3)]
    assert codes == [0, 1, 0]
    merged = project.run("merge", "shards")
    assert (merged.code, list(merged.column("verdict").items())) == (1, [(STEADY, "same"), (DEARER, "slower")])
    assert marked(asv(*merged.report["asv_compare"][1:], cwd=project.root), "+") == {DEARER}
    incomplete = project.run("merge", "shards/1.json", "shards/3.json")
    assert (incomplete.code, incomplete.report["outcome"]) == (3, "error")
