"""The annotation that says where a pod's load is."""

import json

import pytest

from ebb.model.load_source import parse_load_source


@pytest.mark.parametrize(
    ("stated", "says"),
    [
        ("9090", "expected `object`"),
        ("{port: 9090}", "not JSON"),
        ({}, "missing required field `port`"),
        ({"port": 1, "host": "example.com"}, "unknown field `host`"),
        *(({"port": port}, "port must") for port in (0, 65536, "9090", "80@x", True)),
        *(
            ({"port": 1, "path": path}, "path must")
            for path in ("metrics", "@x/", "/../../secrets", "/%2e%2e/x", "/a b", "/a\r\nX: y", 3)
        ),
        ({"port": 1, "metric": 'jobs{queue="a"}'}, "metric must"),
    ],
)
def test_a_malformed_annotation_says_what_is_wrong(stated, says):
    problem = parse_load_source(stated if isinstance(stated, str) else json.dumps(stated))
    assert (problem.code, says in problem.message) == ("bad-load", True), problem
