import shutil
import subprocess
import sys
from pathlib import Path

import mimo

CALLEE = "from mimo.kernels.jit import kernel\n@kernel\ndef inner():\n    return {}\n"
CALLER = """
from mimo.kernels.jit import kernel
from mimo.link.channels.callee import inner
@kernel
def outer():
    return inner()
"""
PROGRAM = "from mimo.sttc.design.caller import outer; print(outer(), len(outer.stats.cache_hits))"


def test_machine_code_is_reused_until_a_function_that_it_calls_changes(tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    copy = tmp_path / "mimo"
    shutil.copytree(Path(mimo.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "sttc/design/caller.py").write_text(CALLER)

    def value_and_cache_hits(returned):
        (copy / "link/channels/callee.py").write_text(CALLEE.format(returned))
        return subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=tmp_path).split()

    assert value_and_cache_hits(1) == [b"1", b"0"]
    assert value_and_cache_hits(1) == [b"1", b"1"]
    assert value_and_cache_hits(22) == [b"22", b"0"]
