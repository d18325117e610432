"""Tells a last write that a power cut has torn from damage, in a commit log or a manifest.

A disk may keep the later sectors of an unsynced write and lose earlier ones, which then read as
zeros. The engines refuse such a log. Yet they take some damaged headers for the end of the log, and
silently drop the records that follow, so those headers are looked for before an engine opens it.

Both write the same format: blocks of 32 KiB, filled with fragments. A fragment has a checksum, a
length and a type, which says whether it is a whole record or its first, a middle or its last part.
"""

import contextlib
import functools
import itertools
import os
import struct
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from lexkey.errors import CorruptionError

_BLOCK, _SECTOR = 32 << 10, 512
_HEADER = struct.Struct("<IHB")
_TYPES = (1, 2, 3, 4)
_STARTS_RECORD = (1, 2)
_LEAVES_RECORD_OPEN = (2, 3)


@functools.cache
def _crc32c_table() -> list[int]:
    table = list(range(256))
    for _ in range(8):
        table = [entry >> 1 ^ 0x82F63B78 * (entry & 1) for entry in table]
    return table


def _checksum(data: bytes) -> int:
    """CRC-32C, rotated and offset as the engines store it."""
    table, crc = _crc32c_table(), 0xFFFFFFFF
    for byte in data:
        crc = table[(crc ^ byte) & 0xFF] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _end_of_block(log: bytes, position: int) -> int:
    return min(position - position % _BLOCK + _BLOCK, len(log))


def _sound_fragment(log: bytes, position: int) -> tuple[int, int] | None:
    """The type and end of the fragment there, unless it is cut short or fails its checksum."""
    checksum, length, kind = _HEADER.unpack_from(log, position)
    end = position + _HEADER.size + length
    if end <= _end_of_block(log, position) and checksum == _checksum(log[position + 6 : end]):
        return kind, end
    return None


def _fragments(log: bytes, first_block: int) -> Iterator[tuple[int, int | None]]:
    """Each fragment's position and type. A bad one has the type None, and ends its block."""
    for position in range(first_block, len(log), _BLOCK):
        end_of_block = _end_of_block(log, position)
        while position + _HEADER.size <= end_of_block:
            kind, end = _sound_fragment(log, position) or (None, end_of_block)
            yield position, kind
            position = end


def _has_hole(log: bytes, position: int) -> bool:
    """Whether the fragment is all zeros in one of the sectors that it touches."""
    end = position + _HEADER.size + _HEADER.unpack_from(log, position)[1]
    sectors = range(position - position % _SECTOR, min(end, _end_of_block(log, position)), _SECTOR)
    return not all(any(log[max(sector, position) : sector + _SECTOR]) for sector in sectors)


def _has_later_record(log: bytes, position: int) -> bool:
    """The bad fragment's length may be lost, so every offset in the rest of its block is tried."""
    end = _end_of_block(log, position)
    return any(
        log[offset + 6] in _STARTS_RECORD and _sound_fragment(log, offset)
        for offset in range(position + 1, end - _HEADER.size + 1)
    ) or any(kind in _STARTS_RECORD for _, kind in _fragments(log, end))


def _fits_another_header(log: bytes, position: int) -> bool:
    """Whether the fragment passes its checksum with another type, or as the last of its block."""
    checksum, length, _ = _HEADER.unpack_from(log, position)
    first = position + _HEADER.size
    bodies = {log[first : first + length], log[first : _end_of_block(log, position)]}
    return any(checksum == _checksum(bytes([kind]) + body) for kind in _TYPES for body in bodies)


def _damaged_header(log: bytes) -> int | None:
    """The position of an impossible header that no interrupted write explains.

    A fragment with a possible header is passed over, since the engine verifies its checksum.
    """
    for position in range(0, len(log), _BLOCK):
        end_of_block = _end_of_block(log, position)
        while position + _HEADER.size <= end_of_block:
            _, length, kind = _HEADER.unpack_from(log, position)
            end = position + _HEADER.size + length
            if (kind not in _TYPES or end > end_of_block) and not _sound_fragment(log, position):
                is_damaged = _has_later_record(log, position) or _fits_another_header(log, position)
                return position if is_damaged else None
            position = end
    return None


def refuse_damaged_headers(path: Path) -> None:
    """Raise `CorruptionError` if the engine would drop records of a log or the current manifest."""
    files = list(path.glob("[0-9]*.log"))
    with contextlib.suppress(FileNotFoundError):
        current = (path / "CURRENT").read_text(errors="replace").strip()
        files += [file for file in path.glob("MANIFEST-*") if file.name == current]
    for file in files:
        with contextlib.suppress(FileNotFoundError):  # A writer beside this reader has removed it.
            if (position := _damaged_header(file.read_bytes())) is not None:
                raise CorruptionError(
                    f"{path} is damaged: the record at byte {position} of {file.name} has a bad "
                    "header; no file was changed, so restore the store from a backup"
                )


