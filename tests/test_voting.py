"""The cold-start paper's tables 2, 3 and 4, and its Algorithm 1."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shelfwise.models.audience.allocation import allocate
from shelfwise.models.scorers.voting import shares, tally
from shelfwise.schemas.config import VOTES

WEIGHTS = np.array([0.3, 0.2, 0.5])


def ballots(*orders):
    """Each names the candidates that it ranks, the best first."""
    return np.array([[-order.index(one) if one in order else -np.inf for one in "ABCD"] for order in orders])


RANKED = ballots("CBDA", "BDCA", "BADC")


def test_table_2_approval():
    approved = ballots("AC", "ABC", "A")
    assert [tally("approval", one[None], WEIGHTS[:1], 3).tolist() for one in approved] == [
        [1, 0, 1, 0],
        [1, 1, 1, 0],
        [1, 0, 0, 0],
    ]
    assert tally("approval", approved, WEIGHTS, 3).tolist() == [3, 1, 2, 0]
    assert tally("approval", RANKED, WEIGHTS, 2).tolist() == [1, 3, 1, 1]


def test_table_3_borda_and_weighted_borda():
    def rows(method):
        return [tally(method, RANKED[[at]], WEIGHTS[[at]]).round(12).tolist() for at in range(3)]

    assert rows("borda") == [[0, 2, 3, 1], [0, 3, 1, 2], [2, 3, 0, 1]]
    assert rows("weighted_borda") == [[0, 0.6, 0.9, 0.3], [0, 0.6, 0.2, 0.4], [1, 1.5, 0, 0.5]]
    assert tally("borda", RANKED, WEIGHTS).tolist() == [2, 8, 4, 4]
    assert tally("weighted_borda", RANKED, WEIGHTS).round(12).tolist() == [1, 2.7, 1.1, 1.2]


def test_table_4_copeland():
    duels = {"AB": "B", "AC": "C", "AD": "D", "BC": "B", "BD": "B", "CD": "D"}
    for pair, winner in duels.items():
        points = tally("copeland", RANKED[:, ["ABCD".index(one) for one in pair]], WEIGHTS)
        assert points.tolist() == [1 if one == winner else -1 for one in pair]
    assert tally("copeland", RANKED, WEIGHTS).tolist() == [-3, 3, -1, 1]


@pytest.mark.parametrize("method", VOTES)
@given(st.lists(st.tuples(*[st.sampled_from([-np.inf, 0.0, 1.0, 2.0])] * 3), min_size=1, max_size=8))
def test_whom_no_voter_prefers_never_wins_and_the_order_of_candidates_is_nothing(method, candidates):
    scores = np.array(candidates).T
    found = shares(method, scores, WEIGHTS, 2)
    assert ((found >= 0) & (found <= 1)).all()
    assert shares(method, scores[:, ::-1], WEIGHTS, 2)[::-1] == pytest.approx(found)
    for one, other in np.ndindex(len(candidates), len(candidates)):
        assert found[one] >= found[other] or (scores[:, one] < scores[:, other]).any()


@pytest.mark.parametrize("method", VOTES)
def test_a_unanimous_winner_has_no_more_than_all_the_points_whatever_the_weights(method):
    for weights in np.random.default_rng(0).dirichlet(np.ones(6), 200):
        assert 0.999 < shares(method, np.ones((6, 1)), weights, 20, np.zeros((6, 100)))[0] <= 1


def test_algorithm_1_admits_250_and_not_251_and_each_user_once():
    users = [f"u{number}" for number in range(300)]
    first, second = allocate([users, users], dict.fromkeys(users, 1), 250)
    assert (first, second) == (users[:250], users[250:])
