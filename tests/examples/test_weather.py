"""examples/weather.py prints, on every engine, what a plain reading of the CSV file gives."""

from collections import defaultdict
from datetime import datetime
from statistics import mean
from zoneinfo import ZoneInfo

from matplotlib.image import imread
from support.examples import run_example
from support.nycflights import records


def local_day(at):
    return datetime.fromisoformat(at).astimezone(ZoneInfo("America/New_York")).date()


def warmest_days(rows):
    days = defaultdict(lambda: defaultdict(list))
    for airport, at, temp in rows:
        if temp != "NA":
            days[airport][local_day(at)].append(float(temp))
    for airport, temps in days.items():
        warmest, day = max((mean(values), day) for day, values in temps.items())
        yield f"  {airport} {day}  {warmest:.1f} F"


def expected_lines():
    rows = sorted((r["origin"], r["time_hour"], r["temp"]) for r in records("weather.csv"))

    def minute(at):
        return at[:16].replace("T", " ")

    def shown(selected):
        for airport, at, temp in selected:
            reading = "no reading" if temp == "NA" else f"{float(temp):.1f} F"
            yield f"  {airport} {minute(at)}  {reading}"

    july = [at for airport, at, _ in rows if airport == "LGA" and at.startswith("2013-07")]
    days = {(airport, local_day(at)) for airport, at, _ in rows}
    return [
        "Loaded 26,115 readings for EWR, JFK, LGA",
        "A window of time:",
        *shown(r for r in rows if r[0] == "EWR" and "2013-08-22T11" <= r[1] < "2013-08-22T16"),
        "The last three readings:",
        *shown([r for r in rows if r[0] == "JFK"][:-4:-1]),
        "The latest reading at each airport:",
        *shown({r[0]: r for r in rows}.values()),
        "July at LGA, a page at a time:",
        *(f"  {len(july[n:][:300])} readings from {minute(july[n])}" for n in (0, 300, 600)),
        f"Swept 26,115 readings that are over a year old; {len(days):,} days remain",
        "The warmest day on average, from the rollup:",
        *warmest_days(rows),
        "Plotted every day in weather.png",
    ]


def test_answers(disk_engine, tmp_path):
    printed = run_example("weather", "--engine", disk_engine, cwd=tmp_path).stdout.splitlines()
    assert float(printed.pop(1).removeprefix("Packed, each takes ").removesuffix(" bytes")) < 3
    assert printed == expected_lines()
    pixels = imread(tmp_path / "weather.png")[..., :3]
    assert (pixels.std(axis=-1) > 0.1).sum() > 1000  # Only the airports' lines have colour.
