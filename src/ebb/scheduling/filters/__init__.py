"""One file for each of kube-scheduler's filter plugins, under its name."""
