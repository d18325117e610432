"""Opens the view for one use of a query, and resolves the definition in it."""

from typing import Self

from lexkey.backends.contract import View
from lexkey.query.query import Query
from lexkey.rows.access import rows_of
from lexkey.transactions.router import Router
from lexkey.transactions.scopes import Scope


class Moment:
    """Raises `SchemaError` if the query's keys mean something else at this moment.

    Without a `moment` it opens one, which the caller must close. `view` shows the moment's packed
    rows too. `is_whole_range` says whether each selected key stands for one row of the result, and
    `repeats_rows` whether a row can have several of those keys.
    """

    def __init__(
        self, router: Router, scope: Scope | None, query: Query, moment: View | None = None
    ) -> None:
        source, stop = query.source, None
        resolver = source.resolver
        if moment is None:
            # Index entries sort above their rows, and rows above their definition; but packed
            # blocks sort above the rows that they hold.
            guess = resolver.latest.layout
            if guess.name and not guess.has_blocks:
                stop = query.selected[1]
            view = router.engine.snapshot(stop) if scope is None else router.open_view(scope, stop)
        else:
            view = moment
        try:
            resolved = resolver.resolve_stored(view.get(resolver.definition_key))
            if stop is not None and resolved.layout.has_blocks:
                view.close()
                view = router.open_view(scope)
                resolved = resolver.resolve(view)
            layout = resolved.layout
            index = None if source.index is None else source.index_in(resolved)
            self.view = rows_of(view, layout) if layout.has_blocks else view
            self.now = 0 if layout.expiry is None else router.now(scope)
        except BaseException:
            if moment is None:
                view.close()
            raise
        self.moment, self.query, self.backend = view, query, router.backend
        self.resolved, self.layout, self.index = resolved, layout, index
        each = None if index is None else index.each
        self.repeats_rows = each is not None and each >= len(query.partition)
        self.is_whole_range = not (
            query.conditions or query.steps or layout.expiry is not None or self.repeats_rows
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.moment.close()
