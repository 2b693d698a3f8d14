"""The mapping between a room's name, which is in NFC, and the key that its rows are stored under.

Versions that did not normalise names stored them as they were typed. Each row's checksum covers
its key, and a file may be read-only, so such keys are translated and never rewritten.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

from mtrl_ros.common.names import create_unique_name, normalise_name


class RoomKeys:
    """The translation for one transaction. ASCII names need no lookup.

    Of several keys with one normal form, the first has that name and the others are "NAME (2)", ….
    """

    def __init__(self, list_keys: Callable[[], Sequence[str]]) -> None:
        """`list_keys` returns the file's non-ASCII keys, the most recently used first."""
        self._list_keys = list_keys

    def get_name(self, key: str) -> str:
        """Return the name of the room that is stored under `key`."""
        return key if key.isascii() else self._names_by_key.get(key, key)

    def get_key(self, name: str) -> str:
        """Return the key of the room `name`, which may be in any normal form."""
        name = normalise_name(name)
        if name.isascii():
            return name
        return next((key for key, other in self._names_by_key.items() if other == name), name)

    def list_duplicates(self, name: str) -> list[str]:
        """Return the names of the other rooms whose keys have the normal form of `name`."""
        name = normalise_name(name)
        items = () if name.isascii() else self._names_by_key.items()
        return [other for key, other in items if normalise_name(key) == name != other]

    @cached_property
    def _names_by_key(self) -> dict[str, str]:
        keys, names = self._list_keys(), dict[str, str]()
        for key in keys:
            name = normalise_name(key)
            is_duplicate = name in names.values()
            names[key] = (
                create_unique_name(name, [*keys, *names.values()]) if is_duplicate else name
            )
        return names
