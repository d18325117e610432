"""A definition whose parts contradict each other is damage, found before any row is touched."""

import pytest
from support import format1, format2

import lexkey
from lexkey import CorruptionError

U8 = b'"type":"int","ge":0,"le":255,"kind":"u8"'
DATE = b'{"type":"date"}'
CASES = {
    "an optional field that the class lacks": ("containers", b'"optional":["', b'"optional":["x'),
    "a default for a field that the class lacks": ("tickets", b'[["zip"', b'[["zap"'),
    "a default that is no value": ("tickets", b"pG5vbmU=", b"pG5v"),
    "a class with one field twice": ("kinds", b'"at","blob"', b'"at","at"'),
    "a class that is called a dict": ("kinds", b'"type":"object"', b'"type":"dict"'),
    "a class that is called a union": ("trées", b'"type":"object"', b'"type":"union"'),
    "a date with fields": ("kinds", DATE, b'{"type":"date","fields":[],"of":[]}'),
    "a date with parts": ("kinds", DATE, b'{"type":"date","of":[{"type":"int"}]}'),
    "a date with values": ("kinds", DATE, b'{"type":"date","values":[1]}'),
    "a date with a tag": ("kinds", DATE, b'{"type":"date","tag":["type",1]}'),
    "a depth without a recursion": ("flags", b'"type":"any"', b'"type":"any","depth":0'),
    "a tuple without parts": ("kinds", DATE, b'{"type":"tuple"}'),
    "an integer of a kind for text": ("containers", U8, U8.replace(b"u8", b"str")),
    "an integer of a kind for bytes": ("containers", U8, U8.replace(b"u8", b"fixed")),
    "an integer of a kind for times": ("tickets", b'"kind":"nanos"', b'"kind":"datetime"'),
    "a key field of another type": ("notes", U8, U8.replace(b"int", b"float")),
    "a key field of another width": ("notes", U8, U8.replace(b"u8", b"u16")),
    "a record with one field twice": ("columns", b'"name":"note"', b'"name":"Temp (C)"'),
    "a comparison without a value": ("tickets", b',"values":["9"]', b""),
    "a comparison with two values": ("tickets", b'"values":["9"]', b'"values":["9","10"]'),
    "a conjunction with a value": ("tickets", b'"op":"and"', b'"op":"and","values":["9"]'),
    "a negation of two conditions": ("tickets", b'"op":"and"', b'"op":"not"'),
    "an expiry that no timedelta holds": ("tickets", b"86400000000", b"9" * 20),
    # The next job would delete live data if it believed one of these.
    "a field that is being dropped": ("notes", b'"dropping":["draft"]', b'"dropping":["topic"]'),
    "live rows as leftovers": ("tickets", b'"migrations":1', b'"migrations":1,"leftovers":[1]'),
    "live rows as a copy": ("tickets", b'"migrations":1', b'"migrations":1,"migrating":1'),
}


@pytest.mark.parametrize(("name", "sound", "damaged"), CASES.values(), ids=CASES)
def test_it_is_reported_and_changes_nothing_and_can_be_dropped(name, sound, damaged):
    entry = b"\0lexkey\0name\0" + name.encode()
    [rows] = (rows for rows in (format1.stored_rows(), format2.stored_rows()) if entry in rows)
    assert sound in rows[entry]
    rows[entry] = rows[entry].replace(sound, damaged, 1)
    backend = format1.holding(rows)
    with lexkey.Database(backend) as db:
        opened = backend.get_many(list(rows))
        for use in (lambda: db[name], lambda: db.describe(name), lambda: db.purge({"id": 1})):
            with pytest.raises(CorruptionError, match=f"entry for '{name}' is damaged"):
                use()
        [problem] = db.check()
        assert f"entry for '{name}' is damaged" in problem
        assert backend.get_many(list(rows)) == opened
        db.drop(name)
        assert db.check() == []
