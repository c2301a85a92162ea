"""The rows of the planted experiment, on Jinja. Run as a program, it prints what one row calls in a plain run."""

import itertools
import json
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import FrameType

KINDS = ("loops", "filters", "sandbox", "thread", "child", "late", "compiled", "configured")
LATE_STEP = 900


def step(kind: str) -> Callable[[], object]:
    import jinja2

    def renderer(text: str, environment: jinja2.Environment | None = None) -> Callable[[], str]:
        template = (environment or jinja2.Environment(autoescape=True)).from_string(text)
        return lambda: template.render(items=["b <", "a", "c d"], size=123456)

    if kind == "sandbox":
        from jinja2.sandbox import SandboxedEnvironment

        return renderer("{{ items[0].upper() }} {{ range(3)|list }}", SandboxedEnvironment())
    if kind == "thread":
        pool, render = ThreadPoolExecutor(1), renderer("{{ items|map('title')|batch(2)|list }}")
        return lambda: pool.submit(render).result()
    if kind == "child":
        if (child := os.fork()) == 0:
            renderer("{% macro m(a) %}{{ a|urlize|wordcount }}{% endmacro %}{{ m('x') }}")()
            os._exit(0)
        os.waitpid(child, 0)
    if kind == "late":
        steps, render = itertools.count(), renderer("{{ size }}")
        rare = "{% set a = namespace(n=1) %}{% if a.n is odd %}{{ size|filesizeformat }}{% endif %}"
        return lambda: renderer(rare)() if next(steps) == LATE_STEP else render()
    if kind == "compiled":
        import torch

        compiled = torch.compile(lambda x: x * jinja2.filters.do_float("2.5"), backend="eager")
        return lambda: compiled(torch.ones(2))
    if kind == "configured":
        return renderer(Path("templates.yaml").read_text("utf-8"))
    if kind == "filters":
        return renderer("{{ items|sort|join(',')|truncate(5)|indent }}")
    return renderer("{% for item in items %}{{ loop.index }}{{ item }}{% endfor %}")


def _print_the_calls(kind: str) -> None:
    seen, here = set(), os.getcwd() + os.sep

    def hear(frame: FrameType, event: str, argument: object) -> None:
        code = frame.f_code
        if event == "call" and code.co_filename.startswith(here):
            owner = type(frame.f_locals.get("self"))
            call = (
                code.co_filename.removeprefix(here),
                code.co_firstlineno,
                code.co_name,
                owner.__module__,
                owner.__name__,
            )
            if call not in seen:
                seen.add(call)
                print(json.dumps(call), flush=True)

    threading.setprofile(hear)
    sys.setprofile(hear)
    own = step(kind)
    for _ in range(LATE_STEP + 100):
        own()


if __name__ == "__main__":
    _print_the_calls(sys.argv[1])
