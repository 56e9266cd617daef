import json
import os
import re
import signal
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import mimo
from mimo.cli import flags
from mimo.cli.slips import refuse_slips
from mimo.studies.commands import COMMANDS
from mimo.studies.framework.arguments import parameters

HEAVY = {"torch", "ray", "numba", "sklearn"}


def packages_imported(*arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}


def test_help_imports_nothing_heavy():
    imported = packages_imported("-m", "mimo", "--help")
    assert "typer" in imported
    assert not imported & {*HEAVY, "numpy", "pyarrow"}


def test_no_command_imports_anything_heavy_before_it_runs():
    script = "from mimo.studies.commands import COMMANDS\nfor c in COMMANDS.values(): c.load()"
    imported = packages_imported("-c", script)
    assert "pyarrow" in imported
    assert not imported & HEAVY


def test_type_checkers_see_exactly_the_names_that_python_does():
    declared = re.findall(r"from (\S+) import \w+ as (\w+)", Path(mimo.__file__).read_text())
    assert sorted(name for _, name in declared) == dir(mimo)
    for module, name in declared:
        assert getattr(mimo, name) is getattr(import_module(module), name)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_has_help_and_a_python_function(cli, name):
    function = COMMANDS[name].load()
    assert getattr(mimo, function.__name__) is function
    assert function.__name__ in mimo.__all__
    assert cli(*name.split(), "--help").exit_code == 0
    declared = flags.signature(function).parameters
    assert [
        key for key in parameters(function) if not declared[key].annotation.__metadata__[0].help
    ] == []


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["sttc", "simulate", "[0 0 2; 2 1 0 0]"], "0 0 2"),
        (["sttc", "simulate", "[0 0 2 4; 2 1 0 0]"], "4"),
        (["sttc", "simulate", "tarokh-4", "--snr", ""], "empty"),
        (["sttc", "simulate", "tarokh-4", "--snr", "13:8"], "13:8"),
        (["sttc", "simulate", "tarokh-4", "--snr", "nan"], "nan"),
        (["sttc", "simulate", "tarokh-4", "--precision", "nan"], "--precision"),
        (["sttc", "simulate", "tarokh-4", "--frames", "0"], "--frames"),
        (["sttc", "simulate", "tarokh-4", "--frames", "1e30"], "--frames"),
        (["sttc", "simulate", "tarokh-4", "--backend", "dask"], "inline"),
        (["sttc", "simulate", "tarokh-4", "--backend", "inline", "--workers", "2"], "--workers 2"),
        (["sttc", "simulate", "tarokh-4", "--out", "damaged.npz/results"], "damaged.npz/results"),
        (["reproduce", "--out", "damaged.npz"], "damaged.npz"),
        (["detect", "missing.npz"], "missing.npz"),
        (["detect", "damaged.npz"], "damaged.npz"),
        (["run", "missing.toml"], "missing.toml"),
        (["status", "--out", "nowhere"], "nowhere"),
    ],
)
def test_bad_input_gets_one_message_and_harms_nothing(cli, arguments, named):
    mimo.sttc_simulate("tarokh-4", snr=10, frames=10)
    Path("damaged.npz").write_bytes(b"PK\x03\x04 cut short")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    result = cli(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    (message,) = result.stderr.splitlines()
    assert message.startswith("error: ")
    assert named in message
    assert before == {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("line", "hint"),
    [("simulate baro-4", "mimo sttc simulate"), ("sttc simulate baro-4 --snr 0 10 20", "5,10,20")],
)
def test_slips_get_a_hint(line, hint):
    with pytest.raises(mimo.SpecError, match=hint):
        refuse_slips(line.split())
    refuse_slips(["sttc", "simulate", "21", "--rx", "2", "2013/2201", "--snr", "10", "2013"])


def test_codes_outside_a_list_get_a_hint():
    with pytest.raises(mimo.SpecError, match="in one list"):
        mimo.sttc_simulate("tarokh-4", "baro-4")


def test_each_snr_flag_counts_and_close_points_print_apart(cli):
    printed = cli("--", "sttc", "simulate", "baro-4", "--snr", 10.001, "--snr", 10.002).stdout
    assert re.findall(r"baro-4 +(\S+)", printed) == ["10.001", "10.002"]


def test_json_is_the_functions_result(cli):
    printed = cli("sttc", "simulate", "2013/2201", "--snr", "-2:2:2", "--frames", "1e2", "--json")
    rows = json.loads(printed.stdout)
    assert rows == mimo.sttc_simulate("2013/2201", snr=[-2, 0, 2], frames=100, out=None).to_json()
    assert (rows[0]["curve"], rows[0]["snr_db"], rows[0]["frames"]) == ("2013/2201", -2, 100)


def test_mimo_out_replaces_only_the_default(cli, monkeypatch):
    monkeypatch.setenv("MIMO_OUT", "elsewhere")
    cli("sttc", "simulate", "tarokh-4", "--frames", 1)
    cli("sttc", "simulate", "tarokh-4", "--frames", 1, "--out", "named")
    assert sorted(path.name for path in Path().iterdir()) == ["elsewhere", "named"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_keeps_the_work_and_says_how_to_go_on(stop):
    # The job interrupts its own process, so the test needs no clock.
    script = f"""
import os, signal
from mimo.batch.storage.store import Store
from mimo.cli.main import main
signal.signal(signal.SIGINT, signal.default_int_handler)
append = Store.append
Store.append = lambda *arguments: (append(*arguments), os.kill(os.getpid(), {int(stop)}))
main("sttc simulate tarokh-4 --frames 1e9 --backend inline".split())
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ended.returncode == 130
    assert "Run the same command again" in ended.stderr
    (run,) = mimo.status().runs
    assert run["state"] == "interrupted"
    assert 0 < run["frames_stored"] < run["frames_asked"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("module", ["typer", "pyarrow"])
def test_an_interrupt_during_start_up_gets_no_traceback(module, stop):
    script = f"""
import os, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(
    lambda event, details: (event, *details[:1]) == ("import", "{module}")
    and os.kill(os.getpid(), {int(stop)})
)
from mimo.cli.main import main
main(["sttc", "simulate", "tarokh-4"])
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (130, "Interrupted.\n")


def run_mimo(*words, stdout=subprocess.PIPE, **variables):
    command, variables = [sys.executable, "-m", "mimo", *words], os.environ | variables
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, env=variables)


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_output_that_the_terminal_cannot_encode_is_escaped(encoding):
    mimo.detect({"\u03a9mega": "zf"}, frames=10, snr=0, gpu=False)
    ended = run_mimo("show", PYTHONIOENCODING=encoding)
    assert ended.returncode == 0
    assert rb"\u03a9mega" in ended.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="It needs /dev/full.")
@pytest.mark.parametrize("words", ["--help", "sttc codes"])
def test_a_full_output_gets_one_message(words):
    with Path("/dev/full").open("w") as full:
        ended = run_mimo(*words.split(), stdout=full)
    (message,) = ended.stderr.decode().splitlines()
    assert (ended.returncode, "No space left" in message) == (1, True)


def test_a_reader_that_has_left_is_no_error_to_print():
    reading, writing = os.pipe()
    os.close(reading)
    assert run_mimo("--help", stdout=writing).stderr == b""
    os.close(writing)
