"""The unrolled decoder takes over in mid-run, so it must decide exactly as the general one does."""

import numpy as np
import pytest

from mimo.sttc import unrolled
from mimo.sttc.chain import count_errors
from mimo.sttc.encoder import transmit
from mimo.sttc.frames import Frames, batches
from mimo.sttc.link import counts_on_factor, trellis_link
from mimo.sttc.notation import parse_code
from mimo.sttc.viterbi import viterbi


@pytest.mark.parametrize(
    ("name", "psk", "rx", "fading"),
    [
        ("tarokh-4", None, 1, "quasi-static"),
        ("tarokh-8", None, 2, "quasi-static"),  # Its two input bits have unequal memories.
        ("chen-trace-64", None, 1, "quasi-static"),
        ("tarokh-8-8psk", None, 1, "fast"),
        ("tarokh-8-8psk", None, 3, "fast"),
        ("chen-trace-4-3tx", None, 2, "quasi-static"),
        ("chen-trace-4-3tx", None, 2, "fast"),
        ("chen-trace-16-4tx", None, 4, "fast"),
        ("0020/2000", None, 2, "fast"),  # Ambiguous, and one input bit has no memory.
        ("1", 2, 2, "fast"),
        ("101/111", 2, 1, "quasi-static"),
    ],
)
def test_both_decoders_decide_alike_even_where_rounding_decides(name, psk, rx, fading):
    code, link = parse_code(name, psk), trellis_link(rx, 70, fading)
    is_triangular = counts_on_factor(link)
    ((draws, _, _),) = batches([code], link, range(200), 0, "test", is_triangular=is_triangular)
    frames, h = Frames(code, draws), draws.channel
    form = code, link.length, h.shape[2], h.shape[1] == 1, is_triangular
    decoder = unrolled.Decoder(*form, symbols=unrolled.PAYS_AFTER)

    other = frames.symbols.copy()
    other[:, [0, 4]] ^= 1
    towards_other = transmit(code, other, h, frames.steps) - frames.signal
    for noise, sigma in (draws.noise, 1.5), (towards_other, 0.5):
        arrays = frames.signal, noise, np.full((len(h), 32), sigma, np.float32), h
        expected = viterbi(code, link.length, *arrays, is_triangular=is_triangular)
        np.testing.assert_array_equal(decoder(*arrays), expected)
        assert (expected != frames.symbols).any()
    assert decoder.unrolled


@pytest.mark.parametrize(
    "flags", [{}, {"channel": "fixed"}, {"pilots": 2, "doppler": 0.1}], ids=str
)
def test_counts_do_not_depend_on_when_the_decoder_is_unrolled(flags, monkeypatch):
    code, link = parse_code("tarokh-4"), trellis_link(2, 17, **flags)
    counts = []
    for symbols in np.inf, 20_000:
        monkeypatch.setattr(unrolled, "PAYS_AFTER", symbols)
        unrolled.decoder_for.cache_clear()
        counts.append(count_errors([code], link, [0, 3, 6, 9], range(1000)))
    assert unrolled.decoder_for(code, 17, 2, not link.varies_in_frame, False).unrolled
    np.testing.assert_array_equal(*counts)
