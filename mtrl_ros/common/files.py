"""YAML loading and validation with one-line errors, and atomic file replacement."""

import math
import os
import re
import reprlib
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import yaml

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.names import normalise_name

# This limit and MAX_YAML_VALUES bound the time and memory spent on a malformed file.
MAX_YAML_BYTES = 4_000_000
MAX_YAML_VALUES = 500_000
MAX_NUMBER = 1e7  # Large enough for UTM coordinates.
MAX_NAME_LENGTH = 200  # Longer names are rejected as input errors.
MAX_PATH_LENGTH = 4096  # Linux's PATH_MAX
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


@contextmanager
def add_error_context(subject: object) -> Iterator[None]:
    """Re-raise an MtrlError or OSError as an MtrlError prefixed with `subject`, such as a path."""
    try:
        yield
    except OSError as error:
        raise MtrlError(f"{subject}: {error.strerror or error}") from error
    except MtrlError as error:
        raise MtrlError(f"{subject}: {error}") from error


class _TextLoader(yaml.composer.Composer, yaml.CSafeLoader):
    """YAML loader that keeps scalars as strings and limits the number of values.

    YAML 1.1 would parse the room name `010` as 8, and `5e-2` as a string. The Python composer
    replaces libyaml's, which crashes on deep nesting.
    """

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [resolver for resolver in resolvers if resolver[0].endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def __init__(self, stream: bytes) -> None:
        yaml.CSafeLoader.__init__(self, stream)
        yaml.composer.Composer.__init__(self)
        self._value_count = 0

    def _count_values(self, count: int) -> None:
        self._value_count += count
        if self._value_count > MAX_YAML_VALUES:
            raise MtrlError(f"it holds more than the limit of {MAX_YAML_VALUES:,} values")

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._count_values(1)
        return super().compose_node(parent, index)

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        unmerged_count = len(node.value)
        super().flatten_mapping(node)
        self._count_values(len(node.value) - unmerged_count)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen_keys = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen_keys:
                    raise MtrlError(
                        f"line {key.start_mark.line + 1} repeats {quote_value(key.value)}"
                    )
                seen_keys.add(key.value)
        return node


def read_yaml(path: Path) -> dict[Any, Any]:
    """Return the top-level mapping of the YAML file at `path`, with scalars as strings.

    Errors do not name the file, so call this inside `add_error_context(path)`.
    """
    with path.open("rb") as file:
        content = file.read(MAX_YAML_BYTES + 1)
    if len(content) > MAX_YAML_BYTES:
        raise MtrlError(f"it is larger than the limit of {MAX_YAML_BYTES:,} bytes for a YAML file")
    try:
        document = yaml.load(content, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        # Quote this line and the previous one: repr() reveals tabs and no-break spaces.
        text = b"\n".join(content.splitlines()[max(0, line - 1) : line + 1])[:100]
        raise MtrlError(
            f"line {line + 1} is not valid YAML: {error.problem}, "
            f"near {text.decode(errors='replace')!r}"
        ) from error
    except yaml.YAMLError as error:
        raise MtrlError("it is not a YAML file in UTF-8 or UTF-16") from error
    except (RecursionError, ValueError, KeyError, AttributeError) as error:
        raise MtrlError("its YAML is nested too deeply or has a wrong tag") from error
    if not isinstance(document, dict):
        raise MtrlError("it is empty" if document is None else "it has no `key: value` lines")
    return document


def quote_value(value: object) -> str:
    """Return a one-line repr of `value`, at most 80 characters long, for an error message."""
    return reprlib.repr(value)[:80]


def validate_mapping(
    value: object, required: Collection[str], optional: Collection[str] | None
) -> Any:
    """Return `value` if it is a dict with all `required` keys and no keys beyond `optional`.

    With `optional=None`, any additional key is allowed. Raises MtrlError otherwise.
    """
    if not isinstance(value, dict):
        raise MtrlError(f"expected `key: value` lines, not {quote_value(value)}")
    if optional is not None:
        for key in value:
            if key not in required and key not in optional:
                known_keys = ", ".join((*required, *optional))
                raise MtrlError(f"unknown key {quote_value(key)}; the keys are {known_keys}")
    for key in required:
        if value.get(key) is None:
            raise MtrlError(f"{key} is missing")
    return value


def parse_number(
    value: Any, label: str, low: float = -MAX_NUMBER, high: float = MAX_NUMBER
) -> float:
    """Return `value` as a float in [`low`, `high`], or raise an MtrlError that names `label`."""
    try:
        result = float(value)
    except (TypeError, ValueError, OverflowError):
        result = math.nan
    if not low <= result <= high:
        raise MtrlError(
            f"{label} must be a number from {low:g} to {high:g}, not {quote_value(value)}"
        )
    return result


def parse_numbers(value: object, label: str, components: str) -> list[float]:
    """Parse the list `value` as one float for each name in `components`, such as "x, y, yaw".

    Raises an MtrlError that names `label` if the length or an item is invalid.
    """
    names = components.split(", ")
    if not isinstance(value, list) or len(value) != len(names):
        raise MtrlError(f"{label} must be [{components}], not {quote_value(value)}")
    return [parse_number(item, f"{label} {name}") for item, name in zip(value, names, strict=True)]


def validate_name(value: object, label: str, max_length: int = MAX_NAME_LENGTH) -> str:
    """Return the name `value` in NFC. `what` and `max_length` are as for `parse_line`."""
    return parse_line(normalise_name(value) if isinstance(value, str) else value, label, max_length)


def parse_line(value: object, label: str, max_length: int) -> str:
    """Return `value` unchanged if it is one line of up to `max_length` characters.

    A file's path needs this, as file systems tell normal forms apart. `what` names it in errors.
    """
    if not isinstance(value, str) or not value.strip() or _UNPRINTABLE.search(value):
        raise MtrlError(f"{label} must be one line of text, not {quote_value(value)}")
    if len(value) > max_length:
        raise MtrlError(f"{label} is longer than the limit of {max_length} characters")
    return value


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, then rename it to `path`.

    `path` is replaced completely or not at all, even on power loss.
    """
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.part")
    with add_error_context(f"cannot write {path}"):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary_path
            _sync_to_disk(temporary_path)
            temporary_path.replace(path)
            _sync_to_disk(path.parent)
        finally:
            temporary_path.unlink(missing_ok=True)


def _sync_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