def start_of_torn_record(log: bytes) -> int | None:
    """Where the last record starts, if it is the only bad one and has a sector of zeros."""
    start, is_open = 0, False
    for position, kind in _fragments(log, 0):
        start = start if is_open else position
        if kind is None:
            is_torn = _has_hole(log, position) and not _has_later_record(log, position)
            return start if is_torn else None
        is_open = kind in _LEAVES_RECORD_OPEN
    return None


def _records(log: bytes) -> list[tuple[int, bytes]]:
    """The start and content of each whole record, up to the first bad fragment."""
    found, start, parts = [], 0, list[bytes]()
    for position, kind in _fragments(log, 0):
        if kind is None:
            break
        if kind in _STARTS_RECORD:
            start, parts = position, []
        first = position + _HEADER.size
        parts.append(log[first : first + _HEADER.unpack_from(log, position)[1]])
        if kind not in _LEAVES_RECORD_OPEN:
            found.append((start, b"".join(parts)))
    return found


def torn_files(path: Path) -> dict[Path, int]:
    """The store's files that end in a torn record, with the position at which it starts."""
    logs = [log for log in path.glob("[0-9]*.log") if log.stat().st_size]
    newest = sorted(logs, key=lambda log: (len(log.name), log.name))[-1:]
    starts = {
        file: start_of_torn_record(file.read_bytes())
        for file in [*newest, *path.glob("MANIFEST-*")]
    }
    return {file: start for file, start in starts.items() if start is not None}


@contextlib.contextmanager
def cutting_off(torn: dict[Path, int]) -> Iterator[None]:
    """Remove the torn records. If the `with` block fails all the same, they are put back."""
    tails = {file: file.read_bytes()[start:] for file, start in torn.items()}
    for file, start in torn.items():
        os.truncate(file, start)
    try:
        yield
    except Exception:
        for file, tail in tails.items():
            with contextlib.suppress(OSError), file.open("r+b") as log:
                log.seek(torn[file])
                log.write(tail)
        raise


# An edit is a series of items, each a tag and then its fields: "n" a number, "s" a sized string.
_OLDEST_LOG, _DELETED_TABLE, _ADDED_TABLE = 2, 6, 7
_FIELDS = {1: "s", 2: "n", 3: "n", 4: "n", 5: "ns", 6: "nn", 7: "nnnss", 9: "n"}
# A log's record starts with the sequence number of its first change, and its number of changes.
_BATCH = struct.Struct("<QI")


def _number(data: Iterator[int]) -> int:
    """Seven bits to a byte, lowest first. The last byte is below 128."""
    number = 0
    for place, byte in enumerate(data):
        number |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            break
    return number


def _file_numbers(edit: bytes) -> dict[int, list[int]]:
    """The files that an edit names, by tag."""
    found, data = defaultdict(list), iter(edit)
    for tag in data:
        numbers = []
        for field in _FIELDS[tag]:
            numbers.append(_number(data))
            if field == "s":
                bytes(itertools.islice(data, numbers[-1]))
        found[tag].append(numbers[0] if len(numbers) == 1 else numbers[1])  # After a table's level.
    return found


def _has_table(path: Path, number: int) -> bool:
    return any((path / f"{number:06}{suffix}").exists() for suffix in (".ldb", ".sst"))


def _logs_are_unbroken(path: Path, numbers: list[int]) -> bool:
    """Whether the first log holds changes, and the second goes on exactly where it ends."""
    logs = [path / f"{number:06}.log" for number in numbers]
    first, second = (_records(log.read_bytes()) if log.exists() else [] for log in logs)
    if not first or not second:
        return bool(first)
    return bool(sum(_BATCH.unpack_from(first[-1][1])) == _BATCH.unpack_from(second[0][1])[0])


def early_edit(path: Path) -> dict[Path, int]:
    """The manifest and the position of its last edit, if a power cut lost that edit's new tables.

    LevelDB writes an edit just before it syncs the directory, so the edit can outlast its tables.
    The tables or log that they replace are deleted only afterwards. If those are all still there,
    removing the edit loses no row.

    Call it only once LevelDB has read the manifest and missed a table.
    """
    manifest = path / (path / "CURRENT").read_text().strip()
    edits = _records(manifest.read_bytes())[-2:]
    if len(edits) < 2:
        return {}
    before, last = (_file_numbers(edit) for _, edit in edits)
    logs = before[_OLDEST_LOG] + last[_OLDEST_LOG]
    is_early = (
        not all(_has_table(path, number) for number in last[_ADDED_TABLE])
        and all(_has_table(path, number) for number in last[_DELETED_TABLE])
        and len(logs) == 2
        and (logs[0] == logs[1] or _logs_are_unbroken(path, logs))
    )
    return {manifest: edits[1][0]} if is_early else {}
