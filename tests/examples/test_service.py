"""The helpdesk, on three real workers that listen on loopback."""

import http.client
import json
import os
import random
import re
import signal
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from operator import itemgetter

import pytest
from support.concurrency import race
from support.examples import EXAMPLES
from support.stores import require
from support.waiting import wait_for

import lexkey

pytestmark = pytest.mark.xdist_group("service")

LOGGING = {
    "version": 1,
    "formatters": {"plain": {"format": "%(process)d %(message)s"}},
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "loggers": {"uvicorn": {"handlers": ["console"], "level": "INFO"}},
}


class Server:
    def __init__(self, directory):
        self.store, self.log = directory / "store", directory / "log"

    def said(self, pattern):
        return re.findall(pattern, self.log.read_text(), re.MULTILINE)

    @contextmanager
    def running(self):
        (logging := self.log.with_suffix(".json")).write_text(json.dumps(LOGGING))
        command = [sys.executable, "-m", "uvicorn", "--app-dir", EXAMPLES, "service:app"]
        command += ["--workers", "3", "--host", "127.0.0.1", "--port", "0", "--log-config", logging]
        # Long enough for a slow start. But a worker that is killed as it is checked is replaced
        # only after this time, so it must stay well below the limit of `wait_for`.
        command += ["--timeout-worker-healthcheck", "40"]
        environment = os.environ | {"HELPDESK_STORE": str(self.store)}
        with (
            self.log.open("w") as log,
            subprocess.Popen(command, stderr=log, env=environment) as process,
        ):
            try:
                wait_for(lambda: len(self.said("startup complete|Traceback")) >= 3, "the workers")
                self.port = int(self.said(r"running on http://127\.0\.0\.1:(\d+)")[0])
                yield self
            finally:
                process.terminate()
        assert not self.said("Traceback|Warning"), self.log.read_text()


class Client:
    """Each request has its own connection, so that any worker may take it."""

    def __init__(self, server, tenant, email="Ada@Example.com"):
        self.port, self.tenant, self.token = server.port, tenant, "none"
        assert self("POST", "/users", email=email)[0] == 201
        status, self.token = self("POST", "/sessions", email=email.upper())
        assert status == 201

    def __call__(self, method, path, **body):
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            sent = json.dumps(body) if body else None
            connection.request(method, f"/tenants/{self.tenant}{path}", sent, headers)
            response = connection.getresponse()
            return response.status, json.loads(response.read() or "null")

    @contextmanager
    def stream(self, last_id=None, mark=""):
        """The status, and the id and data of each event. The server logs `mark`."""
        headers = {"Authorization": f"Bearer {self.token}"}
        headers |= {"Last-Event-ID": last_id} if last_id else {}

        def events(response):
            fields = {}
            for line in response:
                if line != b"\n":
                    name, _, fields[name] = line.decode().rstrip("\n").partition(": ")
                elif "id" in fields:
                    yield fields.pop("id"), json.loads(fields["data"])

        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request("GET", f"/tenants/{self.tenant}/changes?{mark}", None, headers)
            with connection.getresponse() as response:
                yield response.status, events(response)

    def tickets(self, query=""):
        found, after = [], ""
        while True:
            status, page = self("GET", f"/tickets?size=7&{query}{after}")
            assert status == 200
            found += page["tickets"]
            if page["next"] is None:
                return found
            after = f"&after={page['next']}"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    for module in ("fastapi", "uvicorn", "email_validator"):
        require(module)
    with Server(tmp_path_factory.mktemp("helpdesk")).running() as server:
        yield server
    with lexkey.open(server.store) as db:
        assert db.check() == []


def test_concurrent_clients_find_what_was_acknowledged_and_nothing_else(server):
    clients = [Client(server, name) for name in ("busy", "busy2")]
    for client in clients:
        assert client("POST", "/tickets", title="first")[0] == 201
    # The title that was acknowledged for each tenant, number and version.
    titles = {(client.tenant, 1, 1): "first" for client in clients}
    superseded, statuses = [], Counter()

    def act(name):
        chance = random.Random(name)
        client = chance.choice(clients)
        kind = chance.choice(["open", "open", "supersede", "supersede", "edit"])
        assignee = chance.choice([None, "ADA@example.com", "nobody@example.com"])
        target = chance.choice(client("GET", "/tickets?size=3")[1]["tickets"])
        path, version = f"/tickets/{target['number']}", target["version"]
        if kind == "edit":
            status, _ = client("PUT", path, version=version, title=name, status=target["status"])
            made = target["number"], version + 1
        else:
            path = "/tickets" if kind == "open" else f"{path}/successor"
            status, ticket = client("POST", path, title=name, assignee=assignee)
            made = ticket.get("number"), 1
        if status < 300:
            assert titles.setdefault((client.tenant, *made), name) == name
            superseded.extend([(client.tenant, target["number"])] * (kind == "supersede"))
        return kind, status

    def has_seen_everything():
        workers = set(server.said(r"^(\d+) .*POST /tenants/busy2?/tickets.* 201"))
        wanted = {("open", 201), ("open", 422), ("edit", 200), ("edit", 409)}
        wanted |= {("supersede", status) for status in (201, 409, 422)}
        return len(workers) == 3 and wanted <= statuses.keys()

    for round_ in range(20):
        for outcomes in race(16, lambda n, r=round_: [act(f"{r}/{n}/{i}") for i in range(12)]):
            statuses.update(outcomes)
        if has_seen_everything():
            break
    assert has_seen_everything(), statuses
    assert {status for _, status in statuses} <= {200, 201, 404, 409, 422}
    assert len(set(superseded)) == len(superseded)
    for client in clients:
        expected = {}
        for (tenant, number, _), title in sorted(titles.items()):
            if tenant == client.tenant:
                is_closed = (tenant, number) in superseded
                versions = expected[number][1] + 1 if number in expected else 1 + is_closed
                expected[number] = title, versions, "closed" if is_closed else "open"
        stored = {t["number"]: (t["title"], t["version"], t["status"]) for t in client.tickets()}
        assert stored == expected
        assert sorted(stored) == list(range(1, len(stored) + 1))
        assert client("GET", "")[1]["last_numbers"] == [[[client.tenant], len(stored)]]


