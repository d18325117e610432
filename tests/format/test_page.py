"""docs/format.md is true, and leaves out nothing that the catalog can hold."""

import re

import msgspec
from support.pages import ROOT, run_page

from lexkey.catalog import definitions
from lexkey.keys.field import Field
from lexkey.keys.kinds import KINDS, SCALARS
from lexkey.values import description

PAGE = ROOT / "docs" / "format.md"


def test_its_example_holds_the_bytes_that_it_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(run_page(PAGE).stored) == 4


def test_it_names_every_member_kind_and_type_of_the_catalog():
    parts = (
        Field,
        definitions.StoredKeyspace,
        definitions.StoredTable,
        definitions.RecordField,
        definitions.StoredIndex,
        definitions.StoredExpiry,
        definitions.StoredCondition,
        description.Description,
    )
    members = {field.encode_name for part in parts for field in msgspec.structs.fields(part)}
    words = {*members, *KINDS, *SCALARS, *description.CONSTRAINTS}
    words |= definitions.FEATURES.keys()
    assert words - set(re.findall(r"`([\w-]+)`", PAGE.read_text(encoding="utf-8"))) == set()
