"""Tests emergency stop arbitration, also when sender IDs differ from those in the ROS graph."""

from collections import Counter
from itertools import pairwise

import pytest

from mtrl_ros.control.emergency_stop import EmergencyStopArbiter

# Events: +a and -a add and remove publisher a; A means that it sends pressed, a that it sends
# released. The second item is the expected final state.
EVENT_SEQUENCES = [
    ("+a +b A b", True),
    ("+a +b A b a", False),
    ("+a +b b A b", True),  # Both have equal sequence numbers.
    ("+a +b A B b b", True),
    ("+a +b b A b b b a", False),
    ("+a +b A B a", True),
    ("+a +b A B a b", False),
    ("+a A +b b b", True),
    ("+a A -a", True),
    ("+a +b b A -a b b", True),  # A publisher exits while pressed; another keeps publishing.
    ("+a +b A b -a", True),
    ("+a A -a +b b -b", False),  # Two successive one-shot publishers.
    ("+a A -a +b B -b +c c", False),
    ("+a +c C A -a +b b", True),
    ("+a A +b b -a", False),  # restarted, while the killed process lingers in the graph
    ("+a A +b b A -a", True),
    ("+a A -a +b B", True),
    ("+a A -a +b B b", False),
]


@pytest.mark.parametrize("has_sender_id", [True, False])
@pytest.mark.parametrize(("events", "pressed"), EVENT_SEQUENCES)
def test_press_holds_until_its_publisher_or_a_successor_releases(events, pressed, has_sender_id):
    arbiter, publishers, message_counts = EmergencyStopArbiter(), [], Counter()
    now_s = 0.0
    for previous_event, event in pairwise(["", *events.split()]):
        now_s, sender = now_s + (0.5 if event == previous_event else 2.0), event[-1].lower()
        if event[0] in "+-":
            (publishers.append if event[0] == "+" else publishers.remove)(sender)
            arbiter.on_publishers(publishers, now_s)
        else:
            message_counts[sender] += 1
            sender_info = (sender, message_counts[sender]) if has_sender_id else (sender.upper(), 0)
            arbiter.on_message(*sender_info, event.isupper(), now_s)
    assert bool(arbiter.pressed_publishers) == pressed
