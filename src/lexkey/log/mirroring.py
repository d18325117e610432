"""Repeats a store's commits in the log of its copy, so that the two are one history."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from lexkey.catalog.names import definition_key
from lexkey.log import entries
from lexkey.log.entries import OWNER, Head
from lexkey.log.reading import Commit, Definitions
from lexkey.log.writing import forget_definitions, retire, save_settings, settings_of, trim
from lexkey.transactions.transaction import Transaction


def mirror(transaction: Transaction, commits: Sequence[Commit], definitions: Definitions) -> None:
    """Call it once the commits have been applied. `definitions` are those of their own store."""
    settings, heads = settings_of(transaction), entries.read_heads(transaction)
    assert settings is not None
    before, has_trimmed = time.time_ns() - settings.rule.keep * 1000, False
    for track, head in heads.items():
        trimmed = head.trimmed
        trim(transaction, track, head, before, len(commits))
        has_trimmed |= head.trimmed > trimmed
    if has_trimmed:
        forget_definitions(transaction)
    pairs, epoch = {}, settings.epoch
    named: set[tuple[str, bytes]] = set()
    for commit in commits:
        (track, number, when), entry = commit.place, commit.entry
        pairs.update(entries.pieces_of(track, number, when, entry))
        heads[track] = Head(number, entry.stamp, when, trimmed=heads.get(track, Head()).trimmed)
        # The copy's own commits, if it is ever written, must sort after these.
        epoch = max(epoch, entry.order[0] + bool(track))
        for step in entry.steps:
            digests = [step.digest, *step.keys] if step.kind == "define" else [step.digest]
            named.update((step.name, digest) for digest in digests)
    pairs.update((entries.head_key(track), entries.encode(head)) for track, head in heads.items())
    transaction.put_many(pairs, OWNER)
    if epoch != settings.epoch:
        save_settings(transaction, replace(settings, epoch=epoch))
    for name, digest in named:
        stored = definitions.layout(name, digest).stored
        if stored and stored != transaction.get(definition_key(name)):
            retire(transaction, name, stored)
