"""Exposes the robot as an MQTT vacuum: https://www.home-assistant.io/integrations/vacuum.mqtt/."""

import asyncio
import json
import logging
import math
import re
import socket
import time
from typing import Any

from paho.mqtt import client as mqtt
from paho.mqtt.subscribeoptions import SubscribeOptions

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import quote_value, validate_mapping
from mtrl_ros.common.records.session import JobState
from mtrl_ros.console import payloads
from mtrl_ros.console.client import Service
from mtrl_ros.console.console import Console
from mtrl_ros.console.settings import Broker

_log = logging.getLogger(__name__)

_PUBLISH_PERIOD_S = 0.2
_KEEPALIVE_S = 5  # A stalled connection is dropped soon, along with the commands in flight.
_MAX_RECONNECT_DELAY_S = 15
# After the event loop stalls for this long, the age of a command is unknown.
_STALL_THRESHOLD_S = 3.0
_START_DEBOUNCE_S = 3.0  # The robot may still report idle for this long after a start.
_MAX_COMMAND_BYTES = 100_000
_MAX_STATE_LENGTH = 255  # Home Assistant's limit
_SERVICE_BY_COMMAND: dict[str, Service] = {
    "pause": "pause",
    "stop": "cancel",
    "return_to_base": "return_to_dock",
}
_ATTRIBUTES = "area", "cause", "missed_starts"
_HALT_COMMANDS = b"pause", b"stop"


