"""The console's JSON API, documented in docs/reference/console-api.md."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import quote_value, validate_mapping
from mtrl_ros.console import area_edits, history, payloads
from mtrl_ros.console.client import Service
from mtrl_ros.console.console import Console
from mtrl_ros.console.schedule import ScheduleEntry
from mtrl_ros.console.web.access import AccessError
from mtrl_ros.console.web.feed import LiveFeed
from mtrl_ros.console.worker import SubprocessWorker
from mtrl_ros.memory.places import parse_place_pose

_BODY_TIMEOUT_S = 10.0
_STATE_CHANGE_TIMEOUT_S = 0.2
# The report contains a script, which the sandbox keeps from calling the API.
_REPORT_CSP = (
    "sandbox allow-scripts; default-src 'none'; img-src data:; style-src 'unsafe-inline'; "
    "script-src 'unsafe-inline'; frame-ancestors 'self'"
)

type Command = Callable[[dict[str, Any]], Awaitable[None]]


def is_rate_limited(request: web.Request) -> bool:
    """Return whether `request` puts load on the robot. Pause and stop are never rate-limited."""
    is_halt = request.path in ("/api/pause", "/api/stop")
    return request.path == "/api/room" or (request.method == "POST" and not is_halt)


class Api:
    """The API's handlers. Each POST takes a JSON object and responds with the robot's state."""

    def __init__(self, console: Console) -> None:
        self._console, self._worker = console, SubprocessWorker()
        self._document_cache: dict[object, tuple[object, bytes]] = {}
        self._document_lock = asyncio.Lock()

    def build_routes(self) -> list[web.RouteDef]:
        console = self._console
        commands: dict[str, Command] = {
            "clean": console.clean,
            "go_to": console.go_to,
            "pause": partial(self._call_service, "pause"),
            "resume": partial(self._call_service, "resume"),
            "stop": partial(self._call_service, "cancel"),
            "dock": partial(self._call_service, "return_to_dock"),
            "clear_stop": partial(self._call_service, "clear_stop"),
            "places": self._save_place,
            "places/rename": self._rename_place,
            "places/remove": self._remove_place,
            **{
                f"areas/{name}": partial(self._edit_areas, name)
                for name in area_edits.EDIT_HANDLERS
            },
            "areas/find": self._find_areas,
            "areas/undo": lambda _: console.room.undo_edit(),
            "schedule": self._put_entry,
            "schedule/remove": self._remove_entry,
            "schedule/dismiss": self._dismiss_missed,
        }
        return [
            *(
                web.post(f"/api/{name}", partial(self._handle_command, command))
                for name, command in commands.items()
            ),
            web.get("/api/state", self._get_state),
            web.get("/api/room", self._get_room),
            web.get("/api/schedule", self._get_schedule),
            web.get("/api/live", LiveFeed(console).handle_websocket),
            web.get("/api/layers/{name}.png", self._get_layer),
            web.get("/api/report.html", self._get_report),
            web.get("/api/proof.csv", self._get_proof),
        ]

    async def _handle_command(self, command: Command, request: web.Request) -> web.Response:
        try:
            body = await asyncio.wait_for(request.read(), _BODY_TIMEOUT_S)
        except (TimeoutError, ConnectionError, web.RequestPayloadError):
            raise AccessError(408, "the request body is incomplete or timed out") from None
        payload = payloads.parse_json(body or b"{}")
        if not isinstance(payload, dict):
            raise MtrlError(f"the body must be a JSON object, not {quote_value(payload)}")
        await command(payload)
        return await self._get_state(request)

    async def _call_service(self, service: Service, _: object) -> None:
        """Call `service`, then wait briefly for the new state, which arrives after the response."""
        previous_state = self._console.status.control_state
        await self._console.call_service(service)
        if self._console.status.control_state == previous_state:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._console.state_changed.wait(), _STATE_CHANGE_TIMEOUT_S)

    async def _save_place(self, payload: object) -> None:
        values = validate_mapping(payload, ("name",), ("pose",))
        name = payloads.parse_name(values["name"], "name")
        pose = parse_place_pose(name, values["pose"]) if "pose" in values else None
        await self._console.room.save_place(name, pose, self._console.status.pose)

    async def _rename_place(self, payload: object) -> None:
        values = validate_mapping(payload, ("name", "new_name"), ())
        await self._console.room.remove_place(
            payloads.parse_name(values["name"], "name"),
            payloads.parse_name(values["new_name"], "new_name"),
        )

    async def _remove_place(self, payload: object) -> None:
        name = payloads.parse_name(validate_mapping(payload, ("name",), ())["name"], "name")
        await self._console.room.remove_place(name)

    async def _edit_areas(self, edit_name: str, payload: object) -> None:
        handler = area_edits.EDIT_HANDLERS[edit_name]
        await self._console.room.edit_areas(
            lambda areas: asyncio.to_thread(handler, areas, payload)
        )

    async def _find_areas(self, _: object) -> None:
        if "map" not in self._console.layers:
            raise MtrlError("the robot has no map yet")
        floor_map = self._console.layers["map"].grid
        await self._console.room.edit_areas(
            partial(self._worker.run_function, area_edits.detect_areas, floor_map)
        )

    async def _put_entry(self, payload: object) -> None:
        self._console.schedule.put_entry(ScheduleEntry.from_json(payload), time.time())

    async def _remove_entry(self, payload: object) -> None:
        self._console.schedule.remove_entry(
            payloads.parse_name(validate_mapping(payload, ("id",), ())["id"], "id")
        )

    async def _dismiss_missed(self, _: object) -> None:
        self._console.schedule.dismiss_missed()

    async def _get_state(self, _: web.Request) -> web.Response:
        return web.json_response(self._console.get_state())

    async def _get_room(self, _: web.Request) -> web.Response:
        await self._console.room.refresh()
        return web.json_response(self._console.room.view)

    async def _get_schedule(self, _: web.Request) -> web.Response:
        return web.json_response(self._console.schedule.to_json(time.time()))

    async def _get_layer(self, request: web.Request) -> web.Response:
        if not (layer := self._console.layers.get(request.match_info["name"])):
            raise AccessError(404, "the robot has no such layer")
        png = await asyncio.to_thread(lambda: layer.png)
        return web.Response(body=png, content_type="image/png")

    async def _get_report(self, _: web.Request) -> web.Response:
        page, headers = (
            await self._render_cached(history.render_report),
            {"Content-Security-Policy": _REPORT_CSP},
        )
        return web.Response(body=page, content_type="text/html", charset="utf-8", headers=headers)

    async def _get_proof(self, _: web.Request) -> web.Response:
        table, headers = (
            await self._render_cached(history.render_proof),
            {"Content-Disposition": "attachment"},
        )
        return web.Response(body=table, content_type="text/csv", charset="utf-8", headers=headers)

    async def _render_cached(self, render: Callable[[Path, str], bytes]) -> bytes:
        """Return the output of `render`, cached until the memory file changes."""
        memory_path, room = self._console.identity.memory_path, self._console.room.name
        if memory_path is None:
            raise MtrlError("the history is with the fleet's store; run `mtrl report` there")
        async with self._document_lock:
            version = history.get_file_version(memory_path)
            if self._document_cache.get(render, (None,))[0] != version:
                self._document_cache[render] = (
                    version,
                    await self._worker.run_function(render, memory_path, room),
                )
        return self._document_cache[render][1]
