"""Off-policy estimates."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter, validators

from ..offline.formats.options import Reading
from ..offline.formats.reader import Problems
from ..schemas.config import CHALLENGERS, Config
from ..schemas.config_file import load_config, parse_config
from ..schemas.errors import InvalidInput, unknown
from .documents import Html, Section, lift, publish, refusals, span
from .examples import Outcomes, Since, downloaded_outcomes
from .files import AS_THEY_ARE, Files, HowToRead, opened_log
from .output import DEFAULT_URL, AdminUrl, Json, Seed, check_output

if TYPE_CHECKING:
    from ..offline.evaluation.cases import Cases
    from ..offline.evaluation.study import Evaluation

_UNIFORM = "uniform"
_NO_FIELDS = '[templates.logged]\nsources = ["request"]'


def evaluate(
    *files: Files,
    policy: tuple[str, ...],
    of: Literal["slots", "seeds"] = "slots",
    config: Path | None = None,
    reading: HowToRead = AS_THEY_ARE,
    outcomes: Outcomes = False,
    since: Since = None,
    url: AdminUrl = DEFAULT_URL,
    warm_up: Annotated[float | None, Parameter(validator=validators.Number(gte=0, lt=1))] = None,
    seed: Seed = 0,
    html: Html = None,
    json: Json = False,
) -> None:
    """Estimate from logs what a policy would have earned, by IPS, self-normalised IPS and doubly robust.

    Parameters
    ----------
    policy
        A configuration file, or uniform, neural_lints or ranking_network. Repeat it to compare others with the first.
    of
        The reward of each slot of a shelf, or the success of its seed.
    config
        For files: the fields and actions that rewards are modelled with. Without it, those of the first policy's file.
    warm_up
        The share of the time range to warm up on: without it, half if a policy learns.
    seed
        For Thompson sampling and for the networks.
    """
    for name in policy:
        if name not in (_UNIFORM, *CHALLENGERS) and not Path(name).is_file():
            raise unknown("policy or file", name, [_UNIFORM, *CHALLENGERS])
    configs = {name: load_config(Path(name)) for name in policy if name not in (_UNIFORM, *CHALLENGERS)}
    common = load_config(config) if config else next(iter(configs.values()), None) or parse_config(_NO_FIELDS)
    check_output("--html", html, (*files, config, *map(Path, configs)))
    from threadpoolctl import threadpool_limits

    from ..offline.evaluation import study
    from ..offline.training.fitting import require_libraries

    if set(policy) & set(CHALLENGERS):
        require_libraries()
    problems, are_ours = Problems(), outcomes or reading.format == "outcomes"
    with threadpool_limits(1, "blas"):
        if are_ours:
            template, reference = _audited(files, reading, url if outcomes else None, since, of, problems)
        elif of == "seeds":
            raise InvalidInput("only the service's own outcomes hold seeds; give --outcomes or --format outcomes")
        else:
            template, reference = _logged(files, reading, common, problems, seed)
        unit, entrants = 1.0 if of == "seeds" else common.smallest_reward, []
        for name in dict.fromkeys(policy):
            own = configs.get(name)
            has_own_features = own and own is not common and not are_ours
            cases = (
                _logged(files, replace(reading, template=template), own, Problems(), seed)[1]
                if own and has_own_features
                else reference
            )
            if len(cases.curve) == len(reference.curve):  # how far people look is no choice of a policy's
                cases = replace(cases, curve=reference.curve)
            entrants.append(study.entrant(name, own, template, of, cases, unit))
        result = study.evaluate(entrants, reference, of, template, unit, warm_up, seed)
    result.problems = problems
    publish(result, "Off-policy estimates", [*_sections(result), *refusals(problems)], json, html)


def _audited(
    files: tuple[Path, ...], reading: Reading, url: str | None, since: str | None, of: str, problems: Problems
) -> "tuple[str, Cases]":
    from ..offline.evaluation.served import audited
    from ..offline.outcomes import decoded

    if url and files:
        raise InvalidInput("give files or --outcomes")
    if url:
        with downloaded_outcomes(url, since) as lines:
            return audited(decoded(lines, problems), of, reading.template)
    with opened_log("Reading", files, reading) as log:
        return audited(decoded(log.raw_lines(), problems), of, reading.template)


def _logged(
    files: tuple[Path, ...], reading: Reading, config: Config, problems: Problems, seed: int
) -> "tuple[str, Cases]":
    from ..offline.evaluation.logged import logged

    with opened_log("Describing", files, reading) as log:
        return logged(log, config, problems, seed)


def _sections(result: "Evaluation") -> list[Section]:
    title = f"{result.template}: {'the reward of a slot' if result.of == 'slots' else 'the success rate of a seed'}"
    method = f"Warmed up on {result.warm_up_cases} choices, and tested on {result.test_cases}. Intervals are 95%."
    policies = result.policies
    rows = [
        [one.policy, span(one.ips), span(one.snips), span(one.dr), f"{one.effective_sample_size:.0f}"]
        for one in policies
    ]
    plotted = [
        (f"{one.policy}: {name.upper()}", getattr(one, name)) for one in policies for name in ("ips", "snips", "dr")
    ]
    header = "policy", "IPS", "self-normalised", "doubly robust", "effective sample size"
    verdicts = [
        [one.policy, lift(one.lift), "" if one.ndcg_at_10 is None else f"{one.ndcg_at_10:.3f}", one.verdict]
        for one in policies
    ]
    lifts = [(one.policy, one.lift) for one in policies]
    return [
        Section(title, header, rows, [method, *result.notes], plotted),
        Section(
            "What it shows", ["policy", f"lift over {result.policy}", "NDCG@10", "verdict"], verdicts, (), lifts, True
        ),
    ]
