"""Jobs that end in each of the ways that a real one can."""

import os
import subprocess
import time
from pathlib import Path


def raises(session):
    with session.case("first"):
        raise ValueError("a wrong answer")
    with session.case("second"):
        pass


def crashes(session):
    with session.case("before the crash"):
        print("last words")
    os.abort()


def hangs(session, pid_file):
    Path(pid_file).write_text(str(subprocess.Popen(["sleep", "600"]).pid))
    with session.case("a slow compile"), session.time_limit(0.01):
        time.sleep(600)
    time.sleep(600)


def measures(session, name, seconds):
    time.sleep(seconds)
    ready = time.monotonic()
    session.take_machine()
    with session.case(name) as record:
        record.figures = {"ready": ready, "begin": time.monotonic()}
        time.sleep(0.2)
        record.figures["end"] = time.monotonic()
