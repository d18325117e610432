"""A year of hourly weather at New York's three airports, as a packed time series with a rollup."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
from common import command_line, nycflights
from matplotlib.figure import Figure

import lexkey
from lexkey import col

PLOT = Path("weather.png")
NEW_YORK = ZoneInfo("America/New_York")


class Reading(msgspec.Struct):
    airport: str
    at: datetime
    temp: float | None  # degrees Fahrenheit
    wind_speed: float | None  # miles an hour


def number(text: str) -> float | None:
    return None if text == "NA" else float(text)


def show(reading: Reading) -> None:
    temp = "no reading" if reading.temp is None else f"{reading.temp:.1f} F"
    print(f"  {reading.airport} {reading.at:%Y-%m-%d %H:%M}  {temp}")


def chart(daily: lexkey.Table[dict[str, Any]]) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    axes = figure.subplots()
    axes.set(title="Daily mean temperature", ylabel="°F")
    for airport in daily.partitions():
        days = daily.scan(airport).to_arrow().to_pydict()
        axes.plot(days["at"], days["mean"], label=airport, linewidth=1)
        warmest, at = max(zip(days["mean"], days["at"], strict=True))
        print(f"  {airport} {at.astimezone(NEW_YORK):%Y-%m-%d}  {warmest:.1f} F")
    axes.legend()
    figure.savefig(PLOT)
    print(f"Plotted every day in {PLOT}")


def main(db: lexkey.Database) -> None:
    weather = db.table("weather", Reading, key=("airport", "at"), packed=True)
    daily = weather.rollup("daily", "day", tz=NEW_YORK, mean=col("temp").mean())
    readings = (
        Reading(
            row["origin"],
            datetime.fromisoformat(row["time_hour"]),
            number(row["temp"]),
            number(row["wind_speed"]),
        )
        for row in nycflights("weather.csv")
    )
    weather.put_many(readings, on_conflict="ignore")  # A second run finds the days sealed.
    airports = list(weather.partitions())
    rows, size = db.usage()["weather"]
    print(f"Loaded {rows:,} readings for {', '.join(airports)}")
    print(f"Packed, each takes {size / rows:.1f} bytes")

    print("A window of time:")
    start = datetime(2013, 8, 22, 11, tzinfo=UTC)
    for reading in weather.scan("EWR", start, start + timedelta(hours=4)):
        show(reading)

    print("The last three readings:")
    for reading in weather.scan("JFK", reverse=True, limit=3):
        show(reading)

    print("The latest reading at each airport:")
    for reading in weather.scan().latest(per="airport"):
        show(reading)

    print("July at LGA, a page at a time:")
    july, august = datetime(2013, 7, 1, tzinfo=UTC), datetime(2013, 8, 1, tzinfo=UTC)
    month = weather.scan("LGA", july, august, inclusive="left")
    token = None  # URL-safe text, which a web client can send back for the next page
    while True:
        page = month.page(300, after=token)
        print(f"  {len(page.items)} readings from {page.items[0].at:%Y-%m-%d %H:%M}")
        if (token := page.next) is None:
            break

    weather.set_expiry("at", after=timedelta(days=365))
    swept = db.expire()["weather"]
    print(
        f"Swept {swept:,} readings that are over a year old; {daily.scan().count():,} days remain"
    )

    print("The warmest day on average, from the rollup:")
    chart(daily)


if __name__ == "__main__":
    with command_line(__doc__) as args, lexkey.open(args.path, args.engine) as db:
        main(db)
