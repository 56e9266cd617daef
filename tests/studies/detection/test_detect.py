import json
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest

import mimo
from mimo.batch.placement import Placement
from mimo.detection.classical.linear import ZeroForcing
from mimo.detection.reception import Shared
from mimo.link.sampler import Sampler
from mimo.studies.detection import curves as detection_curves
from mimo.studies.framework import gpus

RUN = {"backend": "inline", "gpu": False}


def stored():
    return pq.read_table("results/detection").to_pylist()


def test_json_and_table(cli):
    link = ["--tx", 2, "--rx", 3, "--modulation", "16-QAM", "--backend", "inline"]
    result = cli("detect", "ZF", "kbest:k=4", "--snr", "5,10", "--frames", 300, *link, "--json")
    rows = json.loads(result.stdout)
    assert [(row["curve"], row["snr_db"], row["frames"]) for row in rows] == [
        (curve, snr_db, 300) for curve in ("ZF", "kbest:k=4") for snr_db in (5, 10)
    ]
    for row in rows:
        assert row["ber"] < row["ser"] < row["fer"] <= 2 * row["ser"] <= 8 * row["ber"]
        assert all(row[f"{r}_low"] < row[r] < row[f"{r}_high"] for r in ("ber", "ser", "fer"))
        assert row["us_per_vector"] > 0
    last = next(row for row in stored() if row["label"] == "kbest:k=4" and row["snr_db"] == 10)
    expected = {"detector": "kbest", "settings": '{"k": 4}', "version": "", "modulation": "16qam"}
    assert last.items() >= (expected | {"channel": "iid", "snr_convention": "receive"}).items()
    assert last["ebn0_db"] == pytest.approx(10 - 9.0309, abs=1e-4)
    assert last["bits"] == 8 * last["frames"]


def test_each_setting_of_a_result_has_its_own_curve_and_spelling_has_none():
    changes = [{}, {"seed": 1}, {"rx": 5}, {"modulation": "bpsk"}, {"rx_correlation": 0.5}]
    changes += [{"tx_correlation": 0.5}, {"channel": "fixed"}, {"link": "detnet", "tx": 4, "rx": 4}]
    for change in [*changes, {"tx_correlation": 0.0}, {"modulation": "4-QAM"}]:
        rows = mimo.detect(
            ["ep", "ep:iterations=10", "ep:damping=0.5"], snr=5, frames=32, **change, **RUN
        )
        assert len(rows) == 3
    assert len({row["curve_id"] for row in stored()}) == 2 * len(changes)
    assert sum(row["frames"] for row in stored()) == 32 * 2 * len(changes)


def test_growing_and_shrinking_budgets_agree_with_one_run():
    def errors(frames, **options):
        rows = mimo.detect(["lmmse", "ml"], snr="5,10", frames=frames, **options, **RUN)
        return [(row["bit_errors"], row["symbol_errors"]) for row in rows]

    for frames in 777, 9000, 5001:
        assert errors(frames) == errors(frames, out=None)
    assert sum(row["frames"] for row in stored()) == 4 * 9000


def test_a_stop_rule_gives_each_point_its_own_budget():
    low, high = mimo.detect("ml", snr="5,15", errors=100, **RUN)
    assert low["frames"] < high["frames"]
    assert min(low["frame_errors"], high["frame_errors"]) >= 100


def test_bounded_frames_are_shown_only_when_there_are_some():
    link = {"tx": 16, "rx": 16, "modulation": "16qam", "frames": 32, **RUN}
    assert "bounded" not in str(mimo.detect("ml:nodes=1e3", snr=40, **link))
    bounded = mimo.detect("ml:nodes=1e3", snr=15, **link)
    assert bounded[0]["bounded_frames"] > 0
    assert "bounded_frames" in str(bounded)


