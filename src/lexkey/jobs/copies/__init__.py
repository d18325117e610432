"""Copies that are brought up to date: from the log where it can, and otherwise afresh."""
