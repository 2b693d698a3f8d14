"""Tests the topic, node and watchdog timeouts."""

import pytest

from mtrl_ros.control.watchdog import Health, NodeMonitor, TopicMonitor, Watchdog


def feed_messages(monitor, period_s):
    """Feed `monitor` a message every `period_s` up to time 0, and return it."""
    for index in range(-30, 1):
        monitor.on_message(index * period_s, index)
    return monitor


@pytest.mark.parametrize("period_s", [0.02, 0.1, 0.2])
def test_topic_goes_from_fine_to_late_to_lost_within_half_a_second(period_s):
    monitor = feed_messages(TopicMonitor(), period_s)
    assert [monitor.get_health(age_s) for age_s in (period_s + 0.05, 0.35, 0.47)] == list(Health)


@pytest.mark.parametrize("options", [{}, {"max_timeout_s": 2.5}], ids=["scan", "localiser"])
def test_single_dropped_message_at_5_hz_is_late_but_not_lost(options):
    monitor = feed_messages(TopicMonitor(**options), 0.2)
    assert {monitor.get_health(age_s) for age_s in (0.3, 0.4, 0.45)} == {Health.LATE}
    monitor.on_message(0.45, 1)
    assert (monitor.get_health(0.6), monitor.get_health(0.45 + 0.47)) == (Health.FINE, Health.LOST)


def test_only_topic_declared_slow_gets_longer_timeout():
    assert feed_messages(TopicMonitor(), 1.0).get_health(0.47) is Health.LOST
    slow = feed_messages(TopicMonitor(max_timeout_s=2.5), 1.0)
    assert (slow.get_health(1.05), slow.get_health(2.1)) == (Health.FINE, Health.LOST)


def test_messages_with_frozen_stamp_count_as_lost():
    monitor = feed_messages(TopicMonitor(), 0.1)
    for step in range(1, 6):
        monitor.on_message(step / 10, 0)
    assert monitor.get_health(0.5) is Health.LOST


def test_only_required_nodes_block_indefinitely_or_report_restart():
    nodes = NodeMonitor(required=["grid"], optional=["store"])
    assert nodes.get_health(0) == {"the grid node": Health.LOST}
    assert not any(nodes.on_heartbeat(node, "a", 0) for node in ("grid", "store"))
    assert set(nodes.get_health(1).values()) == {Health.LOST}
    assert list(nodes.get_health(3)) == ["the grid node"]
    assert [nodes.on_heartbeat(node, "b", 4) for node in ("grid", "store")] == [True, False]


def test_watchdog_reports_late_before_lost():
    watchdog = Watchdog()
    results = [
        watchdog.update_health({"scan": health})
        for health in (Health.FINE, Health.LOST, Health.LOST)
    ]
    assert results == list(Health)
    assert watchdog.missing_inputs == "scan"


@pytest.mark.parametrize("health", Health)
def test_deadline_is_near_only_for_late_topic(health):
    watchdog = Watchdog()
    watchdog.update_health({"scan": Health.FINE})
    watchdog.update_health({"scan": health})
    assert watchdog.is_deadline_near == (health is Health.LATE)
