"""Turns the log on and off, deletes what it need not keep, and checks it."""

import time
from collections.abc import Iterator
from datetime import timedelta
from os import urandom
from typing import Any

from msgspec.structs import replace

from lexkey.backends.contract import View
from lexkey.catalog.definitions import FEATURES, StoredLog
from lexkey.catalog.names import MARKER_KEY
from lexkey.catalog.storing import LogSettings, all_layouts, read_marker
from lexkey.errors import DecodeError, SchemaError, StoreError, described
from lexkey.jobs.steps import Step, clear_some, run_steps
from lexkey.jobs.whole_store import is_empty
from lexkey.log import entries
from lexkey.log.reading import Definitions, sections_of
from lexkey.log.writing import discard_steps, save_settings, settings_of, trim
from lexkey.rows.write import save_definition
from lexkey.transactions.router import Router

_LONGEST = timedelta(days=36_500)


def _rule(keep: Any, old_rows: Any) -> StoredLog | None:
    if not isinstance(old_rows, bool):
        raise SchemaError(f"old_rows is True or False, got {described(old_rows)}")
    if keep is None:
        return None
    if not isinstance(keep, timedelta) or keep <= timedelta():
        raise SchemaError(
            f"keep is a timedelta above zero, or None to turn the log off, got {described(keep)}"
        )
    return StoredLog(min(keep, _LONGEST) // timedelta(microseconds=1), old_rows)


def clear_some_if_off(step: Step) -> bytes | None:
    """A task that deletes the keys of a log that has been turned off."""
    marker = read_marker(step.transaction.get(MARKER_KEY))
    is_off = marker.format >= FEATURES["log"] and marker.log is None
    return clear_some(step, [entries.WHOLE_LOG]) if is_off else None


def set_log(router: Router, keep: Any, old_rows: Any) -> None:
    """If it is set so already, this only reads."""
    rule = _rule(keep, old_rows)

    def is_set(view: View) -> bool:
        if settings := settings_of(view):
            return settings.rule == rule
        return rule is None and is_empty(view, entries.WHOLE_LOG)

    def save(step: Step) -> bytes | None:
        transaction = step.transaction
        if (resume := clear_some_if_off(step)) is not None or is_set(transaction):
            return resume
        if rule is None:
            save_settings(transaction, None)
            discard_steps(transaction)
        else:
            settings = settings_of(transaction) or LogSettings(urandom(8), rule)
            save_settings(transaction, replace(settings, rule=rule))
        for name, layout in all_layouts(transaction).items():
            save_definition(transaction, name, layout.definition)
        return None

    if not router.read(is_set):
        run_steps(router, save, clear_some_if_off)


def trim_some(step: Step, before: int = 0) -> bytes | None:
    """A task that does the trimming which an idle store has had no writer to do.

    It deletes the commits before a time, which by default is the oldest that the log keeps.
    """
    if (settings := settings_of(step.transaction)) is None:
        return clear_some_if_off(step)
    before = before or time.time_ns() - settings.rule.keep * 1000
    for track, head in entries.read_heads(step.transaction).items():
        if (trim(step.transaction, track, head, before) or before) < before:
            return b""
    return None


def _check_track(view: View, definitions: Definitions, track: int, head: entries.Head) -> None:
    last = None
    for place, entry in entries.read_entries(view, track, 0):
        if last not in (None, (place.number - 1, entry.previous)):
            raise entries.damaged(f"the commit before {place.number} of track {track} is missing")
        last = place.number, entry.stamp
        for section in sections_of(entry.steps, definitions):
            rows, layout = section.rows(), section.layout
            layout.keys.unpacker.unpack_many([key for key, _, _ in rows])
            layout.flat.values.decode_many([v for row in rows for v in row[1:] if v is not None])
    if last not in (None, (head.number, head.stamp)):
        raise entries.damaged(f"track {track} does not end with the commit that its head names")


def log_problems(view: View) -> Iterator[str]:
    """The log's first problem only, since a reader cannot get past a damaged entry."""
    try:
        if settings_of(view):
            definitions = Definitions(view)
            for track, head in entries.read_heads(view).items():
                _check_track(view, definitions, track, head)
    except StoreError as error:  # Damage, or a definition that needs a newer release.
        yield str(error)
    except DecodeError as error:
        yield str(entries.damaged(error))
