"""Turns results into Markdown tables and a chart."""

import math
import re
from pathlib import Path

from harness import OURS, TIME_CAP, Result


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
    return number(result.ratio(peer))


def _peers(results: list[Result]) -> list[str]:
    return list(dict.fromkeys(name for r in results for name in r.seconds if name != OURS))


def ratio_table(results: list[Result]) -> str:
    """Our time, and each other time as a multiple of it."""
    peers = _peers(results)
    rows = [[r.name, duration(r.seconds[OURS]), *(_ratio(r, p) for p in peers)] for r in results]
    return table(["job", "our time", *peers], rows)


def relative_table(results: list[Result]) -> str:
    """For jobs whose own time stands in another table."""
    peers = _peers(results)
    return table(["job", *peers], [[r.name, *(_ratio(r, p) for p in peers)] for r in results])


def headline_table(results: list[Result]) -> str:
    """Against the usual call, which is the first peer, and any peer that beats it."""
    rows = []
    for result in (result for result in results if result.headline):
        usual, *others = (peer for peer in _peers([result]) if not peer.startswith("x."))
        best = min(others, key=result.ratio)
        rival = (
            f"{_ratio(result, best)} ({best})" if result.ratio(best) < result.ratio(usual) else ""
        )
        rows.append([str(result.headline), f"{_ratio(result, usual)} ({usual})", rival])
    return table(["job", "times faster than", "and than the fastest other way"], rows)


def draw_chart(results: list[Result], path: Path) -> None:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(8, 1.2 + 0.3 * len(results)), layout="constrained")
    for peer, marker in [("torch", "o"), ("Paddle", "s"), ("NumPy", "^")]:
        ratios = [r.ratio(peer) if peer in r.seconds else math.nan for r in results]
        axes.plot(ratios, [r.name for r in results], marker, label=peer)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlabel="times faster than (log scale)")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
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
