"""The console's parameters."""

import ipaddress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import add_error_context, quote_value
from mtrl_ros.common.settings import Settings, setting

SCHEDULE_FILE, SECRET_FILE = "schedule.json", "console_secret"
MAX_PORT = 65_535
_MQTT_PORTS = {"mqtt": 1883, "mqtts": 8883}


@dataclass(frozen=True)
class ConsoleOptions(Settings):
    """The address and port of the web UI."""

    console_port: int = setting(8330, "The web console's port; 0 disables it", within=(0, MAX_PORT))
    console_host: str = setting(
        "127.0.0.1", "The console's listen address; 0.0.0.0 allows remote access with a secret"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            ipaddress.ip_address(self.address)
        except ValueError:
            host = quote_value(self.console_host)
            raise MtrlError(f"console_host must be an IP address, not {host}") from None

    @property
    def address(self) -> str:
        return "127.0.0.1" if self.console_host == "localhost" else self.console_host


class Broker(NamedTuple):
    """An MQTT broker's address and the user name to connect with."""

    host: str
    port: int
    user: str
    uses_tls: bool


@dataclass(frozen=True)
class MqttOptions(Settings):
    """The MQTT connection to Home Assistant."""

    mqtt_broker: str = setting(
        "", "Home Assistant's broker, as [mqtts://][USER@]HOST[:PORT]; empty for none"
    )
    mqtt_password_file: str = setting("", "A file that holds the MQTT broker's password")
    mqtt_discovery_prefix: str = setting("homeassistant", "Home Assistant's MQTT discovery prefix")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.parse_broker()
        if not self.mqtt_discovery_prefix or set(self.mqtt_discovery_prefix) & set("+#"):
            raise MtrlError("mqtt_discovery_prefix must be a topic's name, without + or #")

    def parse_broker(self) -> Broker | None:
        """Return the broker in `mqtt_broker`, or None if that is empty."""
        if not (text := self.mqtt_broker):
            return None
        # The error messages omit the value, because it may contain a password.
        format_error = MtrlError("mqtt_broker must be [mqtts://][USER@]HOST[:PORT]")
        try:
            url = urlsplit(text if "://" in text else f"mqtt://{text}")
            port = url.port or _MQTT_PORTS[url.scheme]
            (url.hostname or "").encode("idna")
        except (ValueError, KeyError):
            raise format_error from None
        if url.password is not None:
            raise MtrlError("any ROS node can read mqtt_broker: use mqtt_password_file instead")
        if not url.hostname or url.scheme not in _MQTT_PORTS or url.path.strip("/"):
            raise format_error
        return Broker(url.hostname, port, unquote(url.username or ""), url.scheme == "mqtts")

    def read_password(self) -> str | None:
        if not self.mqtt_password_file:
            return None
        with add_error_context(self.mqtt_password_file):
            text = Path(self.mqtt_password_file).expanduser().read_text("utf-8-sig", "replace")
        return text.rstrip("\r\n")
