from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import torch

import mimo
from mimo.errors import SpecError
from mimo.link.spec import Link
from mimo.studies.detection.links import resolve_link

H = (np.random.default_rng(0).normal(size=(20, 5, 3, 2)) @ [1, 1j]).astype(np.complex64)
MATLAB = H.transpose(1, 2, 0).astype(complex)  # H(:, :, k), as MATLAB users keep it.
RUN = {"frames": 4000, "backend": "inline", "gpu": False}


def save_v73(path, variables):
    """Write HDF5 as MATLAB does: a text header, reversed axes, and complex numbers as records."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in variables.items():
            records = np.rec.fromarrays([values.T.real, values.T.imag], names="real,imag")
            file[name] = records
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
        file["note"] = np.ones((9, 2), np.uint16)
        file["note"].attrs["MATLAB_class"] = np.bytes_("char")
    with Path(path).open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def cells_of(matrices, shape=(1, -1)):
    cells = np.empty(len(matrices), object)
    for index, matrix in enumerate(matrices):
        cells[index] = matrix
    return cells.reshape(shape)


def save_cells(path):
    scipy.io.savemat(path, {"H": cells_of(H), "names": cells_of(["roof", "hall"])})


def save_v73_cells(path):
    save_v73(path, {f"#refs#/{index}": matrix for index, matrix in enumerate(H)})
    with h5py.File(path, "r+") as file:
        file["#refs#/none"] = np.zeros(2, np.uint64)
        file["#refs#/none"].attrs["MATLAB_empty"] = 1
        names = ["none", *map(str, range(len(H)))]
        references = [[file["#refs#"][name].ref] for name in names]
        file.create_dataset("H", data=references, dtype=h5py.ref_dtype)


SAVED = {
    "h.npy": (lambda p: np.save(p, H), {"axes": "batch,rx,tx"}),
    "sizes.npy": (lambda p: np.save(p, H.transpose(2, 0, 1)), {"tx": 3, "rx": 5}),
    "fortran.npy": (lambda p: np.save(p, np.asfortranarray(H, ">c16")), {"axes": "N, Nr, Nt"}),
    "grid.npy": (lambda p: np.save(p, H.reshape(4, 5, 5, 3)), {"axes": "time,subcarrier,rx,tx"}),
    "parts.npy": (lambda p: np.save(p, np.stack([H.real, H.imag])), {"axes": "complex,n,rx,tx"}),
    "h.npz": (lambda p: np.savez_compressed(p, h=H, hertz=3e9), {"axes": "batch,rx,tx"}),
    "two.npz": (lambda p: np.savez(p, a=H[::-1], b=H), {"axes": "n,rx,tx", "variable": "b"}),
    "notes.npz": (lambda p: np.savez(p, h=H, settings={"hertz": 3e9}), {"axes": "n,rx,tx"}),
    "split.npz": (
        lambda p: np.savez(p, re=H.real, im=H.imag),
        {"axes": "n,rx_ant,num_tx_ant", "variable": "re, im"},
    ),
    "last.npy": (lambda p: np.save(p, np.stack([H.real, H.imag], -1)), {"axes": "n,rx,tx,re_im"}),
    "grid.mat": (
        lambda p: scipy.io.savemat(p, {"H": MATLAB.reshape(5, 3, 5, 4, order="F")}),
        {"axes": "rx,tx,subcarrier,time"},
    ),
    "h.mat": (lambda p: scipy.io.savemat(p, {"H": MATLAB, "f": 3e9}), {"axes": "rx,tx,batch"}),
    "STRUCT.MAT": (
        lambda p: scipy.io.savemat(p, {"run": {"H": MATLAB, "site": "roof"}}, appendmat=False),
        {"axes": "rx,tx,batch", "variable": "run.H"},
    ),
    "new.mat": (lambda p: save_v73(p, {"H": MATLAB}), {"axes": "rx,tx,batch"}),
    "new-struct.mat": (lambda p: save_v73(p, {"run/H": MATLAB}), {"tx": 3, "rx": 5}),
    "h.h5": (lambda p: save_hdf5(p, H=H, hertz=3e9, site="roof"), {"axes": "batch,rx,tx"}),
    "h.hdf5": (
        lambda p: save_hdf5(p, **{"run/H_r": H.real, "run/H_i": H.imag}),
        {"axes": "batch,rx,tx", "variable": "/run/H_r,run.H_i"},
    ),
    "matlab.h5": (lambda p: save_v73(p, {"H": MATLAB}), {"axes": "rx,tx,batch"}),
    "h.pt": (lambda p: torch.save(torch.tensor(H.conj()).conj(), p), {"axes": "batch,rx,tx"}),
    "list.pt": (lambda p: torch.save(list(torch.tensor(H)), p), {"axes": "rx,tx"}),
    "dict.pth": (
        lambda p: torch.save({"set": {"h": torch.nn.Parameter(torch.tensor(H))}, "seed": 1}, p),
        {"tx": 3, "rx": 5},
    ),
    "cells.mat": (save_cells, {"tx": 3, "rx": 5}),
    "cells-first.mat": (save_cells, {"axes": "time,rx,tx"}),
    "cells-last.mat": (save_cells, {"axes": "rx,tx,time"}),
    "cells-unnamed.mat": (save_cells, {"axes": "rx,tx"}),
    "cells-grid.mat": (
        lambda p: scipy.io.savemat(p, {"H": cells_of(H, (4, 5))}),
        {"axes": "batch,subcarrier,rx,tx"},
    ),
    "cells-of-bands.mat": (
        lambda p: scipy.io.savemat(p, {"H": cells_of(np.split(MATLAB, 4, 2))}),
        {"axes": "rx,tx,subcarrier,batch"},
    ),
    "cells-of-structs.mat": (
        lambda p: scipy.io.savemat(
            p, {"user": cells_of([{"channel": h, "place": np.ones(3)} for h in [[], *H]])}
        ),
        {"axes": "rx,tx", "variable": "user.channel"},
    ),
    "beside-cells.mat": (
        lambda p: scipy.io.savemat(p, {"H": MATLAB, "places": cells_of(np.ones((20, 3)))}),
        {"axes": "rx,tx,batch"},
    ),
    "new-cells.mat": (save_v73_cells, {"tx": 3, "rx": 5}),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_to_save_the_channels_gives_the_same_link(name):
    save, flags = SAVED[name]
    save(name)
    link = resolve_link(channels=name, **flags)
    np.testing.assert_allclose(link.channels.matrices, H / np.sqrt(np.mean(abs(H) ** 2)), rtol=1e-6)
    assert link == resolve_link(channels=H, axes="batch,rx,tx")


def test_a_file_of_rayleigh_channels_behaves_like_the_model():
    channels = np.random.default_rng(1).normal(size=(20_000, 4, 2, 2)) @ [1e-5, 1e-5j]
    flags = {"tx": 2, "rx": 4, "snr": 4, **RUN, "frames": 40_000}
    (own,), (model,) = (
        mimo.detect("lmmse", channels=channels, **flags),
        mimo.detect("lmmse", **flags),
    )
    assert own["ber"] == pytest.approx(model["ber"], rel=0.07)


def test_normalisation():
    def result(gains, normalize, snr):
        channels = np.multiply.outer(gains, np.ones((1, 1), complex))
        return mimo.detect(
            "zf", channels=channels, axes="n,rx,tx", normalize=normalize, snr=snr, **RUN
        )

    # QPSK without fading has a BER of Q(sqrt(snr)), and Q(1) = 0.1587.
    assert result([1, 1000], "each", 0)[0]["ber"] == pytest.approx(0.1587, abs=0.017)
    assert result([1, 1000], "ensemble", 20)[0]["ber"] == pytest.approx(0.25, abs=0.02)
    raw = result([1e-4, -1e-4], "none", 80)
    assert raw[0]["ber"] == pytest.approx(0.1587, abs=0.017)
    assert "total transmit power" in raw.title
    assert "(axes n,rx,tx), as given, with mean |h|^2 = 1e-08, which is -80.0 dB" in str(raw)
    assert "no imaginary parts" in str(raw)


@pytest.mark.parametrize(
    "axes",
    ["time,tone,rx,tx", "rx,tx,tone,time", "time,rx,tx,tone", "tone,batch,rx,tx",
     "rx,tx,time,tone", "tone,time,rx,tx", "tone,rx,tx,time"],
)  # fmt: skip
def test_all_subcarriers_of_a_draw_are_held_out_together(axes):
    draws = np.repeat(H[:, None], 10, axis=1)
    order = [
        ["time", "tone", "rx", "tx"].index(n) for n in axes.replace("batch", "time").split(",")
    ]
    channels = resolve_link(channels=draws.transpose(order), axes=axes).channels
    train, test = ({*channels.select(part)[:, 0, 0]} for part in ("train", "test"))
    assert (len(train), len(test), train & test) == (16, 4, set())
    assert f"cut is along axis {order.index(0) + 1}," in channels.describe("test")


def test_a_file_too_large_is_refused_unread():
    with Path("h.npy").open("wb") as file:
        file.truncate(3 * 2**30)
    with pytest.raises(SpecError, match=r"too large, at 3\.0 GiB"):
        resolve_link(channels="h.npy")


def test_a_model_brings_its_file_and_is_tested_on_the_part_it_never_saw(caplog):
    np.save("h.npy", H)
    link = {"channels": "h.npy", "axes": "batch,rx,tx"}
    model = mimo.detnet_train(layers=2, steps=2, batch=8, gpu=False, backend="inline", **link)
    brought = mimo.detect([model, "zf"], snr=0, **RUN)
    assert "held-out last 4 of 20" in str(brought)
    assert "held-out" in str(mimo.detect(model, snr=0, normalize="each", **link, **RUN))
    assert mimo.detect("zf", snr=0, held_out=True, **link, **RUN)[0] == brought[1]
    assert mimo.detect("zf", snr=0, **link, **RUN)[0]["bit_errors"] != brought[1]["bit_errors"]

    mimo.detect(model, snr=0, channels=H[1:], axes="n,rx,tx", **RUN)
    assert "add --held-out" in caplog.text

    np.save("h.npy", H[::-1])
    with pytest.raises(SpecError, match="no longer holds"):
        mimo.detect(model, **RUN)
    Path("h.npy").unlink()
    with pytest.raises(SpecError, match="--channels"):
        mimo.detect(model, **RUN)


@pytest.mark.parametrize(
    ("array", "flags", "message"),
    [
        (H, {}, r"\(20, 5, 3\).*ambiguous.*--axes"),
        (H[:, :3], {"tx": 3, "rx": 3}, "ambiguous"),
        (np.ones((9, 5, 3, 2)), {"tx": 3, "rx": 5}, "'complex'"),
        (np.ones((9, 5, 3, 2)), {"axes": "n,rx,tx,parts"}, "axis 'parts' 'complex'"),
        (H, {"axes": "n,rx,rx_ant"}, "include rx and tx"),
        (H[0], {"axes": "batch,rx,tx"}, "2 names"),
        (H, {"tx": 4, "rx": 5}, "no axes of rx=5 and tx=4"),
        (H, {"axes": "rx,tx"}, "3 names"),
        (H, {"axes": "batch,tx,rx", "tx": 3}, "tx=5, not 3"),
        (H, {"axes": "complex,rx,tx"}, "axis of 2"),
        (np.where(np.arange(20)[:, None, None] == 7, np.nan, H), {"axes": "n,rx,tx"}, "index 7"),
        (H * 0, {"axes": "n,rx,tx"}, "all zeros"),
        (H[:0], {"axes": "n,rx,tx"}, r"shape \(0, 5, 3\)"),
        (np.array([{"h": 1}]), {}, "pickled"),
        (np.ones((3, 2, 300)), {"axes": "n,rx,tx"}, "tx=300"),
        (H, {"axes": "n,rx,tx", "variable": "H"}, "no variable 'H'"),
        (H, {"axes": "n,rx,tx", "tx_correlation": 0.5}, "--tx-correlation"),
    ],
)
def test_what_is_unclear_is_refused_by_name(array, flags, message):
    np.save("h.npy", array)
    with pytest.raises(SpecError, match=message):
        resolve_link(channels="h.npy", **flags)


def test_pickled_channels_are_named_as_such():
    np.savez("h.npz", H=cells_of(H), hertz=3e9)
    with pytest.raises(SpecError, match="pickled"):
        resolve_link(channels="h.npz", variable="H")


def test_several_arrays_need_a_name():
    np.savez("h.npz", up=H, down=H)
    with pytest.raises(SpecError, match=r"up \(20, 5, 3\), down .*--variable"):
        resolve_link(channels="h.npz", axes="n,rx,tx")
    with pytest.raises(SpecError, match="two real arrays"):
        resolve_link(channels="h.npz", axes="n,rx,tx", variable="up,down")


@pytest.mark.parametrize("name", ["h.npy", "h.npz", "h.mat", "new.mat", "h.h5", "h.pt"])
def test_missing_and_broken_files(name):
    with pytest.raises(SpecError, match=f"no file '{name}'"):
        resolve_link(channels=name)
    save, flags = SAVED[name]
    save(name)
    whole = Path(name).read_bytes()
    for broken in b"", b"1,2,3\n" * 100, whole[:30], whole[:140], whole[: len(whole) // 2]:
        Path(name).write_bytes(broken)
        with pytest.raises(SpecError, match=name):
            resolve_link(channels=name, **flags)


def test_one_matrix_is_a_fixed_channel_with_nothing_to_hold_out():
    link = resolve_link(channels=H[0], axes="rx,tx")
    assert link.for_part("train") == link.for_part("test") == link != Link(3, 5)


@pytest.mark.parametrize("name", [name for name in SAVED if "cells" in name or "h.h" in name])
def test_a_link_without_its_matrices_finds_them_again(name):
    save, flags = SAVED[name]
    save(name)
    link = resolve_link(channels=name, **flags).for_part("train")
    again = resolve_link(Link.from_json(link.to_json()))
    assert again.key == link.key
    np.testing.assert_array_equal(again.channels.select("test"), link.channels.select("test"))


def test_matlab_drops_a_last_axis_of_one():
    scipy.io.savemat("h.mat", {"H": H[..., 0]})
    clean = resolve_link(channels=H[..., :1], axes="batch,rx,tx")
    assert resolve_link(channels="h.mat", axes="batch,rx,tx") == clean
    assert resolve_link(channels="h.mat", tx=1, rx=5) == clean
    assert resolve_link(channels=H[..., 0], axes="batch,rx,tx", tx=1) == clean
    scipy.io.savemat("h.mat", {"H": H[0]})
    one = resolve_link(channels=H[0], axes="rx,tx")
    assert resolve_link(channels="h.mat", axes="rx,tx,batch") == one


def test_cells_of_unequal_matrices_or_unclear_names_are_refused():
    scipy.io.savemat("h.mat", {"H": cells_of([H[0], H[1, :4]])})
    with pytest.raises(SpecError, match=r"differ in shape, such as \(5, 3\) and \(4, 3\)"):
        resolve_link(channels="h.mat", tx=3, rx=5)
    scipy.io.savemat("h.mat", {"H": cells_of(np.split(MATLAB, 4, 2))})
    with pytest.raises(SpecError, match="cells' axes first"):
        resolve_link(channels="h.mat", axes="time,rx,tx,subcarrier")


class Touch:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_a_saved_tensor_runs_no_code():
    torch.save({"h": torch.tensor(H), "extra": Touch()}, "h.pt")
    with pytest.raises(SpecError, match="pickled"):
        resolve_link(channels="h.pt", axes="batch,rx,tx")
    assert not Path("ran").exists()


def test_a_tensor_of_a_type_that_numpy_lacks():
    values = torch.tensor(H.real).bfloat16()
    torch.save(values, "h.pt")
    clean = resolve_link(channels=values.float().numpy(), axes="batch,rx,tx")
    assert resolve_link(channels="h.pt", axes="batch,rx,tx") == clean


def test_a_model_of_the_first_release_keeps_its_own_test_set():
    """That release cut at four fifths of the list, even within a draw."""
    np.save("h.npy", H.reshape(2, 10, 5, 3))
    link = resolve_link(channels="h.npy", axes="batch,subcarrier,rx,tx")
    assert len(link.channels.select("test")) == 10
    stored = link.for_part("train").to_json()
    del stored["channels"]["split"]
    old = Link.from_json(stored)
    assert old.key != link.for_part("train").key
    assert old.for_part("all").key == link.key
    for channels in resolve_link(old).channels, link.channels.split_like([old.channels]):
        np.testing.assert_array_equal(channels.select("test"), channels.matrices[16:])
    with pytest.raises(SpecError, match="divided differently"):
        link.channels.split_like([old.channels, link.channels])
