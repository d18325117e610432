"""The hot loops of typed keys. Each `fast_*` Cython module has a `pure_*` twin."""

from typing import TYPE_CHECKING

from lexkey.compiled import COMPILED

if TYPE_CHECKING or not COMPILED:
    from lexkey.keys.kernel.pure_pack import Packer
    from lexkey.keys.kernel.pure_unpack import Unpacker
else:
    from lexkey.keys.kernel.fast_pack import Packer
    from lexkey.keys.kernel.fast_unpack import Unpacker

__all__ = ["Packer", "Unpacker"]
