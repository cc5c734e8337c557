"""An outcome as a receipt that a person can read."""

from typing import Literal

from ..schemas.answers import Outcome
from ..schemas.receipts import DecisionReceipt, ExplainedItem
from .keys import keys_of
from .model import Model
from .reasons import SEED

_RULES = ("policy", "where", "when", "max_per", "repeat_after", "explore")


def receipt_of(model: Model, outcome: Outcome, status: Literal["open", "closed", "preview"]) -> DecisionReceipt:
    config, catalogue, arms = model.config, model.catalogue, outcome.arms or {}
    template = config.templates.get(outcome.template)
    for name, arm in arms.items():
        if name in config.experiments and arm in config.experiments[name].arms:
            template = config.experiments[name].arms[arm].templates.get(outcome.template, template)
    sources, reasons = model.reasons.read(outcome.reasons or b"")
    # A template's only source has no flag.
    only = template.source_names if template and len(template.source_names) == 1 and outcome.reasons else []
    cards = catalogue.cards.data[catalogue.items.find(keys_of([one.item for one in outcome.items]))].tolist()
    items = [
        ExplainedItem(
            *(one.item, card and card[2], one.seen, one.reward, one.actions),
            sources=[] if one.pinned else sources[slot] or list(only),
            reasons=reasons[slot] if slot < SEED and not one.pinned else [],
            pinned=bool(one.pinned),
            explored=bool(one.explored),
        )
        for slot, (one, card) in enumerate(zip(outcome.items, cards, strict=True))
    ]
    return DecisionReceipt(
        *(outcome.decision, status, outcome.user, outcome.template, outcome.time, outcome.seed, outcome.propensity),
        seed_reasons=reasons[SEED],
        page=outcome.page,
        page_position=outcome.page_position,
        arms=arms,
        rules={rule: value for rule in _RULES if (value := getattr(template, rule, None))},
        items=items,
    )
