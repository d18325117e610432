"""Real MongoDB servers on loopback: a standalone, a replica set, or a sharded cluster."""

import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from pymongo import MongoClient
from pymongo.errors import PyMongoError

from support import waiting

wait_for = partial(waiting.wait_for, ignoring=PyMongoError)

HOW_TO_INSTALL = (
    "mongod and mongos are not on PATH; get them with "
    "`micromamba create -p DIR -c conda-forge mongodb=8.0.23`, and add DIR/bin to PATH"
)


def is_installed():
    return all(map(shutil.which, ("mongod", "mongos")))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    """One process, and a direct connection to it."""

    def __init__(self, command, port, log):
        self.address = f"127.0.0.1:{port}"
        self._log = log
        with log.open("wb") as output:
            self._process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT)
        self.client = MongoClient(self.address, directConnection=True)

    def url(self, database):
        return f"mongodb://{self.address}/{database}"

    def wait_until_listening(self):
        def is_listening():
            if self._process.poll() is not None:
                raise RuntimeError(f"the server has exited:\n{self._log.read_text()[-3000:]}")
            host, port = self.address.split(":")
            with socket.socket() as probe:
                return probe.connect_ex((host, int(port))) == 0

        wait_for(is_listening, self.address)
        return self

    def is_primary(self):
        return self._process.poll() is None and self.client.admin.command("hello").get(
            "isWritablePrimary"
        )

    def kill(self):
        self.client.close()
        self._process.kill()
        self._process.wait()


class ReplicaSet:
    def __init__(self, name, members):
        self.name = name
        self.members = members
        self.seeds = f"{name}/{','.join(member.address for member in members)}"

    def initiate(self):
        hosts = [
            {"_id": number, "host": member.wait_until_listening().address}
            for number, member in enumerate(self.members)
        ]
        settings = {"electionTimeoutMillis": 2000, "heartbeatIntervalMillis": 500}
        self.members[0].client.admin.command(
            "replSetInitiate", {"_id": self.name, "members": hosts, "settings": settings}
        )

    def primary(self):
        return wait_for(
            lambda: next(filter(Server.is_primary, self.members), None), f"{self.name}'s primary"
        )

    def url(self, database):
        return f"mongodb://{self.seeds.partition('/')[2]}/{database}?replicaSet={self.name}"


class Cluster:
    """Routers and their shards, each of which is the one member of a zone with its name."""

    def __init__(self, routers, shards):
        self.routers = routers
        self.router = router = routers[0]
        self.shards = shards
        self.client = router.client
        self.url = router.url

    def spread(self, database, splits):
        """Have the key ranges between `splits` alternate between the shards, from the first.

        Call it before the store is created. The first shard is the database's primary shard.
        """
        names = [shard.name for shard in self.shards]
        self.client.admin.command("enableSharding", database, primaryShard=names[0])
        bounds = ["", *(split.hex() for split in sorted(splits)), "g"]
        for number in range(len(bounds) - 1):
            self.client.admin.command(
                "updateZoneKeyRange",
                f"{database}.lexkey_rows",
                min={"_id": bounds[number]},
                max={"_id": bounds[number + 1]},
                zone=names[number % len(names)],
            )

    def rows_by_shard(self, database):
        """How many keys each shard holds, apart from the catalog's."""
        outside_catalog = {"_id": {"$not": {"$regex": "^" + b"\0lexkey\0".hex()}}}
        return [
            shard.primary().client[database].lexkey_rows.count_documents(outside_catalog)
            for shard in self.shards
        ]


class Servers(ExitStack):
    """Starts servers. Leaving its `with` block kills them and removes their files."""

    def __enter__(self):
        self._directory = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="mongodb-")))
        self._ports = set()
        return self

    def _start(self, program, *arguments, cache_gb=0.25):
        while (port := free_port()) in self._ports:
            pass
        self._ports.add(port)
        home = self._directory / str(port)
        home.mkdir()
        command = [program, "--bind_ip", "127.0.0.1", "--port", str(port), "--nounixsocket"]
        command += ["--setParameter", "diagnosticDataCollectionEnabled=false", *arguments]
        if program == "mongod":
            command += ["--dbpath", str(home), "--wiredTigerCacheSizeGB", str(cache_gb)]
            # A snapshot read on an idle shard waits for its journal, if the shard has one member.
            command += ["--journalCommitInterval", "5"]
            # On a busy machine the default of 5 ms aborts transactions that conflict with nothing.
            command += ["--setParameter", "maxTransactionLockRequestTimeoutMillis=3000"]
        server = Server(command, port, home / "log")
        self.callback(server.kill)
        return server

    def _members(self, name, count, *arguments, **sizes):
        arguments = ("--replSet", name, "--oplogSize", "200", *arguments)
        return ReplicaSet(name, [self._start("mongod", *arguments, **sizes) for _ in range(count)])

    def standalone(self):
        return self._start("mongod").wait_until_listening()

    def replica_set(self, *arguments, members=1, **sizes):
        replicas = self._members("plain", members, *arguments, **sizes)
        replicas.initiate()
        replicas.primary()
        return replicas

    def cluster(self, members=(1, 1), routers=1, checks_roles=False):
        """A shard for each number in `members`, with that many. The balancer is off.

        With `checks_roles`, every router but the first allows users only what their roles do.
        """
        strict = lax = ()
        if checks_roles:
            key_file = self._directory / "key"
            key_file.touch(0o600)
            key_file.write_text(secrets.token_hex())
            strict = ("--keyFile", str(key_file))
            lax = (*strict, "--transitionToAuth")
        config = self._members("config", 1, "--configsvr", *lax)
        shards = [
            self._members(f"shard{n}", size, "--shardsvr", *lax) for n, size in enumerate(members)
        ]
        for replicas in (config, *shards):
            replicas.initiate()
        config.primary()
        started = [
            self._start("mongos", "--configdb", config.seeds, *(strict if n else lax))
            for n in range(routers)
        ]
        router, *_ = [each.wait_until_listening() for each in started]
        router.client.admin.command("balancerStop")
        for shard in shards:
            shard.primary()
            router.client.admin.command("addShard", shard.seeds, name=shard.name)
            router.client.admin.command("addShardToZone", shard.name, zone=shard.name)
        return Cluster(started, shards)
