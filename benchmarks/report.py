"""Prints each figure beside what it is compared with, and whether their ratio meets its target."""

import statistics


def header():
    print(f"{'work':64}{'Shelfwise':>11}{'against':>11}{'ratio':>8}  target")


def figure(work, ours, note=""):
    print(f"{work:64}{'' if ours is None else _shown(ours):>11}  {note}".rstrip(), flush=True)


def compared(work, ours, theirs, *, at_least=None, at_most=None):
    """Lists hold rounds that were taken in turns. The ratio is then the median of the rounds', with their range."""
    rounds = list(zip(ours, theirs, strict=True)) if isinstance(ours, list) else [(ours, theirs)]
    ratios = [one / other for one, other in rounds]
    ratio, verdict = statistics.median(ratios), ""
    if at_least or at_most:
        met = ratio >= at_least if at_least else ratio <= at_most
        verdict = f"{'≥' if at_least else '≤'} {at_least or at_most}: {'met' if met else 'MISSED'}"
    spread = f" ({min(ratios):.2f} to {max(ratios):.2f})" if len(ratios) > 1 else ""
    print(f"{work:64}{_shown(ours):>11}{_shown(theirs):>11}{ratio:8.3g}  {verdict}{spread}".rstrip(), flush=True)


def _shown(value):
    value = statistics.median(value) if isinstance(value, list) else value
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
