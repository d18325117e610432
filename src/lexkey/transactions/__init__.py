"""Safe calls to an engine, buffered writes, and who is in which scope. It knows only bytes."""
