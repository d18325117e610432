"""The arguments of `lexkey.open`, as an adapter receives them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lexkey.errors import StoreError, described


def check_timeout(timeout: float) -> float:
    if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not timeout >= 0:
        raise StoreError(f"timeout is a number of seconds, at least 0, got {described(timeout)}")
    return timeout


@dataclass(frozen=True)
class Settings:
    sync: bool = True
    read_only: bool = False
    create: bool = True
    timeout: float = 30.0
    options: Mapping[str, Any] | None = None
    family: str | None = None
    checksums: bool = True

    def __post_init__(self) -> None:
        options = {} if self.options is None else self.options
        if not isinstance(options, Mapping) or not all(isinstance(name, str) for name in options):
            raise StoreError(f"options is a mapping of names to values, got {described(options)}")
        if not isinstance(self.family, str | None):
            raise StoreError(f"family is a name or None, got {described(self.family)}")

    def binding_options(self, defaults: dict[str, Any], fixed: dict[str, Any]) -> dict[str, Any]:
        """The user's options over `defaults`. The guarantees rest on the `fixed` ones."""
        options = self.options or {}
        for name in options.keys() & fixed.keys():
            if options[name] != fixed[name]:
                raise StoreError(f"the option {name!r} is set by lexkey and cannot be changed")
        return {**defaults, **options, **fixed}
