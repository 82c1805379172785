"""What the API server's refusals are decoded into, and which of them are tried again."""

import asyncio
import json

import pytest

from ebb.kube.client import ApiError, Conflict, Expired, Forbidden, Invalid, NotFound, api_error
from ebb.kube.retry import retry_if_stale


def status(message, *causes):
    details = {"causes": [{"reason": cause, "message": "why"} for cause in causes]}
    return json.dumps({"kind": "Status", "message": message, "details": details}).encode()


REFUSALS = {
    "RBAC": (403, status("no"), Forbidden, "a permission is missing: no"),
    "a namespace that is going": (403, status("no", "NamespaceTerminating"), Forbidden, "403: no"),
    "gone": (404, b'{"message": "not found"}', NotFound, "POST /p failed with 404: not found"),
    "changed": (409, status("modified"), Conflict, "409: modified"),
    "too old": (410, status("too old"), Expired, "410: too old"),
    "a failed test": (422, status("rejected"), Invalid, "422: rejected"),
    "credentials": (401, status("Unauthorized"), ApiError, "Log in again, or renew them."),
    "the rate limiter": (429, b"Too many\n requests\n", ApiError, "429: Too many requests"),
    "a proxy's own JSON": (502, b'["down"]', ApiError, '502: ["down"]'),
    "not UTF-8": (502, b"d\xe9faut", ApiError, "502: d\xe9faut"),
}


@pytest.mark.parametrize(("code", "body", "kind", "ending"), REFUSALS.values(), ids=REFUSALS)
def test_a_refusal_has_its_class_and_the_servers_words(code, body, kind, ending):
    error = api_error("POST", "/p", code, body)
    assert (type(error), error.status) == (kind, code)
    assert str(error).endswith(ending)


@pytest.mark.parametrize(
    ("body", "want"),
    [
        pytest.param(status("no", "DisruptionBudget"), (True, False), id="a PDB"),
        pytest.param(status("no", "NamespaceTerminating"), (False, True), id="a namespace"),
        pytest.param(
            status("a PodDisruptionBudget, or NamespaceTerminating"),
            (False, False),
            id="only words",
        ),
    ],
)
def test_a_cause_is_read_from_the_details(body, want):
    error = api_error("POST", "/p", 429, body)
    assert (error.is_from_pdb, error.is_namespace_terminating) == want


@pytest.mark.parametrize(
    ("codes", "want"),
    [
        pytest.param([409, 404, 410], ("done", 4), id="stale reads are repeated"),
        pytest.param([409, 403], (403, 2), id="a refusal is not"),
        pytest.param([409] * 99, (409, 10), id="it gives up"),
    ],
)
def test_work_is_repeated_only_while_it_is_stale(codes, want):
    answers, tries = iter(codes), 0

    @retry_if_stale
    async def write():
        nonlocal tries
        tries += 1
        if code := next(answers, None):
            raise api_error("PUT", "/p", code, b"")
        return "done"

    try:
        outcome = asyncio.run(write())
    except ApiError as error:
        outcome = error.status
    assert (outcome, tries) == want
