"""The live view: sends each WebSocket viewer the sections of the state that have changed."""

import asyncio
import math
import time
from contextlib import suppress
from typing import Any

from aiohttp import web

from mtrl_ros.console.console import Console
from mtrl_ros.console.web.access import AccessError

MAX_VIEWERS = 50
_PERIOD_S = 0.1
_KEEPALIVE_PERIOD_S = 0.4  # The web UI treats a longer silence as a lost connection.
_PING_PERIOD_S = 20.0


class LiveFeed:
    """Streams state updates. A slow viewer gets fewer messages and does not block the others."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._viewer_count = 0
        self._snapshot: dict[str, Any] = {}
        self._snapshot_key: object = None

    async def handle_websocket(self, request: web.Request) -> web.StreamResponse:
        """Upgrade `request` to a WebSocket, and stream updates until it closes."""
        if self._viewer_count >= MAX_VIEWERS:
            raise AccessError(503, f"the console is at its limit of {MAX_VIEWERS} viewers")
        socket = web.WebSocketResponse(heartbeat=_PING_PERIOD_S, max_msg_size=1000, compress=False)
        self._update_viewer_count(+1)
        try:
            await socket.prepare(request)
            send_task = asyncio.create_task(self._send_updates(socket))
            try:
                async for _ in socket:  # Wait until the socket closes; commands arrive by POST.
                    break
            finally:
                send_task.cancel()
        finally:
            self._update_viewer_count(-1)
        return socket

    def _update_viewer_count(self, delta: int) -> None:
        self._viewer_count += delta
        self._console.has_viewers = self._viewer_count > 0

    async def _send_updates(self, socket: web.WebSocketResponse) -> None:
        trail, cursor = self._console.trail, ("", 0)
        last_sent: dict[str, Any] = {}
        last_sent_s = -math.inf
        with suppress(ConnectionError):
            while True:
                snapshot, now_s = self._get_snapshot(), time.monotonic()
                changes = {
                    name: section
                    for name, section in snapshot.items()
                    if section != last_sent.get(name)
                }
                if cursor != trail.cursor:
                    changes["trail"], cursor = trail.get_points_since(cursor), trail.cursor
                if changes or now_s > last_sent_s + _KEEPALIVE_PERIOD_S:
                    last_sent, last_sent_s = snapshot, now_s
                    await socket.send_json(changes)
                with suppress(TimeoutError):
                    async with asyncio.timeout(_PERIOD_S - time.monotonic() % _PERIOD_S):
                        await self._console.state_changed.wait()

    def _get_snapshot(self) -> dict[str, Any]:
        """Return the cached snapshot, which all viewers share because they wake together."""
        key = time.monotonic() // _PERIOD_S, self._console.status.session
        if key != self._snapshot_key:
            self._snapshot_key, self._snapshot = key, _build_snapshot(self._console)
        return self._snapshot


def _build_snapshot(console: Console) -> dict[str, Any]:
    body = console.identity.body
    return {
        "body": {"radius_m": body.radius_m, "tool_width_m": body.tool_width_m},
        "state": console.get_state(),
        "plan": console.plan,
        "layers": {name: layer.to_json() for name, layer in console.layers.items()},
        "room": console.room.view,
        "schedule": console.schedule.to_json(time.time()),
        "fleet": console.get_fleet_summary(),
    }
