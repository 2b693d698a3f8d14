"""Reads records directly from the pages of an SQLite file that SQLite may refuse to open.

It needs no header, schema or index, since each row's checksum validates it. The layout is that
of https://www.sqlite.org/fileformat2.html, sections 1.5, 1.6 and 2.1.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from mmap import mmap
from typing import Any

_DEFAULT_PAGE_SIZE = 4096  # Used if the header is corrupt.
_HEADER_SIZE = 100
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}  # by serial type
_CONSTANTS = {0: None, 8: 0, 9: 1}
_MAX_COLUMNS = 32


def scan_records(file_content: mmap | bytes) -> Iterator[list[Any]]:
    """Yield everything in `file_content` that parses as a table record, garbage included."""
    page_size = int.from_bytes(file_content[16:18], "big")
    page_size = {1: 65536}.get(
        page_size, page_size if page_size in [2**n for n in range(9, 16)] else _DEFAULT_PAGE_SIZE
    )

    def read_page(number: int) -> bytes:
        return file_content[(number - 1) * page_size : number * page_size] if number > 0 else b""

    free_pages, trunk = set[int](), int.from_bytes(file_content[32:36], "big")
    while trunk not in free_pages and len(content := read_page(trunk)) == page_size:
        next_trunk, count = struct.unpack_from(">II", content)
        if count > page_size // 4 - 2:
            break
        free_pages |= {trunk, *struct.unpack_from(f">{count}I", content, 8)}
        trunk = next_trunk

    def read_payload(leaf: bytes, offset: int) -> bytes:
        length, offset = _read_varint(leaf, offset)
        _, offset = _read_varint(leaf, offset)
        if length <= page_size - 35:
            return leaf[offset : offset + length]
        min_local = (page_size - 12) * 32 // 255 - 23
        local = min_local + (length - min_local) % (page_size - 4)
        local = local if local <= page_size - 35 else min_local
        chunks, visited = [leaf[offset : offset + local]], set[int]()
        number = int.from_bytes(leaf[offset + local : offset + local + 4], "big")
        while number not in visited and len(visited) * (page_size - 4) < length - local:
            visited.add(number)
            overflow = read_page(number)
            chunks.append(overflow[4:])
            number = int.from_bytes(overflow[:4], "big")
        return b"".join(chunks)[:length]

    for number in range(2, len(file_content) // page_size + 2):
        leaf = read_page(number)
        # The page type byte may itself be corrupt. Only overflow pages begin with a zero.
        if number in free_pages or len(leaf) < _HEADER_SIZE or not leaf[0]:
            continue
        count = min(int.from_bytes(leaf[3:5], "big"), len(leaf) // 4)
        for offset in struct.unpack_from(f">{count}H", leaf, 8):
            with suppress(IndexError, ValueError, struct.error):
                yield _parse_record(read_payload(leaf, offset))


def _read_varint(data: bytes, offset: int) -> tuple[int, int]:
    """Return the varint at `offset` in `data`, and the offset after it."""
    value = 0
    for end in range(offset, offset + 8):
        value = value << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return value, end + 1
    return value << 8 | data[offset + 8], offset + 9


def _parse_record(payload: bytes) -> list[Any]:
    body_offset, offset = _read_varint(payload, 0)
    header_end, values = body_offset, list[Any]()
    while offset < header_end and len(values) < _MAX_COLUMNS:
        serial_type, offset = _read_varint(payload, offset)
        length = (
            8
            if serial_type == 7
            else _INTEGER_BYTES.get(serial_type, max(serial_type - 12, 0) // 2)
        )
        data, body_offset = payload[body_offset : body_offset + length], body_offset + length
        if serial_type >= 12:
            values.append(data.decode(errors="replace") if serial_type % 2 else data)
        elif serial_type == 7:
            values.append(struct.unpack(">d", data)[0])
        else:
            values.append(_CONSTANTS.get(serial_type, int.from_bytes(data, "big", signed=True)))
    return values
