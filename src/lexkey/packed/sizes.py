"""How large writers make blocks, and how often. Readers rely on none of it."""

BLOCK_ROWS = 4096
BLOCK_BYTES = 1 << 20
"""The most that a block's rows may take as ordinary keys and values."""

FEWEST_ROWS = 8
"""Fewer rows stay loose, since a block of them would be larger and slower. It is at least 2."""

LARGEST_VALUE = 64 << 10
"""A row with a larger value stays loose. The engine's cost for each row is nothing beside it."""

FOLD_ROWS = 1024
"""Writers fold this many loose rows, so folding costs a row at most five times its own encoding."""

LOOK_EVERY = 256
"""Writers count the loose rows around about one in this many of the rows that they put."""


def short_run() -> int:
    """The fewest rows that are given a block of their own, where there is a choice."""
    return max(FOLD_ROWS // 4, FEWEST_ROWS)
