import json
import socket
import subprocess
import sys
from pathlib import Path

SCRIPT = """
import json
import torch
from selfrag.patches import switch
from selfrag.training.distributed import DistributedState

def work(items, state):
    total = torch.tensor([1.0 + state.rank])
    state.all_reduce([total])
    return total.item(), state.map(lambda shard: [[item, state.rank, switch.is_enabled()] for item in shard], items)

for patches in (False, True):
    state = DistributedState.join("cpu")
    if state.is_main_process:
        switch.set_enabled(patches)
        print(json.dumps(state.run_on_all(work, "abc")))
        state.release_workers()
    else:
        state.run_worker()
"""


def test_one_script_can_run_twice_and_its_workers_follow_the_patches_setting(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [Path(sys.executable).with_name("torchrun"), "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    done = subprocess.run([*torchrun, f"--master-port={port}", tmp_path / "script.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    expected = [[3.0, [["a", 0, patches], ["b", 1, patches], ["c", 0, patches]]] for patches in (False, True)]
    assert list(map(json.loads, done.stdout.splitlines())) == expected
