import json
import shlex
from pathlib import Path

import pytest

import mimo
from mimo.batch.storage import store
from mimo.studies.framework.study_steps import read_steps

STUDY = """\
frames = 64  # every step
snr = "6:2:10"

[[step]]
command = "sttc simulate"
codes = ["tarokh-4", "2013/2201"]
rx = [1, 2]

[[step]]
command = "sttc info"
code = "baro-4"
"""
JOBS = sorted((Path(__file__).parents[3] / "jobs").glob("*.toml"))


def study(text=STUDY, encoding="utf-8"):
    Path("study.toml").write_bytes(text.encode(encoding))
    return "study.toml"


def test_a_sweep_gives_what_the_commands_give(cli):
    steps = json.loads(cli("run", study(), "--json").stdout)
    assert [step["command"] for step in steps] == ["sttc simulate"] * 2 + ["sttc info"]
    for rx, step in zip((1, 2), steps, strict=False):
        direct = mimo.sttc_simulate(
            ["tarokh-4", "2013/2201"], snr="6:2:10", rx=rx, frames=64, out=None
        )
        assert step["result"] == direct.to_json()


def test_a_step_prints_as_the_command_that_does_the_same(cli):
    ran = mimo.run(study())
    for step, result in zip(ran.steps, ran.results, strict=True):
        assert json.loads(cli(*shlex.split(str(step))[1:], "--json").stdout) == result.to_json()


def test_a_dry_run_shows_the_work_left_and_writes_nothing():
    def left():
        return [row["work_left"] for row in mimo.run(study(), dry_run=True)][:2]

    assert left() == ["sttc: 384 frames"] * 2
    assert not Path("results").exists()
    mimo.sttc_simulate("tarokh-4", snr="6:2:10", frames=64)
    assert left() == ["sttc: 192 frames", "sttc: 384 frames"]
    mimo.run(study())
    assert left() == ["none"] * 2


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + STUDY,
        STUDY.replace("\n", "\r\n"),
        STUDY.replace("\n", "  \n\n\t"),
        STUDY.replace("frames", "Frames").replace("[step]", "[STEP]").replace("sttc s", "STTC  S"),
        STUDY.replace('"sttc', '"mimo sttc').replace("rx", "--rx"),
    ],
)
def test_files_as_people_save_them_give_the_same_steps(saved):
    assert read_steps(study(saved), {}) == read_steps(study(), {})


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("rx =", "rxx =", "step 1: Unknown key 'rxx'. Did you mean 'rx'?"),
        ("frames", "farmes", "Did you mean 'frames'?"),
        (
            "sttc info",
            "sttc inof",
            "step 2: Unknown command 'sttc inof'. Did you mean 'sttc info'?",
        ),
        ("[1, 2]", "[1, 0]", "--rx cannot be 0"),
        ("[1, 2]", "[]", "is empty"),
        ('"6:2:10"', "6:2:10", "line 2"),
        ('"baro-4"', "\u201cbaro-4\u201d", "\u201cbaro-4\u201d'. Write"),
        ('code = "baro-4"', "", "CODE is missing"),
        ('"sttc info"\ncode = "baro-4"', '"sttc simulate"\ncodes = "0091/2100"', "Step 3"),
        ('"baro-4"', '"0091/2100"', "Step 3"),
        ('"sttc info"\ncode = "baro-4"', '"plot"\nfile = "curves.jpg"', "End --file in"),
        (STUDY, "# nothing", "Found no step"),
    ],
)
def test_mistakes_are_named_before_anything_runs(cli, old, new, complaint):
    result = cli("run", study(STUDY.replace(old, new)))
    assert result.exit_code == 2
    assert complaint in result.stderr
    assert not Path("results").exists()


def test_utf16_is_named(cli):
    assert "Save it as UTF-8" in cli("run", study(encoding="utf-16")).stderr


@pytest.mark.parametrize(
    ("codes", "curves"),
    [
        ("[[0, 0, 2, 1], [2, 1, 0, 0]]", [["[0 0 2 1; 2 1 0 0]"]]),
        ("['baro-4', [[0, 0, 2, 1], [2, 1, 0, 0]]]", [["baro-4", "[0 0 2 1; 2 1 0 0]"]]),
        ("[['baro-4'], ['liao-4']]", [["baro-4"], ["liao-4"]]),
    ],
)
def test_a_matrix_without_quotes_is_one_code_and_no_sweep(codes, curves):
    ran = mimo.run(study(f"command = 'sttc simulate'\nsnr = 9\nframes = 1\ncodes = {codes}"))
    assert [[row["curve"] for row in rows] for rows in ran.results] == curves


def test_an_snr_range_that_looks_like_a_time_of_day():
    first, *_ = read_steps(study(STUDY.replace('"6:2:10"', "10:10:30")), {})
    assert "--snr 10:10:30" in str(first)


def test_status_names_the_command_that_completes_a_run(cli):
    mimo.sttc_simulate("tarokh-4", snr="8,10", frames=100)
    mimo.sttc_simulate("tarokh-4", snr="8,10", frames=300)
    max(Path("results/sttc").iterdir()).unlink()

    done, short = mimo.status().runs
    assert (done["state"], done["continue_with"]) == ("finished", None)
    assert (short["state"], short["frames_stored"], short["frames_asked"]) == (
        "incomplete",
        200,
        600,
    )
    assert cli(*shlex.split(short["continue_with"])[1:]).exit_code == 0
    assert "Nothing is left to do" in cli("status").stdout


@pytest.mark.parametrize("path", JOBS, ids=lambda path: path.name)
def test_the_shipped_study_files_are_sound(path, monkeypatch):
    monkeypatch.setattr("mimo.studies.framework.gpus.local_gpus", lambda: int("gpu" in path.name))
    monkeypatch.setattr("mimo.studies.framework.gpus.try_kernels", lambda: None)
    assert any(row["work_left"] != "none" for row in mimo.run(path, dry_run=True, out="results"))


def test_a_sweep_surveys_its_table_once_for_the_check_and_once_for_the_run(monkeypatch):
    surveys, list_shards = [], store.list_shards
    monkeypatch.setattr(store, "list_shards", lambda *at: surveys.append(at) or list_shards(*at))
    step = '[[step]]\ncommand = "sttc simulate"\ncodes = "tarokh-4"\nsnr = 10\n'
    mimo.run(study(f"{step}frames = [64, 256, 100, 256]"))
    assert len(surveys) == 2
    assert list(mimo.load()["frames"]) == [256]


def test_steps_may_go_back_and_forth_between_folders():
    step = '[[step]]\ncommand = "sttc simulate"\ncodes = "tarokh-4"\nsnr = 10\n'
    places = [("a", 64), ("b", 64), ("./a", 128), ("a", 192)]
    mimo.run(study("".join(f'{step}out = "{out}"\nframes = {n}\n' for out, n in places)))
    assert [list(mimo.load(out)["frames"]) for out in "ab"] == [[192], [64]]
    assert mimo.sttc_simulate("tarokh-4", snr=10, out="a")[0]["frames"] == 1000
