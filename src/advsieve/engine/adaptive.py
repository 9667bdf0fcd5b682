"""The evaluation of an attack that knew the detector: its own metrics, and its checks."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from advsieve.attacks import Adaptive
from advsieve.attacks.adaptive.members import BLACK_BOX, MEMBERS
from advsieve.cache.shards import ShardTable
from advsieve.cache.store import Cache
from advsieve.engine.plan import Plan
from advsieve.engine.stages.adaptive import CHECKS, AttackChecks, Contest, NeededBudgets
from advsieve.engine.stages.targets import StoredTarget
from advsieve.evaluation.calibration import Scores
from advsieve.evaluation.checks import FAILURES, Check
from advsieve.evaluation.measurement import ScoredPart
from advsieve.evaluation.rates import Rate, Threshold, proportion
from advsieve.evaluation.robustness import evaded, geometric_mean, median_of, robust_accuracy, tramer_bound

NOT_OF_THE_SEARCH = ("eps", "rivals", "check_images", "budget_images")


@dataclass(frozen=True)
class AdaptiveOutputs:
    """What is measured beyond the usual rates, and the checks that applied, by name."""

    rates: dict[str, Rate] = field(default_factory=dict)
    checks: dict[str, Check] = field(default_factory=dict)


def needed_budgets(contest: Contest, rows: list[int], cache: Cache) -> Scores:
    """Return the size of the smallest evasion that the search finds for each of `rows`."""
    # A sweep over budgets then searches once.
    settings = {
        name: value for name, value in contest.attack.settings.items() if name not in NOT_OF_THE_SEARCH
    }
    stage = NeededBudgets(replace(contest, attack=replace(contest.attack, settings=settings)), rows)
    return ShardTable(cache.ensure(stage), stage.layout).read("budget")["budget"]


def checks_of_notes(
    crafted: ShardTable, attacked: NDArray[np.bool_], evades: NDArray[np.bool_]
) -> dict[str, Check]:
    """Return the checks that are read off what the attack noted on its way."""
    passed, gaining = crafted.read("passed", "gaining").values()
    signs = {"returned": passed & ~evades, "convergence": gaining & ~passed & ~evades}
    return {name: Check.among(shown.sum(), attacked.sum()) for name, shown in signs.items()}


def evaluate_adaptive(
    plan: Plan,
    contest: Contest,
    target: StoredTarget,
    crafted: ShardTable,
    part: ScoredPart,
    calibration: Scores,
    cache: Cache,
) -> AdaptiveOutputs:
    """Measure and check the attack of `contest`, which made `crafted`. Only `Adaptive` can be checked."""
    threshold, attack = Threshold(calibration, plan.settings.fpr, part.clean), contest.attack.build()
    rates = {"robust_accuracy": robust_accuracy(part, threshold)}
    if not isinstance(attack, Adaptive):
        return AdaptiveOutputs(rates)
    attacked, evades = part.outcomes.attacked, evaded(part, threshold.value)
    rows, survivors = (np.flatnonzero(each).tolist() for each in (attacked, attacked & ~evades))
    checks = checks_of_notes(crafted, attacked, evades)
    checks |= tramer_bound(rates["robust_accuracy"], plan.dataset_name, attack.norm, attack.budget)
    median, at_median = None, []
    if attack.method == "ensemble":
        winners = np.where(evades, crafted.read("member")["member"], -1)[attacked]
        wins = {name: winners == place for place, name in enumerate(MEMBERS)}
        rates |= {f"{name}_win_rate": proportion(won) for name, won in wins.items()}
        checks["queries"] = Check.among(sum(wins[name].sum() for name in BLACK_BOX), len(rows))
        # The search asks the model that it crafts on, so for a transfer its budgets would be too low.
        if (measured := rows[: attack.budget_images]) and contest.model == target:
            sizes = np.where(evades, getattr(part.outcomes, attack.norm), np.inf)
            needed = np.minimum(needed_budgets(contest, measured, cache), sizes[measured])
            undefended = needed_budgets(replace(contest, guard=None), measured, cache)
            rates[f"evasion_budget_{attack.norm}"] = budget = median_of(needed)
            rates[f"evasion_cost_{attack.norm}"] = geometric_mean(needed / undefended)
            median = budget.value
            at_median = [measured[place] for place in needed.argsort(kind="stable")[len(needed) // 2 :]]
    usual_score = float(np.median(calibration))
    stage = AttackChecks(contest, target, crafted, rows, survivors, usual_score, median, at_median)
    checks |= {name: Check(**found) for name, found in cache.ensure(stage).read_json(CHECKS).items()}
    return AdaptiveOutputs(
        rates, {name: checks[name] for name in FAILURES if name in checks and checks[name].tried}
    )
