"""Only for `pickle`: the first release wrote a `KeySchema` under these modules' former names."""

import sys

from lexkey.keys import annotations, key_schema

sys.modules["lexkey.schema.annotations"] = annotations
sys.modules["lexkey.schema.key_schema"] = key_schema
