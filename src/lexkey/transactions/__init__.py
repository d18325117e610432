"""Safe calls to an engine, buffered writes, and who is in which block. It knows only bytes."""
