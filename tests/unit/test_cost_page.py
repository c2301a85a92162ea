from dataclasses import replace

import builders
from cost_page import page
from torchtare.model.plan import GroupName


def test_a_feature_has_its_dense_case_and_its_transformer():
    rows = [
        replace(builders.row(state=state, overhead=overhead), group=GroupName("s", case, {}, "module_hooks", "cpu"))
        for case, overheads in {"tiny": (1, 1.25, 2), "other": (1, 7, 7), "transformer": (1, 1.1, 1.5)}.items()
        for state, overhead in zip(("absent", "idle", "active"), overheads, strict=True)
    ]
    rows[-1] = replace(rows[-1], total_overhead=builders.around(2.5))
    text = page.render(builders.run(rows))
    assert "| `module_hooks` | `s/tiny` | 12 | 16.7 µs | 41.7 µs |" in text
    overheads = "+10.0% (+8.9 .. +11.1%) | +50.0% (+48.5 .. +51.5%) | +150%"
    assert f"| `s/transformer` | 1.00 ms | 12 | {overheads} | 27.8 µs |" in text
    assert "torch 2.13.0, Python 3.11.7, 1 thread, Some CPU" in text
