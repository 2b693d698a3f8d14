"""The Home Assistant bridge, against a real Mosquitto broker."""

import asyncio
import getpass
import json
import subprocess
import time
from contextlib import asynccontextmanager, closing, suppress

import pytest
from console_helpers import (
    ROOM,
    find_free_port,
    make_idle_console,
    make_square_area,
    require_program,
    run_async,
    wait_until_async,
)

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.records.session import JobState, SessionState
from mtrl_ros.console.home_assistant import (
    HomeAssistantBridge,
    create_mqtt_client,
    get_vacuum_activity,
    make_device_id,
)
from mtrl_ros.console.settings import Broker, MqttOptions

TOPIC = f"mtrl_ros/{make_device_id('anna')}"


class Mosquitto:
    """A private broker, and a client that acts as Home Assistant."""

    def __init__(self, directory, extra_config=""):
        self.port, self._config = find_free_port(), directory / "mosquitto.conf"
        self._config.write_text(
            f"listener {self.port} 127.0.0.1\nallow_anonymous true\n{extra_config}"
        )
        self.start()

    def start(self):
        command = [require_program("mosquitto"), "-c", self._config]
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        self.received, self._client = {}, create_mqtt_client()
        self._client.on_message = lambda _, __, message: self.received.update(
            {message.topic: message.payload.decode("latin-1")}
        )
        while True:
            assert self._process.poll() is None
            with suppress(ConnectionRefusedError):
                self._client.connect("127.0.0.1", self.port)
                break
            time.sleep(0.01)
        self._client.subscribe("#")
        self._client.loop_start()

    def close(self):
        self._client.disconnect()
        self._client.loop_stop()
        self._process.kill()
        self._process.wait()

    def publish_command(self, subtopic, payload, **options):
        self._client.publish(f"{TOPIC}/{subtopic}", payload, qos=1, **options).wait_for_publish(20)

    async def wait_until_online(self):
        await wait_until_async(lambda: self.received.get(f"{TOPIC}/availability") == "online")

    async def drain_commands(self, client):
        """Return the commands that `client` received before a final `pause` sentinel."""
        self.publish_command("command", "pause")
        await wait_until_async(lambda: "pause" in client.requests)
        commands, client.requests = client.requests[:-1], []
        return commands


@pytest.fixture
def broker(tmp_path):
    with closing(Mosquitto(tmp_path)) as mosquitto:
        yield mosquitto


@asynccontextmanager
async def run_bridge(store, broker):
    console, client = make_idle_console(store)
    await console.room.refresh()
    bridge = HomeAssistantBridge(
        console, Broker("127.0.0.1", broker.port, "", False), None, "homeassistant"
    )
    task = asyncio.create_task(bridge.run())
    try:
        await broker.wait_until_online()
        yield console, client
    finally:
        task.cancel()
        await asyncio.wait([task])


@run_async
async def test_bridge_publishes_discovery_and_state_and_executes_commands(store, broker):
    store.set_areas(ROOM, [make_square_area("Küche", 0), make_square_area("202", 2)])
    async with run_bridge(store, broker) as (console, client):
        configs = {
            topic.split("/")[-2]: json.loads(config)
            for topic, config in broker.received.items()
            if "/config" in topic
        }
        vacuum = configs["state"]
        assert f"homeassistant/vacuum/{make_device_id('anna')}/state/config" in broker.received
        assert len({config["unique_id"] for config in configs.values()}) == 3
        state = json.loads(broker.received[vacuum["state_topic"]])
        assert state == {"state": "idle", "segments": {"Küche": "Küche", "202": "202"}}

        for key, payload in (
            ("command_topic", "start"),
            ("command_topic", "start"),
            ("clean_segments_command_topic", '["202", "Küche"]'),
            ("clean_segments_command_topic", "[]"),
            ("send_command_topic", '{"command": "go_to", "place": "bin"}'),
            ("send_command_topic", '{"command": ["clean"]}'),
            ("command_topic", b"\xff"),
            ("command_topic", "return_to_base"),
            ("command_topic", "stop"),
        ):
            broker.publish_command(vacuum[key].removeprefix(f"{TOPIC}/"), payload)
        floor_request, area_request, errand, *services = await broker.drain_commands(client)
        assert (floor_request.areas, area_request.areas, errand.place) == (
            (),
            ("202", "Küche"),
            "bin",
        )
        assert services == ["return_to_dock", "cancel"]

        console.status.on_battery(0.42, False, 0.0)
        console.on_session(SessionState(JobState.PAUSED))
        await wait_until_async(lambda: broker.received[configs["battery"]["state_topic"]] == "42")
        assert json.loads(broker.received[vacuum["state_topic"]])["state"] == "paused"
        broker.publish_command("command", "start")
        assert await broker.drain_commands(client) == ["resume"]
    await wait_until_async(lambda: broker.received[vacuum["availability_topic"]] == "offline")


