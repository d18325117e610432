"""A file or standard input as text: unpacked, decoded, and read as often as needed."""

import gzip
import io
import os
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from lexkey.cli.failure import Failure
from lexkey.cli.output import STANDARD
from lexkey.cli.terminal import Advance, working

BYTE_ORDER_MARK = "\ufeff"


class _Counting(io.RawIOBase):
    def __init__(self, stream: Any, advance: Advance) -> None:
        self._stream, self._advance = stream, advance

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._stream.readinto1(buffer)
        self._advance(count)
        return count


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
    def reading(self, title: str, newline: str | None, *, shown: bool = True) -> Iterator[IO[str]]:
        """The text from its start, with a progress bar."""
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
                bar = working(title, "bytes", size, shown=shown and not stream.isatty())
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
