"""The kit's own machinery. docs/gpu-kit.md has the rehearsal of the whole."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from gpu_kit.jobs import Job, Pool
from gpu_kit.report import write_report
from gpu_kit.results import Record, Results

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run_jobs(tmp_path):
    """Returns the records by case, as they are on disk before the run has finished."""

    def run(*jobs, seconds=600, size=4):
        folders = [ROOT, ROOT / "benchmarks", Path(__file__).parent, os.environ["PYTHONPATH"]]
        env = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, folders))}
        pool = Pool(size, "sim", tmp_path, env, Results(tmp_path / "out", {}))
        pool.run("part", jobs, time.monotonic() + seconds)
        document = json.loads((tmp_path / "out/results.json").read_text())
        assert not document["complete"]
        return {record["case"]: record for record in document["records"]}

    return run


def statuses(records):
    return {case: record["status"] for case, record in records.items()}


def test_one_failure_does_not_stop_the_rest(run_jobs):
    jobs = (Job(name, f"sample_jobs.{name}") for name in ("crashes", "missing", "raises"))
    records = run_jobs(*jobs, size=1)
    assert statuses(records) == {
        "before the crash": "ok",
        "crashes": "failed",
        "missing": "failed",
        "first": "failed",
        "second": "ok",
    }
    assert records["first"]["detail"] == "ValueError: a wrong answer"
    assert "status -6" in records["crashes"]["detail"]


def test_a_job_that_hangs_is_ended_with_its_children(run_jobs, tmp_path):
    hanging = Job("hangs", "sample_jobs.hangs", [str(tmp_path / "pid")])
    records = run_jobs(hanging, Job("late", "sample_jobs.raises"), seconds=5, size=1)
    assert statuses(records) == dict.fromkeys(["a slow compile", "hangs", "late"], "failed")
    assert records["hangs"]["detail"].startswith("out of time")
    command_line = Path("/proc", (tmp_path / "pid").read_text(), "cmdline")
    assert not command_line.exists() or not command_line.read_text()


def test_a_job_measures_only_while_no_other_works(run_jobs):
    jobs = (Job(str(s), "sample_jobs.measures", [str(s), s]) for s in (2, 3))
    records = run_jobs(*jobs).values()
    first, second = sorted((r["figures"] for r in records), key=lambda figures: figures["begin"])
    assert max(first["ready"], second["ready"]) <= first["begin"]
    assert first["end"] <= second["begin"]


def test_the_runtime_checks_pass_on_the_simulator(run_jobs):
    records = run_jobs(Job("runtime", "gpu_kit.runtime_checks.runtime"))
    assert len(records) > 1 and set(statuses(records).values()) == {"ok"}, records


def test_the_report_counts_a_failed_case_against_the_coverage():
    times = {"a": (10, 40), "b": (10, 10), "c": (None, 1000)}
    records = [
        Record("latency", case, "ok" if time else "failed", "", name, {"microseconds": time})
        for case, pair in times.items()
        for name, time in zip(("stoker", "compile"), pair, strict=True)
    ]
    report = write_report(records, "cuda")
    assert "2.00 times the speed of compile: the geometric mean of 2 of 3 cases" in report
    assert "failed  latency c stoker" in report
    assert write_report(records, "sim").startswith("A rehearsal on the simulator")


def test_the_kernel_benchmark_measures_a_pattern():
    command = [sys.executable, ROOT / "benchmarks/kernels.py", "silu_gate bfloat16 static"]
    table = subprocess.check_output([*command, "--rows", "16"], text=True)
    assert "| silu_gate bfloat16 static | 1 | 1.00, 1.00 | 1.00 | 0 |" in table
