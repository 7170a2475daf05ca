"""Distinguishing a memory leak from a one-time allocation, such as a hash table's resize."""

import statistics
from collections.abc import Sequence

import click

MIN_STEP_MIB = 0.5


def subtract_one_time_step(series_mib: Sequence[float]) -> list[float]:
    """Return `series_mib` without its step, if it rises by MIN_STEP_MIB or more exactly once.

    Repeated steps are a leak, so none of them is subtracted. A median filter ignores spikes.
    """
    padded = [series_mib[0], *series_mib, series_mib[-1]]
    levels = [statistics.median(padded[index : index + 3]) for index in range(len(series_mib))]
    rises = {index: levels[index] - levels[index - 1] for index in range(1, len(levels))}
    steps = {index: rise for index, rise in rises.items() if rise >= MIN_STEP_MIB}
    if len(steps) != 1:
        return list(series_mib)
    ((step_index, step_mib),) = steps.items()
    click.echo(f"A one-time step of {step_mib:.1f} MiB is not counted as growth.")
    return [mib - step_mib * (index >= step_index) for index, mib in enumerate(series_mib)]
