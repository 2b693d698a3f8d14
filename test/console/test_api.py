"""The JSON API over real HTTP: access control, limits and input validation."""

import asyncio
import itertools
import math
import socket
from contextlib import asynccontextmanager

import aiohttp
import numpy as np
import pytest
from aiohttp.test_utils import TestClient, TestServer
from console_helpers import ROOM, make_idle_console, make_square_area, run_async

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import OccupancyMap
from mtrl_ros.common.records.area import Access
from mtrl_ros.common.records.drive import DriveStatus
from mtrl_ros.common.records.reasons import Cause
from mtrl_ros.common.records.session import JobState, SessionState
from mtrl_ros.console.settings import ConsoleOptions
from mtrl_ros.console.web.access import load_or_create_secret
from mtrl_ros.console.web.feed import MAX_VIEWERS
from mtrl_ros.console.web.server import MAX_BODY_BYTES, create_app, start_server
from mtrl_ros.memory.places import Place

JSON_HEADERS = {"Content-Type": "application/json"}
BOX = [[0.5, 0.5], [1.5, 0.5], [1.5, 1.5], [0.5, 1.5]]


@asynccontextmanager
async def serve_console(store, secret=""):
    console, client = make_idle_console(store)
    async with TestClient(TestServer(create_app(console, secret))) as http:
        yield http, console, client


async def read_error(response):
    return response.status, (await response.json())["error"]


@run_async
async def test_commands_are_forwarded_to_robot(store):
    async with serve_console(store) as (http, _, client):
        assert (await (await http.get("/api/state")).json())["state"] == "idle"
        for path, payload in (
            ("clean", {}),
            ("clean", {"areas": [203, "hall"], "in_order": True, "rules": {"passes": 2}}),
            ("go_to", {"pose": [1, 2]}),
            *((command, {}) for command in ("pause", "resume", "dock", "stop")),
        ):
            assert (await http.post(f"/api/{path}", json=payload)).status == 200
    floor_request, area_request, errand, *services = client.requests
    assert (floor_request.room, floor_request.areas, floor_request.is_errand) == (ROOM, (), False)
    assert (area_request.areas, area_request.in_order, area_request.rules.passes) == (
        ("203", "hall"),
        True,
        2,
    )
    assert errand.goal[:2] == (1, 2) and math.isnan(errand.goal.yaw)
    assert services == ["pause", "resume", "return_to_dock", "cancel"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Content-Type": "text/plain"}, 415),
        ({"Content-Type": "application/x-www-form-urlencoded"}, 415),
        (JSON_HEADERS | {"Origin": "http://other.example"}, 403),
        (JSON_HEADERS | {"Origin": "http://127.0.0.1:1"}, 403),
        (JSON_HEADERS | {"Origin": "null"}, 403),
        (JSON_HEADERS | {"Sec-Fetch-Site": "cross-site"}, 403),
        (JSON_HEADERS | {"Host": "other.example", "Origin": "http://other.example"}, 403),
        (JSON_HEADERS | {"Host": "127.0.0.1.other.example"}, 403),
    ],
)
@run_async
async def test_cross_site_requests_are_rejected(store, headers, status):
    async with serve_console(store) as (http, _, client):
        assert (await http.post("/api/clean", data="{}", headers=headers)).status == status
        assert (await http.get("/api/clean")).status in (404, 405)
        if status == 403:
            assert (await http.get("/api/state", headers=headers)).status == 403
            with pytest.raises(aiohttp.WSServerHandshakeError):
                await http.ws_connect("/api/live", headers=headers)
        assert "frame-ancestors 'none'" in (await http.get("/")).headers["Content-Security-Policy"]
    assert not client.requests


@run_async
async def test_non_loopback_address_requires_persistent_secret(store, tmp_path):
    secret_path = tmp_path / "secret"
    assert (
        load_or_create_secret("127.0.0.1", secret_path)
        == load_or_create_secret("::1", secret_path)
        == ""
    )
    secret = load_or_create_secret("0.0.0.0", secret_path)
    assert len(secret) >= 20 and secret == load_or_create_secret("0.0.0.0", secret_path)
    assert secret_path.stat().st_mode & 0o777 == 0o600
    async with serve_console(store, secret) as (http, console, client):
        assert (await http.get("/")).status == 200
        for route in http.app.router.routes():
            if (path := route.resource.canonical).startswith("/api/"):
                response = await http.request(route.method, path.format(name="map"), json={})
                assert response.status == 401, path
        for credential, status in (("é", 401), (secret[:-1], 401), (secret, 200)):
            headers = {"Authorization": f"Bearer {credential}", "Host": "robot.local"}
            assert (await http.post("/api/clean", json={}, headers=headers)).status == status
    assert len(client.requests) == 1 and secret not in str(console.get_state())


