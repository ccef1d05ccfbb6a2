"""Follow a page of the manual as a user would: in an empty folder, with each block as written.

As a script, it follows the given pages with the Python that runs it, and shows the output.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

BLOCK = re.compile(
    r"(?:Save this as\s`(?P<file>[^`]+)`:\s+)?```(?P<kind>\w+)\n(?P<text>.*?)```", re.S
)
# A page's blocks of Python share their names, as a notebook's cells do.
CELLS = """
import sys
names = {"__name__": "__main__"}
for line in sys.stdin:
    exec(eval(line), names)
    print("\\0", flush=True)
"""


def words(text):
    return [line.split() for line in text.splitlines() if line.strip()]


def follow(page, folder):
    """Yield each `text` block's lines, with those that the block before it printed."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": folder, "text": True, "env": os.environ | {"PATH": path}}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", CELLS], **pipes, **options) as python:
        for file, kind, text in BLOCK.findall(page.read_text()):
            if file:
                (folder / file).write_text(text)
            elif kind == "sh" and "pip install" not in text:
                printed = subprocess.check_output(["sh", "-ec", text], **options)
            elif kind == "python":
                print(repr(text), file=python.stdin, flush=True)
                printed = ""
                while (line := python.stdout.readline()) != "\0\n":
                    assert line, f"this failed:\n{text}"
                    printed += line
            elif kind == "text":
                yield text, printed


def is_shown(expected, printed):
    """Whether the expected lines are among those printed, together and in order."""
    lines, every = words(expected), words(printed)
    return any(every[n : n + len(lines)] == lines for n in range(len(every)))


if __name__ == "__main__":
    for name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            for expected, printed in follow(Path(name), Path(folder)):
                print(f"{name}: {'as written' if is_shown(expected, printed) else 'DIFFERS'}")
                print(printed, flush=True)
        print(f"{name}: finished", flush=True)
