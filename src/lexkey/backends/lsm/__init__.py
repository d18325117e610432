"""What RocksDB and LevelDB have in common: one writing process, a log, and sorted tables."""
