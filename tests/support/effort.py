"""How many examples a hypothesis test runs."""

from hypothesis import settings


def examples(count, **more):
    """Settings for `count` examples in a quick run, and more under LEXKEY_TEST_EFFORT."""
    return settings(max_examples=count * settings.default.max_examples // 100, **more)
