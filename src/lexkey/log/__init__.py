"""The log of changes: each commit's entry, written in that commit, and the readers of entries."""
