"""Ordered containers in memory. They know no engine and no schema."""
