"""Validates ROS parameter files before any node starts, so that an error is one clear line."""

import difflib
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import (
    add_error_context,
    parse_number,
    quote_value,
    read_yaml,
    validate_mapping,
)
from mtrl_ros.common.settings import Settings
from mtrl_ros.memory.places import parse_place_pose
from mtrl_ros.parameters.options import PLACES_PREFIX

Parameters = dict[str, Any]
Schema = Mapping[str, tuple[type[Settings], ...]]  # the settings that each node declares

_SECTION_KEY = "ros__parameters"
# difflib ratios. `radius` has 0.86 with `radius_m`, and so has `map_server` with `path_server`.
_SIMILAR_RATIO, _KEY_RATIO, _TYPO_RATIO = 0.75, 0.85, 0.9
_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True}
_BOOLEANS |= {"false": False, "no": False, "off": False, "0": False}


def parse_setting(settings_type: type[Settings], name: str, text: object) -> Any:
    """Parse `text` as the field `name` of `settings_type`; raise MtrlError if it is invalid."""
    default = getattr(settings_type, name)
    text = "" if text is None else join_topic_list(name, text)
    if not isinstance(text, str) or not text.isprintable():
        raise MtrlError(f"{name} needs one printable value, not {quote_value(text)}")
    value: object = text
    if isinstance(default, bool):
        value = _BOOLEANS.get(text.lower())
        if value is None:
            raise MtrlError(f"{name} must be true or false, not {quote_value(text)}")
    elif not isinstance(default, str):
        bounds = next(spec for spec in fields(settings_type) if spec.name == name).metadata[
            "within"
        ]
        value = numeric = parse_number(text, name, *bounds)
        if isinstance(default, int):
            if not numeric.is_integer():
                raise MtrlError(f"{name} must be a whole number, not {quote_value(text)}")
            value = int(numeric)
    return getattr(settings_type(**{name: value}), name)


def join_topic_list(name: str, value: object) -> object:
    """Return `value` joined by commas if it is a list for a `*_topics` `name`, else unchanged.

    Settings cannot hold lists.
    """
    if name.endswith("_topics") and isinstance(value, list):
        return ",".join(map(str, value))
    return value


def assign_parameter(
    name: str, text: object, nodes: Schema, parameters: dict[str, Parameters]
) -> None:
    """Parse `text`, and store it in `parameters` for each of `nodes` that declares `name`."""
    if name.startswith(f"{PLACES_PREFIX}.") and "session" in nodes:
        pose = parse_place_pose(name.removeprefix(f"{PLACES_PREFIX}."), text)
        parameters["session"][name] = list(pose[: len(text)])  # type: ignore[arg-type]
        return
    declared = [
        (node, settings_type, spec.name)
        for node in nodes
        for settings_type in nodes[node]
        for spec in fields(settings_type)
    ]
    recipients = [
        (node, settings_type) for node, settings_type, field_name in declared if field_name == name
    ]
    if not recipients:
        hint = format_suggestion(name, [field_name for _, _, field_name in declared])
        raise MtrlError(f"there is no parameter {quote_value(name)}{hint}")
    for node, settings_type in recipients:
        parameters[node][name] = parse_setting(settings_type, name, text)


def load_parameter_file(
    path: Path, namespace: str, nodes: Schema, parameters: dict[str, Parameters]
) -> None:
    """Merge the file at `path` into `parameters`, for `nodes` in `namespace`.

    Sections for other programs' nodes are ignored.
    """
    with add_error_context(path):
        sections = []
        for pattern, values in _iterate_sections(read_yaml(path), ""):
            _check_node_name(pattern.strip("/").rpartition("/")[2], values, nodes)
            if matched_nodes := _match_nodes(pattern, namespace, nodes):
                sections.append((pattern, matched_nodes, values))
        if not sections:
            raise MtrlError(f"it has no `{_SECTION_KEY}` for `/**` or for {', '.join(nodes)}")
        # A node's own section overrides a wildcard, regardless of their order in the file.
        for pattern, matched_nodes, values in sorted(
            sections, key=lambda section: -len(section[1])
        ):
            with add_error_context(pattern):
                for name, text in _flatten_parameters(values, ""):
                    assign_parameter(
                        name, text, {node: nodes[node] for node in matched_nodes}, parameters
                    )


def format_suggestion(name: str, known: Collection[str]) -> str:
    """Return "; did you mean …?" with the closest match to `name` in `known`, or ""."""
    matches = difflib.get_close_matches(name, known, n=1, cutoff=_SIMILAR_RATIO)
    return f"; did you mean {matches[0]}?" if matches else ""


def _iterate_sections(tree: object, pattern: str) -> Iterator[tuple[str, Any]]:
    """Yield each section's node pattern, including enclosing namespaces, and its parameters."""
    if not isinstance(tree, dict) or pattern.count("/") > 20:
        raise MtrlError(
            f"{quote_value(pattern)} must stand below a node's name and `{_SECTION_KEY}`"
        )
    for key, value in tree.items():
        if key == _SECTION_KEY:
            yield pattern, validate_mapping(value or {}, (), None)
        else:
            yield from _iterate_sections(
                value, f"{pattern}/{str(key).strip('/')}" if pattern else str(key)
            )


def _check_node_name(name: str, values: Mapping[Any, Any], nodes: Schema) -> None:
    """Raise MtrlError if the section `name` is one of `nodes` misspelt.

    A similar name is not enough: Nav2's `map_server` is not `path_server`. At least half of the
    keys of `values` must also resemble that node's parameters.
    """
    if name in nodes:
        return
    keys = [str(key) for key in values if key != "use_sim_time"]  # every ROS node has that one
    name_cutoff = _SIMILAR_RATIO if keys else _TYPO_RATIO
    for node in difflib.get_close_matches(name, nodes, cutoff=name_cutoff):
        declared = [
            PLACES_PREFIX,
            *(field.name for settings_type in nodes[node] for field in fields(settings_type)),
        ]
        match_count = sum(
            bool(difflib.get_close_matches(key.partition(".")[0], declared, cutoff=_KEY_RATIO))
            for key in keys
        )
        if 2 * match_count >= len(keys):
            raise MtrlError(f"there is no node {quote_value(name)}; did you mean {node}?")


def _match_nodes(pattern: str, namespace: str, nodes: Collection[str]) -> list[str]:
    """Return the `nodes` that `pattern` matches. A bare node name matches in any namespace."""
    parts = pattern.strip("/").split("/")
    wildcards = {"**": "(/[^/]+)*", "*": "/[^/]+"}
    regex = "".join(wildcards.get(part, f"/{re.escape(part)}") for part in parts)
    return [node for node in nodes if parts == [node] or re.fullmatch(regex, f"{namespace}/{node}")]


def _flatten_parameters(values: dict[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict) and not prefix:
            yield from _flatten_parameters(value, f"{key}.")
        else:
            yield f"{prefix}{key}", value
