"""The HTTP server for the web UI and the API."""

import errno
import ipaddress
import logging
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path

from aiohttp import web
from aiohttp.http import HttpProcessingError

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.console.console import Console
from mtrl_ros.console.settings import MAX_PORT, SECRET_FILE, ConsoleOptions
from mtrl_ros.console.web.access import AccessError, AccessPolicy, load_or_create_secret
from mtrl_ros.console.web.api import Api, is_rate_limited

_log = logging.getLogger(__name__)

MAX_BODY_BYTES = 1_000_000
_STATIC_DIRECTORY = Path(__file__).parents[1] / "page"
_CONTENT_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_MAX_PORT_ATTEMPTS = 20
_DEFAULT_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

type Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


def create_app(console: Console, secret: str) -> web.Application:
    """Return the web application for `console`. Its API requires `secret` unless that is empty."""
    policy, files = (
        AccessPolicy(secret),
        {path.name: path.read_bytes() for path in _STATIC_DIRECTORY.iterdir()},
    )

    @web.middleware
    async def enforce_access(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            policy.check_host(request)
            if handler is not get_static_file:
                policy.check_caller(request)
            if is_rate_limited(request):
                policy.check_rate()
            return await handler(request)
        except MtrlError as error:
            status = error.status if isinstance(error, AccessError) else 400
            return web.json_response({"error": str(error)}, status=status)
        except web.HTTPClientError as error:
            return web.json_response({"error": error.text}, status=error.status)

    async def get_static_file(request: web.Request) -> web.StreamResponse:
        """Serve a static file. These hold no robot data, so they load without the secret."""
        if (name := request.match_info["file"] or "index.html") not in files:
            raise web.HTTPNotFound
        return web.Response(
            body=files[name], content_type=_CONTENT_TYPES[Path(name).suffix], charset="utf-8"
        )

    async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
        for name, value in _DEFAULT_HEADERS.items():
            response.headers.setdefault(name, value)

    app = web.Application(middlewares=[enforce_access], client_max_size=MAX_BODY_BYTES)
    app.add_routes([*Api(console).build_routes(), web.get("/{file:[^/]*}", get_static_file)])
    app.on_response_prepare.append(add_headers)
    return app


async def start_server(console: Console, options: ConsoleOptions) -> str:
    """Serve `console` on the port in `options` or the next free one, and return the UI's URL."""
    address, first_port = options.address, options.console_port
    secret = load_or_create_secret(address, console.identity.state_directory / SECRET_FILE)
    # Malformed requests must not fill the robot's log.
    logging.getLogger("aiohttp.server").addFilter(_is_server_error)
    runner = web.AppRunner(create_app(console, secret), access_log=None)
    await runner.setup()
    for port in range(first_port, min(first_port + _MAX_PORT_ATTEMPTS, MAX_PORT + 1)):
        try:
            await web.TCPSite(runner, address, port).start()
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise MtrlError(f"cannot listen on {address}:{port}: {error}") from error
        else:
            if port != first_port:
                _log.warning("port %d is taken, so the console is on %d", first_port, port)
            return f"http://{_format_url_host(address)}:{port}/" + (secret and f"#secret={secret}")
    raise MtrlError(f"ports {first_port} to {port} are all in use")


def _is_server_error(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


def _format_url_host(address: str) -> str:
    """Return the host part of a URL that reaches the listen `address`."""
    if ipaddress.ip_address(address).is_unspecified:
        return f"{socket.gethostname().partition('.')[0]}.local"
    return f"[{address}]" if ":" in address else address
