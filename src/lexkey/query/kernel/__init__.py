"""The hot paths of reading."""
