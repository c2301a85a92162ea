"""Says what was taken for a program's step, and how many samples it holds."""

from dataclasses import replace

from torchtare.engine import fitting
from torchtare.engine.quantity import Quantity
from torchtare.engine.series import Series
from torchtare.model.results import Row

WHOLE = "it takes too few steps to time them, so it was timed whole, with its set-up"


class ProgramSteps(Quantity):
    name = "samples"

    def added_to(self, row: Row, series: Series) -> Row:
        programs = {key[0]: series.measurement.programs[key] for key in reversed(series.measurement.keys(row.state))}
        counts = {side: fitting.samples(each.inspection.loaded.loads) for side, each in programs.items()}
        models = dict.fromkeys(filter(None, (each.inspection.loaded.model for each in programs.values())))
        notes = [f"it makes no optimizer, so a step is one call of {name}" for name in models]
        notes += [WHOLE] * any(each.setup.is_whole for each in programs.values())
        if scaled := [side for side, each in programs.items() if each.scale != 1]:
            own, count = programs[scaled[0]], counts[scaled[0]]
            held = f"{count:g} samples" if count else "another number of batches"
            usual = f"{count * own.scale:g}" if count else "the same number"
            notes.append(f"a step of the {scaled[0]} holds {held}, so its time is given for {usual}, sample for sample")
        samples = {side: count for side, count in counts.items() if count}
        return replace(row, samples=samples, warnings=row.warnings + notes)