def test_amp_comes_with_a_warning_where_it_diverges():
    link = {"tx": 8, "rx": 8, "snr": 30, "frames": 200, **RUN}
    assert "diverge" not in str(mimo.detect("amp", **link))
    correlated = mimo.detect("amp", tx_correlation=0.8, rx_correlation=0.8, **link)
    assert correlated[0]["ber"] > 0.3
    assert "diverge" in str(correlated)


def test_a_shared_product_is_charged_once_to_each_later_user(monkeypatch):
    monkeypatch.setattr("mimo.detection.reception.perf_counter", iter([1.0, 4.0]).__next__)
    shared, owed = Shared(), []
    for uses in 2, 2, 0:
        for _ in range(uses):
            shared.get("gram", lambda: "product")
        owed.append(shared.settle())
    assert owed == [0, 3, 0]  # The first user's own clock ran while it was computed.


def test_a_model_brings_its_link(cli):
    tiny = {"layers": 2, "steps": 2, "batch": 8, **RUN}
    mimo.detnet_train(name="small", tx=2, rx=6, modulation="16qam", **tiny)
    mimo.detnet_train(name="other", tx=3, rx=6, **tiny)
    shown = cli("detect", "small", "zf", "--snr", 5, "--frames", 50).stdout
    assert shown.startswith("2x6 16qam, i.i.d.")
    assert "our own variant" in shown
    moved = mimo.detect("small", rx_correlation=0.5, snr=5, frames=50, **RUN)
    assert moved.title.startswith("2x6 16qam, kronecker")
    assert "different links" in cli("detect", "small", "other").stderr
    assert "cannot serve" in cli("detect", "small", "--tx", 4).stderr


@pytest.mark.parametrize(
    ("trained", "flags", "channel"),
    [
        ({"link": "detnet"}, {"tx": 2}, "detnet"),
        ({"tx_correlation": 0.5}, {"modulation": "QPSK"}, "kronecker(0.5, 0)"),
        ({"tx_correlation": 0.5}, {"rx_correlation": 0.3}, "kronecker(0.5, 0.3)"),
        ({"tx_correlation": 0.5}, {"channel": "iid"}, "iid"),
        ({"tx_correlation": 0.5}, {"channel": "rayleigh"}, "iid"),
        ({"tx_correlation": 0.5}, {"channel": "cdl-a"}, "cdl-a"),
        ({"tx_correlation": 0.5}, {"channel": "fixed"}, "fixed(0.55)"),
        ({"tx_correlation": 0.5}, {"channel": "tdl-a"}, "tdl-a(0.5, 0)"),
        ({"channel": "rician", "rx_correlation": 0.5}, {"channel": "rician"}, "rician:k=3(0, 0.5)"),
        ({"channel": "fixed"}, {"tx_correlation": 0.3}, "fixed(0.3)"),
        ({"channels": "h.npy"}, {"rx": 3}, "file("),
    ],
)
def test_flags_change_only_what_they_name_in_a_models_link(trained, flags, channel):
    np.save("h.npy", np.eye(3, 2) + 0.1)
    model = mimo.detnet_train(layers=2, steps=2, batch=8, tx=2, rx=3, **trained, **RUN)
    mimo.detect(model, snr=5, frames=1, **flags, **RUN)
    assert stored()[0]["channel"].startswith(channel)


