import os
import subprocess
import sys

import pytest

SOURCE = "from mvps.runtime.jit import kernel\n@kernel\ndef double(x):\n    return 2 * x\n"


@pytest.mark.skipif(sys.platform != "linux", reason="the cache directories are Linux's")
@pytest.mark.parametrize("is_private", [True, False])
def test_kernel_compiles_without_writable_install_or_home(tmp_path, is_private):
    # A file in a directory's position is unwritable even for root.
    for name, text in (("doubling.py", SOURCE), ("__pycache__", ""), ("home", "")):
        (tmp_path / name).write_text(text)
    cache = tmp_path / f"mvps-numba-{os.getuid()}"
    if not is_private:
        cache.mkdir()
        cache.chmod(0o777)
    home = str(tmp_path / "home")
    environment = os.environ | {"HOME": home, "XDG_CACHE_HOME": home, "TMPDIR": str(tmp_path)}
    environment.pop("NUMBA_CACHE_DIR", None)
    script = f"import sys; sys.path += [{str(tmp_path)!r}]; import doubling; "
    script += "print(doubling.double(2))"
    assert subprocess.check_output([sys.executable, "-c", script], env=environment).strip() == b"4"
    assert any(cache.rglob("*.nbi")) == is_private
