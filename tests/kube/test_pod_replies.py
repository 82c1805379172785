"""Reading a pod's load from its reply."""

import pytest

from ebb.kube.pod_replies import MAX_KEPT_BYTES, MAX_REPLY_BYTES, NoAnswer, Reply, parse_load


def load_in(body, metric, chunk=7):
    reply = Reply(metric)
    for start in range(0, len(body), chunk):
        reply.add(body[start : start + chunk])
    return parse_load(reply.finish(), metric)


@pytest.mark.parametrize(
    ("body", "metric", "want"),
    [
        (b"3\n", None, 3),
        (b"jobs 2", "jobs", 2),
        (b'# TYPE jobs counter\njobs{a="x y"} 1 17\r\n jobs{a="}"} 2.5\njobs_max 9\n', "jobs", 3.5),
        (b"other_jobs 1\n# jobs 1\n", "jobs", None),
        (b"\xff\x00<html>", "jobs", None),
    ],
)
def test_the_load_in_a_reply(body, metric, want):
    assert load_in(body, metric) == load_in(body, metric, 1000) == want


@pytest.mark.parametrize("value", [b"NaN", b"+Inf", b"-1", b"busy", b"\xff"])
def test_a_value_that_is_no_load(value):
    for body, metric in ((value, None), (b"jobs " + value, "jobs")):
        with pytest.raises(ValueError, match=r"no load|convert|decode"):
            load_in(body, metric)


@pytest.mark.parametrize(
    ("line", "metric", "limit"),
    [
        (b"# other\n", "jobs", MAX_REPLY_BYTES),
        (b"jobs 10\n", "jobs", MAX_KEPT_BYTES),
        (b"one line", "jobs", MAX_KEPT_BYTES),
        (b"11111111", None, MAX_KEPT_BYTES),
    ],
)
def test_a_reply_has_a_size_limit(line, metric, limit):
    reply = Reply(metric)
    reply.add(line * (limit // len(line) - 1))
    with pytest.raises(NoAnswer, match="too-large"):
        reply.add(line * 3)
