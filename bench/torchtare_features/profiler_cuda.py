"""`torch.profiler` on the host and the GPU, through CUPTI."""

from torch._C._autograd import DeviceType
from torch.profiler import ProfilerActivity

from torchtare.taps import profiles
from torchtare_features.profiled import Profiled


class ProfilerCuda(Profiled):
    """An event is one kernel or copy on the device, so the feature fails its proof if CUPTI did not attach."""

    _needs_cuda = True
    _fires_on = "a step that launches a kernel, and a CUPTI that no other tool holds"
    _activities = (ProfilerActivity.CPU, ProfilerActivity.CUDA)

    def _which_count(self, events: list[profiles.Event]) -> list[bool]:
        return [event.device_type() == DeviceType.CUDA and not event.is_user_annotation() for event in events]
