import json
import linecache
import os
import pickle
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

import mimo
from mimo.link.spec import Link
from mimo.studies.detection.curves import DetectionJob
from mimo.studies.detection.plugins import plugin_from_object, plugin_from_text

RUN = {"snr": 8, "frames": 500, "backend": "inline", "gpu": False, "tx": 3, "modulation": "16qam"}
LEAST_SQUARES = """
import numpy as np

def detect(y, h, noise_variance):
    return (np.linalg.pinv(h) @ y[..., None])[..., 0]
"""


def errors(*detectors, **options):
    return [row["bit_errors"] for row in mimo.detect(list(detectors), **RUN | options)]


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)


def least_squares(y, h, noise_variance, scale=1.0):
    return scale * (np.linalg.pinv(h) @ y[..., None])[..., 0]


def on_tensors(y, h, noise_variance):
    return torch.linalg.solve(h.mH @ h, h.mH @ y.unsqueeze(-1)).squeeze(-1)


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale, self.dropout = torch.nn.Parameter(torch.ones(())), torch.nn.Dropout(0.9)

    def forward(self, y, h, noise_variance):
        return self.dropout(self.scale) * on_tensors(y, h, noise_variance)


class SetUpOnce:
    def __init__(self, link, constellation):
        self.tx, self.points = link.tx, constellation

    def __call__(self, y, h, noise_variance):
        estimates = least_squares(y, h, noise_variance).reshape(-1, self.tx, 1)
        return self.points[np.abs(estimates - self.points).argmin(-1)]


def overwrites_its_inputs(y, h, noise_variance):
    estimates = least_squares(y, h, noise_variance)
    y[:], h[:] = 0, 0
    return estimates


def test_every_form_of_a_plugin_sees_the_draws_of_the_baselines():
    write("my detector-2.py", LEAST_SQUARES)
    write("folder/mine.py", LEAST_SQUARES + "# Another text.")
    forms = [overwrites_its_inputs, least_squares, on_tensors, Network(), Network, SetUpOnce]
    first, *others = errors("zf", "my detector-2.py:detect", "folder.mine:detect", *forms)
    assert first > 100
    assert others == [first] * 8


@pytest.mark.parametrize(
    "link",
    [{"link": "detnet", "modulation": None}, {"modulation": "bpsk"}, {"rx_correlation": 0.6}],
)
def test_plugins_on_other_links(link):
    ours, theirs = errors("zf", least_squares, snr=3, **link)
    assert ours == theirs > 0


def test_editing_a_plugin_or_its_helper_starts_a_new_curve():
    write("code/helper.py", "SCALE = 1\n")
    lazily = "    from helper import SCALE\n    return SCALE * ("
    write("code/mine.py", LEAST_SQUARES.replace("    return (", lazily))
    (first,) = errors("code/mine.py:detect")
    assert errors("code/mine.py:detect") == [first]
    write("code/helper.py", "SCALE = 9\n")
    (second,) = errors("code/mine.py:detect")
    write("code/mine.py", LEAST_SQUARES.replace("return ", "return -"))
    (third,) = errors("code/mine.py:detect")
    assert first < second < third
    assert "helper" not in sys.modules

    import pyarrow.parquet as pq

    stored = pq.read_table("results/detection").group_by("curve_id").aggregate([("frames", "sum")])
    assert stored["frames_sum"].to_pylist() == [500] * 3


def test_data_that_a_file_loads_and_its_declared_version_count_as_edits():
    write("mine.py", "import numpy\nW = numpy.load('w.npy')\ndef detect(y, h, v): return W * y\n")
    versions = []
    for weight in 1.0, 1.0, 1.5:
        np.save("w.npy", weight)
        versions.append(plugin_from_text("mine.py:detect").version)
    assert versions[0] == versions[1] != versions[2]

    def declared(version):
        def detect(y, h, noise_variance):
            return y

        detect.version = version
        return plugin_from_object(detect).version

    assert declared(1) == declared(1) != declared(2)


def test_undoing_an_edit_brings_the_first_curve_back():
    shown = []
    for source in LEAST_SQUARES, LEAST_SQUARES.replace("return ", "return -"), LEAST_SQUARES:
        write("mine.py", source)
        shown += errors("mine.py:detect")
        assert mimo.load().bit_errors.tolist() == shown[-1:]
    assert shown[0] == shown[2] < shown[1]
    assert mimo.load(all_versions=True).frames.tolist() == [500, 500]


