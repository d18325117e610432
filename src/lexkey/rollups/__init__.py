"""Rollups: tables of measures by time bucket, which always equal an aggregate of their source."""
