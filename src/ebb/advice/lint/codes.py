"""The codes of the findings about manifests."""

from enum import StrEnum


class LintCode(StrEnum):
    """Stable, like every code in the JSON."""

    SELECTOR_MISSES_PODS = "selector-misses-pods"
    RULE_DOES_NOTHING = "rule-does-nothing"
    MISSPELT_KEY = "misspelt-topology-key"
    COUNTS_OLD_PODS = "spread-counts-old-pods"
    BUDGET_SELECTS_NOTHING = "budget-selects-nothing"
    BUDGETS_OVERLAP = "budgets-overlap"
    BUDGET_BLOCKS = "budget-blocks-eviction"
    BUDGET_SYNC_FAILED = "budget-sync-failed"
    NEVER_FIT = "replicas-never-fit"
    ROLLOUT_HANGS = "rollout-hangs"
