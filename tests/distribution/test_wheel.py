"""The wheel, in a new virtual environment."""

import json
import sys

SCRIPT = """\
import hashlib, ssl, torch

def function(x):
    return torch.softmax(x * 2, -1)

module, x = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.GELU()).eval(), torch.randn(3, 8)
with torch.no_grad():
    fast = torch.compile(function, backend="stoker", options={"device": "sim"})
    torch.testing.assert_close(fast(x), function(x))
    import stoker
    torch.testing.assert_close(stoker.compile(module, device="sim")(x), module(x))
print(stoker.__file__)
"""


def test_python_compiles_with_it(user, venv):
    assert f"{venv}/lib/" in user.run("python", "-c", SCRIPT)


def test_the_command_works_though_the_environment_is_not_active(user, venv, exported):
    if "CONDA_PREFIX" not in user.env:
        user.env["PATH"] = "/usr/bin:/bin"
    del user.env["VIRTUAL_ENV"]
    stoker = venv / "bin/stoker"
    user.run(stoker, "compile", exported, "--arch", "sm_90", "-o", "model.stk")
    user.run(stoker, "verify", "model.stk", "--device", "sim")
    checks = json.loads(user.run(stoker, "doctor", "--json"))["checks"]
    assert {c["subject"] for c in checks if c["state"] == "ok"} >= {"NVRTC", "LibTorch"}


def test_pips_target_is_refused_with_the_remedy(user, packages):
    user.run("pip", "install", "--no-deps", "--no-compile", "--target=t", *packages.glob("*.whl"))
    script = "import stoker; stoker.load('m.stk')"
    message = user.run(sys.executable, "-c", script, status=1, PYTHONPATH="t", PATH="/usr/bin")
    assert "use --prefix" in message
