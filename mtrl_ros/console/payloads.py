"""Parses and validates JSON commands from the web UI, the schedule and Home Assistant."""

import json
from typing import Any

import numpy as np

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import parse_number, quote_value, validate_mapping, validate_name
from mtrl_ros.common.records.area import MAX_AREAS, Area, Rules
from mtrl_ros.jobs.request import Request
from mtrl_ros.mapping.areas.files import apply_options
from mtrl_ros.memory.places import parse_place_pose

_FLAGS = "in_order", "due", "dirt_first"
_PLACEHOLDER_AREA = Area("any", np.eye(3, 2))


def parse_json(body: bytes) -> Any:
    """Decode `body` as JSON, or raise MtrlError."""
    try:
        return json.loads(body)
    except (ValueError, RecursionError) as error:
        raise MtrlError(f"the payload is not valid JSON: {error}") from error


def parse_clean_request(room: str, payload: object) -> Request:
    """Return the request to clean `room` that `payload` describes.

    The keys are the fields of the `Clean` action. An empty payload cleans the whole floor.
    """
    values = validate_mapping(payload, (), ("areas", "time_budget_s", "rules", *_FLAGS))
    return Request(
        room,
        areas=parse_names(values.get("areas", []), "areas"),
        time_budget_s=parse_number(values.get("time_budget_s", 0), "time_budget_s", low=0),
        rules=_parse_rules(values.get("rules", {})),
        in_order=parse_flag(values, "in_order"),
        due=parse_flag(values, "due"),
        dirt_first=parse_flag(values, "dirt_first"),
    )


def parse_errand_request(room: str, payload: object) -> Request:
    """Return the errand in `room` to either the `place` or the `pose` in `payload`."""
    values = validate_mapping(payload, (), ("place", "pose"))
    if len(values) != 1:
        raise MtrlError("give either a place or a pose")
    if "place" in values:
        return Request(room, parse_name(values["place"], "place"))
    return Request(room, goal=parse_place_pose("pose", values["pose"]))


def parse_name(value: object, label: str) -> str:
    """Return `value` as a name; an integer such as 203 is accepted. Errors mention `label`."""
    return validate_name(str(value) if type(value) is int else value, label).strip()


def parse_names(value: object, label: str) -> tuple[str, ...]:
    """Return the list `value` as a tuple of names. Errors mention `label`."""
    if not isinstance(value, list) or len(value) > MAX_AREAS:
        raise MtrlError(
            f"{label} must be a list of up to {MAX_AREAS:,} names, not {quote_value(value)}"
        )
    return tuple(parse_name(item, f"each of {label}") for item in value)


def parse_flag(values: dict[str, Any], key: str, *, default: bool = False) -> bool:
    """Return the boolean under `key` in `values`, or `default` if the key is absent."""
    if not isinstance(value := values.get(key, default), bool):
        raise MtrlError(f"{key} must be true or false, not {quote_value(value)}")
    return value


def _parse_rules(value: object) -> Rules:
    """Parse a job's rules, which use the same keys as an area's."""
    return apply_options(_PLACEHOLDER_AREA, validate_mapping(value, (), vars(Rules()))).rules