@pytest.mark.parametrize(
    "source",
    [
        "class detect:\n def __init__(self): self.w = np.load(f'w{3}.npy')\n"
        " def __call__(self, *seen): return self.w * plain(*seen)",
        "def detect(*seen): return np.load('w3.npy') * plain(*seen)",
        "def detect(*seen):\n open('log.txt', 'a').write('.')\n"
        " return __import__('runpy').run_module('scale')['W'] * np.load('w3.npy') * plain(*seen)",
    ],
)
def test_retraining_the_weights_that_a_plugin_opens_starts_a_new_curve(source):
    write("mine.py", LEAST_SQUARES + "plain = detect\n" + source)
    write("scale.py", "W = 1")
    counts = []
    for weight in 1.0, 1.0, -1.0:
        np.save("w3.npy", weight)
        counts += errors("mine.py:detect")
    assert counts[0] == counts[1] < counts[2]
    assert len(mimo.load(all_versions=True)) == 2


def test_a_file_keeps_its_name_unless_that_hides_a_library():
    source = "def detect(y, h, v): return y"
    for stem, module in ("mine", "mine"), ("numpy", "_plugin_numpy"), ("json", "_plugin_json"):
        write(f"{stem}/{stem}.py", source)
        plugin = plugin_from_text(f"{stem}/{stem}.py:detect").serving(Link(2, 2))
        assert list(plugin.modules.files) == [module]


def test_a_function_is_known_by_its_source_its_helpers_and_its_weights():
    def version(source, **values):
        scope = {"__name__": "__main__", "np": np, **values}
        name = f"<cell {len(linecache.cache)}>"  # As in a notebook.
        linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
        exec(compile(source, name, "exec"), scope)
        return plugin_from_object(scope["detect"]).version

    uses_helper = "def detect(y, h, v): return helper(y)\ndef helper(y): return y * "
    retrained = Network()
    retrained.scale.data += 1e-6
    makers = [
        lambda: version(uses_helper + "1"),
        lambda: version(uses_helper + "2"),
        lambda: version(uses_helper + "k", k=np.ones(2000)),
        lambda: version(uses_helper + "k", k=np.ones(2000) + (np.arange(2000) == 1000)),
        lambda: version(uses_helper + "k['a']", k={"a": 1}),
        lambda: version(uses_helper + "k['a']", k={"a": 2}),
        lambda: version("def detect(y, h, v, k=1): return y * k"),
        lambda: version("def detect(y, h, v, k=2): return y * k"),
        lambda: version("class detect:\n def __call__(self, y, h, v): return y"),
        lambda: version("class detect:\n def __call__(self, y, h, v): return -y"),
        lambda: plugin_from_object(partial(least_squares, scale=1.0)).version,
        lambda: plugin_from_object(partial(least_squares, scale=1.001)).version,
        lambda: plugin_from_object(Network()).version,
        lambda: plugin_from_object(retrained).version,
    ]
    versions = [make() for make in makers]
    assert len(set(versions)) == len(makers)
    assert versions == [make() for make in makers]


def test_a_job_runs_in_a_process_that_has_none_of_its_files(tmp_path):
    write("own/__init__.py", "")
    write("own/parts.py", LEAST_SQUARES + "SETTINGS = {'a', 'b', 'c', 'd'}\n")
    write("own/main.py", "from . import parts\ndef detect(*seen): return parts.detect(*seen)\n")
    plugin = plugin_from_text("own.main:detect").serving(Link(2, 2))
    job = DetectionJob({"mine": plugin}, Link(2, 2), (5.0,))
    expected = job.run(job.points(), range(200))[0]["bit_errors"]

    Path("own").rename("moved")
    script = """
import os, pickle, sys
job = pickle.load(sys.stdin.buffer)
print(job.run(job.points(), range(200))[0]["bit_errors"])
os.rename("moved", "own")
from mimo.studies.detection.plugins import plugin_from_text
print(plugin_from_text("own.main:detect").version)
"""
    printed = subprocess.check_output(
        [sys.executable, "-c", script],
        input=pickle.dumps(job),
        env=os.environ | {"PYTHONHASHSEED": "1"},
    )
    assert printed.decode().split() == [str(expected), plugin.version]


