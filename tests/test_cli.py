import csv
import io
import json
import signal
import subprocess
import threading

import pytest
from helpers import TINY_FLAGS, command, files_in, unstuck, wait_for
from scripted import bash, submit


@pytest.fixture
def flags(sandbox):
    """For a run on the tiny kernel in which a call costs one credit."""

    def make(server):
        model = ["--model", server.model, "--api-base", server.url, "--price", "5,50"]
        return [
            "run",
            "kernel",
            *TINY_FLAGS,
            *model,
            "--sandbox",
            "auto" if sandbox.isolated else "none",
        ]

    return make


def test_init_and_grade(tmp_path, sandbox):
    mode = ["--sandbox", "auto" if sandbox.isolated else "none"]
    assert unstuck("init", "kernel", tmp_path).returncode == 0
    before = files_in(tmp_path)
    graded = json.loads(unstuck("grade", "kernel", tmp_path, "--json", *mode).stdout)
    assert graded == {"status": "ok", "score": 147_734, "feedback": "147734 cycles"}
    assert "not empty" in unstuck("init", "kernel", tmp_path).stderr
    assert files_in(tmp_path) == before


def test_run_status_export_show_and_checkout(tmp_path, serve, flags):
    note = '=HYPERLINK("x")\r\n\x1b[2J,'
    server = serve([bash("echo mine > notes"), submit(note), bash("rm *.py"), submit()])
    assert unstuck(*flags(server), "--budget", 4, cwd=tmp_path).returncode == 0

    [run] = json.loads(unstuck("status", "--json", cwd=tmp_path).stdout)
    assert [run[key] for key in ("state", "credits", "steps", "best")] == ["finished", 4, 4, 610]
    rows = list(csv.DictReader(io.StringIO(unstuck("export", cwd=tmp_path).stdout)))
    expected = [("2.0", "610.0", "ok"), ("4.0", "", "rejected"), ("4.0", "", "end")]
    assert [(row["cost"], row["score"], row["status"]) for row in rows] == expected
    assert rows[0]["note"].startswith("'=HYPERLINK")
    shown = unstuck("show", "seed1", cwd=tmp_path).stdout
    assert "echo mine > notes" in shown and "ok: 610 cycles" in shown and "\x1b" not in shown
    unstuck("checkout", run["run"], "best", cwd=tmp_path)
    assert {"notes", "perf_takehome.py"} <= set(files_in(tmp_path / "best"))


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_finishes_with_nothing_billed_twice(tmp_path, serve, flags, how):
    slow = threading.Event()

    def script(request):
        if len(request["messages"]) == 6 and not slow.is_set():
            slow.set()
            return bash("echo x >> log; touch began; sleep 3")
        return bash("echo x >> log")

    server = serve(script)
    arguments = [*flags(server), "--budget", 5]
    with subprocess.Popen(command(*arguments), cwd=tmp_path, stderr=subprocess.DEVNULL) as first:
        wait_for(lambda: list(tmp_path.glob("data/store/work/*/workspace/began")))
        first.send_signal(how)
    [stopped] = json.loads(unstuck("status", "--json", cwd=tmp_path).stdout)
    assert (stopped["state"], stopped["steps"], stopped["credits"]) == ("interrupted", 2, 3)

    assert unstuck(*arguments, cwd=tmp_path).returncode == 0
    unstuck("checkout", "seed1", "last", "--step", 5, cwd=tmp_path)
    assert len(server.requests) == 5 and (tmp_path / "last/log").read_text() == "x\n" * 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run kernal --budget 1", "Unknown task 'kernal'"),
        ("run kernel --budget 0", "Bad budget"),
        ("run kernel --budget lots", "--budget"),
        ("run kernel --budget 1 --set hieght=3", "Unknown setting 'hieght'"),
        ("run kernel --budget 1 --unit credits", "in steps"),
        ("run kernel --budget 1 --model nonsense", "Unknown model"),
        ("run kernel --budget 1 --model openai/x --price cheap", "Bad price"),
        ("study flet", "Unknown study"),
        ("study --profile huge", "Unknown profile"),
        ("study --params typo.yaml", "Unknown parameter 'seed'"),
        ("study --data missing.csv", "missing.csv"),
        ("status", "no runs"),
    ],
)
def test_bad_input_gets_one_line_and_runs_nothing(tmp_path, arguments, message):
    (tmp_path / "typo.yaml").write_text("seed: 3")
    done = unstuck(*arguments.split(), cwd=tmp_path)
    lines = [line for line in done.stderr.splitlines() if "without isolation" not in line]
    assert done.returncode and len(lines) == 1 and message in lines[0]
    assert not list(tmp_path.glob("data/store/runs/*"))
