"""A client for the database that a URL names, and how long its requests may take."""

import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar
from urllib.parse import unquote

import pymongo
from bson.codec_options import DEFAULT_CODEC_OPTIONS
from pymongo.client_session import ClientSession
from pymongo.errors import ConfigurationError, PyMongoError
from pymongo.read_concern import ReadConcern

from lexkey.backends.mongodb.failures import is_undecided, may_commit_again, may_pass, reason
from lexkey.backends.settings import Settings
from lexkey.errors import StoreError

_T = TypeVar("_T")

Document: TypeAlias = dict[str, Any]

POLL_SECONDS = 0.02

_FIXED_OPTIONS = {
    "w": "majority",
    "readPreference": "primary",
    # This form also overrides a URL's tags and maxStalenessSeconds, which "primary" would refuse.
    "read_preference": pymongo.ReadPreference.PRIMARY,
}


def _client(url: str, settings: Settings, patience: float) -> "pymongo.MongoClient[Document]":
    rest = url.partition("://")[2]
    # The driver would take part of the password for a host name, and quote it in its errors.
    if re.search("[/?].*@", rest, re.DOTALL):
        raise StoreError(
            "the URL has an '@' after a '/' or '?'; percent-encode these characters in a "
            "password or an option, as urllib.parse.quote_plus does"
        )
    # The driver would drop what follows a dot, so that app.live and app.test were one store.
    if "." in unquote(rest.partition("?")[0].partition("/")[2]):
        raise StoreError("the name of a MongoDB database cannot contain '.'")
    # The driver ignores the case of an option's name.
    spellings = {name.lower(): name for name in _FIXED_OPTIONS}
    given = {spellings.get(k.lower(), k): v for k, v in (settings.options or {}).items()}
    options = replace(settings, options=given).binding_options(
        {"serverSelectionTimeoutMS": patience * 1000}, _FIXED_OPTIONS
    )
    try:
        return pymongo.MongoClient(url, **options)
    except (PyMongoError, ValueError, TypeError, OSError) as error:
        raise StoreError(f"the MongoDB URL or options are invalid: {reason(error)}") from None


class Connection:
    def __init__(self, url: str, settings: Settings) -> None:
        # The driver looks at its deadline twice a second, and a healthy server needs a moment too.
        self._patience = min(max(settings.timeout, 2.0), 86_400.0) - 0.5
        self.unconfirmed: list[ClientSession] = []
        """The sessions whose commit the server may have applied, or may yet."""
        self._settling = threading.RLock()
        self.client = _client(url, settings, self._patience)
        try:
            self.database = self.client.get_default_database(
                codec_options=DEFAULT_CODEC_OPTIONS,
                read_concern=ReadConcern(),
                # With less than a majority, a snapshot could miss its own client's last commit.
                write_concern=pymongo.WriteConcern(
                    "majority", int(max(self._patience, 10) * 1000), j=settings.sync or None
                ),
            )
        except ConfigurationError:
            self.close()
            raise StoreError("the URL names no database: write mongodb://host/database") from None

    def in_time(self, request: Callable[[], _T]) -> _T:
        """Make a short request, which must be answered within the timeout."""
        with pymongo.timeout(self._patience):
            return request()

    def ask(self, request: Callable[[], _T]) -> _T:
        """`in_time`, and again through an election or a broken connection."""
        deadline = time.monotonic() + self._patience
        return self.in_time(lambda: self.insist(request, deadline=deadline))

    def insist(
        self,
        request: Callable[[], _T],
        *,
        deadline: float | None = None,
        while_it: Callable[[PyMongoError], bool] = may_pass,
    ) -> _T:
        """Make a request of any length, and repeat it for up to the timeout once it has failed."""
        while True:
            try:
                return request()
            except PyMongoError as error:
                deadline = deadline or time.monotonic() + self._patience
                if not while_it(error) or time.monotonic() + 2 * POLL_SECONDS >= deadline:
                    raise
            time.sleep(POLL_SECONDS)

    def commit(self, session: ClientSession, deadline: float | None = None) -> None:
        """Repeating the request only asks for its outcome: the server applies it at most once."""
        self.insist(session.commit_transaction, deadline=deadline, while_it=may_commit_again)

    def settle_commits(self) -> None:
        """Learn the outcome of each unconfirmed commit, so that no read wrongly misses one."""
        if not self.unconfirmed:
            return
        deadline = time.monotonic() + self._patience
        with pymongo.timeout(self._patience), self._settling:
            for session in self.unconfirmed.copy():
                try:
                    self.commit(session, deadline)
                except PyMongoError as error:
                    if is_undecided(error):
                        raise StoreError(
                            "an earlier commit is still not confirmed, so no call can tell "
                            f"whether it was applied; try again later ({reason(error)})"
                        ) from error
                self.unconfirmed.remove(session)
                session.end_session()

    def let_go(self, release: Callable[[], object], wait: float | None) -> None:
        """Free something on the server, if that takes no more than `wait`, or else the timeout."""

        def release_in_time() -> None:
            with suppress(PyMongoError), pymongo.timeout(wait or self._patience):
                release()

        # The collector may call this, and the driver keeps its deadline in a context variable.
        # CPython 3.11 crashes if one is set while the same context is setting another.
        Context().run(release_in_time)

    def close(self) -> None:
        for session in self.unconfirmed:
            self.let_go(session.end_session, 0.1)
        # It tells the server to forget its sessions, which is not worth waiting for.
        self.let_go(self.client.close, 0.1)
