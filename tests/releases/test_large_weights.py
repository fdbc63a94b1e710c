"""STOKER_WEIGHTS_MIB=4400 takes this past every 32-bit offset."""

import filecmp
import json
import os
import shutil
import struct
import subprocess

SIZE = int(os.environ.get("STOKER_WEIGHTS_MIB", "512")) << 20


def peak_memory(machine, *args):
    # Through a small process, since a child starts with its parent's peak.
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = ["python", "-S", "-c", script, "stoker", *args]
    return int(subprocess.check_output(command, env=machine.environment()).split()[-1]) << 10


def test_weights_are_never_held_in_memory(ci, node, models, tmp_path):
    header = {
        "padding": {"dtype": "U8", "shape": [SIZE], "data_offsets": [0, SIZE]},
        "scale": {"dtype": "F32", "shape": [8], "data_offsets": [SIZE, SIZE + 32]},
        "shift": {"dtype": "F32", "shape": [3], "data_offsets": [SIZE + 32, SIZE + 44]},
    }
    text = json.dumps(header).encode()
    weights = tmp_path / "sparse.safetensors"
    with weights.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text + os.urandom(64 << 20))
        file.seek(8 + len(text) + SIZE)
        file.write(os.urandom(44))
    peaks = [
        peak_memory(ci, "push", "search:v1", models.old.bundle, "--weights", weights),
        peak_memory(node, "prewarm", "search:v1", "--arch", "sm_90"),
    ]
    assert max(peaks) < 400 << 20, peaks
    assert filecmp.cmp(weights, next(node.store.glob("checkpoints/*/*")), shallow=False)
    shutil.rmtree(node.store)
