"""Work that spans several commits, or the whole store."""
