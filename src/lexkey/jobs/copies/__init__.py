"""Makes copies, and brings them up to date: from the log where it can, and otherwise afresh."""
