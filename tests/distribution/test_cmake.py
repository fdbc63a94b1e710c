"""examples/cmake, against the release archive."""

import shutil

from distribution_user import ROOT, prefix_of

BUILD_ENCODER = """\
from pathlib import Path
import encoder, safetensors.torch, torch
from stoker_capture import Declaration, capture

module, ids = encoder.create().eval(), torch.arange(12)[None]
inputs = dict.fromkeys(["input_ids", "attention_mask"], "i64[1, 12]")
capture(module, Declaration.parse(inputs, {}), Path("encoder.capture"))
safetensors.torch.save_file(module.state_dict(), "encoder.safetensors")
Path("eager.txt").write_text(" ".join(map(str, module(ids, torch.ones_like(ids))[0].tolist())))
"""


def test_a_project_loads_and_runs_a_bundle(user, unpacked):
    shutil.copy(ROOT / "examples/encoder/encoder.py", user.home)
    user.run("python", "-c", BUILD_ENCODER)
    user.run("stoker", "compile", "encoder.capture", "--arch", "sm_90", "-o", "encoder.stk")
    user.env["PATH"] += f":{prefix_of('packaging')}/bin"
    source = shutil.copytree(ROOT / "examples/cmake", user.home / "project")
    user.run("cmake", "-S", source, "-B", "build", f"-DCMAKE_PREFIX_PATH={unpacked}", CXX="g++")
    user.run("cmake", "--build", "build")

    printed = user.run("build/embed", "encoder.stk", "encoder.safetensors", "sim").split()
    eager = (user.home / "eager.txt").read_text().split()
    assert len(eager) == 128
    assert max(abs(float(a) - float(b)) for a, b in zip(printed, eager, strict=True)) < 1e-5
    assert "absent" in user.run("build/embed", "encoder.stk", "absent", "sim", status=1)
