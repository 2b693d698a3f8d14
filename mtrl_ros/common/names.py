"""Unicode normalisation and lookup of the names of rooms, areas, places and layouts."""

import itertools
import unicodedata
from collections.abc import Iterable


def normalise_name(name: str) -> str:
    """Return `name` in NFC, the form in which names are stored, sent and compared."""
    return unicodedata.normalize("NFC", name)


def normalise_fields(record: object, *field_names: str) -> None:
    """Convert the fields `field_names` of the frozen dataclass `record` to NFC, in place."""
    for field_name in field_names:
        object.__setattr__(record, field_name, normalise_name(getattr(record, field_name)))


def fold_case(name: str) -> str:
    """Return a key that is equal for each `name` that differs only in case or normal form."""
    return normalise_name(unicodedata.normalize("NFD", name.strip()).casefold())


def find_name(query: str, names: Iterable[str]) -> str | None:
    """Return the element of `names` that `query` denotes; None if there is none, or several.

    An exact match has priority over one in another case, and that over a compatibility match.
    """
    candidates = set(names)
    for get_key in (normalise_name, fold_case, _fold_compatibility):
        key = get_key(query)
        if matches := [name for name in candidates if get_key(name) == key]:
            return matches[0] if len(matches) == 1 else None
    return None


def create_unique_name(name: str, used_names: Iterable[str]) -> str:
    """Return the first of `name`, "`name` (2)", "`name` (3)", … that is not in `used_names`."""
    used_keys = set(map(fold_case, used_names))
    candidates = itertools.chain([name], (f"{name} ({number})" for number in itertools.count(2)))
    return next(candidate for candidate in candidates if fold_case(candidate) not in used_keys)


def _fold_compatibility(name: str) -> str:
    """Also equate full-width with ASCII forms, and the Turkish dotted with the dotless i."""
    folded = fold_case(unicodedata.normalize("NFKC", name))
    return folded.replace("\N{LATIN SMALL LETTER DOTLESS I}", "i").replace("i\u0307", "i")
