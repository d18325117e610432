"""What the stored types become when a program declares its own, and which changes are refused."""

from collections.abc import Collection, Iterator
from keyword import iskeyword

from lexkey.catalog.layouts import Layout
from lexkey.errors import SchemaError
from lexkey.values.codec import RAW_BYTES
from lexkey.values.description import Description, type_text
from lexkey.values.widening import counterparts, widened


def widened_type(layout: Layout, name: str, declared: Description, declarer: str) -> Description:
    """A stored field's type, widened to fit. Raises `SchemaError` if that needs a migration."""
    stored = layout.flat.types[name]
    wider = widened(stored, declared)
    if name == layout.flat.value_name:
        # Plain `bytes` values are stored as they are, and those of every other type as MessagePack.
        if len({each == RAW_BYTES for each in (stored, declared, wider)}) > 1:
            wider = None
        problem = f"holds values of type {type_text(stored)}, not"
    else:
        problem = f"stores field {name!r} as {type_text(stored)}, but {declarer} declares"
    if wider is None:
        raise SchemaError(
            f"{layout.owner} {problem} {type_text(declared)}; "
            + "a new nested field needs a constant default; otherwise, " * declared.has_class
            + "to convert the stored rows, add a function to migrations="
        )
    return wider


def adds_fields(layout: Layout, declared: Description, retired: Collection[str]) -> bool:
    """Whether the declared record or value has a field, at any depth, that the stored one lacks.

    If it does, it may lack no stored field but the `retired` ones, or this raises `SchemaError`: a
    renamed field would read as its default in every row. Older code adds nothing, so it passes.
    """
    is_stored = dict(_unshared(layout.flat.description, declared, ""))
    added = [path for path in is_stored if not is_stored[path]]
    lacked = [path for path in is_stored if is_stored[path]]
    lacked.sort(key=lambda path: path in retired)  # The refusal is about the first.
    if added and lacked and lacked[0] not in retired:
        raise _rename_refusal(layout, added, lacked)
    return bool(added)


def _unshared(stored: Description, declared: Description, path: str) -> Iterator[tuple[str, bool]]:
    """The dotted path of each field that only one of the types has, and whether it is stored."""
    own = counterparts(declared)
    for key, part in counterparts(stored).items():
        if key in own and part.fields is not None:
            old, new = part.members, own[key].members
            for name in old | new:
                if name in old and name in new:
                    yield from _unshared(old[name], new[name], f"{path}{name}.")
                else:
                    yield path + name, name in old
        elif key in own:
            for pair in zip(part.parts, own[key].parts, strict=True):
                yield from _unshared(*pair, path)


def _rename_refusal(layout: Layout, added: list[str], lacked: list[str]) -> SchemaError:
    """For a class that adds fields and lacks others, which is how a rename looks."""
    old, new = lacked[0], added[0]
    if layout.flat.value_name or old not in layout.flat.types or "." in new:
        move = "a function that moves the value (rename_fields reaches no nested field)"
    elif old.isidentifier() and not iskeyword(old):
        move = f"rename_fields({old}={new!r})"
    else:
        move = f"rename_fields(**{ {old: new} })"
    # The catalog has a default only for a field that was added after the table was created.
    needed = [name for name in lacked if name in layout.flat.types.keys() - layout.flat.defaults]
    drop = ""
    if needed and not layout.flat.value_name:
        drop = (
            f". New rows still need a value for {needed[0]!r}, until "
            f"db[{layout.name!r}].drop_field({needed[0]!r}) deletes it from every row"
        )
    return SchemaError(
        f"the class adds {', '.join(map(repr, added))} to {layout.owner} and lacks "
        f"{', '.join(map(repr, lacked))}. If {old!r} was renamed to {new!r}, add {move} to "
        f"migrations=. If nothing was renamed, pass retired={lacked}, which keeps the stored values"
        + drop
    )
