import mimo
from mimo.report.curves import open_results, read_curves
from mimo.report.descriptions import legend_label

STUDY = """
[[step]]
command = "train"
network = "oampnet2:layers=2"
steps = 2
seed = [0, 1]

[[step]]
command = "detect"
detectors = ["oampnet2"]
snr = 5
frames = 32
"""


def test_every_model_of_a_swept_training_is_tested_and_says_how_it_departs(tmp_path):
    (tmp_path / "study.toml").write_text(STUDY)
    mimo.run("study.toml", backend="inline")
    labels = [legend_label(curve) for curve in read_curves(open_results("results"))]
    assert labels == [f"oampnet2-seed-{seed}, projected residual" for seed in (0, 1)]
    assert "departs from its paper's network" in str(mimo.show())
