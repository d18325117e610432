"""The wire format's encoders."""

from lexkey.compiled import use_twins
from lexkey.encoding.kernel.pure_wire import *  # noqa: F403
from lexkey.encoding.kernel.pure_wire import __all__ as __all__

use_twins(globals())
