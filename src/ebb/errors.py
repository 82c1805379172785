"""Failures that a user can act on. Each class says whose problem it is, through its exit status."""


class EbbError(Exception):
    """A failure whose message is all that the user needs."""

    exit_status = 1


class LeftUndone(EbbError):
    """An action was started and not completed."""


class InputError(EbbError):
    """A flag, a file or a name that the user gave is wrong."""

    exit_status = 2


class ClusterError(EbbError):
    """The cluster is unreachable, or refuses."""

    exit_status = 3
