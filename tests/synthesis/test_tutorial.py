"""The tutorial runs as it is written, against a mock provider."""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.synthesis.scripted import FACT, good_reply, handbook, script, write_folder

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"
BLOCK = re.compile(r"^```(\w+)\n(?:# (\S+)\n)?(.*?)^```", re.MULTILINE | re.DOTALL)


def write_or_answer(request):
    if "response_format" in request:
        return good_reply(request)
    notes, _, question = request["messages"][0]["content"].rpartition("Question:")
    found = [f"{size} crates" for depot, _, size in FACT.findall(notes) if depot in question]
    return f"The notes give {' and '.join(found) or 'no figure'} for that."


def run(command, code=0):
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    done = subprocess.run(command, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


def shape(text):
    return " ".join(re.sub(r"\d+", "0", text).split())


def test_the_tutorial_goes_from_a_folder_to_a_gate(endpoint, monkeypatch):
    pytest.importorskip("openai")
    script(endpoint, write_or_answer)
    monkeypatch.setenv("OPENAI_API_KEY", "mock")
    for variable in ("OPENAI_BASE_URL", "OPENGRADE_JUDGE_BASE_URL"):
        monkeypatch.setenv(variable, endpoint.url)
    write_folder(Path("handbook"), handbook(12))
    printed = ""
    for language, file, code in BLOCK.findall(TUTORIAL.read_text("utf-8")):
        if file:
            Path(file).write_text(code, "utf-8")
        elif language == "sh":
            for line in code.splitlines():
                printed += run(["sh", "-c", line], code=int(line.endswith("# exits with 1")))
        elif language == "python":
            printed += run([sys.executable, "-c", code])
        else:
            for line in code.splitlines():
                assert shape(line) in shape(printed), printed
    assert "Model-written items: 50 of 50" in printed
    assert sum("response_format" in request for request in endpoint.requests) == 55
