"""A scan as a pyarrow `Dataset`, to which DuckDB hands a query's columns and filter."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.fs
from google.protobuf.message import Message
from substrait.extended_expression_pb2 import ExtendedExpression

from lexkey.conditions.expressions import Condition
from lexkey.query.pushdown import Source, junction, null_test, plain_type

_COMPARISONS = {"equal": "==", "not_equal": "!=", "lt": "<", "lte": "<=", "gt": ">", "gte": ">="}
_ONE_ROW = ds.dataset(pa.table({"unused": [0]}))


def _stand_in(field: Any) -> Any:
    """The field with a type that Substrait has.

    Lists, maps and durations become the null type, so no comparison of them narrows a scan.
    """
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct(map(_stand_in, field.type)))
    if pa.types.is_nested(field.type) or pa.types.is_duration(field.type):
        return field.with_type(pa.null())
    return field.with_type(plain_type(field.type))


class _Filter:
    """A pyarrow expression, opened through Substrait since it has no accessors of its own."""

    def __init__(self, source: Source, expression: Any) -> None:
        self._source = source
        schema = pa.schema(map(_stand_in, source.schema))
        encoded = expression.to_substrait(schema, allow_arrow_extensions=True)
        self._message = ExtendedExpression.FromString(bytes(encoded))
        declared = [each.extension_function for each in self._message.extensions]
        self._functions = {each.function_anchor: each.name for each in declared if each.name}
        root = self._message.referred_expr[0].expression
        self.columns = set(self._columns_in(root))
        self.condition = self._narrowing(root, True)

    def _columns_in(self, message: Any) -> Iterator[str]:
        for field, value in message.ListFields():
            if field.name == "direct_reference":
                yield self._source.schema.names[value.struct_field.field]
            elif field.message_type and field.name != "literal":
                for part in [value] if isinstance(value, Message) else value:
                    yield from self._columns_in(part)

    def _column(self, node: Any) -> str | None:
        """Its name, if the node is a whole column."""
        reference = node.selection.direct_reference.struct_field
        is_whole = node.HasField("selection") and not reference.HasField("child")
        return self._source.schema.names[reference.field] if is_whole else None

    def _comparison(self, column: Any, op: str, values: Any, outcome: bool) -> Condition | None:
        name = self._column(column)
        if name is None or not values or not all(value.HasField("literal") for value in values):
            return None
        # pyarrow reads the literals back, since it wrote some types in a form of its own.
        message = ExtendedExpression()
        message.CopyFrom(self._message)
        listed = message.referred_expr[0]
        listed.expression.literal.list.values.extend(value.literal for value in values)
        listed.output_names[:] = ["item", "values"]
        literal = pc.Expression.from_substrait(message.SerializeToString())
        array = _ONE_ROW.to_table({"values": literal}, use_threads=False)["values"][0].values
        return self._source.comparison(name, op, array, outcome)

    def _narrowing(self, node: Any, outcome: bool) -> Condition | None:
        """A condition that a row meets if the node has this outcome for it, or None for any row."""
        if node.HasField("singular_or_list"):
            listed = node.singular_or_list
            return self._comparison(listed.value, "is_in", listed.options, outcome)
        if node.HasField("if_then"):  # DuckDB's IN, which is null for a null.
            results = [clause.then for clause in node.if_then.ifs] + [getattr(node.if_then, "else")]
            known = [each for each in results if not each.literal.HasField("null")]
            return self._narrowing(known[0], outcome) if len(known) == 1 else None
        if not node.HasField("scalar_function"):
            return None
        function = self._functions[node.scalar_function.function_reference]
        parts = [argument.value for argument in node.scalar_function.arguments]
        if function in _COMPARISONS:
            return self._comparison(parts[0], _COMPARISONS[function], parts[1:], outcome)
        if function in ("and", "or"):
            narrowed = [self._narrowing(part, outcome) for part in parts]
            return junction(function == "and", narrowed, outcome)
        if function == "not":
            return self._narrowing(parts[0], not outcome)
        if function in ("is_null", "is_not_null") and (name := self._column(parts[0])):
            return null_test(name, outcome == (function == "is_null"))
        return None


class _Scanner:
    """Stands for a `Scanner`, and reads only when it is asked for a batch.

    Arrow's own would read ahead without bound, on threads that abort an exiting interpreter.
    """

    def __init__(self, source: Source, columns: Any, expression: Any, **options: Any) -> None:
        self._source, self._expression = source, expression
        self._options = options | {"columns": columns, "filter": expression, "use_threads": False}
        self.dataset_schema = source.schema
        self.projected_schema = self._applied_to([]).projected_schema

    def _applied_to(self, batches: list[Any]) -> Any:
        return ds.InMemoryDataset(batches, self.dataset_schema).scanner(**self._options)

    def _narrowing(self) -> tuple[set[str], Condition | None]:
        """The columns to read, and a condition that every wanted row meets."""
        names, columns = self.dataset_schema.names, self._options["columns"]
        # `columns` may also hold expressions, or paths into structs.
        if not (isinstance(columns, list) and all(name in names for name in columns)):
            columns = names
        if self._expression is None:
            return set(columns), None
        with suppress(Exception):  # A filter that we cannot read costs only time.
            read = _Filter(self._source, self._expression)
            return {*columns, *read.columns}, read.condition
        return set(names), None

    def to_batches(self) -> Iterator[Any]:
        schema, (needed, condition) = self.dataset_schema, self._narrowing()
        names = [name for name in schema.names if name in needed]
        for batch in self._source.batches(names, condition):
            # Arrow's threads may be the last to hold a batch, and must not free Python's memory.
            batch = pa.ipc.read_record_batch(batch.serialize(), batch.schema)
            # The columns that nothing uses are nulls, so that the others keep their positions.
            arrays = [
                batch[f.name] if f.name in needed else pa.nulls(len(batch), f.type) for f in schema
            ]
            whole = pa.RecordBatch.from_arrays(arrays, schema=schema)
            yield from self._applied_to([whole]).to_table().to_batches()

    def to_reader(self) -> Any:
        return pa.RecordBatchReader.from_batches(self.projected_schema, self.to_batches())

    def to_table(self) -> Any:
        return self.to_reader().read_all()

    def count_rows(self) -> int:
        return sum(map(len, self.to_batches()))

    def head(self, num_rows: int) -> Any:
        found, batches = [], self.to_batches()
        while num_rows > 0 and (batch := next(batches, None)) is not None:
            found.append(batch[:num_rows])
            num_rows -= len(batch)
        return pa.Table.from_batches(found, self.projected_schema)

    def __getattr__(self, name: str) -> Any:
        return getattr(ds.dataset(self.to_table()).scanner(), name)


class _WholeScanAsFile(pyarrow.fs.FSSpecHandler):  # type: ignore[misc]
    """Serves what Arrow does without calling `scanner`, such as `join` and `write_dataset`."""

    def open_input_file(self, path: str) -> Any:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, self.fs.projected_schema) as writer:
            for batch in self.fs.to_batches():
                writer.write(batch)
        return pa.BufferReader(sink.getvalue())

    def get_type_name(self) -> str:
        return "lexkey"


class ScanDataset(ds.FileSystemDataset):  # type: ignore[misc]
    """The rows of a source that pass `expression`, if there is one."""

    def __init__(self, source: Source, expression: Any = None) -> None:
        self._source, self._expression = source, expression
        files = pyarrow.fs.PyFileSystem(_WholeScanAsFile(_Scanner(source, None, expression)))
        form = ds.IpcFileFormat()
        super().__init__([form.make_fragment("scan", files)], source.schema, form, files)

    @property
    def schema(self) -> Any:
        self._source.check_caller()  # DuckDB asks for the schema on the caller's thread.
        return self._source.schema

    def _and(self, other: Any) -> Any:
        own = self._expression
        return other if own is None else own if other is None else own & other

    def filter(self, expression: Any) -> "ScanDataset":
        return ScanDataset(self._source, self._and(expression))

    def scanner(self, columns: Any = None, filter: Any = None, **options: Any) -> Any:
        self._source.check_caller()
        if columns is None and filter is None and set(options) <= {"use_threads"}:
            return super().scanner(**options)  # `write_dataset` takes only Arrow's own class.
        return _Scanner(self._source, columns, self._and(filter), **options)
