import numpy as np
import pytest

import mimo
from mimo.errors import SpecError
from mimo.sttc.design.union_bound import fast_fading_bound
from mimo.sttc.notation import parse_code
from tests.report.test_plot import legend_of


def test_each_code_and_link_gets_its_union_bound_and_a_truncated_one_says_so(results):
    results.code("$a$", errors={10: 500, 20: 9})
    results.code("$a$", errors={10: 500, 20: 9}, fading="fast", rx=2)
    figure = mimo.plot(rate=["fer", "ber"], theory="union", file="a.svg").figure
    bounds = sorted(text for text in legend_of(figure) if "bound" in text)
    assert [text.partition(" (")[0] for text in bounds] == [
        r"truncated union bound, \$a\$",
        r"union bound, \$a\$",
    ]
    expected = fast_fading_bound(parse_code("tarokh-4"), 2, 130, [20])
    for axes, rate in zip(figure.axes, ("fer", "ber"), strict=True):
        ends = [line.get_ydata()[-1] for line in axes.lines if line.get_color() == "black"]
        assert len(ends) == 2
        np.testing.assert_allclose(min(ends), expected[rate][0])


def test_detectors_have_no_union_bound(results):
    results.detector()
    with pytest.raises(SpecError, match="It is for trellis codes"):
        mimo.plot(theory="union", file="a.svg")


def test_a_stored_curve_of_a_withdrawn_name_keeps_its_caveat(results):
    results.code("chen-trace-32", generator="[0 2 2 1 1 2 0 2; 2 2 3 2 2 3 0 0]")
    assert "cannot be the published code" in str(mimo.show("chen-trace-32"))


ELSEWHERE = [
    {"link_settings": {"doppler": 0.01}},
    {"link_settings": {"csi_error": 0.1}},
    {"link_settings": {"pilots": 2}, "fading": "fast"},
    {"link_settings": {"tx_correlation": 0.5}, "channel": "kronecker(0.5, 0)"},
    {"link_settings": {"rician_k": 3.0}, "channel": "rician:k=3"},
    {"link_settings": {"delay_spread": 1e-7, "spacing": 3e4}, "channel": "tdl-a"},
]


@pytest.mark.parametrize("theory", ["outage", "union"])
def test_no_bound_is_offered_on_a_link_where_it_does_not_hold(results, theory):
    for link in ELSEWHERE:
        results.code(**link)
    with pytest.raises(SpecError, match="does not describe"):
        mimo.plot(rate="fer", theory=theory, file="a.svg")


def test_a_block_code_has_the_outage_of_its_rate_and_no_union_bound(results):
    results.code("ostbc-3", generator="ostbc-3", psk=None, tx=3, bits_per_use=1.5)
    results.code(link_settings={"csi_error": 0.1})
    assert legend_of(mimo.plot(rate="fer", theory="outage", file="a.svg").figure) == [
        "ostbc-3 (tx=3, 1.5 bit/use, perfect CSI)",
        "tarokh-4 (tx=2, 2 bit/use, csi_error=0.1)",
        "outage, 3x1, 1.5 bit/s/Hz, perfect CSI",
    ]
    with pytest.raises(SpecError, match="does not describe"):
        mimo.plot("ostbc-3", theory="union", file="a.svg")


@pytest.mark.parametrize(
    ("rate", "theory", "link"),
    [
        ("ser", "zf", {"tx": 2, "modulation": "16qam"}),
        ("ser", "mrc", {"tx": 1, "modulation": "16qam", "channel": "rician:k=3"}),
        ("ser", "zf", {"tx": 2, "modulation": "bpsk"}),
        ("ber", "zf", {"tx": 2, "csi_error": 0.1}),
    ],
)
def test_a_closed_form_is_that_of_its_curves_link_and_rate(rate, theory, link):
    ran = mimo.detect("zf", rx=2, snr="6,12", frames=40_000, backend="inline", **link)
    [axes] = mimo.plot(rate=rate, theory=theory, file="a.svg").figure.axes
    [formula] = [line.get_ydata() for line in axes.lines if line.get_color() == "black"]
    for point, expected in zip(ran, formula[[0, -1]], strict=True):
        assert abs(point[rate] - expected) < point[f"{rate}_high"] - point[f"{rate}_low"]
