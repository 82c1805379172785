"""ebb's public Python interface, for ordering plugins. See docs/reference/plugins.md."""

from ebb.model.objects import Node, Pod
from ebb.model.reasons import Reason
from ebb.steering.framework import Gathering, Plugin, Rule, ScaleDown, Scorer

__all__ = ["Gathering", "Node", "Plugin", "Pod", "Reason", "Rule", "ScaleDown", "Scorer"]
