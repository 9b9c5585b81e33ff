import re
import subprocess


def test_the_command_that_the_demo_prints_runs_where_its_environment_is_not_active(
    python, monkeypatch, tmp_path
):
    monkeypatch.setenv("PATH", str(tmp_path))
    demo = python("-m", "opengrade", "demo")
    assert (demo.returncode, demo.stderr) == (0, "")
    assert "no-framework: 60 items" in demo.stdout
    assert "a-day-in-production: 240 items" in demo.stdout

    command = re.findall(r"Start the UI with `(.*)`", demo.stdout)[-1]
    started = subprocess.run(f"{command} --help", shell=True, capture_output=True, text=True)
    assert "Browse experiments" in started.stdout
