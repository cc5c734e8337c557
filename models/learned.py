"""What a template or a page has learned, as users read it."""

from ..schemas.answers import Learned, Weight
from ..schemas.errors import unknown
from .bandits.position import ITEMISED, MEASURED_SLOTS, WHOLE_SHELF
from .model import Model
from .reasons import SOURCE


def of_template(model: Model, template: str, now: float) -> Learned:
    learned = _learned(model, template, model.config.template(template).position_decay, now)
    if chooser := model.seed_choosers.get(template):
        learned.seed_weights = _weights(model, chooser.name)
    names, exposure = model.statistics.priors[template].names, model.statistics.moments[template].gram[0].tolist()
    flagged = dict(zip(names, exposure, strict=True))
    sources = model.config.templates[template].source_names if exposure[0] > 0 else []
    learned.source_shares = {
        one: 1.0 if len(sources) == 1 else flagged[f"{SOURCE}{one})"] / exposure[0] for one in sources
    }
    return learned


def of_page(model: Model, page: str, now: float) -> Learned:
    if page not in model.page_choosers:
        raise unknown("page", page, model.page_choosers)
    return _learned(model, model.page_choosers[page].name, model.config.all_pages[page].position_decay, now)


def _learned(model: Model, bandit: str, position_decay: float, now: float) -> Learned:
    curve = model.positions.curve(bandit, position_decay, now)[:MEASURED_SLOTS]
    bias = {"whole_shelf": curve[:, WHOLE_SHELF].tolist(), "itemised": curve[:, ITEMISED].tolist()}
    return Learned(_weights(model, bandit), bias)


def _weights(model: Model, bandit: str) -> dict[str, Weight]:
    posterior = model.statistics.posterior(bandit)
    weights = map(Weight, posterior.mean.tolist(), posterior.deviations().tolist())
    return dict(zip(model.statistics.priors[bandit].names, weights, strict=True))
