"""Turns results into Markdown tables and a chart."""

import math
import re
from pathlib import Path

from harness import OURS, TIME_CAP, Result

# These are not peers but floors, so our time is given as a multiple of theirs.
_FLOORS = {"x.amax(-1)": "in reads", "x.sum(-1)": "in reads", "x * 2": "in passes of `x * 2`"}


def duration(seconds: float) -> str:
    return f"{number(seconds * 1e6)} us" if seconds < 1e-3 else f"{number(seconds * 1e3)} ms"


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 20 else f"{value:.1f}" if value >= 2 else f"{value:.2f}"


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _ratio(result: Result, peer: str) -> str:
    if peer not in result.seconds:
        return ""
    if math.isinf(result.seconds[peer]):
        return f"over {number(TIME_CAP / result.seconds[OURS])}"
    return number(1 / result.ratio(peer) if peer in _FLOORS else result.ratio(peer))


def _peers(results: list[Result]) -> list[str]:
    return list(dict.fromkeys(name for r in results for name in r.seconds if name != OURS))


def ratio_table(results: list[Result]) -> str:
    """Our time, and each other time as a multiple of it."""
    peers = sorted(_peers(results), key=lambda peer: peer not in _FLOORS)
    rows = [[r.name, duration(r.seconds[OURS]), *(_ratio(r, p) for p in peers)] for r in results]
    return table(["job", "our time", *(_FLOORS.get(peer, peer) for peer in peers)], rows)


def relative_table(results: list[Result]) -> str:
    """For jobs whose own time stands in another table."""
    peers = _peers(results)
    return table(["job", *peers], [[r.name, *(_ratio(r, p) for p in peers)] for r in results])


def _rivals(result: Result) -> list[str]:
    """The usual call, which is the first peer, and the fastest peer if that is another."""
    peers = [peer for peer in _peers([result]) if peer not in _FLOORS]
    return list(dict.fromkeys([peers[0], min(peers, key=result.ratio)]))


def headline_table(results: list[Result]) -> str:
    rows = []
    for result in results:
        cells = [f"{_ratio(result, peer)} ({peer})" for peer in _rivals(result)]
        rows.append([str(result.headline), *cells, ""][:3])
    return table(["job", "times faster than", "and than the fastest peer measured"], rows)


def draw_chart(results: list[Result], path: Path) -> None:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(10, 1 + 0.42 * len(results)), layout="constrained")
    for place, result in enumerate(results):
        for offset, colour, peer in zip([-0.2, 0.2], ["C0", "C1"], _rivals(result), strict=False):
            bar = axes.barh(place + offset, result.ratio(peer) - 1, 0.38, left=1, color=colour)
            axes.bar_label(bar, [f"{_ratio(result, peer)} x {peer}"], padding=3, fontsize=8)
    axes.set_yticks(range(len(results)), [str(r.headline).replace("`", "") for r in results])
    axes.set(xscale="log", xlim=(1, 5000), xlabel="times faster (log scale)")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    figure.savefig(path, dpi=110)


def write_section(page: Path, name: str, text: str) -> None:
    """Replaces what stands between the page's two markers for `name`."""
    pattern = rf"(<!-- {name} -->\n).*?(<!-- /{name} -->)"
    updated, count = re.subn(
        pattern, lambda match: f"{match[1]}{text}\n{match[2]}", page.read_text(), flags=re.DOTALL
    )
    if count != 1:
        raise ValueError(f"{page} needs one pair of markers for {name}")
    page.write_text(updated)
