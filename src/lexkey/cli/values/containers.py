"""The forms of sequences, dicts, objects and unions. Parts are set later, as types may recur."""

from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from itertools import repeat
from typing import Any

from msgspec import UNSET

from lexkey.cli.values.form import Form, Misfit, read_word, sketch
from lexkey.cli.values.scalars import INT, Scalar


def _read_items(forms: Iterable[Form], plain: list[Any]) -> list[Any]:
    items: list[Any] = []
    try:
        for form, item in zip(forms, plain, strict=False):
            items.append(form.read(item))
    except Misfit as misfit:
        raise misfit.inside(len(items)) from None
    return items


def _hashed(make: Callable[[Any], Any], items: list[Any]) -> Any:
    try:
        return make(items)
    except TypeError as error:
        raise Misfit(f"a set's item or a dict's key is of an {error}") from None


class Items(Form):
    """Any number of items of one type, as an array."""

    expected, label, shapes = "an array", "list", (list,)
    item: Form

    def __init__(self, holder: type) -> None:
        self.holds = (holder,)

    def write(self, value: Any) -> Any:
        items = list(map(self.item.write, value))
        # A set's order differs from run to run, and two dumps of one store should not.
        return sorted(items, key=repr) if isinstance(value, set | frozenset) else items

    def read(self, plain: Any) -> Any:
        if type(plain) is not list:
            raise self.misfit(plain)
        return _hashed(self.holds[0], _read_items(repeat(self.item), plain))


class Positions(Form):
    """A fixed run of types, as an array. Those after the first `required` may be left out."""

    label, shapes = "list", (list,)
    parts: list[Form]

    def __init__(
        self,
        holder: type,
        required: int,
        take_apart: Callable[[Any], Iterable[Any]] = tuple,
        put_together: Callable[[list[Any]], Any] = tuple,
    ) -> None:
        self.holds = (holder,)
        self.expected = f"an array of {required}"
        self._required, self._take_apart, self._put_together = required, take_apart, put_together

    def write(self, value: Any) -> Any:
        pairs = zip(self.parts, self._take_apart(value), strict=True)
        return [form.write(item) for form, item in pairs if item is not UNSET]

    def read(self, plain: Any) -> Any:
        if type(plain) is not list or not self._required <= len(plain) <= len(self.parts):
            raise self.misfit(plain)
        return self._put_together(_read_items(self.parts, plain))


class Entries(Form):
    """A dict: an object if its keys can be read back from text, or else an array of pairs."""

    expected, label, holds, shapes = "an object", "dict", (dict,), (dict, list)

    def set_parts(self, key: Form, value: Form) -> None:
        self._key, self._value = key, value
        self._keys_are_words = key is INT or (isinstance(key, Scalar) and key.shapes[0] is str)
        self._pair = Positions(tuple, 2)
        self._pair.parts = [key, value]

    def write(self, value: Any) -> Any:
        if self._keys_are_words or all(type(key) is str for key in value):
            write_key, write_value = self._key.write, self._value.write
            return {str(write_key(key)): write_value(item) for key, item in value.items()}
        return list(map(self._pair.write, value.items()))

    def _read_entry(self, name: str, plain: Any) -> tuple[Any, Any]:
        try:
            key = self._key.read(name) if str in self._key.holds else read_word(self._key, name)
            return key, self._value.read(plain)
        except Misfit as misfit:
            raise misfit.inside(name) from None

    def read(self, plain: Any) -> Any:
        if type(plain) is dict:
            pairs = list(map(self._read_entry, plain, plain.values()))
        elif type(plain) is list:
            pairs = _read_items(repeat(self._pair), plain)
        else:
            raise self.misfit(plain)
        entries = _hashed(dict, pairs)
        if len(entries) < len(pairs):
            raise Misfit("two of its keys are equal")
        return entries


