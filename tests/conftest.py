import os
from pathlib import Path

import pytest
from hypothesis import settings

# No deadline: the first example of a test compiles its kernels.
settings.register_profile("mvps", deadline=None, derandomize=True, max_examples=30)
settings.load_profile("mvps")


@pytest.fixture(scope="session")
def data_root():
    """The folder of real data that MVPS_DATA names; tests that need it skip without it."""
    root = os.environ.get("MVPS_DATA")
    if not root or not Path(root).is_dir():
        pytest.skip("MVPS_DATA does not name a folder of real data")
    return Path(root)


@pytest.fixture(scope="session", autouse=True)
def state_directory(tmp_path_factory):
    """Runs store their takes' paths here, and not in the user's home."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))
