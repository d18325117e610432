"""LMDB, through the `lmdb` binding."""
