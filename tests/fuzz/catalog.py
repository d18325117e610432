"""Any bytes as a definition and the keys under it give only lexkey's errors, and can be dropped.

An input is the definition, and then each key, after its name, and its value, with `GAP` between.
"""

import json
from contextlib import suppress

from fuzz.twins import GAP
from support import format1, format2

import lexkey
from lexkey.catalog.definitions import FEATURES, stored_requirements
from lexkey.catalog.names import DEFINITION_PREFIX, MARKER_KEY
from lexkey.keys.kinds import KINDS, SCALARS
from lexkey.values.description import CONSTRAINTS

STORED = format1.stored_rows() | format2.stored_rows()
ENTRIES = {key: value for key, value in STORED.items() if key.startswith(DEFINITION_PREFIX)}
AFTER_A_NAME = (b"\0", b"\1", b"/")


def seeds():
    for entry_key, entry in ENTRIES.items():
        name = entry_key.removeprefix(DEFINITION_PREFIX)
        owned = [key for key in STORED if key.startswith(tuple(name + b for b in AFTER_A_NAME))]
        yield GAP.join(
            [entry, *(part for key in owned for part in (key[len(name) :], STORED[key]))]
        )


def places(node):
    """Each container in some JSON, with each of its keys or positions."""
    if isinstance(node, dict | list):
        for place in node if isinstance(node, dict) else range(len(node)):
            yield node, place
            yield from places(node[place])


_KNOWN = list(places([json.loads(entry) for entry in ENTRIES.values()]))
_OF_JOBS = ("unpacking", "migrating", "leftovers", "loading")
MEMBERS = sorted({p for _, p in _KNOWN if isinstance(p, str)} | {*CONSTRAINTS, *_OF_JOBS})
PIECES = [node[place] for node, place in _KNOWN]
ODDITIES = [
    *(*KINDS, *SCALARS, *({"type": name} for name in SCALARS)),
    *(None, True, False, 0, -1, 1, 2**20, 2**63, 0.5, [], {}),
    *("__dict__", "__weakref__", "__slots__", "__struct_fields__", "__post_init__", "__hash__"),
    *("__struct_encode_fields__", "__struct_config__", "__msgspec_cache__", "__annotations__"),
    *("tuple", "not", "or", "is_in", "contains", "starts_with", [0], [1]),
    *("", "a.b", "__class__", "\0", "é", "(", {"type": "recursion", "depth": 0}),
]


def mutate(data, random):
    """Change one piece of the JSON, since a changed byte seldom gets past the parser."""
    entry, *row = data.split(GAP)
    try:
        document = json.loads(entry)
    except (ValueError, RecursionError):
        return None
    if not (found := list(places(document))) or random.random() < 0.25:
        return None
    node, place = random.choice(found)
    piece = random.choice(random.choice([PIECES, ODDITIES]))
    alike = [each for each in PIECES + ODDITIES if type(each) is type(node[place])]
    match random.randrange(5):
        case 0:
            del node[place]
        case 1 if isinstance(node, dict):
            node[random.choice(MEMBERS)] = piece
        case 1:
            node.insert(place, random.choice(alike))
        case 2:
            node[place] = piece
        case _:
            node[place] = random.choice(alike)
    return GAP.join([json.dumps(document).encode(), *row])


def check(data):
    entry, *parts = data.split(GAP)
    keys = [b"t" + b"\0" * (not key.startswith(AFTER_A_NAME)) + key for key in parts[::2]]
    rows = {MARKER_KEY: STORED[MARKER_KEY], DEFINITION_PREFIX + b"t": entry}
    rows |= zip(keys, parts[1::2], strict=False)
    with lexkey.Database(format1.holding(rows)) as db:
        problems = db.check()
        if set(stored_requirements(entry)) - FEATURES.keys():
            assert "upgrade" in problems[0]
            return
        try:
            items = list(db["t"].scan())
        except (lexkey.CorruptionError, lexkey.DecodeError):
            assert problems, "check() passes a store that cannot be read"
            items = []
        except lexkey.UnknownNameError:
            assert b"loading" in entry
            items = []
        for use in (
            lambda: list(map(db.explain, keys)),
            lambda: db["t"].scan().to_arrow(),
            lambda: db["t"].put_many(items),
            lambda: [list(db["t"].index(index.name).scan()) for index in db.describe("t").indexes],
            db.expire,
            lambda: db.purge({db.describe("t").fields[-1].name: "shop"}),
            lambda: db["t"].delete_range(()),
        ):
            with suppress(lexkey.LexKeyError):
                use()
        db.drop("t")
        assert db.names() == db.check() == []
