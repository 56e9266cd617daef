import io
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import mimo
from mimo.studies.training import duration as training_time
from mimo.studies.training.models import load_model

TINY = {"tx": 2, "rx": 4, "layers": 3, "steps": 30, "batch": 16}
TRAIN = ["detnet", "train", *(f"--{name}={value}" for name, value in TINY.items())]
TEST = ["--snr", "10", "--frames", "100"]


def refusal(result):
    assert result.exit_code == 2
    assert result.stdout == ""
    assert len(result.stderr.splitlines()) == 1
    return result.stderr


def stored():
    return {path: path.read_bytes() for path in Path("results").rglob("*") if path.is_file()}


def test_training_leaves_a_model_and_its_log(cli):
    result = json.loads(cli(*TRAIN, "--json").stdout)

    assert result["steps"] == 30
    assert result["seconds"] > 0
    assert isinstance(load_model(result["model"]).network(), torch.nn.Module)
    assert not list(Path("results/checkpoints").iterdir())
    log = pd.read_parquet("results/training")
    assert list(zip(log.step, log.layer, strict=True)) == [
        (step, layer) for step in (0, 25, 30) for layer in (1, 2, 3)
    ]
    assert set(log.model_id) == {result["model_id"]}
    assert log.loss.iloc[-1] < log.loss.iloc[2]
    assert log.ber.iloc[-1] == result["ber"]


def test_detnet_train_is_train_with_the_network_chosen(cli):
    first = mimo.detnet_train(**TINY, residual=0.25)
    flags = ["--tx=2", "--rx=4", "--steps=30", "--batch=16", "--json"]
    again = json.loads(cli("train", "detnet:layers=3,residual=0.25", *flags).stdout)
    assert (again["model"], again["reused"]) == (first.model, True)


@pytest.mark.parametrize(
    ("network", "named"),
    [
        ("detnett", "Did you mean 'detnet'"),
        ("detnet:depth=3", "layers=20"),
        ("detnet:layers=0", "layers=0"),
        ("detnet:layers=2.5", "whole number"),
        ("detnet:residual=nan", "residual=nan"),
        ("detnet:tied=0", "no setting 'tied'"),
    ],
)
def test_a_bad_network_is_refused(cli, network, named):
    assert named in refusal(cli("train", network))


def test_our_variant_is_labelled_as_such(cli):
    assert "our own variant" in cli(*TRAIN).stdout
    assert "our own variant" in cli("detect", "detnet-shared", *TEST).stdout
    assert "our own variant" not in cli(*TRAIN, "--preset", "lecture").stdout


def test_a_finished_model_is_reused_without_torch_or_ray():
    first, before = mimo.detnet_train(**TINY), stored()
    script = (
        f"import sys, mimo; again = mimo.detnet_train(**{TINY}, workers=2); "
        "print(again.reused, again.model, {'torch', 'ray'} & sys.modules.keys())"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert printed.decode().split() == ["True", first.model, "set()"]
    assert stored() == before


@pytest.mark.parametrize(
    "change",
    [
        {"layers": 4},
        {"hidden_width": 3},
        {"state_width": 1},
        {"residual": 0.9},
        {"steps": 31},
        {"batch": 17},
        {"learning_rate": 0.01},
        {"schedule": "constant"},
        {"snr": "0:5"},
        {"seed": 1},
        {"modulation": "64qam"},
        {"tx_correlation": 0.5},
        {"tx": 6},
    ],
    ids=str,
)
def test_each_option_makes_another_model_and_the_name_moves_to_it(change):
    old, new = mimo.detnet_train(**TINY), mimo.detnet_train(**TINY | change)
    assert load_model(old.model).fingerprint != load_model(new.model).fingerprint
    assert Path("results/models/detnet-shared.txt").read_text().strip() == Path(new.model).name


def test_a_study_file_names_a_model_before_it_exists_and_may_then_change_its_link(cli):
    for tx in 2, 3:
        Path("study.toml").write_text(
            f"tx = {tx}\nrx = 4\n"
            '[[step]]\ncommand = "detnet train"\nname = "mine"\nlayers = 2\nsteps = 2\n'
            '[[step]]\ncommand = "detect"\ndetectors = ["mine"]\nsnr = 10\nframes = 100\n'
        )
        result = cli("run", "study.toml")
        assert result.exit_code == 0, result.stderr
    assert set(pd.read_parquet("results/detection").tx) == {2, 3}


def test_an_interrupted_run_goes_on_from_its_checkpoint(cli, interrupt):
    interrupt(17, **TINY)
    assert not Path("results/models").exists()

    result = cli(*TRAIN, "--json")

    assert "checkpoint at step 17" in result.stderr
    whole = mimo.detnet_train(**TINY, out="elsewhere")
    resumed = json.loads(result.stdout)["model"]
    assert load_model(resumed).fingerprint == load_model(whole.model).fingerprint


def test_damaged_checkpoints_and_models_are_set_aside_and_made_anew(cli, interrupt):
    interrupt(5, **TINY)
    for folder in "checkpoints", "models":
        (file,) = Path("results", folder).glob("*.npz")
        file.write_bytes(file.read_bytes()[:100])
        result = cli(*TRAIN)
        assert result.exit_code == 0
        assert "is damaged" in result.stderr
        assert Path("results/_damaged", folder, file.name).exists()


def test_divergence_stops_training_and_keeps_the_last_good_checkpoint(cli):
    result = cli(*TRAIN, "--learning-rate", "1e30")

    (checkpoint,) = Path("results/checkpoints").iterdir()
    assert result.exit_code == 1
    assert "no longer finite" in result.stderr
    assert f"The last good checkpoint is {checkpoint}" in result.stderr
    assert not Path("results/models").exists()
    assert cli("detect", checkpoint, *TEST).exit_code == 0


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--steps 0", "--steps"),
        ("--layers 1", "--layers"),
        ("--residual 1", "--residual"),
        ("--learning-rate nan", "--learning-rate"),
        ("--snr 13:7", "13:7"),
        ("--preset big", "big"),
        ("--name ZF", "built-in"),
        ("--name ../up", "../up"),
        ("--workers 17", "17 workers"),
        ("--preset lecture --tx 256 --layers 90", "limit"),
    ],
)
def test_bad_flags_are_refused_before_any_work(cli, flags, named):
    assert named in refusal(cli(*TRAIN, *flags.split()))
    assert not Path("results").exists()


