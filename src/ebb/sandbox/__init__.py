"""A real Kubernetes control plane on loopback, with only the kubelet played."""
