"""The classes that users hold. Each method checks its arguments and makes one call down."""
