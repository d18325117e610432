"""Builds the compiled kernels. Without a C compiler the install goes on in plain Python."""

from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

sources = [
    *Path("src").glob("*/*/kernel/*.pyx"),
    *(path for path in Path("src").glob("*/*/kernel/[!_]*.py") if "pure_" not in path.name),
]
extensions = cythonize(
    [
        Extension(".".join(source.with_suffix("").parts[1:]), [source.as_posix()])
        for source in sorted(sources)
    ],
    include_path=["src"],
    compiler_directives={
        "language_level": 3,
        "cdivision": True,
        "auto_pickle": False,
        "annotation_typing": False,  # Annotations are for mypy. The C types are in .pxd files.
        # Built-in methods are quicker to call, and this keeps their signatures for `inspect`.
        "binding": False,
        "embedsignature": True,
        "embedsignature.format": "clinic",
    },
    quiet=True,
)
for extension in extensions:
    extension.optional = True  # cythonize does not carry this over

setup(ext_modules=extensions, options={"build_ext": {"parallel": True}})
