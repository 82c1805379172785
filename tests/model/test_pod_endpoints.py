"""Where ebb may call a pod. Nothing is called here."""

import pytest

from ebb.model.pod_endpoints import endpoint_of
from harness import builders as b

PORTS = [{"name": "stats", "containerPort": 9090}]


def pod_at(ip, **spec):
    spec = b.pod_spec(containers=[b.container(ports=PORTS)], **spec)
    return b.cluster(b.pod("p", "n1", spec=spec, status={"podIP": ip})).pods["default/p"]


@pytest.mark.parametrize(
    ("ip", "port", "want"),
    [
        ("10.1.2.3", 80, "10.1.2.3:80"),
        ("10.1.2.3", "stats", "10.1.2.3:9090"),
        ("fd12::3", 80, "[fd12::3]:80"),
        ("240.1.2.3", 80, "240.1.2.3:80"),
        ("10.1.2.3", "other", "unknown-port"),
        ("", 80, "no-address"),
        *(
            (ip, 80, "refused-address")
            for ip in (
                *("169.254.0.7", "fe80::7", "::ffff:169.254.0.7", "fd00:ec2::254", "fd12::3%eth0"),
                *("127.1.0.7", "::1", "0.0.0.0", "::", "224.0.0.7", "example.com", "010.1.2.3"),
            )
        ),
    ],
)
def test_where_a_pod_may_be_called(ip, port, want):
    assert str(endpoint_of(pod_at(ip), port, allows_loopback=False)) == want


def test_a_pod_on_the_hosts_network_is_not_called():
    assert endpoint_of(pod_at("10.1.2.3", hostNetwork=True), 80, True) == "host-network"
