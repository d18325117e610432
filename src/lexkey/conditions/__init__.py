"""Which rows a program means: `col`, the values that pass, and compiled filters."""
