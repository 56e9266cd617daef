import json
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest

import mimo
from mimo.batch.storage.shards import write_shard
from mimo.report.page import links
from mimo.tables.microsim import EXAMPLES, VERDICTS
from mimo.tables.training import TRAINING

HOSTILE = '<script>alert("$x$")</script>'


class Page(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tags, self.sources, self.rows, self.text = [], [], [], ""
        self.html = Path(mimo.write_report().file).read_text(encoding="utf-8")
        self.feed(self.html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]
        if tag == "tr":
            self.rows.append([])

    def handle_data(self, data):
        self.text += data
        if self.tags[-1:] in (["td"], ["span"], ["code"]) and self.rows and data.strip():
            self.rows[-1].append(data)


def put(results, table, rows):
    write_shard(results.folder, table, "0.parquet", table.conform(rows))


def store_training(results, preset="shared"):
    model = {"model_id": "0123456789abcdef", "label": HOSTILE, "preset": preset, "link": "30x60"}
    log = [
        model | {"step": step, "layer": layer, "loss": (layer - 1) / (step + 3), "ber": 0.1 / layer}
        for step in (0, 5)
        for layer in (1, 2)
    ]
    put(results, TRAINING, log)


def store_an_unfinished_evaluation(results):
    """The paper's gate has judged four pairs of one case, and is right on three."""
    blank = {field.name: "" if field.type == "string" else 1 for field in VERDICTS.schema}
    shared = blank | {"case": "hong-4", "method": "paper", "snr": "0:2:24", "seconds": 0.002}
    shared |= {"first": "[0 2 2 3; 2 2 1 2]", "verdict": "first", "verdict_swapped": "second"}
    truths = enumerate(["first", "first", "first", "second"])
    put(results, VERDICTS, [shared | {"start": at, "reference": truth} for at, truth in truths])
    pair = {"evaluation_id": "", "first": "hong-4", "second": HOSTILE, "reference": "first"}
    pair |= {"snr_db": [0.0, 2.0], "first_ber": [0.25, 0.0], "second_ber": [0.0, 0.0]}
    votes = [("random", "second", 1), ("paper", "first", 4)]
    put(results, EXAMPLES, [pair | {"channel": c, "vote": v, "trials": n} for c, v, n in votes])


def store_record(results, step, state="finished", result=None):
    record = {"state": state, "started": "2027-01-01T10:00:00.000+00:00", "seconds": 2.0}
    record |= {
        "placement": {"backend": "inline"},
        "versions": {"mimo": mimo.__version__},
        "result": result,
    }
    record |= {"hardware": {"system": "Linux", "machine": "x86_64", "cores": 2}}
    text = json.dumps({"step": [step], "record": {"format_version": 1, **record}})
    results.folder.write(f"runs/{step['command']}.json", text.encode())


@pytest.fixture
def everything(results):
    results.code(HOSTILE)
    results.fade("deep", {10: 1e-3}, carriers=10)
    results.detnet(HOSTILE, {8: 100, 13: 0}, 1000)
    store_training(results)
    store_an_unfinished_evaluation(results)
    store_record(results, {"command": "sttc simulate", "codes": [HOSTILE]}, "interrupted")


def test_the_page_is_self_contained_and_users_text_stays_text(everything):
    page = Page()
    assert page.tags.count("img") == 4
    assert all(source.startswith(("data:image/svg+xml", "#")) for source in page.sources)
    assert all(f'id="{source[1:]}"' in page.html for source in page.sources if source[0] == "#")
    assert "script" not in page.tags
    assert HOSTILE in page.text
    assert "had not finished when this page was written: 1 of 1" in page.text
    assert "kit-cel/lecture-examples" in page.text
    assert f"Random channel: the vote goes to {HOSTILE}." in page.text
    assert "paper gate at trial 4: the vote goes to hong-4." in page.text
    assert ["hong-4", "4", "0.750", "0.500", "0.940", "88.0"] in page.rows


@pytest.mark.parametrize(
    ("preset", "over"), [("shared", "the noise variance"), ("lecture", "that of zero forcing")]
)
def test_the_caption_names_the_loss_of_its_model(results, preset, over):
    store_training(results, preset)
    assert f"squared error over {over}, weighted" in Page().text


def test_nothing_heavy_is_imported_and_another_process_writes_the_same_page(everything):
    program = (
        "import sys, mimo; mimo.show(); mimo.export(file='a.mat'); mimo.load();"
        "mimo.write_report(file='other.html');"
        "print({'torch', 'ray', 'numba', 'sklearn'} & set(sys.modules))"
    )
    ran = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert ran.stdout == "set()\n"
    assert Path("other.html").read_text(encoding="utf-8") == Page().html


def test_the_claim_against_the_notebook_follows_the_intervals(results, monkeypatch):
    monkeypatch.setattr(links, "MOST_FIGURES", 0)
    # BER is errors / 1.5e6 here: far below, level with and far above the notebook's.
    results.detnet("net", {8: 9000, 9: 8880, 10: 9000, 20: 1}, 100_000)
    text = Page().text
    assert "shares 3 of the notebook's SNRs" in text
    assert re.search(r"below the notebook's DetNet at 1 of them, and above it at 1\.", text)
    assert "net, our own variant" in text


def test_many_curves_are_all_listed_and_the_page_says_which_are_not_drawn(results, monkeypatch):
    monkeypatch.setattr(links, "MOST_FIGURES", 1)
    monkeypatch.setattr(links, "MOST_DRAWN", 2)
    for seed in range(3):
        results.code(seed=seed)
    results.code("unplotted", rx=2)
    page = Page()
    assert page.tags.count("img") == 1
    for expected in ("first 2 of 3 curves", "tarokh-4 (seed=2)", "unplotted", "has no figure"):
        assert expected in page.text


def test_comparisons_and_searches_are_listed_as_they_were_answered():
    compared = mimo.sttc_compare("tarokh-4", "liao-4", frames=512, length=16)
    [best, *_] = mimo.sttc_search(states=2, psk=2, length=16, finalists=1)
    rows = Page().rows
    gain = f"{compared.gain_db:+.2f}".replace("-", "\N{MINUS SIGN}")
    assert ["tarokh-4", "liao-4", compared.measure, compared.winner, gain] in [r[:5] for r in rows]
    assert [best["generator"], f"{best['snr_db']:.2f}"] in [row[:2] for row in rows]


def test_an_empty_or_damaged_folder_gives_a_page_that_says_so(results):
    Path("results").mkdir()
    assert "holds no curves" in Page().text
    store_training(results)
    Path("results/training/0.parquet").write_bytes(b"")
    assert "0.parquet is damaged" in Page().text
