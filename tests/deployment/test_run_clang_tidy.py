"""Linting a unity build finds what only a main file is checked for, and names the source."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig

from support import ROOT, require

SOURCES = {
    "a.cpp": "#include <vector>\nnamespace a {\nusing std::vector;\n}\n",
    "b.cpp": "#include <vector>\nnamespace b {\nconstexpr int kUnused = 1;\nnamespace c = a;\n}\n",
}


def test_faults_are_found_where_they_were_planted(tmp_path):
    require("clang_tidy")
    shutil.copy(ROOT / ".clang-tidy", tmp_path)
    for name, text in SOURCES.items():
        (tmp_path / name).write_text(text)
    unit = tmp_path / "unity_0_cxx.cxx"
    unit.write_text("".join(f'#include "{tmp_path / name}"\n' for name in SOURCES))
    entry = {"directory": str(tmp_path), "file": str(unit), "command": f"c++ -Wall -c {unit}"}
    (tmp_path / "compile_commands.json").write_text(json.dumps([entry]))
    path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    done = subprocess.run(
        [sys.executable, ROOT / "tools" / "run_clang_tidy.py", tmp_path],
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode != 0
    assert re.findall(r"(\w+\.\w+:\d+):\d+: error: .*\[([\w-]+),", done.stdout) == [
        ("a.cpp:3", "misc-unused-using-decls"),
        ("b.cpp:3", "clang-diagnostic-unused-const-variable"),
        ("b.cpp:4", "misc-unused-alias-decls"),
    ]
