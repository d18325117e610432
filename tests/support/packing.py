"""Runs tests that know nothing of packing on packed names, with blocks of a few rows."""

import lexkey
from support.stores import require


def use_tiny_blocks(monkeypatch, rows=4):
    """Has every write fold, into blocks so small that any selection crosses their ends."""
    require("pcodec")
    half = max(rows // 2, 2)
    tiny = {"BLOCK_ROWS": rows, "FEWEST_ROWS": 2, "FOLD_ROWS": half, "LONG_SERIES": half}
    for name, size in tiny.items():
        monkeypatch.setattr(f"lexkey.packed.folding.{name}", size)


def pack_by_default(monkeypatch):
    """Packs each name that can be. Returns a list that grows with every block that is read."""
    keyspace, table = lexkey.Database.keyspace, lexkey.Database.table

    def packed_keyspace(db, name, **arguments):
        return keyspace(db, name, **{"packed": True if name else None, **arguments})

    def packed_table(db, name, record, **arguments):
        packed = None if arguments.get("indexes") else True
        return table(db, name, record, **{"packed": packed, **arguments})

    from lexkey.packed import reading

    opened, open_block = [], reading.open_block
    monkeypatch.setattr(reading, "open_block", lambda *each: opened.append(1) or open_block(*each))
    monkeypatch.setattr(lexkey.Database, "keyspace", packed_keyspace)
    monkeypatch.setattr(lexkey.Database, "table", packed_table)
    return opened


def stored_rows(db, prefix=b""):
    """The keys and values that the engine holds."""
    from lexkey.backends.contract import walk

    def read(view):
        chunks = walk(view, prefix, prefix[:-1] + bytes([prefix[-1] + 1]) if prefix else None)
        return {key: value for chunk in chunks for key, value in zip(*chunk, strict=True)}

    return db._router.read(read)


def blocks_of(db, name):
    """The stored blocks of a name that has had no migration."""
    return {key: value for key, value in stored_rows(db, name.encode() + b"\1").items() if value}


def loose_rows_of(db, name):
    return stored_rows(db, name.encode() + b"\0")
