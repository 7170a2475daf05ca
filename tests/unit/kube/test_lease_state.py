"""Replicas that are slow, frozen or restarted at any point never lead together."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from stoker.kube.lease_state import LeaseRecord, LeaseState

# During an upgrade, replicas may disagree on the length of a Lease.
SECONDS = {"a": 15, "b": 15, "c": 6}
replicas = st.sampled_from(list(SECONDS))


class Race(RuleBasedStateMachine):
    """The Lease is a register with compare-and-swap. Each replica goes one step at a time."""

    def __init__(self):
        super().__init__()
        self.now, self.lease, self.versions = 0.0, None, 0
        self.candidates, self.steps = {}, {}
        for name in SECONDS:
            self.restart(name)

    def campaign(self, candidate):
        while True:
            record = self.lease
            yield
            if candidate.may_acquire(record, asked_at := self.now):
                yield
                if self.lease == record:
                    claim = self.write(candidate.identity, candidate.duration_seconds)
                    yield
                    candidate.record_acquisition(claim, asked_at)
            yield

    def write(self, holder, seconds):
        self.versions += 1
        self.lease = LeaseRecord(holder, seconds, str(self.versions))
        return self.lease

    @rule(name=replicas, count=st.integers(1, 8))
    def step(self, name, count):
        for _ in range(count):
            next(self.steps[name])
            self.at_most_one_leads()

    @rule(seconds=st.sampled_from([0.5, 2, 4, 6, 10, 15]))
    def wait(self, seconds):
        self.now += seconds

    @rule(name=replicas)
    def lose_the_answer(self, name):
        self.steps[name] = self.campaign(self.candidates[name])

    @rule(name=replicas)
    def restart(self, name):
        self.candidates[name] = LeaseState(name, SECONDS[name])
        self.lose_the_answer(name)

    @rule(name=replicas)
    def resign(self, name):
        self.candidates[name].end_term()
        self.lose_the_answer(name)
        if self.lease and self.lease.holder == name:
            self.write("", SECONDS[name])

    @invariant()
    def at_most_one_leads(self):
        """Nor does one lead while another's last writes may be on their way."""
        for name, candidate in self.candidates.items():
            if self.lease and self.lease.holder != name:
                assert candidate.term_deadline + SECONDS[name] / 3 <= self.now

    def teardown(self):
        """Whatever has happened, a replica that is left alone comes to lead."""
        for _ in range(3):
            self.step("a", 8)
            self.wait(15)
        self.step("a", 8)
        assert self.candidates["a"].term_deadline > self.now


TestRace = Race.TestCase
TestRace.settings = settings(max_examples=300, stateful_step_count=30)


def test_renewed_lease_does_not_expire():
    standby = LeaseState("b", 15)

    assert not any(
        standby.may_acquire(LeaseRecord("a", 15, str(now)), now) for now in range(0, 100, 14)
    )


def test_deleted_lease_is_not_acquired_until_its_duration_has_passed():
    holder, standby, held = LeaseState("a", 15), LeaseState("b", 15), LeaseRecord("a", 15, "1")
    holder.record_acquisition(held, 0)
    standby.may_acquire(held, 0)

    assert holder.may_acquire(None, 1)
    assert [standby.may_acquire(None, now) for now in (1, 15, 16)] == [False, False, True]
