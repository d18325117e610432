"""Field types and key schemas: tuples to keys and back, selections to byte ranges."""
