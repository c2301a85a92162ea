"""Runs `asv publish` without the figures that asv would make up. It is a program, and takes the config's path.

asv fits steps to the estimates and ignores whether their intervals overlap, so its list and its regressions call noise
a change. The fit is also most of its time. A thumbnail of its grid is a mean over machines with the gaps filled in.
"""

import sys
from typing import Any

from asv import graph
from asv.commands.publish import Publish
from asv.config import Config
from asv.plugins.regressions import Regressions


def _longest_series(graphs: list[Any]) -> Any:
    thumbnail = graph.Graph(graphs[0].benchmark_name, {"summary": ""})
    for revision, value, _ in max((each.get_data() for each in graphs), key=len):
        thumbnail.add_data_point(revision, value)
    return thumbnail


def main(config: str) -> None:
    graph.GraphSet.detect_steps = lambda *_, **__: None
    graph.Graph.get_steps = lambda _: []
    graph.make_summary_graph = _longest_series
    Regressions.publish = lambda *_: None
    Publish.run(Config.load(config), pull=False)


if __name__ == "__main__":
    main(sys.argv[1])
