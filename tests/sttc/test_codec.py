import numpy as np
import pytest

from mimo.errors import SpecError
from mimo.sttc.code import Code
from mimo.sttc.codec import decode, encode
from mimo.sttc.notation import parse_code
from tests.sttc.plain_link import (
    all_inputs,
    arrive,
    complex_normal,
    distances,
    least_distance,
    plain_encode,
)


def random_code(psk, tx, *memories):
    rng = np.random.default_rng([psk, tx, *memories])
    sequences = [rng.integers(0, psk, (memory + 1, tx)) for memory in memories]
    for columns in sequences:
        columns[-1, 0] = 1
    return Code.from_sequences([columns.tolist() for columns in sequences])


CODES = {
    **{name: parse_code(name) for name in ("tarokh-4", "tarokh-8", "chen-trace-64")},
    **{name: parse_code(name) for name in ("tarokh-16-8psk", "chen-trace-4-3tx")},
    "bpsk": random_code(2, 2, 1),
    "bpsk, 256 states": random_code(2, 4, 8),
    "one antenna": random_code(4, 1, 2, 1),
    "eight antennas": random_code(4, 8, 2, 2),
    "uncoded": Code(((2, 1),)),
    "parallel branches": random_code(4, 2, 0, 3),
    "qpsk, 256 states": random_code(4, 2, 4, 4),
    "8psk, 256 states": random_code(8, 4, 3, 1, 4),
    "all zero": parse_code("0000/0000"),
    "ambiguous": parse_code("2200/0022"),
    "catastrophic": parse_code("2020/0101"),
}
each_code = pytest.mark.parametrize("code", CODES.values(), ids=CODES)


def noisy_frames(code, frames, length, rx, fading="quasi-static"):
    rng = np.random.default_rng(0)
    bits = rng.integers(0, 2, (frames, length * code.bits_per_symbol))
    h = complex_normal(rng, frames, length + code.tail if fading == "fast" else 1, rx, code.tx)
    signal = arrive(plain_encode(code, bits), h)
    return signal + rx * complex_normal(rng, *signal.shape), h


@each_code
def test_encoder_multiplies_the_generator_by_the_recent_bits(code):
    bits = np.random.default_rng(0).integers(0, 2, (35, 19 * code.bits_per_symbol))
    np.testing.assert_allclose(encode(code, bits), plain_encode(code, bits), atol=1e-6)


@each_code
@pytest.mark.parametrize(("rx", "fading"), [(1, "quasi-static"), (3, "quasi-static"), (2, "fast")])
def test_decoder_equals_brute_force(code, rx, fading):
    length = 9 // code.bits_per_symbol
    y, h = noisy_frames(code, 70, length, rx, fading)
    inputs = all_inputs(code, length)
    metrics = distances(code, inputs, y, h)

    decided = decode(code, y, h if fading == "fast" else h[:, 0], fading)

    chosen = decided @ 2 ** np.arange(inputs.shape[1])[::-1]
    np.testing.assert_allclose(metrics[np.arange(70), chosen], metrics.min(axis=1), rtol=1e-12)


@pytest.mark.parametrize(
    ("name", "length"),
    [("tarokh-4", 1500), ("tarokh-8", 130), ("chen-trace-64", 70), ("8psk, 256 states", 33)],
)
def test_decoder_finds_the_nearest_path_in_long_frames(name, length):
    code = CODES[name]
    y, h = noisy_frames(code, 6, length, rx=1)

    found = arrive(plain_encode(code, decode(code, y, h[:, 0])), h)

    metric = (abs(y - found) ** 2).sum(axis=(1, 2))
    np.testing.assert_allclose(metric, least_distance(code, y, h), rtol=1e-9)


def test_leading_axes_are_kept_and_one_channel_serves_all():
    bits = np.random.default_rng(0).integers(0, 2, (3, 5, 14)).astype(bool)
    h = np.array([[1, 0.5j], [0, 1]])
    np.testing.assert_array_equal(decode("baro-4", encode("baro-4", bits) @ h.T, h), bits)


def test_no_frames_give_no_frames():
    sent = encode("baro-4", np.zeros((0, 6)))
    assert sent.shape == (0, 4, 2)
    assert decode("baro-4", sent, np.eye(2)).shape == (0, 6)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_units_do_not_matter_and_inputs_are_untouched(dtype):
    y, h = (part.astype(dtype) for part in noisy_frames(CODES["tarokh-4"], 32, 20, rx=1))
    units = np.resize(np.float32([2.0**-90, 1, 2.0**90]), 32)[:, None, None]
    scaled = np.asfortranarray(y * units)

    decided = decode("tarokh-4", scaled, h[:, 0] * units)

    np.testing.assert_array_equal(decided, decode("tarokh-4", y, h[:, 0]))
    np.testing.assert_array_equal(scaled, y * units)


def test_many_frames_decode_as_they_do_alone():
    y, h = noisy_frames(CODES["tarokh-4"], 9000, 3, rx=1)
    together = decode("tarokh-4", y, h[:, 0])
    np.testing.assert_array_equal(together[8101:], decode("tarokh-4", y[8101:], h[8101:, 0]))


@pytest.mark.parametrize(
    ("bits", "message"),
    [
        ([0, 1, 1], "whole symbols of 2 bits"),
        ([], "whole symbols"),
        ([1, -1], "holds -1"),
        ([0, np.nan], "holds nan"),
        ("0110", "array of numbers"),
        ([[0, 1], [0, 1, 1, 0]], "ragged"),
    ],
)
def test_encoder_refuses_what_are_not_frames_of_bits(bits, message):
    with pytest.raises(SpecError, match=message):
        encode("tarokh-4", bits)


@pytest.mark.parametrize(
    ("y", "h", "message"),
    [
        (np.ones(5), np.ones((1, 2)), r"received\[\.\.\., None\]"),
        (np.ones((1, 1)), np.ones((1, 2)), "a tail of 1"),
        (np.ones((5, 1)), np.ones((2, 1)), r"Give \(1, 2\)"),
        (np.ones((5, 1)), np.ones((5, 1, 2)), "fading='fast'"),
        (np.ones((3, 5, 1)), np.ones((4, 1, 2)), r"Give \(3, 1, 2\)"),
        (np.full((5, 1), np.nan), np.ones((1, 2)), "received holds NaN"),
        (np.ones((5, 1)), np.full((1, 2), np.inf), "channel holds NaN or infinity"),
    ],
)
def test_decoder_refuses_arrays_that_do_not_fit(y, h, message):
    with pytest.raises(SpecError, match=message):
        decode("tarokh-4", y, h)


@pytest.mark.parametrize(("psk", "tail"), [(2, 5), (4, 2), (8, 1)])
def test_psk_says_how_to_read_a_generator(psk, tail):
    bits = [0, 1, 1, 0, 1, 0]
    sent = encode("000111/111000", bits, psk=psk)
    assert len(sent) == 6 // (psk.bit_length() - 1) + tail
    code = Code(((0, 0, 0, 1, 1, 1), (1, 1, 1, 0, 0, 0)), psk)
    assert (
        decode("000111/111000", sent, np.eye(2), psk=psk) == decode(code, sent, np.eye(2))
    ).all()
