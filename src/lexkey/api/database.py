"""`Database`, and `open`, which makes one from a location."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, overload

from lexkey.api.changes import Change, ChangesCall
from lexkey.api.handles import Keyspace, Table
from lexkey.api.scan import Page
from lexkey.api.table_from import table_from
from lexkey.api.transaction import Transaction
from lexkey.backends.contract import Backend
from lexkey.backends.opening import open_backend
from lexkey.backends.settings import Settings, check_timeout
from lexkey.catalog.inspection import Definition, KeyInfo, definition_of, explain
from lexkey.catalog.layouts import Layout, TableLayout
from lexkey.catalog.names import check_name
from lexkey.catalog.records import catalog_codec
from lexkey.catalog.resolver import Resolver
from lexkey.catalog.storing import find_layout, unknown_name, usable_names
from lexkey.declare.declarations import KeyspaceDeclaration, Migration, TableDeclaration
from lexkey.declare.indexes import Index
from lexkey.declare.unnamed import unnamed_resolver
from lexkey.errors import SchemaError, StoreError, described
from lexkey.jobs.check import check
from lexkey.jobs.copies.afresh import open_store
from lexkey.jobs.copies.update import copy_to
from lexkey.jobs.declare import declare
from lexkey.jobs.drop import drop
from lexkey.jobs.expire import expire
from lexkey.jobs.log import set_log
from lexkey.jobs.packing import fold_all
from lexkey.jobs.purge import purge
from lexkey.jobs.rollups import settle_all
from lexkey.jobs.tenants import Tenant
from lexkey.jobs.usage import Usage, usage
from lexkey.jobs.vacuum import vacuum
from lexkey.jobs.whole_store import refuse_empty_default, refuse_families
from lexkey.log.reading import position_of
from lexkey.rows.changes import OnConflict
from lexkey.rows.optimistic import OptimisticRouter
from lexkey.rows.refusals import check_on_conflict
from lexkey.transactions.engine import Engine
from lexkey.transactions.router import Router
from lexkey.transactions.with_blocks import WithBlock

if TYPE_CHECKING:
    from typing_extensions import TypeForm

_T = TypeVar("_T")
_Codec = Literal["json", "msgpack"] | tuple[Callable[[Any], bytes], Callable[[bytes], Any]]


def _existing_name(name: object) -> str:
    try:
        return check_name(name)
    except SchemaError:
        raise unknown_name(name) from None


class Database:
    """An open store. It is thread-safe, and raises `ClosedError` after `close` or a fork.

    `lexkey.open` makes one. Call the class itself with a third party's adapter, which it then owns.
    """

    def __init__(self, backend: Backend, *, timeout: float = 30.0) -> None:
        if not isinstance(backend, Backend):
            raise StoreError(
                f"Database takes a backend, got {described(backend)}; lexkey.open takes a path"
            )
        self._router = Router(Engine(backend, check_timeout(timeout)))
        try:
            open_store(self._router)
        except BaseException:
            self.close()
            raise

    @property
    def engine(self) -> str:
        """The engine's name."""
        return self._router.backend.engine

    @property
    def max_key_size(self) -> int:
        """The most bytes in a stored key or index entry, its name included."""
        return self._router.backend.max_key_size

    @overload
    def keyspace(
        self,
        name: str | None,
        *,
        key: Mapping[str, "TypeForm[Any]"],
        migrations: Sequence[Migration] | None = None,
        packed: bool | None = None,
        retired: Sequence[str] | None = None,
        prefix: bytes = b"",
    ) -> Keyspace[bytes]: ...
    @overload
    def keyspace(
        self, name: None, *, key: Mapping[str, "TypeForm[Any]"], codec: _Codec, prefix: bytes = b""
    ) -> Keyspace[Any]: ...
    @overload
    def keyspace(
        self,
        name: str | None,
        *,
        key: Mapping[str, "TypeForm[Any]"],
        value: "TypeForm[_T]",
        migrations: Sequence[Migration] | None = None,
        packed: bool | None = None,
        retired: Sequence[str] | None = None,
        codec: _Codec | None = None,
        prefix: bytes = b"",
    ) -> Keyspace[_T]: ...
    def keyspace(
        self,
        name: str | None,
        *,
        key: Mapping[str, "TypeForm[Any]"],
        value: Any = bytes,
        migrations: Sequence[Migration] | None = None,
        packed: bool | None = None,
        retired: Sequence[str] | None = None,
        codec: _Codec | None = None,
        prefix: bytes = b"",
    ) -> Keyspace[Any]:
        """Create or reopen a keyspace. `migrations`, `packed` and `retired` are as for `table`.

        `bytes` values are stored raw, and any other type that msgspec supports as MessagePack.

        A name of None has no catalog, for another program's rows. `prefix` comes before each of its
        keys, and values other than `bytes` need a `codec`.
        """
        refuse_empty_default(self._router)
        if name is None:
            if migrations or packed or retired:
                raise SchemaError(
                    "the unnamed keyspace has no catalog, so no migrations or packing"
                )
            resolver = unnamed_resolver(key, value, codec, prefix)
            self._router.read(resolver.resolve)
        elif codec is not None or prefix:
            raise SchemaError("codec and prefix are for the unnamed keyspace: keyspace(None, ...)")
        else:
            declaration = KeyspaceDeclaration(name, key, value, migrations, packed, retired)
            resolver = declare(self._router, declaration)
        return Keyspace(self._router, resolver)

    def table(
        self,
        name: str,
        record: type[_T],
        *,
        key: str | Sequence[str],
        indexes: Mapping[str, Index] | None = None,
        migrations: Sequence[Migration] | None = None,
        packed: bool | None = None,
        retired: Sequence[str] | None = None,
    ) -> Table[_T]:
        """Create or reopen a table of a record class, keyed by the fields in `key`.

        Before this returns, types are widened, fields with a constant default are added, indexes
        are built, and the `migrations` that the store lacks are run: functions from a flat row to
        a flat row. Any other difference from the catalog raises `SchemaError`. A class that adds
        a field may lack only the stored fields in `retired`, since anything else may be a rename.
        `packed` stores a new table as compressed columns; None accepts an existing one as it is.
        """
        refuse_empty_default(self._router)
        declaration = TableDeclaration(name, record, key, indexes, migrations, packed, retired)
        return Table(self._router, declare(self._router, declaration))

    def table_from(
        self,
        name: str,
        data: Any,
        *,
        key: str | Sequence[str],
        indexes: Mapping[str, Index] | None = None,
        packed: bool | None = None,
        types: Mapping[str, "TypeForm[Any]"] | None = None,
        on_conflict: OnConflict = "error",
    ) -> Table[dict[str, Any]]:
        """Create a table from a dataframe or any Arrow stream, and load it. Records are dicts.

        Each column becomes a field, nullable outside the key, of the type that holds it or that
        `types` gives. If `types` names every field, `data` may be any iterable of dicts. A name
        that exists raises `SchemaError`, a repeated key is settled by `on_conflict`, and a
        failure leaves no table.
        """
        refuse_empty_default(self._router)
        table_from(self._router, name, data, key, indexes, packed, types, on_conflict)
        table: Table[dict[str, Any]] = self[name]
        return table

    def _layout(self, name: str) -> Layout:
        layout = self._router.read(partial(find_layout, name=_existing_name(name)))
        if layout is None or layout.definition.loading:
            raise unknown_name(name)
        return layout

    def __getitem__(self, name: str) -> Any:
        """A `Keyspace` or `Table` from the catalog alone; records are dicts. Else `KeyError`."""
        layout = self._layout(name)
        handle = Table if isinstance(layout, TableLayout) else Keyspace
        return handle(self._router, Resolver(layout, partial(catalog_codec, first=layout)))

    def __contains__(self, name: object) -> bool:
        return name in self.names()

    __iter__ = None

    def names(self) -> list[str]:
        """The keyspaces and tables in the catalog, sorted."""
        return self._router.read(usable_names)

    def families(self) -> list[str]:
        """The LMDB sub-databases or RocksDB column families beside the default one, sorted."""
        return self._router.engine.call(self._router.backend.families)

    def describe(self, name: str) -> Definition:
        """The fields, types and indexes of a keyspace or table. `KeyError` if there is none."""
        return definition_of(self._layout(name))

    def explain(self, key: bytes) -> KeyInfo:
        """Split a stored key, of a row or an index entry, into its named and decoded fields.

        The key need not be in the store. Raises `DecodeError` if nothing in the catalog writes it.
        """
        return self._router.read(partial(explain, key=key))

    def drop(self, name: str) -> None:
        """Remove a keyspace or table, with its rows and indexes. `KeyError` if there is none."""
        drop(self._router, _existing_name(name))

    def transaction(self) -> AbstractContextManager[None, None]:
        """A `with` block whose reads and writes, by its own caller, commit together or not at all.

        It belongs to its thread, task and `contextvars` context; for anything else use `begin`.
        Reads see its own writes. An inner one joins the outer; if the inner fails, the outer rolls
        back and raises `TransactionError`. Writes are held in memory until it ends.
        """
        return WithBlock(self._router, writes=True)

    def transact(self, fn: Callable[[], _T]) -> _T:
        """Run `fn()` in a transaction, and again on `ConflictError` until the timeout.

        It runs on the caller's thread. It may run more than once, so it should change nothing but
        the store. Calls that wait together share a commit: each sees the work of those before it,
        and one's exception fails no other.
        """
        return self._router.transact(fn)

    async def transact_async(self, fn: Callable[[], _T]) -> _T:
        """`transact` of a plain function, on a worker thread, in a copy of the caller's context.

        If the task is cancelled before `fn` starts, `fn` never runs. After that, its work commits
        or fails as a whole.
        """
        from lexkey.transactions.async_calls import transact_async

        return await transact_async(self._router, fn)

    def begin(self) -> Transaction:
        """A transaction that takes no lock until it commits, and may be held across an `await`.

        Use it through `tx[handle]`: bare handles stay outside it.
        """
        return Transaction(OptimisticRouter(self._router))

    def snapshot(self) -> AbstractContextManager[None, None]:
        """A `with` block whose reads all see one moment. A write in it raises `TransactionError`.

        It follows its context into tasks and `asyncio.to_thread`. Inside a transaction it changes
        nothing.
        """
        return WithBlock(self._router, writes=False)

    def purge(
        self,
        fields: Mapping[str, Any],
        *,
        names: Sequence[str] | None = None,
        dry_run: bool = False,
        batch_size: int | None = None,
    ) -> list[str]:
        """Delete every row whose key, or table record, has all these field values.

        It covers each keyspace and table that has all the fields, and returns their sorted names.
        If another has them inside a value or spelled almost alike, it raises `SchemaError` until
        `names` lists those that are meant; there, the fields of a keyspace's value match too. It
        is atomic, unless `batch_size` or the engine limits the rows in a commit. Fields that
        nothing has raise `SchemaError`, and a value that misfits one `EncodeError`.
        """
        tenant = Tenant(fields, names, "purge", needs_fields=True)
        return purge(self._router, tenant, dry_run=dry_run, batch_size=batch_size)

    def set_log(self, keep: timedelta | None, *, old_rows: bool = False) -> None:
        """Keep each commit's changes for this long, whoever writes. None deletes the log.

        With `old_rows`, each `Change` also gives the row that was replaced or deleted.
        """
        set_log(self._router, keep, old_rows)

    def log_position(self) -> str:
        """The token from which `changes` goes on after this moment, or that of the snapshot."""
        return self._router.read(position_of).token

    def changes(
        self,
        after: str,
        *,
        names: Sequence[str] | None = None,
        matching: Mapping[str, Any] | None = None,
        limit: int = 1000,
        wait: float = 0,
    ) -> Page[Change]:
        """The changes after a token, in whole commits: the first, and then as many as fit `limit`.

        `names` and `matching` select as in `purge`. If there are no changes, it waits up to `wait`
        seconds for some. `next` is always a token. Raises `ChangesLostError` rather than skip any.
        """
        return ChangesCall(self._router, after, names, matching, limit, wait).run()

    async def changes_async(
        self,
        after: str,
        *,
        names: Sequence[str] | None = None,
        matching: Mapping[str, Any] | None = None,
        limit: int = 1000,
        wait: float = 0,
    ) -> Page[Change]:
        """`changes`, off the event loop. It holds no thread while it waits."""
        return await ChangesCall(self._router, after, names, matching, limit, wait).run_async()

    def expire(self) -> dict[str, int]:
        """Delete expired rows, in steps. Returns how many, by keyspace or table with expiry.

        No read shows them even before this, so it only frees their space.
        """
        return expire(self._router)

    def usage(
        self, *, matching: Mapping[str, Any] | None = None, names: Sequence[str] | None = None
    ) -> dict[str, Usage]:
        """The rows and stored bytes of each keyspace and table, or of those in `names`.

        With `matching`, only of what `purge(matching, names=names)` would delete.
        """
        tenant = Tenant(matching, names, "matching", needs_fields=False)
        return self._router.read(partial(usage, self._router.backend, tenant))

    def check(self) -> list[str]:
        """What is wrong: empty if every key and value decodes, and indexes match their rows."""
        refuse_families(self._router, "a check would leave rows out")
        return self._router.read(check)

    def copy_to(
        self,
        other: "Database",
        *,
        matching: Mapping[str, Any] | None = None,
        names: Sequence[str] | None = None,
        update: bool = False,
        until: datetime | None = None,
        on_conflict: OnConflict = "error",
    ) -> None:
        """Stream one moment of every key and value into an empty database of any engine.

        With `matching` or `names`, copy only what `usage` would count, less the expired rows, with
        its definitions. The target may then hold other rows: the copy is one commit, which settles
        a taken key by `on_conflict` as `put_many` does, and changes nothing if it raises. An empty
        target becomes as private as this store.

        With `update`, the target may be an earlier such copy that nobody has written since. It gets
        what it lacks from the log, or else is made afresh. `until` stops at the last commit not
        after that time; if that cannot be reached, `StoreError` gives the times that can.
        """
        if not isinstance(other, Database):
            raise StoreError(f"copy_to takes an open Database, got {described(other)}")
        check_on_conflict(on_conflict)
        tenant = Tenant(matching, names, "matching", needs_fields=False)
        copy_to(self._router, other._router, tenant, update, until, on_conflict)

    def compact(self) -> None:
        """Bring packed rows and rollups to their quickest form, and give back space if it can."""
        self._router.engine.check_writable()
        # A transaction could not commit the steps one by one, and a snapshot cannot write.
        if self._router.scope() is None:
            settle_all(self._router)
            fold_all(self._router)
        self._router.engine.call(self._router.backend.compact)

    def vacuum(self) -> None:
        """Rewrite an embedded store: as small as a fresh copy, with no deleted byte in any file.

        Writers wait, and other lexkey processes carry on in the new files. A running migration
        starts again. Stop other programs that have the store open first.
        """
        vacuum(self._router)

    def close(self) -> None:
        """Wait for calls in flight, roll back open transactions, and free the store."""
        self._router.engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = "" if self._router.engine.closed_because is None else ", closed"
        return f"<lexkey.Database on {self.engine}{state}>"


def open(
    location: str | os.PathLike[str],
    engine: str | None = None,
    *,
    sync: bool = True,
    read_only: bool = False,
    create: bool = True,
    timeout: float = 30.0,
    options: Mapping[str, Any] | None = None,
    family: str | None = None,
    checksums: bool = True,
) -> Database:
    """Open a directory, an LMDB file, `":memory:"` or a `mongodb://host/database` URL.

    An existing directory tells its own engine, and naming another is a `StoreError`; a new one is
    LMDB unless `engine` is `"rocksdb"` or `"leveldb"`. With `sync`, a write is on disk when it
    returns; without, it survives a killed process. A writer that waits `timeout` seconds for
    another raises `LockedError`. `options` goes to the engine's binding.

    `family` names an existing sub-database or column family, which then stands for the whole
    store. `checksums` says whether a new LMDB store with a catalog keeps them.
    """
    flags = bool(sync), bool(read_only), bool(create)
    settings = Settings(*flags, check_timeout(timeout), options, family, bool(checksums))
    return Database(open_backend(location, engine, settings), timeout=timeout)
