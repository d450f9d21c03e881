"""Copies of the checkout, without what has been built in it."""

import shutil

from support import ROOT, output_of


def copy_checkout(copy):
    """The files that git would commit."""
    for name in output_of("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    return copy
