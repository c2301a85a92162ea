"""Every `record_function` label of a step: the workload's own, and torch's, such as those of an optimizer."""

from torchtare.taps import profiles
from torchtare_features.profiled import PythonLabels


class RecordFunction(PythonLabels):
    _fires_on = "a step that enters a record_function label"
    _globs = ("*",)

    def _is_label(self, event: profiles.Event) -> bool:
        return bool(event.is_user_annotation())
