"""The runner behind `make gpu-check`."""

import sys

import gpu_check
import torch
from gpu_check import Stage


def test_each_stage_gets_a_log_and_a_line_of_the_summary(tmp_path, capsys):
    stages = {
        "hangs": Stage(1, ["sh", "-c", "echo started; sleep 600"]),
        "fails": Stage(60, ["sh", "-c", "echo first; echo the cause >&2; exit 1"]),
        "passes": Stage(60, [sys.executable, "-c", ""]),
    }
    assert not gpu_check.run_stages(stages, tmp_path)
    hangs, fails, passes = (line.split() for line in capsys.readouterr().out.splitlines()[-3:])
    assert (hangs[1:3], hangs[-1]) == (["TIMED", "OUT"], "started")
    assert (fails[1], fails[-2:], passes[1]) == ("FAILED", ["the", "cause"], "passed")
    assert (tmp_path / "fails.log").read_text() == "first\nthe cause\n"
    assert gpu_check.run_stages({"passes": stages["passes"]}, tmp_path)


def test_the_smoke_test_passes_only_on_a_gpu(tmp_path):
    outcome = gpu_check.run_stage(gpu_check.STAGES["smoke"]._replace(seconds=300), tmp_path / "log")
    assert outcome == ("passed" if torch.cuda.is_available() else "FAILED")
    assert "launch_every_kernel" in (tmp_path / "log").read_text() or outcome == "passed"


def test_the_stages_after_the_build_fit_in_ten_minutes():
    assert sum(stage.seconds for name, stage in gpu_check.STAGES.items() if name != "build") < 600
