"""The hot loops of typed keys."""

from lexkey.compiled import use_twins
from lexkey.keys.kernel.pure_pack import Packer
from lexkey.keys.kernel.pure_unpack import Unpacker

__all__ = ["Packer", "Unpacker"]
use_twins(globals())