def make_device_id(robot_key: str) -> str:
    """Return a topic-safe device id made of the host name and `robot_key`."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", "_".join(filter(None, (socket.gethostname(), robot_key))))


def create_mqtt_client() -> mqtt.Client:
    """Return an MQTT 5 client.

    paho-mqtt 1.6 has no callback API versions, but its MQTT 5 callbacks nearly match version 2.
    """
    version = getattr(mqtt, "CallbackAPIVersion", None)
    options: dict[str, Any] = {"callback_api_version": version.VERSION2} if version else {}
    return mqtt.Client(protocol=mqtt.MQTTv5, **options)


def get_vacuum_activity(console: Console) -> str:
    """Return the Home Assistant vacuum state that corresponds to the state of `console`."""
    session = console.status.session
    has_fault = console.is_stop_latched or session.cause.is_failure
    if has_fault or session.waiting_for or not console.status.is_online:
        return "error"
    if session.state is JobState.IDLE:
        return "docked" if console.is_docked else "idle"
    if session.state is JobState.DOCKING or session.going_home:
        return "returning"
    activity_by_state = {
        JobState.PAUSED: "paused",
        JobState.CHARGING: "docked",
        JobState.STOPPING: "idle",
    }
    return activity_by_state.get(session.state, "cleaning")


class HomeAssistantBridge:
    """Publishes the robot's state over MQTT, and executes commands sent while it is connected.

    It uses a clean MQTT session and subscribes with QoS 0, so the broker has nothing to replay.
    """

    def __init__(self, console: Console, broker: Broker, password: str | None, prefix: str) -> None:
        self._console, self._broker, self._discovery_prefix = console, broker, prefix
        self._device_id = make_device_id(console.identity.key)
        self._base_topic = f"mtrl_ros/{self._device_id}"
        self._published: dict[str, Any] = {}
        self._is_connected = False
        self._connection_error = ""
        self._ticked_s = self._stalled_s = self._started_s = -math.inf
        self._client = client = create_mqtt_client()
        if broker.user:
            client.username_pw_set(broker.user, password)
        if broker.uses_tls:
            client.tls_set()
        client.will_set(f"{self._base_topic}/availability", "offline", retain=True)
        client.reconnect_delay_set(max_delay=_MAX_RECONNECT_DELAY_S)

    async def run(self) -> None:
        """Keep the broker connection open and publish state changes until cancelled."""
        client, call_in_loop = self._client, asyncio.get_running_loop().call_soon_threadsafe

        def on_connect(_client: Any, _data: Any, _flags: Any, code: Any, _properties: Any) -> None:
            call_in_loop(self._on_connect, code)

        def on_message(_client: Any, _data: Any, message: mqtt.MQTTMessage) -> None:
            call_in_loop(self._on_message, message)

        def on_disconnect(*_: Any) -> None:
            call_in_loop(self._on_disconnect)

        client.on_connect, client.on_message = on_connect, on_message
        client.on_connect_fail = client.on_disconnect = on_disconnect
        client.connect_async(self._broker.host, self._broker.port, _KEEPALIVE_S, clean_start=True)
        client.loop_start()
        try:
            while True:
                self._detect_stall()
                if self._is_connected:
                    self._publish_changes()
                await asyncio.sleep(_PUBLISH_PERIOD_S)
        finally:  # If the process dies instead, the MQTT last will publishes this.
            client.on_connect_fail = client.on_disconnect = None
            client.publish(f"{self._base_topic}/availability", "offline", retain=True)
            client.disconnect()
            client.loop_stop()

    def build_retained_messages(self) -> dict[str, Any]:
        """Return all retained payloads by topic, in publishing order."""
        console, topic = self._console, self._base_topic
        state = console.get_state()
        areas = [area.name for area in console.room.areas if area.rules.is_cleaned]
        status_text = ". ".join(filter(None, (state["words"], state["detail"] or state["news"])))
        battery = state["battery"]
        return self._build_discovery_messages() | {
            f"{topic}/state": {
                "state": get_vacuum_activity(console),
                "segments": {name: name for name in areas},
            },
            f"{topic}/attributes": {"areas": areas} | {key: state[key] for key in _ATTRIBUTES},
            f"{topic}/status": status_text[:_MAX_STATE_LENGTH],
            f"{topic}/battery": "None" if battery is None else round(100 * battery),
            f"{topic}/availability": "online",
        }

    def _build_discovery_messages(self) -> dict[str, Any]:
        topic, name = self._base_topic, self._console.identity.name
        entities: dict[tuple[str, str], dict[str, Any]] = {
            ("vacuum", "state"): {
                "name": None,  # Use the device's name.
                "supported_features": ["start", "pause", "stop", "return_home", "send_command"],
                "json_attributes_topic": f"{topic}/attributes",
                "command_topic": f"{topic}/command",
                "send_command_topic": f"{topic}/send_command",
                "clean_segments_command_topic": f"{topic}/clean_segments",
            },
            ("sensor", "status"): {"name": "Status"},
            ("sensor", "battery"): {
                "name": "Battery",
                "device_class": "battery",
                "state_class": "measurement",
                "unit_of_measurement": "%",
            },
        }
        return {
            f"{self._discovery_prefix}/{platform}/{self._device_id}/{key}/config": config
            | {
                "unique_id": f"mtrl_ros_{self._device_id}_{key}",
                "state_topic": f"{topic}/{key}",
                "availability_topic": f"{topic}/availability",
                "device": {"identifiers": [f"mtrl_ros_{self._device_id}"], "name": name},
                "origin": {"name": "mtrl_ros"},
            }
            for (platform, key), config in entities.items()
        }

    def _publish_changes(self) -> None:
        for topic, value in self.build_retained_messages().items():
            if value != self._published.get(topic):
                self._published[topic] = value
                payload = value if isinstance(value, str) else json.dumps(value)
                self._client.publish(topic, payload, retain=True)

    def _on_connect(self, reason_code: Any) -> None:
        if reason_code != 0:
            self._warn_once(f"refuses the robot: {reason_code}")
            return
        _log.info("connected to the MQTT broker %s as %s", self._broker.host, self._base_topic)
        # Without retainAsPublished, the broker clears the retain flag on commands that are
        # published during the subscription.
        options = SubscribeOptions(qos=0, retainAsPublished=True)
        commands = "command", "send_command", "clean_segments"
        self._client.subscribe([(f"{self._base_topic}/{command}", options) for command in commands])
        self._is_connected, self._published, self._connection_error = True, {}, ""

    def _on_disconnect(self) -> None:
        self._is_connected = False
        self._warn_once("cannot be reached")

    def _warn_once(self, problem: str) -> None:
        if not self._connection_error:
            _log.warning("the MQTT broker %s %s; retrying", self._broker.host, problem)
        self._connection_error = problem

    def _detect_stall(self) -> None:
        now_s, previous_s, self._ticked_s = time.monotonic(), self._ticked_s, time.monotonic()
        if _STALL_THRESHOLD_S < now_s - previous_s < math.inf:
            self._stalled_s = now_s

    def _on_message(self, message: mqtt.MQTTMessage) -> None:
        self._detect_stall()
        may_be_stale = message.dup or time.monotonic() < self._stalled_s + _STALL_THRESHOLD_S
        if message.retain or (may_be_stale and message.payload not in _HALT_COMMANDS):
            _log.warning("ignored a retained or old command on %s", message.topic)
        elif message.payload:  # An empty payload only deletes a retained message.
            self._console.spawn_task(
                self._dispatch_command(message.topic.rpartition("/")[2], bytes(message.payload))
            )

    async def _dispatch_command(self, subtopic: str, payload: bytes) -> None:
        try:
            if len(payload) > _MAX_COMMAND_BYTES:
                raise MtrlError(f"the payload exceeds the limit of {_MAX_COMMAND_BYTES:,} bytes")
            if subtopic == "command":
                await self._run_basic_command(payload.decode(errors="replace").strip())
            elif subtopic == "clean_segments":
                await self._clean_segments(payloads.parse_json(payload))
            else:
                await self._run_custom_command(payloads.parse_json(payload))
        except MtrlError as error:
            _log.warning("refused a command from MQTT: %s", error)

    async def _run_basic_command(self, command: str) -> None:
        if command in _SERVICE_BY_COMMAND:
            self._started_s = -math.inf
            await self._console.call_service(_SERVICE_BY_COMMAND[command])
        elif command != "start":
            raise MtrlError(f"unknown command {quote_value(command)}")
        elif self._console.status.is_held:
            await self._console.call_service("resume")
        else:
            await self._start_clean()

    async def _start_clean(self) -> None:
        """Start a clean if the robot is idle. A repeated start must not queue a second one."""
        status = self._console.status
        is_idle = status.session.state is JobState.IDLE and not status.is_stale
        if not is_idle or time.monotonic() < self._started_s + _START_DEBOUNCE_S:
            raise MtrlError("the robot is already running a job")
        self._started_s = time.monotonic()
        try:
            await self._console.clean({})
        except MtrlError:
            self._started_s = -math.inf
            raise

    async def _clean_segments(self, areas: object) -> None:
        if not areas:  # An empty list would clean the whole floor.
            raise MtrlError("clean_segments must name at least one area")
        await self._console.clean({"areas": areas})

    async def _run_custom_command(self, message: object) -> None:
        arguments = validate_mapping(message, ("command",), None)
        command = arguments.pop("command")
        if command not in ("clean", "go_to"):
            raise MtrlError(f"the commands are clean and go_to, not {quote_value(command)}")
        await (self._console.clean if command == "clean" else self._console.go_to)(arguments)
