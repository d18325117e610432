"""A helpdesk for many tenants, on FastAPI. Any number of workers share its store.

    HELPDESK_STORE=helpdesk uvicorn --app-dir examples service:app --workers 3 \\
        --timeout-graceful-shutdown 5

The timeout is for streams of changes, which would keep a worker from stopping. Gets and pages are
plain calls, since on a store that fits in memory they are quicker than a change of thread.

It lets anyone sign up, and sign in by email alone: a real one would ask for proof.
"""

import asyncio
import hashlib
import os
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from itertools import groupby
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, FastAPI, Header, HTTPException, Query, Request
from fastapi.responses import JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import AwareDatetime, BaseModel, EmailStr

import lexkey
from lexkey import Index, casefold, col, desc, each

SESSION_LIFETIME = timedelta(hours=8)


class Status(StrEnum):
    OPEN = "open"
    WAITING = "waiting"
    CLOSED = "closed"


class User(BaseModel):
    tenant: str
    id: str
    email: EmailStr


class Session(BaseModel):
    tenant: str
    token_hash: str
    user: str
    opened: AwareDatetime


class Draft(BaseModel):
    title: str
    tags: list[str] = []
    assignee: EmailStr | None = None


class Ticket(Draft):
    tenant: str
    number: int
    reporter: str
    status: Status = Status.OPEN
    version: int = 1


class Edit(BaseModel):
    version: int
    title: str
    status: Status


db = lexkey.open(os.environ.get("HELPDESK_STORE", "helpdesk"))
users = db.table(
    "users",
    User,
    key=("tenant", "id"),
    indexes={"by_email": Index("tenant", casefold("email"), unique=True)},
)
sessions = db.table("sessions", Session, key=("tenant", "token_hash"))
sessions.set_expiry("opened", after=SESSION_LIFETIME)
tickets = db.table(
    "tickets",
    Ticket,
    key=("tenant", "number"),
    indexes={"by_tag": Index("tenant", each("tags"), desc("number"))},
)
last_numbers = db.keyspace("last_numbers", key={"tenant": str}, value=int)
db.set_log(keep=timedelta(days=1))


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async def sweep() -> None:
        while True:  # No read shows an expired session. This only frees its space.
            with suppress(lexkey.LockedError):
                await asyncio.to_thread(db.expire)
            await asyncio.sleep(3600)

    sweeping = asyncio.create_task(sweep())
    yield
    sweeping.cancel()
    with suppress(asyncio.CancelledError):
        await sweeping
    db.close()


app = FastAPI(title="Helpdesk", lifespan=lifespan)
routes = APIRouter(prefix="/tenants/{tenant}")


def refuse_with(status: int, *errors: type[Exception]) -> None:
    async def refuse(_: Request, error: Exception) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, status)

    for error in errors:
        app.add_exception_handler(error, refuse)


refuse_with(409, lexkey.ConflictError, lexkey.UniqueViolationError)
refuse_with(410, lexkey.ChangesLostError)
refuse_with(422, lexkey.EncodeError)
refuse_with(503, lexkey.LockedError)


def hashed(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


async def signed_in(
    tenant: str, bearer: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]
) -> Session:
    if (session := sessions.get((tenant, hashed(bearer.credentials)))) is None:
        raise HTTPException(401, "sign in first")
    return session


async def transaction() -> AsyncIterator[lexkey.Transaction]:
    async with db.begin() as tx:
        yield tx


SignedIn = Annotated[Session, Depends(signed_in)]
# This scope commits before the response is sent. The default would answer first.
InTransaction = Annotated[lexkey.Transaction, Depends(transaction, scope="function")]


@routes.post("/users", status_code=201)
async def sign_up(tenant: str, email: Annotated[EmailStr, Body(embed=True)]) -> User:
    user = User(tenant=tenant, id=secrets.token_hex(8), email=email)
    await db.transact_async(lambda: users.insert(user))
    return user


@routes.post("/sessions", status_code=201)
async def sign_in(
    tenant: str, email: Annotated[EmailStr, Body(embed=True)], tx: InTransaction
) -> str:
    if (user := tx[users].index("by_email").get((tenant, email))) is None:
        raise HTTPException(401, "nobody here has that email")
    token, now = secrets.token_urlsafe(), datetime.now(UTC)
    tx[sessions].put(Session(tenant=tenant, token_hash=hashed(token), user=user.id, opened=now))
    return token


def file_ticket(session: Session, draft: Draft, tx: lexkey.Transaction | None = None) -> Ticket:
    """Runs in `tx`, or else in the caller's block. If it raises, the number is not used up."""
    tenant, people = session.tenant, tx[users] if tx else users
    number = (tx[last_numbers] if tx else last_numbers).add(tenant)
    if (tenant, session.user) not in people:
        raise HTTPException(401, "the tenant has been erased")
    if draft.assignee and people.index("by_email").get((tenant, draft.assignee)) is None:
        raise HTTPException(422, "nobody here has the assignee's email")
    ticket = Ticket(**draft.model_dump(), tenant=tenant, number=number, reporter=session.user)
    (tx[tickets] if tx else tickets).insert(ticket)
    return ticket


