"""ArcticDB's side of packed.py, which runs this in an environment that has arcticdb and pyarrow.

It takes an Arrow file of the points and a number of rounds, and prints each job's cost as JSON.
"""

import json
import sys
from datetime import timedelta

import arcticdb
import pyarrow as pa
import timing
from timing import Contender, disk_bytes, race, scratch

BATCHES = 10


def costs(points, path):
    library = arcticdb.Arctic(f"lmdb://{path}").create_library("readings")
    frame, size = points.to_pandas(), len(points) // BATCHES
    for start in range(0, len(frame), size):
        parts = frame[start : start + size].groupby("sensor")
        library.append_batch(
            [arcticdb.WritePayload(name, part.set_index("at")[["value"]]) for name, part in parts],
            prune_previous_versions=True,
        )
    yield "live file", disk_bytes(path) * 100 / len(points)
    sensors = sorted(library.list_symbols())
    for sensor in sensors:  # One segment for each series reads fastest.
        library.write(sensor, library.read(sensor).data, prune_previous_versions=True)
    middle = frame["at"][len(frame) // 2]
    hour = middle, middle + timedelta(minutes=59)
    hourly = arcticdb.QueryBuilder().resample("h").agg({"value": "mean"})
    last = [arcticdb.ReadRequest(sensor, row_range=(-1, None)) for sensor in sensors]
    jobs = {
        "one series to Arrow": (
            len(points),
            lambda _: [library.read(sensor, output_format="PYARROW") for sensor in sensors],
        ),
        "hourly mean of everything": (len(points), lambda _: library.read_batch(sensors, hourly)),
        "one hour of one series": (
            len(sensors),
            lambda _: [library.read(sensor, date_range=hour) for sensor in sensors],
        ),
        "latest of each series": (len(sensors), lambda _: library.read_batch(last)),
    }
    for job, (units, run) in jobs.items():
        contender = Contender(run, answer=lambda _, items: [len(each.data) for each in items])
        yield job, race(job, "", units, {"ArcticDB": contender}).costs["ArcticDB"]


if __name__ == "__main__":
    timing.ROUNDS = int(sys.argv[2])
    with scratch() as path:
        print(json.dumps(dict(costs(pa.ipc.open_file(sys.argv[1]).read_all(), path))))
