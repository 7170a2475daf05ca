from hypothesis import given
from hypothesis import strategies as st

from stoker.api.gpunode import Phase
from stoker.core.state_machine import (
    ADVERTISING_PHASES,
    GLOBAL_TRANSITIONS,
    PHASE_TRANSITIONS,
    PhaseEvent,
    get_next_phase,
)

EVENT_SEQUENCES = st.lists(st.sampled_from(PhaseEvent), max_size=30)


def apply_events(sequence, phase=Phase.DISCOVERING):
    for event in sequence:
        phase = get_next_phase(phase, event)
    return phase


@given(st.sampled_from(Phase), EVENT_SEQUENCES)
def test_every_phase_can_reach_ready_and_removed(start, sequence):
    phase = apply_events(sequence, start)
    to_ready = (
        PhaseEvent.RECHECK,
        PhaseEvent.DISCOVERED,
        PhaseEvent.CONFIGURED,
        PhaseEvent.VALIDATED,
        PhaseEvent.HEALTHY,
    )

    assert apply_events(to_ready, phase) is Phase.READY
    assert apply_events((PhaseEvent.REMOVE, PhaseEvent.RELEASED), phase) is Phase.REMOVED


def test_advertising_is_entered_only_through_validation():
    transitions = {
        (phase, event)
        for phase in set(Phase) - ADVERTISING_PHASES
        for event in PhaseEvent
        if get_next_phase(phase, event) in ADVERTISING_PHASES
    }

    assert transitions == {(Phase.VALIDATING, PhaseEvent.VALIDATED)}


def test_table_has_no_cycle_and_reaches_every_agent_phase():
    def find_reachable_phases(phase, path=()):
        assert phase not in path
        targets = PHASE_TRANSITIONS.get(phase, {}).values()
        return {phase}.union(*(find_reachable_phases(target, (*path, phase)) for target in targets))

    assert set().union(*map(find_reachable_phases, GLOBAL_TRANSITIONS.values())) == set(Phase) - {
        Phase.UNKNOWN
    }
