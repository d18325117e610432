"""Builds the compiled kernels. Without a C compiler the install goes on with the pure twins."""

from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

extensions = cythonize(
    [
        Extension(".".join(source.with_suffix("").parts[1:]), [source.as_posix()])
        for source in sorted(Path("src").rglob("*.pyx"))
    ],
    include_path=["src"],
    compiler_directives={
        "language_level": 3,
        "cdivision": True,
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
