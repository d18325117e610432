"""Another program's rows, for which `-` stands as a name, and which only options describe."""

import re
from collections.abc import Iterator, Sequence
from datetime import time
from typing import Any

import click

from lexkey import I64, Database, Definition, FieldInfo, SchemaError, StoreError
from lexkey.cli.arguments import field_list, option, repeatable, together
from lexkey.cli.failure import Failure
from lexkey.cli.grid import show_table
from lexkey.cli.output import print_json, wants_json
from lexkey.cli.stores import given, open_existing, remember
from lexkey.cli.values.form import sketch
from lexkey.keys.kinds import KINDS

UNNAMED = "-"
TYPES = {kind.label: kind.annotation for kind in KINDS.values()}
TYPES |= {"I64": I64, "time": time, "Any": Any}
_FIRST_KEYS = 5


def _key_fields(context: click.Context, parameter: click.Parameter, texts: Sequence[str]) -> None:
    remember(context, parameter, field_list(context, parameter, texts))


_REMEMBERED: dict[str, Any] = {"callback": remember, "expose_value": False}
# These two are apart for `load`, which has a `--key` of its own.
codec_options = together(
    option("--codec", ["json", "msgpack"], "With -: how values are encoded.", **_REMEMBERED),
    option("--prefix", "HEX", "With -: what starts each key.", **_REMEMBERED),
)
unnamed_options = together(
    repeatable(
        "--key unnamed_key",
        "FIELD:TYPE,...",
        "With - as NAME: the fields of another program's keys, such as tenant:str,id:I32.",
        callback=_key_fields,
        expose_value=False,
    ),
    codec_options,
)


def hex_bytes(text: str, what: str) -> bytes:
    try:
        return bytes.fromhex(re.sub(r"(?i)\b0x|:", " ", text))
    except ValueError:
        raise Failure(f"expected {what} as pairs of hex digits, got {sketch(text)}") from None


def _field(text: str) -> FieldInfo:
    name, _, type_text = (part.strip() for part in text.rpartition(":"))
    if not name or type_text not in TYPES:
        raise click.UsageError(
            f"--key takes FIELD:TYPE, where TYPE is one of {', '.join(TYPES)}; got {text!r}."
        )
    return FieldInfo(name=name, type=TYPES[type_text], type_text=type_text)


def unnamed_definition(fields: Sequence[str]) -> Definition:
    key = tuple(map(_field, fields))
    names = [field.name for field in key]
    if len(set(names)) < len(names):
        raise click.UsageError(f"--key gives {max(names, key=names.count)!r} twice.")
    name = next(f"value{'_' * n}" for n in range(len(key) + 1) if f"value{'_' * n}" not in names)
    type_text = "Any" if given("codec") else "bytes"
    value = FieldInfo(name=name, type=TYPES[type_text], type_text=type_text)
    prefix = hex_bytes(given("prefix") or "", "--prefix")
    return Definition(
        name=UNNAMED, kind="keyspace", key=key, fields=(*key, value), indexes=(), prefix=prefix
    )


def handle_of(db: Database, name: str, fields: Sequence[str] = ()) -> tuple[Any, Definition]:
    """The keyspace or table that NAME and the options stand for, and its definition."""
    fields = fields or given("unnamed_key")
    if name != UNNAMED and (fields or given("codec") or given("prefix")):
        raise click.UsageError(f"--key, --codec and --prefix go with {UNNAMED} as the name.")
    if not fields:
        if name == UNNAMED and name not in db:
            raise Failure(
                f'{UNNAMED} needs --key, such as --key "tenant:str,id:I32"; ls shows some keys'
            )
        return db[name], db.describe(name)
    definition = unnamed_definition(fields)
    key = {field.name: field.type for field in definition.key}
    return db.keyspace(None, key=key, codec=given("codec"), prefix=definition.prefix), definition


def _first_keys(store: str, family: str) -> Iterator[dict[str, Any]]:
    """One object for each key, or one without a key if there are none to show."""
    try:
        with open_existing(store, family=family) as db:
            rows = db.keyspace(None, key={"key": bytes}).scan(limit=_FIRST_KEYS)
            keys, remark = [key for (key,) in rows.iter_keys()], "no rows"
    except SchemaError:
        keys, remark = [], "a catalog, which ls --family lists"
    except StoreError as error:  # Such as another order, which is no reason to hide the rest.
        keys, remark = [], str(error)
    for key in keys:
        text = "".join(chr(byte) if 32 <= byte < 127 else "." for byte in key)
        yield {"family": family, "hex": key.hex(), "text": text}
    if not keys:
        yield {"family": family, "hex": None, "text": remark}


def show_first_keys(store: str, families: Sequence[str], *, as_json: bool) -> None:
    found = [key for family in families for key in _first_keys(store, family)]
    if wants_json(as_json):
        print_json(found)
    else:
        lines = [(key["family"] or "(default)", key["hex"] or "", key["text"]) for key in found]
        show_table(["family", "first keys", "as text"], lines)
