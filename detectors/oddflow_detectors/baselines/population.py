"""A bounded population of baselines, in which a newcomer is judged by its peers."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from oddflow_detectors.baselines.baseline import DAY, Baseline, daypart
from oddflow_detectors.estimator import Array

Key = tuple[int, int, int]  # a group of peers, and two numbers that name one of its members
PEERS = 2**64 - 1
SAMPLES_TO_STAND_ALONE = 12  # an hour; until then its peers' ceiling counts too
BUSY_PEER = 0.95  # the quantile of a group that a newcomer is held against
NEGLIGIBLE = 0.05  # smaller values are taken as zero, which costs nothing to keep
STALE = 7 * DAY  # unseen for this long, a member gives way to a new one
STALE_NEWCOMER = DAY  # likewise one that never came to stand alone
GUESTS = 2048  # members of the guests' groups, together


class Population:
    """Rows are non-negative measures on a log scale, so an excess of 1 is e times the usual ceiling.

    The groups named as guests have a room of their own, so however many come, they take none of the capacity.
    """

    def __init__(self, width: int, capacity: int = 8192, guests: Collection[int] = ()) -> None:
        self.width, self.capacity, self._guests = width, capacity, guests
        self._counts = Counter[bool]()  # of members, by whether they are guests
        self.members: dict[Key, Baseline] = {}
        self.turned_away = 0
        self._answers: dict[object, tuple[Array, Array, int]] = {}  # good until something is learned

    @property
    def residents(self) -> int:
        """The members that are no guests."""
        return self._counts[False]

    @property
    def is_full(self) -> bool:
        return not self._has_room(for_guests=False)

    def _has_room(self, for_guests: bool, wanted: int = 1) -> bool:
        return self._counts[for_guests] + wanted <= (GUESTS if for_guests else self.capacity)

    def _keep(self, members: dict[Key, Baseline]) -> None:
        self.members, self._counts = members, Counter(key[0] in self._guests for key in members)

    def usual(self, key: Key, time: float) -> tuple[Array, Array, int]:
        """The means, the ceilings, and the number of the entity's own samples behind them."""
        asked = key, daypart(time), time // DAY
        if asked not in self._answers:
            if len(self._answers) >= self.capacity:
                self._answers.clear()
            self._answers[asked] = self._usual(key, time)
        return self._answers[asked]

    def _usual(self, key: Key, time: float) -> tuple[Array, Array, int]:
        own = self.members.get(key)
        if own and own.count >= SAMPLES_TO_STAND_ALONE:
            return *own.usual(time), own.count
        peers = self.members.get((key[0], PEERS, PEERS))
        mean, ceiling = peers.usual(time) if peers else (np.zeros(self.width), np.zeros(self.width))
        if not own:
            return mean, ceiling, 0
        own_mean, own_ceiling = own.usual(time)
        trust = own.count / SAMPLES_TO_STAND_ALONE
        return (
            own_mean if own.count else mean,
            np.maximum(own_ceiling, trust * own_ceiling + (1 - trust) * ceiling),
            own.count,
        )

    def learn(self, keys: list[Key], rows: Array, time: float) -> None:
        """Take one round of samples. Of several rows with one key, the highest values count."""
        self._answers.clear()
        samples: dict[Key, dict[int, float]] = {key: {} for key in keys}
        places, measures = np.nonzero(rows > NEGLIGIBLE)
        for place, measure, value in zip(
            places.tolist(), measures.tolist(), rows[places, measures].tolist(), strict=True
        ):
            sample = samples[keys[place]]
            sample[measure] = max(value, sample.get(measure, 0))
        groups = np.array([key[0] for key in keys])
        for group in sorted({key[0] for key in keys}):
            ranked = np.sort(rows[groups == group], axis=0)
            samples[group, PEERS, PEERS] = dict(enumerate(ranked[int(BUSY_PEER * len(ranked))].tolist()))
        newcomers = Counter(key[0] in self._guests for key in samples.keys() - self.members.keys())
        if crowded := [
            for_guests for for_guests, wanted in newcomers.items() if not self._has_room(for_guests, wanted)
        ]:
            self._keep(
                {
                    key: member
                    for key, member in self.members.items()
                    if (key[0] in self._guests) not in crowded or not _is_stale(member, time)
                }
            )
        for key, sample in samples.items():
            if member := self._member(key, time):
                member.learn(sample, time)

    def note_odd(self, key: Key, values: Array, time: float) -> None:
        self._answers.clear()
        if member := self._member(key, time):
            member.note_odd(values, time)

    def accept(self, key: Key, values: Array) -> None:
        self._answers.clear()
        if key in self.members:
            self.members[key].accept(values)

    def _member(self, key: Key, time: float) -> Baseline | None:
        """In a full population the established members stay, and a newcomer has only its peers."""
        if key not in self.members:
            is_guest = key[0] in self._guests
            if not self._has_room(is_guest) and key[1:] != (PEERS, PEERS):
                self.turned_away += 1
                return None
            self.members[key] = Baseline(self.width, time)
            self._counts[is_guest] += 1
        return self.members[key]

    def state(self) -> dict[str, Array]:
        shape = np.dtype((float, Baseline(self.width, 0).state().shape))
        states = np.fromiter((member.state() for member in self.members.values()), shape, len(self.members))
        return {"keys": np.array(list(self.members), np.uint64).reshape(-1, 3), "baselines": states}

    def restore(self, state: dict[str, Array]) -> None:
        self._answers.clear()
        members = zip(state["keys"].tolist(), state["baselines"], strict=True)
        self._keep({tuple(key): Baseline.restored(self.width, numbers) for key, numbers in members})


def _is_stale(member: Baseline, time: float) -> bool:
    return time - member.seen >= (STALE if member.count >= SAMPLES_TO_STAND_ALONE else STALE_NEWCOMER)
