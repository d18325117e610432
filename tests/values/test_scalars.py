"""Every record of a scalar type is consistent, and a description leads back to it."""

from typing import Annotated, Any, Literal

import pytest
from support import fields

from lexkey import U8, U16, Fixed, SchemaError
from lexkey.keys.field import parse_field
from lexkey.keys.kinds import COMPARED, KINDS
from lexkey.values.description import describe


@pytest.mark.parametrize("name", fields.KINDS)
def test_a_description_gives_the_field_that_its_annotation_does(name):
    for annotation in (fields.KINDS[name].annotation, fields.KINDS[name].annotation | None):
        field = parse_field("f", annotation)
        assert describe(annotation).key_field("f") == field
        assert describe(list[annotation] | None).item.scalar is KINDS[field.kind]


@pytest.mark.parametrize(
    "annotation",
    [
        Any,
        None,
        bytearray,
        list[int],
        int | str,
        U8 | str,
        Literal["a", 1],
        Literal[True],
        Annotated[str, Fixed(2)],
        dict[U16, int],
    ],
)
def test_no_key_holds_any_other_type(annotation):
    with pytest.raises(SchemaError, match="field 'f': a key cannot hold"):
        describe(annotation).key_field("f")


@pytest.mark.parametrize("name", fields.KINDS)
def test_a_value_comes_back_from_its_cell_and_from_its_text(name):
    field = parse_field("f", fields.KINDS[name].annotation)
    kind, spelling = field.traits, COMPARED[field.compared_as]
    for edge in fields.KINDS[name].edges:
        value = kind.read(kind.write(getattr(edge, "value", edge)))
        assert kind.from_cell(kind.cell(value)) == value
        assert spelling.from_text(spelling.to_text(value)) == value
