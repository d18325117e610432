"""RocksDB, through the `rocksdict` binding in raw mode."""
