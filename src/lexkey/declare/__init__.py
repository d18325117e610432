"""From the classes and arguments that a program declares to a stored definition."""
