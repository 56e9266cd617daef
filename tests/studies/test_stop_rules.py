import mimo


def simulate(**options):
    return mimo.sttc_simulate("tarokh-4", **{"snr": [10, 22], "out": None, **options})


def test_frames_alone_are_exact():
    assert [(row["frames"], row["stopped"]) for row in simulate(frames=1500)] == [
        (1500, "frames")
    ] * 2


def test_a_point_stops_at_the_first_rung_with_enough_errors():
    low, high = simulate(errors=50)
    assert (low["frames"], low["stopped"], high["stopped"]) == (1024, "errors", "errors")
    assert simulate(frames=high["frames"] // 2)[1]["frame_errors"] < 50 <= high["frame_errors"]


def test_the_cap_stops_a_point_that_lacks_errors():
    high = simulate(errors=10**6, frames=3000)[1]
    assert (high["frames"], high["stopped"]) == (3000, "frames")


def test_precision_bounds_both_ends_of_both_intervals():
    link = {"tx": 32, "rx": 64, "modulation": "16qam", "backend": "inline", "out": None}
    for row in [*simulate(precision=0.2), *mimo.detect("ep", snr=16, precision=0.2, **link)]:
        assert row["stopped"] == "precision"
        for rate in "fer", "ber":
            assert 0.8 * row[rate] < row[f"{rate}_low"] < row[f"{rate}_high"] < 1.2 * row[rate]


def test_what_is_already_stored_does_not_move_the_stop():
    simulate(frames=30_000, out="results")
    assert simulate(errors=50, out="results") == simulate(errors=50)
