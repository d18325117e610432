"""CSV and its relatives. The file is read twice, so that a late row can settle an early one."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from itertools import chain, repeat
from typing import Any

from lexkey.cli.failure import Failure
from lexkey.cli.load.cells import CellReader, settle_all
from lexkey.cli.load.csv_rows import find_header, read_chunks
from lexkey.cli.load.inputs import UNKNOWN, Batch, Input, Options, Target
from lexkey.cli.load.text import BYTE_ORDER_MARK, TextFile
from lexkey.cli.values.form import Misfit

_SURVEYED_AT_ONCE = 512


class CsvInput(Input):
    def __init__(self, file: TextFile, options: Options) -> None:
        file.keep()
        self._file, self._options = file, options

    @contextmanager
    def _lines(self, title: str) -> Iterator[Iterator[str]]:
        with self._file.reading(title, "", shown=bool(title)) as text:
            yield chain([text.readline().removeprefix(BYTE_ORDER_MARK)], text)

    def _check_extra(self, places: list[int]) -> None:
        if places and not self._options.ignore_extra:
            raise Failure(
                f"line {self._header.number}: column {self._columns[places[0]]!r}: {UNKNOWN}"
            )

    def survey(self, target: Target) -> dict[str, Any]:
        options = self._options
        with self._lines("") as text:
            self._header, self._columns = header, fields = find_header(text, target, options)
        target.check_found(fields, options.renames)
        known, filled = set(target.names), set(header.filled)
        self._readers = readers = {
            place: CellReader(field, target, options, leads=not place)
            for place, field in enumerate(fields)
            if target.is_new or field in known
        }
        """By their place in a row."""
        # A column with no name and no cells comes from a separator at the end of each line.
        unused = {n for n, field in enumerate(fields) if n not in filled and field not in known}
        self._check_extra(sorted(filled - readers.keys()))
        with self._lines("Checking the file") as text:
            for lines, columns in read_chunks(text, header, fields, options, _SURVEYED_AT_ONCE):
                unused -= {place for place in unused if "".join(columns[place]).strip()}
                for place, reader in readers.items():
                    reader.survey(columns[place], lines)
        self._check_extra([n for n in range(len(fields)) if n not in readers and n not in unused])
        for place in unused:
            readers.pop(place, None)
        settle_all(readers.values(), options, "," if header.separator == ";" else ".")
        self.fields = fields
        return {reader.field: reader.annotation for reader in readers.values()}

    def batches(self, title: str, size: int) -> Generator[Batch, None, None]:
        reads = {place: reader.reader() for place, reader in self._readers.items()}
        names = [self._columns[place] for place in reads]
        with self._lines(title) as text:
            for lines, cells in read_chunks(text, self._header, self._columns, self._options, size):
                columns: list[list[Any]] = [[] for _ in reads]
                misfits = []
                for values, (place, read) in zip(columns, reads.items(), strict=True):
                    try:
                        values.extend(map(read, cells[place]))
                    except Misfit as misfit:
                        problem = misfit.inside(self._columns[place]).explained()
                        misfits.append((len(values), place, problem))
                if misfits:
                    position, _, problem = min(misfits)
                    raise Failure(f"line {lines[position]}: {problem}")
                rows = map(dict, map(zip, repeat(names), zip(*columns, strict=True)))
                yield Batch(list(rows), lines)