@run_async
async def test_limits_are_enforced_except_on_pause_and_stop(store):
    async with serve_console(store) as (http, _, client):
        oversized = await http.post("/api/clean", json={"areas": ["x" * MAX_BODY_BYTES]})
        assert oversized.status == 413
        for count in itertools.count():
            assert count < 5000
            if (await http.post("/api/go_to", json={})).status == 429:
                break
        halt_requests = (http.post(f"/api/{path}", json={}) for path in ("pause", "stop") * 10)
        assert {response.status for response in await asyncio.gather(*halt_requests)} == {200}
        viewers = [await http.ws_connect("/api/live") for _ in range(MAX_VIEWERS)]
        with pytest.raises(aiohttp.WSServerHandshakeError, match="503"):
            await http.ws_connect("/api/live")
        await asyncio.gather(*(viewer.close() for viewer in viewers))
    assert set(client.requests) == {"pause", "cancel"}


@pytest.mark.parametrize(
    ("path", "body", "expected_error"),
    [
        ("clean", "{", "not valid JSON"),
        pytest.param("clean", "[" * 200_000, "not valid JSON", id="deep"),
        ("clean", "[]", "must be a JSON object"),
        ("clean", '{"area": "201"}', "unknown key 'area'"),
        ("clean", '{"areas": "201"}', "areas must be a list"),
        ("clean", '{"time_budget_s": NaN}', "time_budget_s must be a number"),
        ("clean", '{"due": "no"}', "true or false"),
        ("go_to", "{}", "either a place or a pose"),
        ("places", '{"name": "a\\u0000"}', "one line of text"),
        ("schedule", '{"days": ["mon"], "time": "24:00"}', "time must be"),
        ("schedule", '{"days": [], "time": "10:00"}', "days must be"),
        ("areas/draw", '{"polygon": [[0, 0], [1, 1], [1, 0], [0, 1]]}', "crosses itself"),
    ],
)
@run_async
async def test_invalid_payload_is_rejected_and_sends_no_command(store, path, body, expected_error):
    async with serve_console(store) as (http, _, client):
        status, error = await read_error(
            await http.post(f"/api/{path}", data=body, headers=JSON_HEADERS)
        )
    assert status == 400 and expected_error in error
    assert not client.requests


@run_async
async def test_invalid_values_never_cause_server_error(store, monkeypatch):
    monkeypatch.setattr("mtrl_ros.console.web.access._BURST_SIZE", math.inf)
    store.set_areas(ROOM, [make_square_area("a", 0), make_square_area("b", 2)])
    valid_payloads = {
        "clean": {"areas": ["a"], "rules": {}, "time_budget_s": 1},
        "go_to": {"pose": [0, 0]},
        "places": {"name": "c", "pose": [0, 0]},
        "places/rename": {"name": "c", "new_name": "d"},
        "schedule": {"days": ["mon"], "time": "10:00", "clean": {}, "id": "x", "enabled": True},
        "areas/draw": {"name": "a", "polygon": BOX, "keep_out": False},
        "areas/change": {"name": "a", "new_name": "a", "passes": 1, "access": "", "layout": ""},
        "areas/split": {"name": "b", "line": [[3, 0], [3, 2]]},
        "areas/merge": {"names": ["a", "b"]},
    }
    invalid_values = (
        None,
        True,
        -1,
        10**400,
        math.inf,
        "",
        "\ud800",
        [],
        [[]],
        [[0, 0]],
        {"passes": [1]},
    )
    async with serve_console(store) as (http, _, _):
        for path, payload in valid_payloads.items():
            for key, value in itertools.product(payload, invalid_values):
                response = await http.post(f"/api/{path}", json=payload | {key: value})
                assert response.status in (200, 400), (path, key, value)


@run_async
async def test_rejection_and_emergency_stop_are_reported(store):
    async with serve_console(store) as (http, console, client):
        console.on_layer("map", OccupancyMap(np.zeros((10, 10), np.int8), 0.1, Pose()))
        for x, status in (0.5, 200), (1.5, 400):
            assert (await http.post("/api/go_to", json={"pose": [x, 0.5]})).status == status
        client.refusal = "the battery is low"
        assert await read_error(await http.post("/api/clean", json={})) == (400, client.refusal)
        client.refusal = "the robot had an emergency stop"
        console.on_session(SessionState(was_stopped=True))
        for path, payload in ("clean", {}), ("go_to", {"place": "a"}), ("resume", {}), ("dock", {}):
            assert await read_error(await http.post(f"/api/{path}", json=payload)) == (
                400,
                client.refusal,
            )
        assert console.get_state()["words"] == "Emergency stop"
        client.refusal, client.requests = "", []
        for path in ("stop", "clear_stop"):
            assert (await http.post(f"/api/{path}", json={})).status == 200
        console.on_session(SessionState(JobState.PAUSED, Cause.EMERGENCY_STOP))
        assert (await (await http.post("/api/resume", json={})).json())["words"] == "Paused"
    assert client.requests == ["cancel", "clear_stop", "resume"]


