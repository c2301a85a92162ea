"""The files that a command writes beside its terminal output."""

import json
from pathlib import Path

from torchtare import redaction
from torchtare.errors import SetupError, UsageError
from torchtare.model.plan import Metric
from torchtare.model.results import Run
from torchtare.report import json_report, markdown
from torchtare.store import job_summary


class Outputs:
    """Writes a command's output files. It checks that they are writable before any time is spent measuring."""

    def __init__(
        self, json_file: Path | None, markdown_file: Path | None, html_file: Path | None, metric: Metric
    ) -> None:
        self._metric = metric
        self._json = json_file
        self._markdown = markdown_file
        self._html = html_file
        summary = job_summary.path()
        self._summary = summary if summary != markdown_file else None
        for path in filter(None, (self._json, self._markdown, self._html, self._summary)):
            check_writable(path)

    def write(self, run: Run) -> None:
        if self._json:
            write_json(self._json, json_report.document(run, self._metric))
        self._write_markdown(markdown.render(run))
        self._write_html(run)

    def write_others(self, document: object, summary: str, page: str) -> None:
        """For a command whose result is no run."""
        if self._json:
            write_json(self._json, document)
        self._write_markdown(summary)
        if self._html:
            write_text(self._html, page)

    def write_failure(self, error: BaseException, document: object = None) -> None:
        """`document` stands in for the JSON of a run."""
        if self._json and not isinstance(error, UsageError):
            write_json(self._json, document or json_report.document(None, self._metric))
        message = redaction.hide(str(error)) or "interrupted"
        self._write_markdown(markdown.render_error(message))
        self._write_html(message)

    def _write_markdown(self, text: str) -> None:
        if self._markdown:
            write_text(self._markdown, text)
        if self._summary:
            job_summary.append(self._summary, text)

    def _write_html(self, ending: Run | str) -> None:
        if self._html:
            from torchtare.report import page  # This is imported late, since few commands need its templates.

            write_text(self._html, page.render_error(ending) if isinstance(ending, str) else page.render(ending))


def check_writable(path: Path) -> None:
    existed = path.exists()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not existed or path.is_file():  # Opening and closing a pipe would send its reader end-of-file.
            path.open("a").close()
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}; name another file") from None
    if not existed:
        path.unlink()


def write_json(path: Path, document: object) -> None:
    write_text(path, json.dumps(document, indent=2, allow_nan=False) + "\n")


def write_text(path: Path, text: str) -> None:
    try:
        with path.open("w", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}") from None
