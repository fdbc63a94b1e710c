"""The packages, and a machine that has nothing else of Stoker's.

That machine's Python sees the pinned PyTorch. With STOKER_TEST_REQUIREMENTS, such as
"torch==2.16.0", it has those from PyPI instead, and uses the system's compiler.
"""

import fcntl
import os
import shutil
import subprocess
import sys
import tarfile

import pytest
from distribution_user import ROOT, User


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """Makes something once for all of pytest's workers."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def make(name, write):
        with open(base / f"{name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (base / f"{name}.done").exists():
                write(base / name)
                (base / f"{name}.done").touch()
        return base / name

    return make


@pytest.fixture(scope="session")
def packages(shared):
    return shared("packages", lambda to: subprocess.check_call([ROOT / "dev", "package", to]))


@pytest.fixture(scope="session")
def archive(packages):
    (file,) = packages.glob("*.tar.gz")
    return file


@pytest.fixture(scope="session")
def unpacked(shared, archive):
    def unpack(to):
        with tarfile.open(archive) as tar:
            tar.extractall(to / "a folder", filter="data")

    (top,) = (shared("unpacked", unpack) / "a folder").iterdir()
    return top


@pytest.fixture(scope="session")
def venv(shared, packages):
    def create(to):
        requirements = os.environ.get("STOKER_TEST_REQUIREMENTS", "").split()
        sharing = [] if requirements else ["--system-site-packages"]
        env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        subprocess.check_call([sys.executable, "-m", "venv", *sharing, to], env=env)
        pip = [to / "bin/pip", "install", "--quiet", "--no-compile"]
        if requirements:
            subprocess.check_call([*pip, *requirements], env=env)
        subprocess.check_call([*pip, *packages.glob("*.whl")], env=env)

    return shared("venv", create)


@pytest.fixture
def user(tmp_path, venv, shared):
    with User(tmp_path, venv, shared("caches", lambda to: to.mkdir())) as user:
        yield user


@pytest.fixture
def exported(user, shared):
    def export(to):
        script = (
            "import torch\n"
            "module = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.LayerNorm(8)).eval()\n"
            f"torch.export.save(torch.export.export(module, (torch.ones(3, 8),)), '{to}')"
        )
        user.run("python", "-c", script)

    return shutil.copy(shared("model.pt2", export), user.home)
