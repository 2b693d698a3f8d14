"""The base class of the nodes: parameters, timers, heartbeat, diagnostics and orderly shutdown."""

import logging
import math
import os
import signal
import sys
import threading
import time
import traceback
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import Field, fields
from functools import cached_property, partial
from inspect import ismethod, signature
from typing import Any, NoReturn

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from mtrl_interfaces.msg import Heartbeat
from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.task import Future

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.settings import Settings
from mtrl_ros.parameters.files import join_topic_list
from mtrl_ros.parameters.live import LIVE_PARAMETERS, SPEED_LIMITS
from mtrl_ros.parameters.options import BAD_INPUT_EXIT_CODE
from mtrl_ros.ros.live_parameters import LiveParameters
from mtrl_ros.ros.middleware import init_ros, shutdown_ros

LATCHED_QOS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
SERVICE_QOS = QoSProfile(depth=1000)  # a whole fleet may call at once
REGISTRATION_QOS = QoSProfile(depth=1000, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_HEARTBEAT_PERIOD_S = 0.1  # like a lidar; the driver's timeout runs from the last heartbeat
_HANG_TIMEOUT_S = 2.0
_LIVENESS_PERIOD_S = 0.25  # also the shutdown latency; each wake-up costs CPU time
_LOG_THROTTLE_S = 1.0  # a faulty sensor must not flood the log
_WAIT_LOG_DELAY_S, _WAIT_LOG_PERIOD_S = 2.5, 30.0


def create_best_effort_qos(depth: int) -> QoSProfile:
    """Return a best-effort profile of `depth`. As a subscriber it matches any reliability."""
    return QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)


