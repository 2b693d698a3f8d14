"""Dataclass settings with a default, description and range, shared by the CLI and ROS nodes."""

from dataclasses import dataclass, field, fields
from typing import Any

from mtrl_ros.common.errors import MtrlError


def setting[Value: (bool, int, float, str)](
    default: Value,
    description: str,
    *,
    within: tuple[float, float] | None = None,
    choices: tuple[str, ...] = (),
) -> Value:
    """Declare a `Settings` field with a `default` value and a `description` for help texts.

    Numeric fields require the inclusive range `within`. `choices` restricts a string field.
    """
    metadata: dict[str, Any] = {"description": description, "within": within, "choices": choices}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Settings:
    """Base class that raises MtrlError for a field of the wrong type or out of range."""

    def __post_init__(self) -> None:
        for spec in fields(self):
            value, expected_type = getattr(self, spec.name), type(spec.default)
            if expected_type is float and type(value) is int:
                value = float(value)
                object.__setattr__(self, spec.name, value)
            if not isinstance(value, expected_type) or (
                isinstance(value, bool) and expected_type is not bool
            ):
                raise MtrlError(
                    f"{spec.name} must be of type {expected_type.__name__}, not {value!r}"
                )
            bounds, choices = spec.metadata["within"], spec.metadata["choices"]
            if bounds and not bounds[0] <= value <= bounds[1]:
                raise MtrlError(f"{spec.name} must be from {bounds[0]} to {bounds[1]}, not {value}")
            if choices and value not in choices:
                raise MtrlError(f"{spec.name} must be one of {', '.join(choices)}, not {value!r}")