@run_async
async def test_place_rename_and_removal_are_validated(store):
    future_time = 4e9  # The clock of the robot that saved the places is ahead.
    store.sync_places(
        ROOM, [Place(name, "bert", Pose(1, 2, 3), saved_at=future_time) for name in "abc"]
    )
    store.sync_places(ROOM, [Place("dock", "anna", Pose())])
    async with serve_console(store) as (http, _, _):
        for path, payload, expected_error in (
            ("rename", {"name": "a", "new_name": "b"}, "is taken"),
            ("rename", {"name": "a", "new_name": " "}, "one line of text"),
            ("remove", {"name": "dock"}, "only be moved"),
            ("remove", {"name": "d"}, "no place named"),
        ):
            assert (
                expected_error
                in (await read_error(await http.post(f"/api/places/{path}", json=payload)))[1]
            )
        await http.post("/api/places/remove", json={"name": "b"})
        await http.post("/api/places/remove", json={"name": "c"})
        await http.post("/api/places/rename", json={"name": "a", "new_name": "b"})
        places = (await (await http.get("/api/room")).json())["places"]
    assert places == {"b": [1, 2, 3], "dock": [0, 0, 0]}


@run_async
async def test_keepout_overlaps_areas_and_survives_drawing(store):
    def get_stored_areas():
        return {area.name: (area.shape.area, area.rules.access) for area in store.load_areas(ROOM)}

    store.set_areas(ROOM, [make_square_area("a", 0)])
    async with serve_console(store) as (http, _, _):
        await http.post("/api/areas/draw", json={"polygon": BOX, "keep_out": True})
        assert (before := get_stored_areas()) == {
            "a": (4, Access.UNSET),
            "keepout_1": (1, Access.KEEP_OUT),
        }
        await http.post("/api/areas/draw", json={"name": "b", "polygon": [[0, 0], [2, 0], [0, 2]]})
        assert get_stored_areas() == before | {"a": (2, Access.UNSET), "b": (2, Access.UNSET)}
        await http.post("/api/areas/undo", json={})
        assert get_stored_areas() == before
        store.set_areas(ROOM, [make_square_area("by another", 0)])
        assert (
            "no edit to undo" in (await read_error(await http.post("/api/areas/undo", json={})))[1]
        )


@run_async
async def test_viewer_receives_full_state_then_only_changes(store):
    async def receive_section(section):
        while section not in (update := await viewer.receive_json(timeout=20)):
            assert "room" not in update
        return update[section]

    async with serve_console(store) as (http, console, _):
        for x, tool_on in (0, True), (0.1, True), (0.2, False), (0.3, True):
            console.on_tool(tool_on)
            console.on_drive(DriveStatus(pose=Pose(x)))
        viewer = await http.ws_connect("/api/live")
        assert await receive_section("trail") == {
            "afresh": True,
            "points": [[0, 0], [0.1, 0], None, [0.3, 0]],
        }
        console.on_drive(DriveStatus(pose=Pose(0.4)))
        assert await receive_section("trail") == {"afresh": False, "points": [[0.4, 0]]}
        console.on_session(SessionState(JobState.WORKING, cleaning=True))
        assert await receive_section("trail") == {"afresh": True, "points": []}
        console.on_session(SessionState(JobState.STOPPING, Cause.STUCK, "it is stuck"))
        console.on_session(SessionState())
        assert (await receive_section("state"))["news"] == "The last job failed: it is stuck."


@run_async
async def test_server_uses_next_port_if_port_is_in_use(store):
    console, _ = make_idle_console(store)
    with socket.create_server(("127.0.0.1", 0)) as occupying_socket:
        port = occupying_socket.getsockname()[1]
        url = await start_server(console, ConsoleOptions(console_port=port))
    assert url.startswith("http://127.0.0.1:") and f":{port}/" not in url
    async with aiohttp.ClientSession() as http:
        assert (await http.get(f"{url}api/state")).status == 200
    with pytest.raises(MtrlError, match="must be an IP address"):
        ConsoleOptions(console_host="robot.example")