@run_async
async def test_retained_and_stale_commands_are_ignored(store, broker, monkeypatch):
    broker.publish_command("command", "start", retain=True)
    broker.publish_command("clean_segments", '["202"]', retain=True)
    async with run_bridge(store, broker) as (_, client):
        broker.publish_command("command", "return_to_base", retain=True)
        assert await broker.drain_commands(client) == []
    await wait_until_async(lambda: broker.received[f"{TOPIC}/availability"] == "offline")

    broker.publish_command("command", "start")  # Sent while the bridge is disconnected.
    monkeypatch.setattr("mtrl_ros.console.home_assistant._STALL_THRESHOLD_S", 0.5)
    async with run_bridge(store, broker) as (_, client):
        assert await broker.drain_commands(client) == []
        broker.publish_command("command", "start")
        time.sleep(0.6)  # Stall the event loop.
        assert await broker.drain_commands(client) == []


@run_async
async def test_it_comes_back_to_a_restarted_broker_and_reports_an_emergency_stop(store, broker):
    async with run_bridge(store, broker) as (console, client):
        console.on_session(SessionState(was_stopped=True))
        broker.close()
        broker.start()
        await broker.wait_until_online()
        assert sum("/config" in topic for topic in broker.received) == 3
        assert json.loads(broker.received[f"{TOPIC}/state"])["state"] == "error"
        broker.publish_command("command", "pause")
        assert await broker.drain_commands(client) == ["pause"]


@run_async
async def test_password_file_is_used_and_rejection_is_logged(store, tmp_path, caplog):
    users_path, password_path = tmp_path / "users", tmp_path / "password"
    subprocess.run(
        [require_program("mosquitto_passwd"), "-c", "-b", users_path, "anna", "hush"], check=True
    )
    console, _ = make_idle_console(store)
    with closing(
        Mosquitto(tmp_path, f"user {getpass.getuser()}\npassword_file {users_path}\n")
    ) as broker:
        for password, condition in (
            ("wrong", lambda: "refuses the robot" in caplog.text),
            ("hush\r\n", lambda: broker.received.get(f"{TOPIC}/availability") == "online"),
        ):
            password_path.write_text(password, "utf-8-sig")
            options = MqttOptions(f"anna@127.0.0.1:{broker.port}", str(password_path))
            bridge = HomeAssistantBridge(
                console, options.parse_broker(), options.read_password(), "homeassistant"
            )
            task = asyncio.create_task(bridge.run())
            await wait_until_async(condition)
            task.cancel()
            await asyncio.wait([task])


@pytest.mark.parametrize(
    ("session", "expected"),
    [
        (SessionState(JobState.WORKING, cleaning=True), "cleaning"),
        (SessionState(JobState.WORKING, going_home=True), "returning"),
        (SessionState(JobState.CHARGING), "docked"),
        (SessionState(waiting_for="`scan`"), "error"),
    ],
)
def test_session_state_maps_to_vacuum_activity(store, session, expected):
    console, _ = make_idle_console(store)
    console.on_session(session)
    assert get_vacuum_activity(console) == expected


def test_broker_url_is_parsed_and_password_is_not_leaked():
    assert MqttOptions().parse_broker() is None
    assert MqttOptions("ha.local").parse_broker() == ("ha.local", 1883, "", False)
    assert MqttOptions("mqtts://anna@[::1]").parse_broker() == ("::1", 8883, "anna", True)
    for text in ("anna:hush@ha.local", "http://ha.local:80", "ha.local:hush", "mqtt://"):
        with pytest.raises(MtrlError, match="mqtt_broker") as error:
            MqttOptions(text)
        assert "hush" not in str(error.value)
