"""Runs code in a new interpreter."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[1]


def start(code, **environment):
    settings = {**os.environ, "PYTHONPATH": str(ROOT), **environment}
    command = [sys.executable, "-c", textwrap.dedent(code)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=settings, text=True, **pipes)


def python(code, **environment):
    with start(code, **environment) as child:
        try:
            output, errors = child.communicate(timeout=300)
        finally:
            child.kill()
    return subprocess.CompletedProcess(child.args, child.returncode, output, errors)


def printed(code, **environment):
    done = python(code, **environment)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