def test_lists_are_filtered_and_paged(server):
    client = Client(server, "lists")
    for number in range(1, 31):
        client("POST", "/tickets", title="", tags=["all", "all", f"mod{number % 3}"])
        if number % 2:
            client("PUT", f"/tickets/{number}", version=1, title="", status="waiting")
    for query, numbers in {
        "tag=all": range(30, 0, -1),
        "status=open": range(30, 0, -2),
        "tag=mod0&status=waiting": range(27, 0, -6),
    }.items():
        assert [ticket["number"] for ticket in client.tickets(query)] == list(numbers)
    first = client("GET", "/tickets?size=7")[1]
    second = client("GET", f"/tickets?size=7&after={first['next']}")[1]
    back = client("GET", f"/tickets?size=7&before={second['prev']}")[1]
    assert (back["tickets"], back["prev"], first["prev"]) == (first["tickets"], None, None)
    assert client("GET", "/tickets?after=nonsense")[0] == 400
    assert client("PUT", f"/tickets/{10**30}", version=1, title="", status="open")[0] == 422


def test_an_email_is_taken_in_any_case_and_a_session_expires(server):
    client = Client(server, "people")
    assert client("POST", "/users", email="aDA@example.COM")[0] == 409
    with lexkey.open(server.store) as db:
        assert db["sessions"].scan("people").update(opened=datetime(2020, 1, 1, tzinfo=UTC)) == 1
    assert client("GET", "/tickets")[0] == 401


def test_a_tenant_is_exported_and_erased_alone(server):
    leaving, staying = Client(server, "acme"), Client(server, "acme2")
    for client in (leaving, staying):
        client("POST", "/tickets", title=client.tenant, tags=["t"])
    status, exported = leaving("GET", "")
    assert (status, [ticket["title"] for ticket in exported["tickets"]]) == (200, ["acme"])
    assert {name: len(rows) for name, rows in exported.items()} == dict.fromkeys(exported, 1)
    assert (leaving("DELETE", "")[0], leaving("GET", "/tickets")[0]) == (204, 401)
    with lexkey.open(server.store) as db:
        assert {usage.rows for usage in db.usage(matching={"tenant": "acme"}).values()} == {0}
    assert len(staying.tickets("tag=t")) == 1
    staying.tenant = "lists"
    assert staying("GET", "/tickets")[0] == 401


def test_streams_give_each_change_once_though_a_worker_is_killed(server):
    clients = [Client(server, name) for name in ("live", "live2")]
    listeners = clients * 3
    heard, connections = [[] for _ in listeners], Counter()

    def listen(n):
        last_id = None
        while True:
            connections[n] += 1
            with (
                suppress(ConnectionError, http.client.HTTPException),
                listeners[n].stream(last_id, f"listener{n}") as (status, events),
            ):
                assert status == 200
                for last_id, changes in events:  # noqa: B007
                    heard[n].append(changes)
                    if changes and changes[-1]["row"]["title"] == "last":
                        return

    def write(client):
        latest = None
        for step in range(40):
            if step == 15 and client is clients[0]:
                os.kill(int(server.said(r"^(\d+) .*changes\?listener0 ")[-1]), signal.SIGKILL)
            path = f"/tickets/{latest}/successor" if latest and step % 3 else "/tickets"
            try:
                status, ticket = client("POST", path, title=client.tenant)
            except (ConnectionError, http.client.HTTPException):
                latest = None  # The request may have been stored, and so have closed that ticket.
            else:
                assert status == 201
                latest = ticket["number"]

    with ThreadPoolExecutor(len(listeners)) as pool:
        listening = [pool.submit(listen, n) for n in range(len(listeners))]
        try:
            wait_for(lambda: all(heard), "the first events")
            race(2, lambda n: write(clients[n]))
            wait_for(lambda: len(server.said("startup complete")) == 4, "a new worker")
        finally:  # Otherwise the pool would wait for its listeners for ever.
            for client in clients:
                assert client("POST", "/tickets", title="last")[0] == 201
        for each in listening:
            each.result()
    assert connections[0] > 1
    for client, commits in zip(listeners, heard, strict=True):
        # A ticket is put when it is opened, and again when it is closed.
        expected = []
        for ticket in client.tickets():
            expected += [ticket | {"status": "open", "version": 1}]
            expected += [ticket] * (ticket["status"] == "closed")
        rows = [change["row"] for changes in commits for change in changes]
        by_change = itemgetter("number", "version")
        assert len(rows) > 40 and sorted(rows, key=by_change) == sorted(expected, key=by_change)
        opened = [row["number"] for row in rows if row["version"] == 1]
        assert opened == sorted(opened)


def test_a_stream_refuses_a_bad_or_foreign_token_and_ends_with_its_tenant(server):
    client = Client(server, "streamed")
    with lexkey.open(":memory:") as other:
        other.set_log(timedelta(days=1))
        for last_id, expected in [("nonsense", 400), (other.log_position(), 410)]:
            with client.stream(last_id) as (status, _):
                assert status == expected
    with client.stream() as (_, events):
        assert next(events)[1] == []
        assert client("DELETE", "")[0] == 204
        Client(server, "streamed", "newcomer@example.com")
        assert list(events) == []