def test_a_missing_gpu_is_found_before_ray_starts(cli):
    assert "no GPU" in refusal(cli(*TRAIN, "--gpu"))


@pytest.mark.parametrize("reference", ["gone.npz", "results/models/gone.npz", "gone"])
def test_a_missing_model_is_refused(cli, reference):
    assert reference in refusal(cli("detect", reference, *TEST))


def resaved(content, **changes):
    file = io.BytesIO()
    np.savez(file, **{**np.load(io.BytesIO(content)), **changes})
    return file.getvalue()


class Trap:
    def __reduce__(self):
        return Path("unpickled").touch, ()


def flip_a_weight(content):
    at = content.index(np.load(io.BytesIO(content))["w1"].tobytes())
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


DAMAGE = {
    "empty": lambda content: b"",
    "cut short": lambda content: content[:-50],
    "one bit flipped": flip_a_weight,
    "text": lambda content: b"version https://git-lfs.github.com/spec/v1\n",
    "pickle": lambda content: pickle.dumps(Trap()),
    "pickle inside": lambda content: resaved(content, w1=np.array([Trap()])),
    "other shape": lambda content: resaved(content, t=np.ones(7)),
    "not finite": lambda content: resaved(content, t=np.full(3, np.nan)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_model_is_refused(cli, damage):
    content, before = Path(mimo.detnet_train(**TINY).model).read_bytes(), stored()
    Path("copy.npz").write_bytes(DAMAGE[damage](content))

    assert "'copy.npz' is damaged" in refusal(cli("detect", "copy.npz", *TEST))
    assert stored() == before
    assert not Path("unpickled").exists()


def test_a_newer_format_is_told_from_damage(cli):
    content = Path(mimo.detnet_train(**TINY).model).read_bytes()
    Path("newer.npz").write_bytes(resaved(content, header='{"format_version": 99}'))
    assert "format 99" in refusal(cli("detect", "newer.npz", *TEST))


def test_a_model_refuses_other_sizes_and_notes_another_channel(cli):
    cli(*TRAIN)
    detect = ["detect", "detnet-shared", *TEST]
    for flags in "--tx 3 --rx 4", "--tx 2 --rx 4 --modulation 16qam", "--link detnet":
        assert "cannot serve" in refusal(cli(*detect, *flags.split()))
    result = cli(*detect, "--tx", 2, "--rx", 4, "--tx-correlation", 0.5)
    assert result.exit_code == 0
    assert "is being tested on" in result.stderr


def test_a_model_of_a_channel_file_is_tested_on_the_part_it_never_saw(cli):
    channels = np.tile(np.eye(4, 2, dtype=complex), (10, 1, 1))
    channels[8:] *= 1e-3  # The held-out fifth carries next to nothing.
    np.save("mine.npy", channels)

    model = mimo.detnet_train(**TINY, channels="mine.npy", axes="batch,rx,tx", snr=20)
    (row,) = mimo.detect(model.model, snr=20, frames=1000)

    assert model.ber < 0.01
    assert row["ber"] > 0.4


def test_time_estimates_scale_a_timed_step_and_batch(monkeypatch):
    def one_second(work):
        assert np.isfinite(work())
        return 1.0

    monkeypatch.setattr(training_time, "_seconds_each", one_second)
    monkeypatch.setattr(training_time, "local_cores", lambda: 4)
    assert training_time.estimate_seconds("detnet-shared", 80_000, False) == (1000, 100)