def test_on_ray_the_counts_are_those_of_one_process(ray_cluster):
    write("mine.py", LEAST_SQUARES)
    scale = 1.1
    detectors = ["ep", "ml", "mine.py:detect", lambda y, h, v: scale * least_squares(y, h, v)]
    channels = {"channels": np.random.default_rng(0).normal(size=(9, 4, 3)), "rx": 4}
    on_ray = errors(*detectors, backend="ray", frames=4500, out=None, **channels)
    assert on_ray == errors(*detectors, frames=4500, out=None, **channels)


def test_labels():
    sweep = [partial(least_squares, scale=scale) for scale in (1, 2)]
    rows = mimo.detect([*sweep, least_squares, least_squares, {"mine": on_tensors}], **RUN)
    assert [row["curve"] for row in rows] == [
        "least_squares(scale=1)",
        "least_squares(scale=2)",
        "least_squares",
        "least_squares #2",
        "mine",
    ]
    with pytest.raises(mimo.SpecError, match="Two detectors have the label 'zf'"):
        errors("zf", {"zf": "ml"})


def test_what_a_plugin_prints_stays_out_of_the_json(cli):
    write("mine.py", "print('loading')\ndef detect(y, h, v):\n print('working')\n return y\n")
    result = cli("detect", "mine.py:detect", "--snr", 5, "--frames", 10, "--json")
    assert json.loads(result.stdout)[0]["curve"] == "mine.py:detect"
    assert "working" in result.stderr


@pytest.mark.parametrize(
    ("source", "argument", "message"),
    [
        ("", "absent.py:detect", "no file 'absent.py'"),
        ("", "absent:detect", "No module named 'absent'"),
        ("", "mine.py", "like mine.py:detect"),
        ("def other(): pass", "mine.py:detect", "defines other"),
        ("detect = 3", "mine.py:detect", "Name a function"),
        ("def detect(:", "mine.py:detect", "SyntaxError"),
        ("\nimport absent", "mine.py:detect", "line 2"),
        ("raise SystemExit", "mine.py:detect", "SystemExit"),
        ("def detect(y): return y", "mine.py:detect", "detect(y, h, noise_variance)"),
        ("def detect(y, h, v):\n return 1 / 0", "mine.py:detect", "mine.py, line 2"),
        ("def detect(y, h, v): pass", "mine.py:detect", "NoneType"),
        ("def detect(y, h, v): return y.T", "mine.py:detect", "shape (4, 3)"),
        ("def detect(y, h, v): return y.real", "mine.py:detect", "float64 values"),
        ("def detect(y, h, v): return y * float('nan')", "mine.py:detect", "NaN"),
    ],
)
def test_a_bad_plugin_is_refused_before_any_work(cli, source, argument, message):
    write("mine.py", source)
    result = cli("detect", argument)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert not Path("results/detection").exists()


@pytest.mark.parametrize(
    ("fault", "message"),
    [("y * np.nan", "returned NaN"), ("sys.exit()", r"raised SystemExit \(.*mine.py, line 3\)")],
)
def test_a_fault_in_mid_run_is_one_line_that_names_its_point(cli, fault, message):
    body = f"return {fault} if len(y) > 300 and v[0] < 0.02 else y"
    write("mine.py", f"import sys, numpy as np\ndef detect(y, h, v):\n {body}")
    result = cli("detect", "zf", "mine.py:detect", "--snr", "0,10,20", "--frames", 50_000)
    assert result.exit_code == 1
    assert re.search(f"error: At 20 dB, detector 'mine.py:detect' {message}.*\n$", result.stderr)


def test_a_point_at_which_a_plugin_always_fails_is_refused_before_any_work():
    def fragile(y, h, noise_variance):
        return y[:, :3] * (np.nan if 0.05 < noise_variance[0] < 0.5 else 1)

    with pytest.raises(mimo.SpecError, match="At 10 dB, detector 'fragile' returned NaN"):
        errors(fragile, snr="0,10,20")
    assert not Path("results/detection").exists()
