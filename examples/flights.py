"""Every flight out of New York in 2013, in a table with two indexes."""

from collections.abc import Iterable
from datetime import UTC, datetime

import msgspec
from common import command_line, nycflights
from rich.console import Console
from rich.progress import track

import lexkey
from lexkey import U16, Index, col

FLIGHTS_IN_2013 = 336_776


class Flight(msgspec.Struct):
    carrier: str
    time_hour: datetime
    flight: U16
    origin: str
    dest: str
    tailnum: str | None
    dep_delay: int | None  # minutes: negative if early, None if it never left


def parse(row: dict[str, str]) -> Flight:
    present = {column: None if text == "NA" else text for column, text in row.items()}
    return msgspec.convert(present, Flight, strict=False)


def show(title: str, flights: Iterable[Flight]) -> None:
    print(f"{title}:")
    for each in flights:
        print(
            f"  {each.time_hour:%Y-%m-%d %H:%M} {each.carrier}{each.flight}"
            f" {each.origin}-{each.dest} {each.tailnum} delay {each.dep_delay}"
        )


def main(db: lexkey.Database) -> None:
    flights = db.table(
        "flights",
        Flight,
        key=("carrier", "time_hour", "flight"),
        indexes={"by_tail": Index("tailnum"), "by_delay": Index("dep_delay")},
    )
    rows = nycflights("flights.csv.zip")
    rows_with_bar = track(rows, "Loading", FLIGHTS_IN_2013, console=Console(stderr=True))
    flights.put_many(map(parse, rows_with_bar), batch_size=10_000)
    by_tail, by_delay = flights.index("by_tail"), flights.index("by_delay")

    print(f"Flights: {flights.scan().count():,}")
    # A condition on an index's field narrows its range. No comparison takes in None by accident.
    print(f"With no tail number: {by_tail.scan().where(tailnum=None).count():,}")
    print(f"Never left: {by_delay.scan().where(dep_delay=None).count():,}")
    print(f"Left early: {by_delay.scan().where(col('dep_delay') < 0).count():,}")

    july_1, july_4 = datetime(2013, 7, 1, tzinfo=UTC), datetime(2013, 7, 4, tzinfo=UTC)
    early_july = (col("time_hour") >= july_1) & (col("time_hour") < july_4)
    show("Hawaiian Airlines, 1 to 3 July", flights.scan("HA").where(early_july))
    show("Three flights of plane N14228", by_tail.scan("N14228", limit=3))
    show("The three longest delays", by_delay.scan(reverse=True, limit=3))


if __name__ == "__main__":
    with command_line(__doc__) as args, lexkey.open(args.path, args.engine) as db:
        main(db)
