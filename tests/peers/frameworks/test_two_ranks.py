"""The other tests of this folder again, in one start of two ranks."""

import os
import subprocess
import sys
from pathlib import Path

from tests.helpers.manual import ROOT

HERE = Path(__file__).parent


def test_the_frameworks_on_two_gloo_ranks(tmp_path):
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone"]
    command += ["--local-addr=127.0.0.1", "--rdzv-endpoint=127.0.0.1:0"]
    # Lightning comes first, so that its loaders are older than the process group.
    modules = [HERE / f"test_{name}.py" for name in ("lightning", "accelerate", "trainer")]
    command += ["-m", "pytest", "-qx", "--tb=short", "--show-capture=no", "-pno:cacheprovider"]
    command += modules
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "RANKS_FOLDER": str(tmp_path)}

    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-2000:]
    assert done.stdout.count(" passed") == 2