class Fields(Form):
    """Named fields, as an object: all of them but the `optional`, and no others."""

    expected, label, shapes = "an object", "dict", (dict,)
    parts: dict[str, Form]

    def __init__(
        self,
        holder: type,
        optional: Iterable[str],
        take_apart: Callable[[Any], dict[str, Any]] = dict,
        put_together: Callable[[dict[str, Any]], Any] = dict,
    ) -> None:
        self.holds = (holder,)
        self._optional = set(optional)
        self._take_apart, self._put_together = take_apart, put_together

    def write(self, value: Any) -> Any:
        parts, items = self.parts, self._take_apart(value).items()
        return {name: parts[name].write(item) for name, item in items if item is not UNSET}

    def _check_names(self, plain: dict[str, Any]) -> None:
        missing = [name for name in self.parts if name not in plain and name not in self._optional]
        for name in plain:
            if name not in self.parts:
                hint = f", and {missing[0]!r} is missing" if missing else ""
                raise Misfit(f"there is no such field{hint}").inside(name)
        if missing:
            raise Misfit("it is missing").inside(missing[0])

    def read(self, plain: Any) -> Any:
        if type(plain) is not dict:
            raise self.misfit(plain)
        if plain.keys() != self.parts.keys():
            self._check_names(plain)
        fields = {}
        try:
            for name, form in self.parts.items():
                if name in plain:
                    fields[name] = form.read(plain[name])
        except Misfit as misfit:
            raise misfit.inside(name) from None
        return self._put_together(fields)


class Variants(Form):
    """Tagged Structs, told apart by the tag, which is at `place` in an object or an array."""

    def __init__(self, place: str | int) -> None:
        self._place = place
        self._by_tag: dict[Any, Form] = {}
        self._by_class: dict[type, tuple[Any, Form]] = {}
        self.holds = ()
        kind = Fields if isinstance(place, str) else Items
        self.expected, self.label, self.shapes = kind.expected, kind.label, kind.shapes

    def add(self, tag: Any, form: Form) -> None:
        self._by_tag[tag] = form
        self._by_class[form.holds[0]] = tag, form
        self.holds += form.holds

    def write(self, value: Any) -> Any:
        tag, form = self._by_class[type(value)]
        plain = form.write(value)
        return {self._place: tag, **plain} if isinstance(plain, dict) else [tag, *plain]

    def read(self, plain: Any) -> Any:
        if type(plain) not in self.shapes:
            raise self.misfit(plain)
        rest = plain.copy()
        try:
            tag = rest.pop(self._place)
        except LookupError:
            raise Misfit("it is missing").inside(self._place) from None
        if type(tag) not in (str, int) or tag not in self._by_tag:
            tags = " or ".join(map(sketch, self._by_tag))
            raise Misfit(f"expected {tags}, got {sketch(tag)}").inside(self._place)
        return self._by_tag[tag].read(rest)


class Choice(Form):
    """A value of one of several types. Each type of JSON value is read by one of the members.

    A value that would be taken for another type is labelled, as in `{"$bytes": "00ff"}`.
    """

    label = "union"

    def set_members(self, members: Sequence[Form], expected: str | None = None) -> None:
        self.expected = expected or " or ".join(dict.fromkeys(m.expected for m in members))
        self._by_type = {holder: member for member in members for holder in member.holds}
        self._by_label = {f"${member.label}": member for member in members}
        self._by_shape: dict[type, Form] = {}
        # A shape goes to the member that is written as it, ahead of one that merely reads it.
        claims = [(member.shapes[0], member) for member in members]
        claims += [(shape, member) for member in members for shape in member.shapes[1:]]
        for shape, member in claims:
            self._by_shape.setdefault(shape, member)
        self.holds, self.shapes = tuple(self._by_type), tuple(self._by_shape)

    def _is_labelled(self, plain: Any) -> bool:
        return type(plain) is dict and len(plain) == 1 and next(iter(plain)) in self._by_label

    def write(self, value: Any) -> Any:
        member = self._by_type[type(value)]
        plain = member.write(value)
        shape = Decimal if type(plain) is float else type(plain)
        if self._by_shape[shape] is member and not (shape is dict and self._is_labelled(plain)):
            return plain
        return {f"${member.label}": plain}

    def read(self, plain: Any) -> Any:
        if type(plain) is dict and self._is_labelled(plain):
            [(label, inner)] = plain.items()
            try:
                return self._by_label[label].read(inner)
            except Misfit as misfit:
                raise misfit.inside(label) from None
        if member := self._by_shape.get(type(plain)):
            return member.read(plain)
        raise self.misfit(plain)
