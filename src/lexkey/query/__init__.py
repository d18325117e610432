"""Reading: ranges, chunks and pages."""
