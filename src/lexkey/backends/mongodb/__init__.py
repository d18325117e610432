"""MongoDB, as a replica set or a sharded cluster, through the `pymongo` driver."""

from lexkey.backends.mongodb.backend import MongodbBackend

__all__ = ["MongodbBackend"]
