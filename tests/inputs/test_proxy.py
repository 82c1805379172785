import pytest

from ebb.errors import InputError
from ebb.inputs.http import Proxy, proxy_from_environment

PROXY = "http://proxy.invalid:3128"


@pytest.fixture(autouse=True)
def _only_this_proxy(monkeypatch):
    for name in ("no_proxy", "NO_PROXY", "https_proxy", "http_proxy", "HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HTTPS_PROXY", PROXY)


@pytest.mark.parametrize(
    ("no_proxy", "server", "is_direct"),
    [
        ("", "api.example.com", False),
        ("*", "api.example.com", True),
        ("", "localhost:6443", True),
        ("", "127.0.0.2", True),
        ("", "127.example.com", False),
        ("other.invalid, 192.0.2.0/24", "192.0.2.7:6443", True),
        ("192.0.2.9/24", "192.0.2.7", True),
        ("192.0.2.0/30", "192.0.2.7", False),
        ("192.0.2.0/99,:443,,", "192.0.2.7", False),
        ("192.0.2.7:6443", "192.0.2.7:6443", True),
        ("192.0.2.7:6443", "192.0.2.7", False),
        ("2.7", "192.0.2.7", False),
        ("2001:db8::/32", "[2001:db8::1]:6443", True),
        ("2001:db8::/32", "192.0.2.7", False),
        ("2001:db8:0::1", "[2001:db8::1]:6443", True),
        ("[2001:db8::1]:443", "[2001:db8::1]", True),
        ("EXAMPLE.com", "example.com", True),
        ("example.com:443", "api.example.com", True),
        ("example.com:443", "api.example.com:6443", False),
        ("ample.com", "example.com", False),
        (".example.com", "example.com", False),
        ("*.example.com", "api.example.com", True),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(monkeypatch, no_proxy, server, is_direct):
    monkeypatch.setenv("no_proxy", no_proxy)
    assert proxy_from_environment(f"https://{server}") == (None if is_direct else PROXY)


def test_upper_case_wins_and_the_kubeconfig_wins_over_both(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "upper.invalid:1")
    monkeypatch.setenv("https_proxy", "lower.invalid:1")
    assert proxy_from_environment("https://example.com") == "http://upper.invalid:1"
    assert proxy_from_environment("http://example.com") is None
    monkeypatch.setenv("NO_PROXY", "*")
    assert Proxy("https://example.com", PROXY).http_url == PROXY


@pytest.mark.parametrize("url", ["ftp://me:hunter2@a", "socks5://me:hunter2@a:x", "socks5://"])
def test_a_bad_proxy_url_is_refused_without_its_password(url):
    with pytest.raises(InputError, match="the kubeconfig's proxy-url") as caught:
        Proxy("https://example.com", url)
    assert "hunter2" not in str(caught.value)
