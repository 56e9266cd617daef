import itertools

import numpy as np
import pytest

from mimo.microsim import spectrum
from mimo.microsim.scope import Scope
from mimo.microsim.spectrum import spectrum_summary
from mimo.sttc.notation import parse_code


def enumerated(scope, code, steps):
    """Sum over every pattern of wrong bits that ends in the state of no error."""
    b, generator = code.bits_per_symbol, np.array(code.generator)
    width = generator.shape[1]
    data = np.array(list(itertools.product((0, 1), repeat=width)))
    directions = spectrum._directions(scope.rx, scope.tx)

    def symbols(bits):
        return np.exp(2j * np.pi * (bits @ generator.T) / code.psk) / np.sqrt(code.tx)

    def weight(flips):
        gap = np.einsum("drt,wt->wdr", directions, symbols(data) - symbols(data ^ flips))
        return np.exp(-(abs(gap) ** 2).sum(-1)[..., None] * 2.0 ** np.arange(8) / 4).mean(0)

    weights = {tuple(flips): weight(flips) for flips in data}
    total = counted = 0
    for pattern in itertools.product((0, 1), repeat=steps * b):
        wrong = np.reshape(pattern, (steps, b))
        if not any(wrong[steps - m :, bit].any() for bit, m in enumerate(scope.memories)):
            history = [*wrong[::-1].ravel(), *[0] * width]
            path = np.prod([weights[tuple(history[t * b :][:width])] for t in range(steps)], axis=0)
            total, counted = total + path, counted + path * wrong.sum()
    return (counted / total).mean(0) / (steps * b)


@pytest.mark.parametrize(
    ("name", "rx", "steps"),
    [
        ("baro-4", 1, 4),
        ("tarokh-8", 2, 4),
        ("tarokh-8-8psk", 1, 3),
        ("chen-trace-4-3tx", 1, 3),
        ("[2 1]", 1, 2),
    ],
)
def test_transfer_function_equals_enumeration(name, rx, steps, monkeypatch):
    monkeypatch.setattr(spectrum, "STEPS", steps)
    code = parse_code(name)
    scope = Scope.around([code], rx, (0.0, 2.0))
    expected = enumerated(scope, code, steps)
    assert spectrum_summary(scope, code) == pytest.approx(expected, rel=1e-9, abs=1e-30)


def test_defects_show_as_floors():
    scope = Scope.around([parse_code("tarokh-4")], 1, (0.0, 2.0))
    assert spectrum_summary(scope, parse_code("tarokh-4"))[-1] < 1e-9
    assert spectrum_summary(scope, parse_code("0000/0000")) == pytest.approx(0.5 * 63 / 64)
    ignores_one_bit = spectrum_summary(scope, parse_code("2000/0020"))
    assert ignores_one_bit[-1] == pytest.approx(0.25 * 63 / 64)


@pytest.mark.parametrize(("rx", "tx"), [(1, 1), (1, 2), (2, 2), (16, 8)])
def test_directions_have_unit_norm(rx, tx):
    assert np.linalg.norm(spectrum._directions(rx, tx), axis=(1, 2)) == pytest.approx(1)
