"""Only for `pickle`: the first release wrote an `Index` as one of `lexkey.store.index`."""

import sys

from lexkey.declare.indexes import Index, IndexedField

__all__ = ["Descending", "Index"]


class Descending(IndexedField):
    """What `desc` used to return. It becomes what `desc` returns now as it is loaded."""

    def __setstate__(self, state: dict[str, str]) -> None:
        vars(self).update(vars(IndexedField(state["name"], desc=True)))
        object.__setattr__(self, "__class__", IndexedField)


sys.modules["lexkey.store.index"] = sys.modules[__name__]
