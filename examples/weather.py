"""A year of hourly weather at New York's three airports, as a time series."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
from common import command_line, nycflights
from matplotlib.figure import Figure

import lexkey

PLOT = Path("weather.png")


class Reading(msgspec.Struct):
    temp: float | None  # degrees Fahrenheit
    wind_speed: float | None  # miles an hour


def number(text: str) -> float | None:
    return None if text == "NA" else float(text)


def show(key: tuple[str, datetime], reading: Reading) -> None:
    airport, at = key
    temp = "no reading" if reading.temp is None else f"{reading.temp:.1f} F"
    print(f"  {airport} {at:%Y-%m-%d %H:%M}  {temp}")


def chart(weather: lexkey.Keyspace[Reading]) -> None:
    frame = weather.scan().to_arrow().flatten().to_pandas()  # `flatten` splits up the Reading
    temps = frame.pivot(index="at", columns="airport", values="value.temp")
    days = temps.tz_convert("America/New_York").resample("D").mean()
    for airport, means in days.items():
        print(f"  {airport} {means.idxmax():%Y-%m-%d}  {means.max():.1f} F")

    figure = Figure(figsize=(10, 4), layout="constrained")
    axes = figure.subplots()
    days.plot(ax=axes, title="Daily mean temperature", xlabel="", ylabel="°F", linewidth=1)
    figure.savefig(PLOT)
    print(f"Plotted every day in {PLOT}")


def main(db: lexkey.Database) -> None:
    weather = db.keyspace("weather", key={"airport": str, "at": datetime}, value=Reading)
    weather.put_many(
        (
            (row["origin"], datetime.fromisoformat(row["time_hour"])),
            Reading(number(row["temp"]), number(row["wind_speed"])),
        )
        for row in nycflights("weather.csv")
    )
    airports = list(weather.partitions())
    print(f"Loaded {weather.scan().count():,} readings for {', '.join(airports)}")

    print("A window of time:")
    start = datetime(2013, 8, 22, 11, tzinfo=UTC)
    for key, reading in weather.scan("EWR", start, start + timedelta(hours=4)):
        show(key, reading)

    print("The last three readings:")
    for key, reading in weather.scan("JFK", reverse=True, limit=3):
        show(key, reading)

    print("July at LGA, a page at a time:")
    july, august = datetime(2013, 7, 1, tzinfo=UTC), datetime(2013, 8, 1, tzinfo=UTC)
    month = weather.scan("LGA", july, august, inclusive="left")
    token = None  # URL-safe text, which a web client can send back for the next page
    while True:
        page = month.page(300, after=token)
        (_, at), _ = page.items[0]
        print(f"  {len(page.items)} readings from {at:%Y-%m-%d %H:%M}")
        if (token := page.next) is None:
            break

    print("The warmest day on average, through a dataframe:")
    chart(weather)

    with db.transaction():
        for airport in airports:
            weather.delete_range(airport, upper=july, inclusive="neither")
    print(f"Deleted everything before July: {weather.scan().count():,} readings remain")


if __name__ == "__main__":
    with command_line(__doc__) as args, lexkey.open(args.path, args.engine) as db:
        main(db)