@routes.post("/tickets", status_code=201)
async def open_ticket(session: SignedIn, draft: Draft) -> Ticket:
    """Everyone wants the next number, so this takes its turn and never conflicts."""
    return await db.transact_async(lambda: file_ticket(session, draft))


@routes.post("/tickets/{number}/successor", status_code=201)
async def supersede(session: SignedIn, number: int, draft: Draft, tx: InTransaction) -> Ticket:
    """Close a ticket and open another in its place. A 409 means that it can be sent again."""
    old = tx[tickets].scan((session.tenant, number)).where(col("status") != Status.CLOSED)
    if (ticket := old.first()) is None:
        raise HTTPException(404, "there is no such ticket, or it is closed")
    old.update(status=Status.CLOSED, version=ticket.version + 1)
    return file_ticket(session, draft, tx)


@routes.put("/tickets/{number}")
async def edit_ticket(session: SignedIn, number: int, edit: Edit) -> int:
    """Gives the new version, unless someone has edited the one that the client read."""
    unchanged = tickets.scan((session.tenant, number)).where(version=edit.version)
    values = {"title": edit.title, "status": edit.status, "version": edit.version + 1}
    if not await db.transact_async(lambda: unchanged.update(**values)):
        raise HTTPException(409, "there is no such version of the ticket; read it again")
    return edit.version + 1


class Listing(BaseModel):
    tickets: list[Ticket]
    next: str | None
    prev: str | None


@routes.get("/tickets")
async def list_tickets(
    session: SignedIn,
    tag: str | None = None,
    status: Status | None = None,
    size: Annotated[int, Query(ge=1, le=100)] = 20,
    after: str | None = None,
    before: str | None = None,
) -> Listing:
    """Newest first. Send a page's `next` as `after`, or its `prev` as `before`."""
    if tag is None:
        scan = tickets.scan(session.tenant, reverse=True)
    else:
        scan = tickets.index("by_tag").scan((session.tenant, tag))
    if status is not None:
        scan = scan.where(status=status)
    try:
        page = scan.page(size, after, before=before)
    except lexkey.DecodeError as error:
        raise HTTPException(400, str(error)) from error
    return Listing(tickets=page.items, next=page.next, prev=page.prev)


async def changes_of(tenant: str, after: str, wait: float = 0) -> lexkey.Page[lexkey.Change]:
    """Sessions are left out, since they are secret."""
    names = ["users", "tickets"]
    return await db.changes_async(after, names=names, matching={"tenant": tenant}, wait=wait)


async def first_changes(
    session: SignedIn, last_event_id: Annotated[str | None, Header()] = None
) -> lexkey.Page[lexkey.Change]:
    """A dependency runs before the stream begins, so a bad or lost token still gets a status."""
    try:
        return await changes_of(session.tenant, last_event_id or db.log_position())
    except lexkey.DecodeError as error:
        raise HTTPException(400, str(error)) from error


@routes.get("/changes", response_class=EventSourceResponse)
async def stream_changes(
    session: SignedIn, page: Annotated[Any, Depends(first_changes)]
) -> AsyncIterator[ServerSentEvent]:
    """The tenant's changes from now, or after `Last-Event-ID`, for as long as the session lasts.

    An event is a whole commit, so a client never resumes from the middle of one. After a 410, it
    opens a new stream and reads the tickets again.
    """
    with suppress(lexkey.ChangesLostError):  # The client gets its 410 when it reconnects.
        while (session.tenant, session.token_hash) in sessions:
            for commit, changes in groupby(page.items, lambda change: change.commit):
                data = [
                    {"name": c.name, "kind": c.kind, "key": c.key, "row": c.row} for c in changes
                ]
                yield ServerSentEvent(data=data, id=commit)
            if not page.items:  # A quiet tenant's token must move on too, or it would grow too old.
                yield ServerSentEvent(data=[], id=page.next)
            page = await changes_of(session.tenant, page.next, wait=30)


@routes.get("")
async def export(session: SignedIn) -> dict[str, list[Any]]:
    """Everything that erasing would delete, at one moment, whatever tables are added later."""
    with lexkey.open(":memory:") as copy:
        await asyncio.to_thread(db.copy_to, copy, matching={"tenant": session.tenant})
        return {name: [row async for row in copy[name].scan()] for name in copy.names()}


@routes.delete("", status_code=204)
async def erase(session: SignedIn) -> None:
    await asyncio.to_thread(db.purge, {"tenant": session.tenant})


app.include_router(routes)
