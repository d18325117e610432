"""The hot loops of typed keys. Each `fast_*` Cython module has a `pure_*` twin."""

from typing import TYPE_CHECKING

from lexkey.twins import COMPILED

if TYPE_CHECKING or not COMPILED:
    from lexkey.schema.kernel.pure_pack import Packer
    from lexkey.schema.kernel.pure_unpack import Unpacker
else:
    from lexkey.schema.kernel.fast_pack import Packer
    from lexkey.schema.kernel.fast_unpack import Unpacker

__all__ = ["Packer", "Unpacker"]
