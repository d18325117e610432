"""Pins the public names and signatures, which public_api.txt lists.

Users depend on every line there. After adding to the API, run this file to write the list anew.
"""

import dataclasses
import inspect
import pydoc
import typing
from pathlib import Path

import lexkey
import lexkey.backends
import lexkey.testing
from lexkey.encoding.kernel import pure_wire

PINNED = Path(__file__).with_name("public_api.txt")
# Other calls return these, so how they are made is private.
NOT_CONSTRUCTED = {"Keyspace", "Scan", "Table", "TableIndex"}
PROTOCOLS = {
    *("__getitem__", "__setitem__", "__delitem__", "__contains__", "__iter__", "__len__"),
    *("__enter__", "__exit__", "__bool__", "__arrow_c_stream__"),
}


def signature(function):
    """Without annotations, whose text differs between versions of Python."""
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))


def members_of(cls):
    """What the class has from lexkey's own code. A suite's tests may change."""
    own = [base for base in cls.__mro__ if base.__module__.startswith("lexkey")]
    names = {name for base in own for name in [*vars(base), *inspect.get_annotations(base)]}
    public = {name for name in names if not name.startswith(("_", "test_"))} | (names & PROTOCOLS)
    if cls.__name__ not in NOT_CONSTRUCTED:
        public |= names & {"__init__", "__new__"}
    return sorted(public)


def class_lines(path, cls):
    bases = [
        base.__name__
        for base in cls.__mro__[1:]
        if base.__name__ in (*lexkey.__all__, *lexkey.backends.__all__)
        or (base.__module__ == "builtins" and base not in (object, BaseException))
    ]
    yield f"class {path}({', '.join(bases)})"
    fields = [f.name for f in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    for name in members_of(cls):
        member = getattr(cls, name, None)
        abstract = " abstract" * (name in getattr(cls, "__abstractmethods__", ()))
        is_method = inspect.isroutine(member) and name not in fields
        yield f"{path}.{name}{signature(member) if is_method else ''}{abstract}"


def api_lines():
    for module in (lexkey, lexkey.backends, lexkey.testing):
        for name in sorted(module.__all__):
            path, value = f"{module.__name__}.{name}", getattr(module, name)
            value = getattr(pure_wire, name, value)  # Compiled code shows less of its signatures.
            if inspect.isclass(value) and value.__module__.startswith("lexkey"):
                yield from class_lines(path, value)
            else:
                yield path + (signature(value) if inspect.isfunction(value) else "")


def test_the_public_names_and_signatures_are_those_pinned():
    assert list(api_lines()) == PINNED.read_text(encoding="utf-8").splitlines()


def test_the_package_shows_no_name_that_it_does_not_export():
    shown = {name for name, value in vars(lexkey).items() if not inspect.ismodule(value)}
    assert {name for name in shown if not name.startswith("_")} == set(lexkey.__all__)


def test_help_describes_every_public_name_and_method():
    described = {name: getattr(lexkey, name) for name in lexkey.__all__}
    for name in ("COMPILED", "F64", "SEPARATOR", "END_MARKER"):
        del described[name]  # These are built-in objects, so the package describes them.
        assert f"`{name}`" in lexkey.__doc__
    classes = [value for value in described.values() if inspect.isclass(value)]
    for cls in (*classes, type(lexkey.col("field"))):
        for name in members_of(cls):
            member = getattr(cls, name, None)
            if name[0] != "_" and (inspect.isroutine(member) or isinstance(member, property)):
                described[f"{cls.__name__}.{name}"] = member
    borrowed = {type(lexkey.U8).__doc__, typing.Annotated.__doc__, None}
    for name, value in described.items():
        assert value.__doc__ not in borrowed, name
        summary = inspect.cleandoc(value.__doc__).partition("\n\n")[0]
        assert summary.endswith(".") and " " in summary, name
        assert summary.splitlines()[0] in pydoc.plain(pydoc.render_doc(value)), name


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in api_lines()), encoding="utf-8")
