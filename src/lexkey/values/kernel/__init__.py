"""Encoding many values."""
