"""Arbitrates several emergency stop publishers on one topic. Only its publisher clears a press.

Publishers are transient: a button's process is restarted, or one command sends the press and
another the release. The press of a publisher that has left the graph is therefore cleared by the
first release from a successor, and never by a publisher that coexisted with it.

Cyclone DDS identifies a message's sender differently from the publishers that it lists. Such a
sender counts as gone only once all of its candidate publishers are gone.
"""

import math
from collections.abc import Collection, Hashable
from dataclasses import dataclass

_DISCOVERY_TIMEOUT_S = 30.0  # a killed publisher stays in the graph for about 20 s


@dataclass
class _StopSource:
    """The state of one sender on the emergency stop topic."""

    candidates: set[Hashable]  # The listed publishers that this sender may be.
    appeared_s: float
    is_alive: bool = True
    pressed: bool = False
    has_released: bool = False
    sequence_number: int = 0  # Sequence number of the latest message.
    last_message_s: float = -math.inf
    superseded_s: float = -math.inf  # when a newer publisher first said "released"


class EmergencyStopArbiter:
    """Tracks active presses. Call `on_publishers` periodically and before each `on_message`."""

    def __init__(self) -> None:
        self._sources: dict[Hashable, _StopSource] = {}
        self._listed_s: dict[Hashable, float] = {}  # When each publisher was first listed.

    @property
    def pressed_publishers(self) -> list[Hashable]:
        """The publishers with an active press."""
        active = (item for item in self._sources.items() if item[1].pressed)
        return [
            next(iter(source.candidates)) if len(source.candidates) == 1 else sender
            for sender, source in active
        ]

    def on_publishers(self, publishers: Collection[Hashable], now_s: float) -> None:
        """Update which senders are alive from the topic's current `publishers`."""
        self._listed_s = {
            publisher: self._listed_s.get(publisher, now_s) for publisher in publishers
        }
        for sender, source in list(self._sources.items()):
            if sender in publishers:
                source.candidates = {sender}
            was_alive = source.is_alive
            source.is_alive = not source.candidates.isdisjoint(publishers)
            if was_alive and not source.is_alive:
                source.pressed &= now_s - source.superseded_s > _DISCOVERY_TIMEOUT_S
            if (
                not (source.is_alive or source.pressed)
                and now_s - source.last_message_s > _DISCOVERY_TIMEOUT_S
            ):
                del self._sources[sender]

    def on_message(
        self, sender: Hashable, sequence_number: int, pressed: bool, now_s: float
    ) -> None:
        """Record a press or release from `sender`.

        `sequence_number` counts a publisher's messages from 1, or is 0 if the middleware has none.
        """
        source = self._sources.get(sender) or self._register_sender(sender, now_s)
        if 0 < sequence_number <= source.sequence_number:  # A duplicate from a second subscription.
            return
        if not (pressed or source.has_released):
            source.has_released = True
            for other in self._sources.values():
                other.pressed &= other.is_alive
                if other.last_message_s < source.appeared_s:
                    other.superseded_s = now_s
        source.pressed, source.sequence_number = pressed, sequence_number
        source.last_message_s, source.superseded_s = now_s, -math.inf

    def _register_sender(self, sender: Hashable, now_s: float) -> _StopSource:
        identified = set().union(
            *(source.candidates for source in self._sources.values() if len(source.candidates) == 1)
        )
        candidates = {sender} if sender in self._listed_s else self._listed_s.keys() - identified
        appeared_s = min((self._listed_s[publisher] for publisher in candidates), default=now_s)
        return self._sources.setdefault(sender, _StopSource(candidates, appeared_s))
