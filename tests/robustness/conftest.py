import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def watched_disk(tmp_path_factory):
    """The environment that preloads `disk.c` into a child."""
    if os.environ.get("CI") != "true" and not (sys.platform == "linux" and shutil.which("cc")):
        pytest.skip("needs Linux and a C compiler")
    library = tmp_path_factory.mktemp("disk") / "disk.so"
    source = Path(__file__).with_name("disk.c")
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", library, source, "-ldl", "-pthread"], check=True
    )
    return {"LD_PRELOAD": str(library)}
