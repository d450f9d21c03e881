"""Runs clang-tidy over a unity build, so that torch's headers are parsed twice and not fifty times.

Some checks look only at a unit's main file. So each unit gets the text of its sources in place of
their #include lines, and the findings get their sources' names and lines back.

Usage: run_clang_tidy.py BUILD_FOLDER [run-clang-tidy's arguments]
"""

import re
import subprocess
import sys
from pathlib import Path


def inline_sources(unit: Path) -> list[str]:
    """Returns where each line of the unit is from. Configuring again restores the unit."""
    lines, places = [], []
    for source in re.findall(r'^#include "(.*)"', unit.read_text(), re.MULTILINE):
        # The check for duplicate includes starts afresh at an #undef.
        own = ["#undef TORCH_PADDLE_NEXT_SOURCE", *Path(source).read_text().splitlines()]
        lines += own
        places += [f"{source}:{number}" for number in range(len(own))]
    unit.write_text("\n".join(lines) + "\n")
    return places


def main() -> int:
    folder = Path(sys.argv[1]).resolve()
    places = {str(unit): inline_sources(unit) for unit in folder.rglob("unity_*.cxx")}
    done = subprocess.run(
        ["run-clang-tidy.py", "-p", folder, *sys.argv[2:]], stdout=subprocess.PIPE, text=True
    )
    in_unit = rf"({re.escape(str(folder))}\S+\.cxx):(\d+)"
    print(re.sub(in_unit, lambda found: places[found[1]][int(found[2]) - 1], done.stdout), end="")
    return done.returncode


if __name__ == "__main__":
    sys.exit(main())
