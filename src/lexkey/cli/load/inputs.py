"""What the formats share: the user's options, the matching of names, text, and batches of rows."""

import gzip
import io
import os
import re
import shutil
import sys
import tempfile
import unicodedata
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import tzinfo
from itertools import chain
from typing import IO, Any, NamedTuple

from lexkey.cli.failure import Failure
from lexkey.cli.output import STANDARD
from lexkey.cli.terminal import Advance, working
from lexkey.cli.values.form import shortened

ROWS_AT_ONCE = 512
MOST_COLUMNS = 20_000
"""More than a spreadsheet has. The limit refuses quickly a file that is not a table."""
UNKNOWN = "there is no such field; use --rename COLUMN=FIELD or --ignore-extra"


@dataclass(frozen=True, kw_only=True)
class Options:
    """What the user has said about a file."""

    form: str
    encoding: str | None
    header: int | None
    no_header: bool
    comments: tuple[str, ...]
    no_quotes: bool
    pad_rows: bool
    raw: bool
    renames: Mapping[str, str]
    ignore_extra: bool
    nulls: Collection[str]
    decimal: str | None
    date_format: str | None
    first_year: int | None
    epoch: str | None
    zone: tzinfo | None
    repeated_hour: str | None


class Target(NamedTuple):
    """The keyspace or table that a file goes into."""

    key: Sequence[str]
    types: Mapping[str, Any]
    """Of every field, or for a new table those that the user gave."""
    is_new: bool
    keeps_naive: Callable[[str, bool], bool] = lambda field, is_as_dumped: False
    """Whether a `datetime` field takes a time without a zone, spelled as `dump` would or not."""

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.types, *self.key]))

    def check_found(self, found: Collection[str], renames: Mapping[str, str]) -> None:
        """Raise `Failure` if the file lacks a field of the key, or one that an option names."""
        columns = shortened(", ".join(found))
        for field in [*self.key, *([*self.types, *renames.values()] if self.is_new else ())]:
            if field not in found:
                raise Failure(
                    f"field {field!r}: there is no such column among {columns}; "
                    f"name its column with --rename COLUMN={field}"
                )


class Batch(NamedTuple):
    rows: Any
    """A list of flat rows, or an Arrow table."""
    numbers: Sequence[int]
    """Where each row is in its file."""
    unit: str = "line"
    """What the numbers count, after the file's name if there are several."""

    def refusal(self, position: int, problem: str) -> Failure:
        return Failure(f"{self.unit} {self.numbers[position]}: {problem}")


class Input(ABC):
    """A file of one format."""

    batch_rows = ROWS_AT_ONCE
    fields: Collection[str]
    """Those that the file has, once it is surveyed."""

    @abstractmethod
    def survey(self, target: Target) -> dict[str, Any]:
        """Settle how the file is read. For a new table, returns the `types` of `table_from`."""

    @abstractmethod
    def batches(self, title: str, size: int) -> Generator[Batch, None, None]:
        """The rows, with only the fields that the file has, under a progress bar."""

    def stream(self, rows: Iterable[Any], number: str | None) -> Any:
        """The `rows` of all the batches as `table_from` takes them.

        `number` is the field that was added to number the rows, if there is one.
        """
        return chain.from_iterable(rows)


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


class Names:
    """Finds the field for a column of a header, whatever its spaces and letter case."""

    def __init__(self, fields: Collection[str], renames: Mapping[str, str]) -> None:
        self._exact = {field: field for field in fields} | dict(renames)
        self._loose: dict[str, str | None] = {}
        for column, field in self._exact.items():
            # If two fields differ only in spaces or case, each needs its exact name.
            folded = _folded(column)
            self._loose[folded] = field if self._loose.get(folded, field) == field else None

    def field_of(self, column: str) -> str | None:
        return self._exact.get(column) or self._loose.get(_folded(column))

    def fields_of(self, columns: Sequence[str]) -> list[str]:
        """Each column's field, or else its own name. An exact name wins over a similar one."""
        taken = {self._exact[column] for column in columns if column in self._exact}
        fields: dict[str, str] = {}
        for column in columns:
            found = self.field_of(column)
            field = found if found and (column in self._exact or found not in taken) else column
            if field in fields:
                raise Failure(
                    f"columns {fields[field]!r} and {column!r} would both be field {field!r}; "
                    "give one another name with --rename COLUMN=FIELD"
                )
            fields[field] = column
        return list(fields)


BYTE_ORDER_MARK = "\ufeff"


class _Counting(io.RawIOBase):
    def __init__(self, stream: Any, advance: Advance) -> None:
        self._stream, self._advance = stream, advance

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._advance(count := self._stream.readinto1(buffer))
        return int(count)


def _only_member(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    files = [each for each in archive.infolist() if not each.is_dir()]
    members = [each for each in files if not each.filename.startswith("__MACOSX/")]
    if len(members) != 1:
        raise Failure(f"the archive holds {len(members)} files; unpack it, and load one")
    return members[0]


class TextFile:
    """The file stays open until `cleanup` ends."""

    def __init__(self, file: str, encoding: str, cleanup: ExitStack) -> None:
        self._file, self._encoding, self._cleanup = file, encoding, cleanup
        self._stream: IO[bytes] = (
            sys.stdin.buffer if file == STANDARD else cleanup.enter_context(open(file, "rb"))  # noqa: SIM115
        )
        self._start = self._stream.tell() if self._stream.seekable() else None

    def keep(self) -> None:
        """Allow more than one reading, by copying a pipe to a temporary file."""
        if self._start is None:
            copy = self._cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(self._stream, copy)
            copy.flush()
            self._stream, self._start = copy, 0

    @contextmanager
    def reading(self, title: str, newline: str | None) -> Iterator[IO[str]]:
        """The text from its start, with a progress bar if there is a title."""
        stream, name = self._stream, self._file.lower()
        if self._start is not None:
            stream.seek(self._start)

        def size() -> int | None:
            if name.endswith(".zip"):
                return member.file_size
            return None if self._start is None else os.fstat(stream.fileno()).st_size or None

        try:
            with ExitStack() as stack:
                if name.endswith(".zip"):
                    archive = stack.enter_context(zipfile.ZipFile(stream))
                    stream = stack.enter_context(archive.open(member := _only_member(archive)))
                bar = working("" if stream.isatty() else title, "bytes", size)
                data: Any = io.BufferedReader(_Counting(stream, stack.enter_context(bar)))
                if name.endswith(".gz"):
                    data = gzip.GzipFile(fileobj=data)
                yield io.TextIOWrapper(data, self._encoding, newline=newline)
        except UnicodeError:
            raise Failure(
                f"the text is not {self._encoding.upper()}; "
                "name the file's encoding, as in --encoding cp1252 or --encoding utf-16"
            ) from None
        except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise Failure(f"cannot unpack {self._file}: {error}") from None
