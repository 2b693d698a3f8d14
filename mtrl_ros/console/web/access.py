"""Access control: the console serves local programs, or clients that present the secret."""

import hmac
import ipaddress
import logging
import re
import secrets
import time
from pathlib import Path

from aiohttp import web

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import write_atomically

_log = logging.getLogger(__name__)

_SECRET_PATTERN = re.compile(r"[\w-]{20,200}", re.ASCII)
_LOOPBACK_HOST_PATTERN = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
_REQUESTS_PER_S, _BURST_SIZE = 20.0, 100.0


class AccessError(MtrlError):
    """A rejected request, with the HTTP `status` of its response."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def load_or_create_secret(address: str, path: Path) -> str:
    """Return the secret for listening on `address`, or "" for a loopback address.

    The secret is stored at `path`, so that bookmarked URLs stay valid after a restart.
    """
    if ipaddress.ip_address(address).is_loopback:
        return ""
    try:
        if _SECRET_PATTERN.fullmatch(
            stored_secret := path.read_text("utf-8-sig", "replace").strip()
        ):
            return stored_secret
    except OSError:
        pass
    secret = secrets.token_urlsafe(18)
    try:
        with write_atomically(path) as temporary_path:
            temporary_path.touch(0o600)
            temporary_path.write_text(f"{secret}\n")
    except MtrlError as error:
        _log.warning("the secret will change at the next start: %s", error)
    return secret


class AccessPolicy:
    """Checks the host, origin, secret and rate of requests. A failed check raises `AccessError`."""

    def __init__(self, secret: str) -> None:
        self._secret = secret.encode()
        self._tokens, self._refilled_s = _BURST_SIZE, time.monotonic()

    def check_host(self, request: web.Request) -> None:
        """Require a loopback Host header in `request` if there is no secret.

        This prevents DNS rebinding: a site that resolves its name to this computer still sends it.
        """
        if not (self._secret or _LOOPBACK_HOST_PATTERN.fullmatch(request.headers.get("Host", ""))):
            raise AccessError(403, "the console answers only to localhost and 127.0.0.1")

    def check_caller(self, request: web.Request) -> None:
        """Require `request` to be same-origin, to carry the secret, and to be JSON if it is a POST.

        This prevents cross-site requests: browsers report the origin, and forms cannot send JSON.
        """
        headers = request.headers
        own_origins = [f"{scheme}://{headers.get('Host')}" for scheme in ("http", "https")]
        fetch_site = headers.get("Sec-Fetch-Site", "none")
        if headers.get("Origin", own_origins[0]) not in own_origins or fetch_site not in (
            "same-origin",
            "none",
        ):
            raise AccessError(403, "other web sites cannot use the console")
        # A browser cannot set headers on a WebSocket, frame or download, so the query also works.
        credential = request.query.get("secret") or headers.get("Authorization", "")
        credential_bytes = credential.removeprefix("Bearer ").encode(errors="replace")
        if self._secret and not hmac.compare_digest(credential_bytes, self._secret):
            raise AccessError(401, "the console's secret is missing or wrong")
        if request.method == "POST" and request.content_type != "application/json":
            raise AccessError(415, "the body must have the Content-Type application/json")

    def check_rate(self) -> None:
        """Take one token from the rate limiter's bucket."""
        now_s = time.monotonic()
        self._tokens = min(_BURST_SIZE, self._tokens + (now_s - self._refilled_s) * _REQUESTS_PER_S)
        self._refilled_s = now_s
        if self._tokens < 1:
            raise AccessError(429, f"over the rate limit of {_REQUESTS_PER_S:g} requests a second")
        self._tokens -= 1
