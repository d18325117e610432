"""Every release reads the stored example of format 2, and writes it alike."""

import pytest
from support import format1, format2, format3
from support.migrating import every_key
from support.stores import require

import lexkey


@pytest.fixture(autouse=True)
def _extra():
    require("pcodec")


def test_it_reads_on_every_engine(db):
    with lexkey.Database(format1.holding(format2.stored_rows())) as source:
        source.copy_to(db)
    tickets = format2.tickets_in(db)
    assert list(tickets.scan()) == format2.TICKETS
    assert list(tickets.index("tag").scan()) == list(tickets.index("open").scan()) == [tickets[1]]
    assert tickets.index("title").get("STRASSE") == tickets[1]
    assert db["tickets"][1]["place"] == {"city": "Ulm", "zip": "none"}
    assert list(db.keyspace("prices", key=format2.KINDS).scan()) == format2.PRICES
    assert list(db["points"].scan()) == format2.POINTS
    assert (
        list(db["columns"].scan()) == db["columns"].scan().to_arrow().to_pylist() == format2.COLUMNS
    )
    assert db.check() == []
    assert every_key(db) == format2.stored_rows()
    assert db.expire() == {"tickets": 1}
    format3.check_it_takes_a_log_and_a_rollup(db, "points")


def test_it_is_written_alike_but_for_what_the_compressors_choose(memory_db):
    def without_blocks(rows):
        is_block = (b"points\1", b"columns\1")
        return {key: None if key.startswith(is_block) else value for key, value in rows.items()}

    format2.write(memory_db)
    assert without_blocks(every_key(memory_db)) == without_blocks(format2.stored_rows())
    assert list(without_blocks(format2.stored_rows()).values()).count(None) >= 2