def test_no_models_link_prevails_over_anothers():
    tiny = {"layers": 2, "steps": 2, "batch": 8, "tx": 2, "rx": 3, **RUN}
    mimo.detnet_train(name="a", pilots=2, **tiny)
    mimo.detnet_train(name="b", channel="rician", **tiny)
    for flags in {"channel": "tdl-a"}, {"pilots": 4, "rx_correlation": 0.5}:
        with pytest.raises(mimo.SpecError, match="different links"):
            mimo.detect(["a", "b"], snr=5, frames=1, **flags, **RUN)
    rows = mimo.detect(["a", "b"], snr=5, frames=1, channel="tdl-a", pilots=4, **RUN)
    assert rows.title.startswith("2x3 qpsk, tdl-a, 4 pilots")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("zf --tx 4 --rx 2", "'zf' needs rx >= tx, but rx=2 and tx=4"),
        ("mmse", "Did you mean 'lmmse'?"),
        ("absent.npz", "no model at 'absent.npz'"),
        ("kbest:k=0", "k=0"),
        ("kbest:k=1.5", "whole number"),
        ("kbest:16", "kbest:k=64"),
        ("ep:damping=nan", "damping=nan"),
        ("mf:k=1", "It has none"),
        ("zf:k=1", "zf:llr=exact"),
        ("zf --modulation 8psk", "'8psk'"),
        ("zf --tx 0", "tx=0"),
        ("zf --link paper", "detnet or detnet-fixed"),
        ("zf --link detnet --modulation qpsk", "bpsk"),
        ("zf --link detnet --rx-correlation 0.5", "--rx-correlation"),
        ("zf --channel kronecker", "--tx-correlation"),
        ("zf --channel iid --tx-correlation 0.5", "no meaning"),
        ("zf --axes rx,tx", "--channels"),
        ("zf --held-out", "--channels"),
        ("zf --channels h.csv", "There is no file"),
        ("ml kbest --gpu", "None of ml, kbest"),
    ],
)
def test_bad_input(cli, arguments, message):
    result = cli("detect", *arguments.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize("present", [True, False])
def test_a_local_gpu_is_used_unasked_and_a_clusters_only_when_asked(monkeypatch, present):
    monkeypatch.setattr(gpus, "local_gpus", lambda: int(present))
    monkeypatch.setattr(gpus, "try_kernels", lambda: None)
    here, cluster = Placement(), Placement(address="head:6379")
    assert [gpus.uses_gpu(asked, cluster) for asked in (None, True, False)] == [False, True, False]
    assert [gpus.uses_gpu(asked, here) for asked in (None, False)] == [present, False]
    if not present:
        with pytest.raises(mimo.SpecError, match="no GPU"):
            gpus.uses_gpu(True, here)


def test_with_a_gpu_the_tree_searches_stay_in_cpu_tasks(monkeypatch):
    on_cpu = mimo.detect(["ml", "ep"], snr=5, out=None, **RUN)
    jobs, measure = [], detection_curves.measure_curves

    def measure_without_the_gpu(job, *rest):
        jobs.append((list(job.subjects), job.gpus))
        return measure(replace(job, gpus=0), *rest)

    monkeypatch.setattr(gpus, "local_gpus", lambda: 1)
    monkeypatch.setattr(gpus, "try_kernels", lambda: None)
    monkeypatch.setattr(detection_curves, "measure_curves", measure_without_the_gpu)
    split = mimo.detect(["ml", "ep"], snr=5, backend="inline")
    assert jobs == [(["ep"], 0.25), (["ml"], 0)]
    assert [row["bit_errors"] for row in split] == [row["bit_errors"] for row in on_cpu]


def test_baselines_on_a_cpu_never_import_torch():
    script = """
import sys, mimo
mimo.detect(["zf", "ep", "ml"], snr=5, frames=10, backend="inline", gpu=False)
sys.exit("torch" in sys.modules or "ray" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_the_time_per_vector_leaves_out_start_up(monkeypatch):
    def slow_at_first(function):
        pause = [0.5]

        def call(*arguments):
            time.sleep(pause.pop() if pause else 0)
            return function(*arguments)

        return call

    monkeypatch.setattr(Sampler, "draw_block", slow_at_first(Sampler.draw_block))
    monkeypatch.setattr(ZeroForcing, "decide", slow_at_first(ZeroForcing.decide))
    (row,) = mimo.detect("zf", snr=10, frames=10, backend="inline", gpu=False)
    assert row["us_per_vector"] * 10 < 0.1e6
