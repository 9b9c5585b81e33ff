"""The commit that the code runs at, from the checkout or else from CI variables."""

import os
import re
import subprocess
from collections.abc import Mapping
from typing import Any

from opengrade.client.logs import storable_params
from opengrade.models.plain import digest

_COMMIT_VARIABLES = (
    "GITHUB_SHA",
    "CI_COMMIT_SHA",
    "CIRCLE_SHA1",
    "BUILDKITE_COMMIT",
    "BITBUCKET_COMMIT",
    "BUILD_SOURCEVERSION",
    "GIT_COMMIT",
)
_BRANCH_VARIABLES = (
    "GITHUB_HEAD_REF",
    "GITHUB_REF_NAME",
    "CI_COMMIT_REF_NAME",
    "CIRCLE_BRANCH",
    "BUILDKITE_BRANCH",
    "BITBUCKET_BRANCH",
    "BUILD_SOURCEBRANCHNAME",
    "GIT_BRANCH",
)
_REMOTE_VARIABLES = (
    "CI_PROJECT_URL",
    "CI_REPOSITORY_URL",
    "CIRCLE_REPOSITORY_URL",
    "BUILDKITE_REPO",
    "BUILD_REPOSITORY_URI",
    "GIT_URL",
)
_CREDENTIALS = re.compile(r"(?<=://).*@|[?#].*|^[^/@]*:[^/@]*@")


def read_git(git: bool | Mapping[str, Any]) -> dict[str, Any] | None:
    """Read `commit`, `branch`, `dirty` and `remote`, as far as they are known."""
    if isinstance(git, Mapping):
        found = dict(git)
    elif not git or not (found := _from_checkout() or _from_ci()):
        return None
    if isinstance(remote := found.get("remote"), str):
        found["remote"] = _CREDENTIALS.sub("", remote)
    return storable_params(found)


def read_edits() -> str:
    """Hash the checkout's changes that are not committed."""
    return digest(_git("diff-index", "--patch", "--full-index", "HEAD", "--"))


def _from_checkout() -> dict[str, Any]:
    status = _git("status", "--porcelain=v2", "--branch", "--untracked-files=no").splitlines()
    headers = dict(line[2:].split(" ", 1) for line in status if line.startswith("# "))
    if headers.get("branch.oid", "(initial)") == "(initial)":
        return {}
    branch = headers["branch.head"]
    return {
        "commit": headers["branch.oid"],
        "branch": _variable(_BRANCH_VARIABLES) if branch == "(detached)" else branch,
        "dirty": len(status) > len(headers),
        "remote": _git("config", "--get", "remote.origin.url").strip() or None,
    }


def _from_ci() -> dict[str, Any]:
    if (commit := _variable(_COMMIT_VARIABLES)) is None:
        return {}
    remote = _variable(_REMOTE_VARIABLES)
    if repository := os.environ.get("GITHUB_REPOSITORY"):
        remote = f"{os.environ.get('GITHUB_SERVER_URL', 'https://github.com')}/{repository}"
    branch = _variable(_BRANCH_VARIABLES)
    return {"commit": commit, "branch": branch, "dirty": None, "remote": remote}


def _variable(names: tuple[str, ...]) -> str | None:
    return next((os.environ[name] for name in names if os.environ.get(name)), None)


def _git(*arguments: str) -> str:
    """Run git and return its output, which is empty where there is no git or no checkout."""
    command = ["git", "--no-optional-locks", *arguments]
    try:
        done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.decode(errors="replace")
