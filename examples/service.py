"""A helpdesk for many tenants, on FastAPI. Any number of workers share its store.

    HELPDESK_STORE=helpdesk uvicorn --app-dir examples service:app --workers 3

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
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, FastAPI, HTTPException, Query
from fastapi.responses import JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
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
    for error in errors:
        app.add_exception_handler(error, lambda _, e: JSONResponse({"detail": str(e)}, status))


refuse_with(409, lexkey.ConflictError, lexkey.UniqueViolationError)
refuse_with(422, lexkey.EncodeError)
refuse_with(503, lexkey.LockedError)


def hashed(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def signed_in(
    tenant: str, bearer: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]
) -> Session:
    if (session := sessions.get((tenant, hashed(bearer.credentials)))) is None:
        raise HTTPException(401, "sign in first")
    return session


async def transaction() -> AsyncIterator[lexkey.Transaction]:
    with db.begin() as tx:
        yield tx
        await asyncio.to_thread(tx.commit)  # It waits for the writer's lock, and for the disk.


SignedIn = Annotated[Session, Depends(signed_in)]
# This scope commits before the response is sent. The default would answer first.
InTransaction = Annotated[lexkey.Transaction, Depends(transaction, scope="function")]


@routes.post("/users", status_code=201)
def sign_up(tenant: str, email: Annotated[EmailStr, Body(embed=True)]) -> User:
    users.insert(user := User(tenant=tenant, id=secrets.token_hex(8), email=email))
    return user


@routes.post("/sessions", status_code=201)
def sign_in(tenant: str, email: Annotated[EmailStr, Body(embed=True)], tx: InTransaction) -> str:
    if (user := tx[users].index("by_email").get((tenant, email))) is None:
        raise HTTPException(401, "nobody here has that email")
    token, now = secrets.token_urlsafe(), datetime.now(UTC)
    tx[sessions].put(Session(tenant=tenant, token_hash=hashed(token), user=user.id, opened=now))
    return token


def file_ticket(session: Session, draft: Draft, tx: lexkey.Transaction | None = None) -> Ticket:
    """Runs in `tx`, or else in the caller's block. If it raises, the number is not used up."""
    tenant, people = session.tenant, tx[users] if tx else users
    numbers = tx[last_numbers] if tx else last_numbers
    numbers[tenant] = number = numbers.get(tenant, 0) + 1
    if (tenant, session.user) not in people:
        raise HTTPException(401, "the tenant has been erased")
    if draft.assignee and people.index("by_email").get((tenant, draft.assignee)) is None:
        raise HTTPException(422, "nobody here has the assignee's email")
    ticket = Ticket(**draft.model_dump(), tenant=tenant, number=number, reporter=session.user)
    (tx[tickets] if tx else tickets).insert(ticket)
    return ticket


@routes.post("/tickets", status_code=201)
def open_ticket(session: SignedIn, draft: Draft) -> Ticket:
    """Everyone wants the next number, so this takes its turn and never conflicts."""
    return db.transact(lambda: file_ticket(session, draft))


@routes.post("/tickets/{number}/successor", status_code=201)
async def supersede(session: SignedIn, number: int, draft: Draft, tx: InTransaction) -> Ticket:
    """Close a ticket and open another in its place. A 409 means that it can be sent again."""
    old = tx[tickets].scan((session.tenant, number)).where(col("status") != Status.CLOSED)
    if (ticket := old.first()) is None:
        raise HTTPException(404, "there is no such ticket, or it is closed")
    old.update(status=Status.CLOSED, version=ticket.version + 1)
    return file_ticket(session, draft, tx)


@routes.put("/tickets/{number}")
def edit_ticket(session: SignedIn, number: int, edit: Edit) -> int:
    """Gives the new version, unless someone has edited the one that the client read."""
    unchanged = tickets.scan((session.tenant, number)).where(version=edit.version)
    if not unchanged.update(title=edit.title, status=edit.status, version=edit.version + 1):
        raise HTTPException(409, "there is no such version of the ticket; read it again")
    return edit.version + 1


class Listing(BaseModel):
    tickets: list[Ticket]
    next: str | None


@routes.get("/tickets")
def list_tickets(
    session: SignedIn,
    tag: str | None = None,
    status: Status | None = None,
    size: Annotated[int, Query(ge=1, le=100)] = 20,
    after: str | None = None,
) -> Listing:
    """Newest first."""
    if tag is None:
        scan = tickets.scan(session.tenant, reverse=True)
    else:
        scan = tickets.index("by_tag").scan((session.tenant, tag))
    try:
        page = (scan if status is None else scan.where(status=status)).page(size, after)
    except lexkey.DecodeError as error:
        raise HTTPException(400, str(error)) from error
    return Listing(tickets=page.items, next=page.next)


@routes.get("")
def export(session: SignedIn) -> dict[str, list[Any]]:
    """Everything that erasing would delete, at one moment, whatever tables are added later."""
    with lexkey.open(":memory:") as copy:
        db.copy_to(copy, matching={"tenant": session.tenant})
        return {name: list(copy[name].scan()) for name in copy.names()}


@routes.delete("", status_code=204)
def erase(session: SignedIn) -> None:
    db.purge({"tenant": session.tenant})


app.include_router(routes)
