import itertools

import numpy as np
import pytest

from mimo.microsim.competition import compete, factors

SNR_DB = (0, 10, 20)


@pytest.mark.parametrize(
    ("winner", "loser"),
    [
        ([0.5, 0.0, 0.4], [0.1, 0.1, 0.0]),  # The first zero counts, even if errors return.
        ([0.5, 0.5, 0.0], [0.1, 0.1, 0.1]),  # Never reaching zero is the worst.
        ([0.2, 0.1, 0.1], [0.4, 0.1, 0.01]),  # Then the mean.
        ([0.3, 0.2, 0.1], [0.2, 0.2, 0.2]),  # Then the minimum.
    ],
)
@pytest.mark.parametrize("coin", [False, True])
def test_factors_decide_in_order_and_before_the_coin(winner, loser, coin):
    assert compete(factors(winner, SNR_DB), factors(loser, SNR_DB), coin)
    assert not compete(factors(loser, SNR_DB), factors(winner, SNR_DB), coin)


def test_rule_equals_comparing_tuples_of_exact_counts():
    errors = np.array(list(itertools.product(range(8), repeat=3)))
    exact = [
        (
            min((s for s, e in zip(SNR_DB, row, strict=True) if not e), default=99),
            sum(row),
            min(row),
        )
        for row in errors.tolist()
    ]
    scores = factors(errors / 12, SNR_DB)
    for coin in (False, True):
        expected = [[coin if a == b else a < b for b in exact] for a in exact]
        assert compete(scores[:, None], scores[None], coin).tolist() == expected
