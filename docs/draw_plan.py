"""Draws docs/plan.svg, the README's picture of a real plan on a terminal. `make picture` runs this.

The arguments are the provhost command, and a directory with the Terraform providers random, time and null.
"""

import html
import os
import pty
import re
import subprocess
import sys
import tempfile
from pathlib import Path

DEPLOYMENT = """
version: 1
resources:
  password: {type: random_password, inputs: {length: %d}}
  expiry: {type: time_offset, inputs: {base_rfc3339: "2030-01-01T00:00:00Z", offset_days: %d}}
%s
"""
OLD_RESOURCE = "  legacy: {type: null_resource}"
NEW_RESOURCE = "  name: {type: random_pet, inputs: {prefix: shop}}"
COMMAND = ["plan", "site.yaml", "--state", "site.db"]

TEXT_COLOUR = "#d0d0d0"
COLOURS = {"31": "#f47067", "32": "#6bc46d", "33": "#daaa3f", "35": "#dcbdfb", "36": "#56d4dd"}
LINE_HEIGHT = 18
CHARACTER_WIDTH = 7.9


def plan_on_terminal(provhost: str, plugins: str, directory: Path) -> str:
    """Applies a deployment, edits it, and returns what a plan then prints on a pseudo-terminal."""
    start = [provhost, "--plugin-dir", plugins]
    file = directory / "site.yaml"
    file.write_text(DEPLOYMENT % (16, 7, OLD_RESOURCE))
    subprocess.run([*start, "apply", *COMMAND[1:], "--yes"], cwd=directory, check=True, capture_output=True)
    file.write_text(DEPLOYMENT % (24, 14, NEW_RESOURCE))

    screen, terminal = pty.openpty()
    environment = {"HOME": str(directory), "TERM": "xterm"}
    # A plan is far smaller than the terminal's buffer, so it can be read afterwards.
    subprocess.run([*start, *COMMAND], cwd=directory, env=environment, check=True, stdout=terminal)
    os.write(terminal, b"\0")
    shown = b""
    while not shown.endswith(b"\0"):
        shown += os.read(screen, 4096)
    return shown[:-1].decode()


def spans(line: str) -> str:
    """Turns a line with ANSI colour codes into SVG."""
    colour = TEXT_COLOUR
    weight = "normal"
    drawn = ""
    for codes, text in re.findall(r"\x1b\[([\d;]*)m|([^\x1b]+)", line):
        if text:
            drawn += f"<tspan fill='{colour}' font-weight='{weight}'>{html.escape(text)}</tspan>"
        elif codes in ("", "0"):
            colour = TEXT_COLOUR
            weight = "normal"
        elif codes == "1":
            weight = "bold"
        else:
            colour = COLOURS.get(codes, colour)
    return drawn


def draw(lines: list[str]) -> str:
    columns = max(len(re.sub(r"\x1b\[[\d;]*m", "", line)) for line in lines)
    width = round(32 + CHARACTER_WIDTH * columns)
    height = 24 + LINE_HEIGHT * len(lines)
    shapes = [
        f"<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}'",
        " font-family='monospace' font-size='13'>",
        "<rect width='100%' height='100%' rx='6' fill='#1c2128'/>",
    ]
    for number, line in enumerate(lines):
        shapes.append(f"<text x='16' y='{26 + LINE_HEIGHT * number}' xml:space='preserve'>{spans(line)}</text>")
    return "\n".join([*shapes, "</svg>\n"])


def main() -> None:
    provhost, plugins = sys.argv[1:]
    with tempfile.TemporaryDirectory() as directory:
        shown = plan_on_terminal(provhost, plugins, Path(directory))
    lines = [f"$ provhost {' '.join(COMMAND)}", *shown.splitlines()]
    Path(__file__).with_name("plan.svg").write_text(draw(lines))


if __name__ == "__main__":
    main()
