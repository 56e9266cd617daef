import numpy as np
import pytest

import mimo
from mimo.errors import SpecError
from mimo.sttc.design.union_bound import fast_fading_bound
from mimo.sttc.notation import parse_code


def test_each_code_and_link_gets_its_union_bound_and_a_truncated_one_says_so(results):
    results.code("$a$", errors={10: 500, 20: 9})
    results.code("$a$", errors={10: 500, 20: 9}, fading="fast", rx=2)
    figure = mimo.plot(rate=["fer", "ber"], theory="union", file="a.svg").figure
    legend = figure.legends[0] if figure.legends else figure.axes[0].get_legend()
    bounds = sorted(text.get_text() for text in legend.texts if "bound" in text.get_text())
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
