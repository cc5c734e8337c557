"""Cases from the service's own outcomes: those of them that carry an audit."""

from collections import Counter
from collections.abc import Iterable

import msgspec
import numpy as np

from ...models.audit import Audit, decode_audit
from ...schemas.answers import Outcome
from ...schemas.errors import InvalidInput, unknown
from .cases import Case, Cases, aligned

_RARELY_SEEN = 1e-3


def audited(outcomes: Iterable[Outcome], of: str, template: str | None) -> tuple[str, Cases]:
    """A shelf that nobody saw tells nothing. With no `template`, there must be only one."""
    found: dict[str, list[tuple[Outcome, Audit]]] = {}
    for outcome in outcomes:
        if outcome.audits is not msgspec.UNSET and any(slot.seen for slot in outcome.items):
            audits = [audit for audit in map(decode_audit, outcome.audits) if audit.of == of]
            wanted = template in (None, outcome.template)
            if audits:
                found.setdefault(outcome.template, []).extend((outcome, audit) for audit in audits if wanted)
            outcome.audits = outcome.pairs = msgspec.UNSET
    if not found:
        raise InvalidInput(
            f"no outcome holds an audit of {of}. About 2% of the shelves that were seen do, once their reward window "
            "has closed, unless `explore` is 0"
        )
    if template is None and len(found) > 1:
        raise InvalidInput(f"choose with --template: {', '.join(found)}")
    if (template := template or next(iter(found))) not in found:
        raise unknown(f"template with audits of {of}", template, found)
    layout = Counter(audit.layout for _, audit in found[template]).most_common(1)[0][0]
    curve = _mean_curve([outcome for outcome, _ in found[template]]) if of == "slots" else np.ones(1)
    return template, Cases.of([_case(outcome, audit, layout, curve) for outcome, audit in found[template]], layout)


def _mean_curve(outcomes: list[Outcome]) -> np.ndarray:
    """Over all shelves, so that it holds the chance of being scrolled to."""
    positions = np.concatenate([np.arange(len(outcome.items)) for outcome in outcomes])
    examined = [slot.examined or 0.0 for outcome in outcomes for slot in outcome.items]
    return np.bincount(positions, examined) / np.bincount(positions)


def _case(outcome: Outcome, audit: Audit, layout: bytes, curve: np.ndarray) -> Case:
    features, rewards = aligned(audit.matrix(), audit.layout, layout), np.array([slot.reward for slot in outcome.items])
    if audit.of == "seeds":
        rewards = np.array([any(slot.reward > 0 and slot.pinned is not True for slot in outcome.items)], float)
    turns, curve = np.frombuffer(audit.turns or bytes(4 * len(features)), np.float32), curve[: len(rewards)]
    seen = curve > _RARELY_SEEN
    shown, chances = np.array(audit.shown)[seen], np.array(audit.chances)[seen]
    slots = shown, chances, curve[seen], rewards[seen], curve * seen, len(rewards)
    return Case(outcome.time, outcome.user, features, turns, *slots, audit.weight)
