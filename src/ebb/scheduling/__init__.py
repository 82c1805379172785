"""How kube-scheduler reads the rules that pods state."""
