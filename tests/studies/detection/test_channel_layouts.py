"""Arrays as public tools lay them out give the channels that they stand for."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mimo.errors import SpecError
from mimo.studies.detection.channel_files import read_channels


def normal(*shape):
    return np.random.default_rng(shape).normal(size=(*shape, 2)) @ [1, 1j]


def blocks(h):
    return np.block([[h.real, -h.imag], [h.imag, h.real]])


def assert_reads_as(clean, stored, **flags):
    found = read_channels(stored, **flags)
    np.testing.assert_allclose(found.matrices, clean / np.mean(abs(clean) ** 2) ** 0.5, atol=1e-5)
    return found.describe("all")


H = normal(30, 8, 2)
PLAIN = {"axes": "batch,rx,tx"}
PADDED = np.pad(H, [(0, 0), (1, 0), (0, 1)])
ALTERNATING = np.kron(H.real, np.eye(2)) + np.kron(H.imag, [[0, -1], [1, 0]])
PATHS = normal(30, 8, 2, 10) * np.geomspace(1, 0.01, 10)
USERS = normal(30, 1, 8, 2, 2, 1, 1)
SIONNA = "batch,num_rx,num_rx_ant,num_tx,num_tx_ant,num_ofdm_symbols,fft_size"


@pytest.mark.parametrize(
    ("stored", "flags", "note"),
    [
        (np.insert(H, [0, 7, 30], 0, axis=0), PLAIN, "Left out 3 of 33 matrices"),
        (PADDED, PLAIN, "1 of 9 receive antennas"),
        (PADDED, {"tx": 3, "rx": 9}, "1 of 3 transmit antennas"),
        (PADDED, {"tx": 2, "rx": 8}, "1 of 3 transmit antennas"),
        (blocks(H), PLAIN, "real block form, 16 by 4, as complex channels with rx=8 and tx=2"),
        (blocks(H), {"tx": 2, "rx": 8}, "block form"),
        (blocks(H), {"tx": 4, "rx": 16}, "block form"),
        (blocks(H).T, {"axes": "tx,rx,batch"}, "block form"),
        (blocks(H) + 1e-7 * normal(30, 16, 4).real, PLAIN, "block form"),
        (blocks(np.concatenate([PADDED, 0 * PADDED])), PLAIN, "30 of 60 matrices"),
        (ALTERNATING, PLAIN, "block form"),
    ],
)
def test_zeros_and_the_real_form_are_undone_and_reported(stored, flags, note, caplog):
    assert note in assert_reads_as(H, stored, **flags)
    assert note in caplog.text


@pytest.mark.parametrize("normalize", ["ensemble", "each", "none"])
def test_zeros_are_left_out_before_normalising(normalize):
    stored = np.concatenate([PADDED, 0 * PADDED])
    clean = read_channels(H, normalize=normalize, **PLAIN)
    assert read_channels(stored, normalize=normalize, **PLAIN) == clean


def test_an_antenna_that_is_only_sometimes_zero_stays_and_is_reported():
    stored = H.copy()
    stored[:4, :, 1] = 0
    assert "In 4 of the matrices used, a transmit antenna" in assert_reads_as(
        stored, stored, **PLAIN
    )


@pytest.mark.parametrize(
    "real", [np.eye(4), np.kron(np.eye(2), H[0].real), H.real, np.array([[1, 1], [1, -1]])]
)
def test_real_channels_stay_real(real):
    real = real.reshape(-1, *real.shape[-2:])
    assert "no imaginary parts" in assert_reads_as(real, real, **PLAIN)


def test_a_rotation_is_a_real_channel_or_a_block_as_the_flags_say():
    rotation = np.array([[[0.6, -0.8], [0.8, 0.6]]])
    with pytest.raises(SpecError, match="--tx 2 for the first, or --tx 1 for the second"):
        read_channels(rotation, **PLAIN)
    assert_reads_as(rotation, rotation, tx=2, **PLAIN)
    assert_reads_as(np.array([[[0.6 + 0.8j]]]), rotation, tx=1, **PLAIN)


@pytest.mark.parametrize("name", ["path", "taps", "num_paths", "Delay", "l_max - l_min + 1"])
def test_paths_add(name):
    assert "Summed 10 paths" in assert_reads_as(PATHS.sum(-1), PATHS, axes=f"batch,rx,tx,{name}")


def test_paths_of_whole_numbers_do_not_overflow():
    stored = np.full((3, 2, 2, 2), 100, np.int8)
    found = read_channels(stored, "tap,rx,tx,iq", normalize="none")
    assert found.gain == 2 * 300**2


@pytest.mark.parametrize("flags", [{"tx": 2, "rx": 8}, {"axes": "batch,rx,tx,L"}])
def test_an_impulse_response_is_not_taken_for_more_draws(flags):
    with pytest.raises(SpecError, match="power falls along axis 4"):
        read_channels(PATHS, **flags)
    assert read_channels(normal(30, 8, 2, 10), **flags).count == 300


def test_sionnas_tensors_by_their_own_names():
    merged = USERS.reshape(30, 8, 4)
    assert_reads_as(np.repeat(merged, 12, 0), np.tile(USERS, (3, 4)), axes=SIONNA)
    response = normal(30, 2, 4, 2, 2, 5, 1)
    names = "[batch size, num_rx, num_rx_ant, num_tx, num_tx_ant, num_paths, num_time_steps]"
    assert_reads_as(response.sum(5).reshape(30, 8, 4), response, axes=names)
    assert_reads_as(merged, USERS, tx=4, rx=8)


@pytest.mark.parametrize(
    ("shape", "tx", "rx"),
    [((30, 1, 8, 2, 2, 3, 4), 4, 8), ((30, 2, 8, 2, 4), 4, 8), ((30, 2, 3, 5, 6), 5, 6)],
)
def test_axes_that_fit_equally_are_refused(shape, tx, rx):
    with pytest.raises(SpecError, match=r"ambiguous.*tx.* or .*tx"):
        read_channels(normal(*shape), tx=tx, rx=rx)


@settings(deadline=None, max_examples=60, derandomize=True)
@given(
    st.permutations(["user", "ofdm_symbol", "subcarrier", "rx", "tx"]),
    st.integers(2, 12),
    st.booleans(),
)
def test_no_draw_is_on_both_sides_of_the_cut(names, users, has_blocked):
    draws = np.tile(normal(users + has_blocked, 1, 1, 3, 2), (1, 2, 7, 1, 1))
    draws[1 : 1 + has_blocked] = 0
    order = [["user", "ofdm_symbol", "subcarrier", "rx", "tx"].index(name) for name in names]
    found = read_channels(draws.transpose(order)[None], ",".join(["batch", *names]))
    train, test = (found.select(part)[:, 0, 0] for part in ("train", "test"))
    assert not {*train} & {*test}
    assert len(train) + len(test) == 14 * users
    assert len({*test}) == max(users // 5, 1)


def test_unnamed_axes_give_curves_but_no_held_out_part():
    found = read_channels(normal(8, 2, 30, 64), tx=2, rx=8)
    assert len(found.select("all")) == 30 * 64
    with pytest.raises(SpecError, match="call only that one 'batch'"):
        found.select("test")


@pytest.mark.parametrize("name", ["tap_index", "no_path", "multipath", "tau", "delay_bin", "cir"])
def test_other_names_for_paths_are_summed_too(name):
    equal = normal(30, 8, 2, 6)
    assert_reads_as(equal.sum(-1), equal, axes=f"batch,no_rxant,no_txant,{name}")


@pytest.mark.parametrize("flags", [{"axes": "rx,tx,L"}, {"tx": 2, "rx": 8}])
def test_the_paths_of_a_single_link_are_not_taken_for_draws(flags):
    with pytest.raises(SpecError, match="falls along axis 3"):
        read_channels(PATHS[0], **flags)
    assert_reads_as(np.moveaxis(PATHS[0], 2, 0), PATHS[0], axes="rx,tx,batch")


@pytest.mark.parametrize("flags", [PLAIN, {"tx": 2, "rx": 8}])
def test_a_pair_of_real_arrays_is_not_taken_for_draws(flags):
    pair = np.empty(2, object)
    pair[:] = [H.real, H.imag]
    with pytest.raises(SpecError, match="--axes complex,batch,rx,tx"):
        read_channels(pair, **flags)
    assert_reads_as(H, pair, axes="complex,batch,rx,tx")


def test_the_real_form_in_a_complex_type():
    assert_reads_as(H, blocks(H).astype(complex), **PLAIN)


def test_masked_matrices_are_left_out():
    masked = np.ma.masked_array(H.copy())
    masked[:3] = np.ma.masked
    assert_reads_as(H[3:], masked, **PLAIN)
