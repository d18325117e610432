"""Models, strategies and helpers that tests of several layers share."""
