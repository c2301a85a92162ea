"""The quantities of a run, for each metric. Each may read the row that those before it have made."""

from torchtare.engine.quantity import Quantity
from torchtare.model.plan import Metric
from torchtare.quantities.compile_path import CompilePath
from torchtare.quantities.device import DeviceTime
from torchtare.quantities.event_cost import EventCost
from torchtare.quantities.first_step import FirstStep
from torchtare.quantities.host import HostTime
from torchtare.quantities.instructions import Instructions
from torchtare.quantities.memory import KeptMemory
from torchtare.quantities.overhead_change import OverheadChange
from torchtare.quantities.program_steps import ProgramSteps
from torchtare.quantities.step import Step
from torchtare.quantities.stragglers import Stragglers
from torchtare.quantities.switching import SwitchingCost
from torchtare.quantities.tail import TailTime
from torchtare.quantities.total import ClockDriven, Total
from torchtare.quantities.unchecked import Unchecked
from torchtare.quantities.whole_programs import WholePrograms

_OF_A_DEVICE = HostTime(), DeviceTime(), Stragglers()
# WholePrograms ends a trial's processes and SwitchingCost takes one out of `active`, so their extras come last.
_OF_TIME = TailTime(), EventCost(), FirstStep(), Total(), ClockDriven(), WholePrograms(), SwitchingCost()
BY_METRIC: dict[Metric, tuple[Quantity, ...]] = {
    "time": (
        Step(),
        ProgramSteps(),
        KeptMemory(),
        CompilePath(),
        *_OF_A_DEVICE,
        *_OF_TIME,
        OverheadChange(),
        Unchecked(),
    ),
    "instructions": (
        *(Instructions(), ProgramSteps(), KeptMemory(), CompilePath(), FirstStep()),
        *(WholePrograms(), OverheadChange(), Unchecked()),
    ),
}
