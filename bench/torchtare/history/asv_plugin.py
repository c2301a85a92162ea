"""The plugin that `asv publish` loads for our site, so that it draws no figure which was not measured."""

from typing import Any

from asv.graph import Graph, GraphSet
from asv.publishing import OutputPublisher

_STEPS = ("time", "instructions")
"""A row's failure is stored under one of these quantities."""


def setup() -> None:
    """asv's fit of steps ignores intervals, so it calls noise a change. It is slow too, and has no setting."""
    GraphSet.detect_steps = lambda *_, **__: None
    Graph.get_steps = lambda _: []


class MeasuredGraphs(OutputPublisher):  # type: ignore[misc]
    """It has no page of its own, and runs after asv's publishers."""

    @classmethod
    def publish(cls, conf: Any, repo: Any, benchmarks: Any, graphs: Any, revisions: Any) -> None:
        by_path = dict(graphs)
        for name in benchmarks:
            for graph in (own := graphs.get_graph_group(name)):
                paths = (Graph.get_file_path(graph.params, f"{name.rpartition('.')[0]}.{each}") for each in _STEPS)
                _break_at_failures(graph, [by_path[each] for each in paths if each in by_path], conf.html_dir)
            if own:
                _thumbnail(own).save(conf.html_dir)


def _break_at_failures(graph: Any, steps: list[Any], folder: str) -> None:
    failed = {revision for each in steps for revision, values in each.data_points.items() if not values}
    if missing := failed - graph.data_points.keys():
        for revision in missing:
            graph.add_data_point(revision, None)
        graph.save(folder)


def _thumbnail(graphs: list[Any]) -> Any:
    """The longest series. asv's own is a mean over machines, with the gaps filled in."""
    thumbnail = Graph(graphs[0].benchmark_name, {"summary": ""})
    for revision, value, _ in max(graphs, key=lambda each: len(each.data_points)).get_data():
        thumbnail.add_data_point(revision, value)
    return thumbnail