class BaseNode(Node):
    """The base class of every node that `spin_node` runs.

    Only the driver reads the ROS clock. The others use the sensors' stamps, and so need not process
    a simulator's /clock messages. No message or request can end a node: see `guard_errors`.
    """

    def __init__(self, name: str, *, uses_ros_clock: bool = False) -> None:
        super().__init__(
            name,
            automatically_declare_parameters_from_overrides=True,
            parameter_overrides=[] if uses_ros_clock else [Parameter("use_sim_time", value=False)],
        )
        self.instance = uuid.uuid4().hex
        self._heartbeat = Heartbeat(node=self.get_name(), instance=self.instance)
        self._drop_logged_s = -math.inf
        self.exit_code: int | None = None
        # If true, the node exits by itself, so exiting on a signal is a failure.
        self.is_one_shot = False
        self.exit_future = Future()
        self.ready_event = threading.Event()
        # Undeclare the overrides, so that this node's own can be declared with their descriptors.
        self._overrides = {
            key: parameter.value
            for key, parameter in self.get_parameters_by_prefix("").items()
            if key not in ("use_sim_time", "start_type_description_service")
        }
        for key in self._overrides:
            self.undeclare_parameter(key)
        read_only = ParameterDescriptor(type=Parameter.Type.BOOL.value, read_only=True)
        self.set_descriptor("use_sim_time", read_only)
        self._steady_clock = Clock(clock_type=ClockType.STEADY_TIME)
        self._last_alive_s = self._next_wait_log_s = time.monotonic()
        self._missing_inputs = ""
        self._diagnostics_publisher = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.create_wall_timer(_LIVENESS_PERIOD_S, self.mark_alive)
        self.create_wall_timer(1.0, self._publish_diagnostics)

    def declare_settings[Kind: Settings](self, settings_type: type[Kind]) -> Kind:
        """Declare a parameter for each field of `settings_type`, and return their values."""
        overrides = {}
        for field in fields(settings_type):
            if (value := self._overrides.get(field.name)) is not None:
                # ROS parses strings such as the room name 214 or the choice nan as numbers.
                needs_str = isinstance(field.default, str) and type(value) in (int, float)
                overrides[field.name] = (
                    str(value) if needs_str else join_topic_list(field.name, value)
                )
        settings = settings_type(**overrides)
        for field in fields(settings_type):
            if not self.has_parameter(field.name):
                value = getattr(settings, field.name)
                self.declare_parameter(
                    field.name, value, _create_descriptor(field), ignore_override=True
                )
                if field.name in LIVE_PARAMETERS:
                    self._live_parameters.settings.initial_settings[field.name] = settings
        return settings

    def add_settings_callback[Kind: Settings](
        self, settings_type: type[Kind], callback: Callable[[Kind], None]
    ) -> None:
        """Call `callback` with an updated `settings_type` whenever a live parameter changes."""
        initial = self.declare_settings(settings_type)
        self._live_parameters.listeners.append(
            lambda: callback(self._live_parameters.settings.apply_changes(initial))
        )

    @cached_property
    def _live_parameters(self) -> LiveParameters:
        return LiveParameters(self)

    def declare_group(self, prefix: str, description: str) -> dict[str, Any]:
        """Declare the given parameters named `prefix`.KEY, and return their values by KEY."""
        values = {}
        for key, value in self._overrides.items():
            if key.startswith(f"{prefix}."):
                descriptor = ParameterDescriptor(description=description, read_only=True)
                self.declare_parameter(key, value, descriptor)
                values[key.removeprefix(f"{prefix}.")] = value
        return values

    def declare_name_list(self, key: str, description: str) -> tuple[str, ...]:
        """Declare the parameter `key`, a list or comma-separated string, and return its names.

        Names that ROS has parsed as numbers are converted back to strings.
        """
        value = self._overrides.get(key, "")
        parts = str(value).split(",") if isinstance(value, str | int | float) else value or ()
        names = tuple(filter(None, (str(part).strip() for part in parts)))
        descriptor = ParameterDescriptor(description=description, read_only=True)
        self.declare_parameter(key, ", ".join(names), descriptor, ignore_override=True)
        return names

    def create_hidden_node(self, purpose: str) -> Node:
        """Create a minimal node named `_NODE_purpose`, for work that needs its own executor."""
        return Node(
            f"_{self.get_name()}_{purpose}",
            namespace=self.get_namespace(),
            use_global_arguments=False,
            enable_rosout=False,
            start_parameter_services=False,
        )

    def create_wall_timer(self, period_s: float, callback: Callable[[], None]) -> Any:
        """Call `callback` every `period_s` of the steady clock, and return the timer."""
        return self.create_timer(period_s, callback, clock=self._steady_clock)

    @contextmanager
    def guard_errors(self) -> Iterator[None]:
        """Convert any exception to MtrlError. An unexpected one also halts the robot."""
        try:
            yield
        except MtrlError:
            raise
        except Exception as error:
            self.get_logger().error(traceback.format_exc(), throttle_duration_sec=_LOG_THROTTLE_S)
            self.on_fault()
            raise MtrlError(
                f"the {self.get_name()} node failed unexpectedly ({error!r})"
            ) from error

    def on_fault(self) -> None:
        """Handle an unexpected exception, after which the node's state may be inconsistent.

        The heartbeat gets a new instance id, so the driver detects a restart and the job pauses.
        """
        self._heartbeat.instance = uuid.uuid4().hex

    def create_subscription(
        self, msg_type: Any, topic: str, callback: Callable[..., object], *args: Any, **options: Any
    ) -> Any:
        """Subscribe to `topic`. If `callback` raises, the message is logged as dropped."""

        def on_message(message: Any) -> None:
            self._invoke_callback(topic, callback, message)

        # Cache the signature: EventsExecutor inspects it for every message, which otherwise costs
        # 5% of the driver's load.
        on_message.__signature__ = signature(on_message)  # type: ignore[attr-defined]
        return super().create_subscription(msg_type, topic, on_message, *args, **options)

    def create_service(
        self, srv_type: Any, name: str, callback: Callable[..., object], **options: Any
    ) -> Any:
        """Create the service `name`. If `callback` raises, return the response unfinished.

        This also guards rclpy's own services, which send no response to a malformed request.
        """

        def on_request(request: Any, response: Any) -> Any:
            return self._invoke_callback(name, callback, request, response) or response

        return super().create_service(srv_type, name, on_request, **options)

    def _invoke_callback(
        self, name: str, callback: Callable[..., object], *arguments: Any
    ) -> object:
        # A failure in rclpy's own callbacks, for /clock or parameters, does not affect our state.
        is_rclpy_callback = ismethod(callback) and callback.__module__.startswith("rclpy")
        try:
            with nullcontext() if is_rclpy_callback else self.guard_errors():
                return callback(*arguments)
        except Exception as error:
            if (now_s := time.monotonic()) > self._drop_logged_s + _LOG_THROTTLE_S:
                self._drop_logged_s = now_s
                self.get_logger().warning(f"dropped a message on {name}: {error}")
            return None

    def add_service(self, srv_type: Any, name: str, handler: Callable[[Any, Any], None]) -> None:
        """Create the service `name`, whose `handler` takes (request, response).

        An MtrlError is reported in the response: in `message` if it has a `success` field, or else
        in `error`.
        """

        def on_request(request: Any, response: Any) -> Any:
            has_success_field = hasattr(response, "success")
            try:
                with self.guard_errors():
                    handler(request, response)
                if has_success_field:
                    response.success = True
            except MtrlError as error:
                setattr(response, "message" if has_success_field else "error", str(error))
            return response

        self.create_service(srv_type, name, on_request, qos_profile=SERVICE_QOS)

    def start_heartbeat(self, prepare: Callable[[], None] = lambda: None) -> None:
        """Run `prepare` in a thread, then publish heartbeats while the executor is responsive."""
        publisher = self.create_publisher(Heartbeat, "heartbeat", create_best_effort_qos(1))

        def publish_heartbeats() -> None:
            prepare()
            self.ready_event.set()
            while self.exit_code is None:
                if time.monotonic() - self._last_alive_s < _HANG_TIMEOUT_S:
                    publisher.publish(self._heartbeat)
                time.sleep(_HEARTBEAT_PERIOD_S)

        threading.Thread(target=publish_heartbeats, daemon=True).start()

    def request_exit(self, code: int = 0) -> None:
        """Make the node exit with `code`, unless an exit code is already set."""
        if self.exit_code is None:
            self.exit_code = code

    def get_missing_inputs(self) -> str:
        """Describe what the node is waiting for; empty if it is ready."""
        return ""

    def get_diagnostics(self) -> dict[str, object]:
        """Return the key-value pairs to publish on /diagnostics."""
        return {}

    def close(self) -> None:
        """Clean up before shutdown, while the node can still publish."""

    def mark_alive(self) -> None:
        """Record that the executor is responsive, and stop spinning if an exit is requested."""
        self._last_alive_s = time.monotonic()
        if self.exit_code is not None and not self.exit_future.done():
            self.exit_future.set_result(None)

    def _publish_diagnostics(self) -> None:
        missing, now_s = self.get_missing_inputs(), time.monotonic()
        # Do not log short waits, and throttle repeats of the same message.
        if missing != self._missing_inputs:
            self._next_wait_log_s = now_s + _WAIT_LOG_DELAY_S
        elif missing and now_s > self._next_wait_log_s:
            self._next_wait_log_s = now_s + _WAIT_LOG_PERIOD_S
            self.get_logger().info(f"waiting for {missing}")
        self._missing_inputs = missing
        status = DiagnosticStatus(
            level=DiagnosticStatus.WARN if missing else DiagnosticStatus.OK,
            name=self.get_fully_qualified_name(),
            hardware_id="mtrl_ros",
            message=f"waiting for {missing}" if missing else "ok",
            values=[
                KeyValue(key=key, value=str(value)) for key, value in self.get_diagnostics().items()
            ],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics_publisher.publish(message)


def _create_descriptor(field: "Field[Any]") -> Any:
    description, read_only = field.metadata["description"], field.name not in LIVE_PARAMETERS
    descriptor = ParameterDescriptor(description=description, read_only=read_only)
    if field.name in SPEED_LIMITS:
        descriptor.additional_constraints = "no higher than at the start"
    if choices := field.metadata["choices"]:
        descriptor.additional_constraints = f"one of {', '.join(choices)}"
    if bounds := field.metadata["within"]:
        if isinstance(field.default, int):
            low, high = map(int, bounds)
            descriptor.integer_range = [IntegerRange(from_value=low, to_value=high, step=1)]
        else:
            float_range = FloatingPointRange(from_value=float(bounds[0]), to_value=float(bounds[1]))
            descriptor.floating_point_range = [float_range]
    return descriptor


class _RosLogHandler(logging.Handler):
    """Forwards the log records of the ROS-free code to the node's logger."""

    def __init__(self, node: BaseNode) -> None:
        super().__init__()
        self._logger = node.get_logger()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno > logging.INFO:
            self._logger.warning(record.getMessage())
        else:
            self._logger.info(record.getMessage())


def create_executor() -> Any:
    try:  # available from Jazzy on, and much faster per message
        from rclpy.experimental import EventsExecutor
    except ImportError:
        return SingleThreadedExecutor()
    return EventsExecutor()


def _on_thread_exception(node: BaseNode, hook_args: threading.ExceptHookArgs) -> None:
    traceback.print_exception(hook_args.exc_value)
    node.request_exit(1)


def spin_node(create_node: Callable[[], BaseNode]) -> NoReturn:
    """Spin the node from `create_node` until it finishes or is signalled, then exit the process."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        init_ros()
    except RuntimeError as error:
        print(f"error: bad ROS arguments: {' '.join(str(error).split())}", file=sys.stderr)
        sys.exit(BAD_INPUT_EXIT_CODE)
    except MtrlError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT_EXIT_CODE)
    try:
        node = create_node()
    except MtrlError as error:
        print(f"error: {error}", file=sys.stderr)
        shutdown_ros(BAD_INPUT_EXIT_CODE)
        sys.exit(BAD_INPUT_EXIT_CODE)
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, lambda *_: node.request_exit(int(node.is_one_shot)))
    logger = logging.getLogger("mtrl_ros")
    logger.addHandler(_RosLogHandler(node))
    logger.setLevel(logging.INFO)
    # An exception in a background thread must end the node, or it would appear alive.
    threading.excepthook = partial(_on_thread_exception, node)
    executor = create_executor()
    executor.add_node(node)
    try:
        # With no timeout, EventsExecutor spins without dispatching.
        while not node.exit_future.done():
            executor.spin_until_future_complete(node.exit_future, timeout_sec=3600.0)
    except Exception:
        traceback.print_exc()
        node.exit_code = 1
    node.close()
    time.sleep(_HEARTBEAT_PERIOD_S)  # let the heartbeat stop and the last messages be sent
    shutdown_ros(code := node.exit_code or 0, executor)
    os._exit(code)  # do not wait for a background thread that is compiling
