"""Databases, keyspaces, tables and scans, on any backend."""
