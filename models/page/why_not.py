"""Why a shelf lacks an item: the first step that left it out."""

import numpy as np

from ..catalogue import HIDDEN
from ..model import Model
from ..retrieval.selection import UNNARROWED, allowed
from .content import Draft
from .sources import without_traits


def why_not(model: Model, name: str, draft: Draft, page: list[Draft]) -> str:
    catalogue, brief = model.catalogue, draft.brief
    if not (row := catalogue.find(name)):
        return "The catalogue has no item with this id or title."
    key, rows = catalogue.items.keys[row], np.array([row], np.int32)
    if key in draft.keys:
        return f"It is here, in place {draft.keys.tolist().index(key) + 1}."
    if catalogue.status.data[row] == HIDDEN:
        return "It is hidden in the catalogue."
    if key in model.hidden_from(brief.call.user):
        return "This user hid it."
    if key in brief.barred:
        return "This user was shown it lately, and `repeat_after` keeps it away."
    if not allowed(rows, catalogue.arrays(), brief.where, UNNARROWED)[0]:
        return "It does not pass `where`."
    if not allowed(rows, catalogue.arrays(), brief.where, without_traits(draft.seed.narrowing))[0]:
        return "It does not fit this shelf's seed."
    if key not in draft.pool.keys:
        if any(key in other.keys for other in page):
            return "It is on another shelf of this page."
        return f"No source offered it: {', '.join(brief.template.source_names)} chose {len(draft.pool.keys)} others."
    place = 1 + int(np.count_nonzero(draft.pool_scores > draft.pool_scores[draft.pool.keys == key][0]))
    ranked = f"It ranked {place} of {len(draft.pool.keys)} candidates"
    by_merit = np.delete(draft.scores, draft.exploration.slots) if draft.exploration else draft.scores
    if len(draft.keys) == brief.size and draft.pool_scores[draft.pool.keys == key][0] <= by_merit.min(initial=np.inf):
        return f"{ranked}, and the shelf holds {brief.size}."
    causes = ["`max_per`"] * bool(brief.caps.any()) + ["exploration"] * bool(draft.exploration)
    return f"{ranked}, but {' or '.join(causes) or 'a tie'} gave its place to another."
