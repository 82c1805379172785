"""What `ebb check --without` prints."""

from collections import Counter
from collections.abc import Iterator

from ebb.advice.check.findings import Finding
from ebb.advice.node_loss import LossCode, NodeLoss
from ebb.cli.commands.check.findings_report import findings_data, summary
from ebb.cli.commands.plan.provisioning_report import advice_data, named
from ebb.cli.output.console import emit
from ebb.cli.output.screen import wrapped
from ebb.model.printable import printable
from ebb.model.reasons import Reason, counted, listed

_TITLES = {
    LossCode.DROPS_TO_ZERO: "Drop to zero",
    LossCode.NOWHERE_TO_GO: "Nowhere to go",
    LossCode.BELOW_BUDGET: "Below their budget",
    LossCode.WAITS_FOR_DELETION: "Wait until the Nodes are deleted",
    LossCode.FIT_UNKNOWN: "Not known",
}
_LINES_FOR_FINDINGS = 22


def print_node_loss(form: str, loss: NodeLoss, scope: str, warnings: list[Reason]) -> None:
    advice = advice_data(loss.advice)
    data = {
        "findings": findings_data(loss.findings),
        "lost": loss.nodes,
        **{key: advice[key] for key in ("provision", "unplaced", "prices")},
    }
    emit(form, data, warnings, lambda: _lines(loss, scope, is_wide=form == "wide"))


def _lines(loss: NodeLoss, scope: str, is_wide: bool) -> Iterator[str]:
    names = printable(listed(loss.nodes, 1))
    yield (
        f"{counted(len(loss.nodes), 'node')} lost ({names}), with "
        f"{counted(loss.pods, 'pod')}. The other nodes have a place for {loss.placed}.\n"
    )
    sections = {
        title: found
        for code, title in _TITLES.items()
        if (found := [finding for finding in loss.findings if finding.code == code])
    }
    for title, findings in sections.items():
        yield f"{title}: {counted(len({finding.workload for finding in findings}), 'workload')}"
        yield from _section(findings, None if is_wide else _LINES_FOR_FINDINGS // len(sections))
        yield ""
    provisioning, pricing = loss.advice.provisioning, loss.advice.catalog.pricing
    if provisioning.nodes:
        pods = counted(sum(len(node.pods) for node in provisioning.nodes), "pod")
        yield f"Provision for {pods}, at {pricing.monthly(provisioning.price)}"
        kinds = Counter(named(node.offering) for node in provisioning.nodes)
        bought = ", ".join(f"{count} of {kind}" for kind, count in kinds.most_common())
        yield from wrapped(bought, "  ", "  ", None if is_wide else 2)
        yield f"  {pricing.note}\n"
    yield summary(loss.findings, scope)


def _section(findings: list[Finding], room: int | None) -> Iterator[str]:
    """The first finding is always shown."""
    used = 0
    for index, finding in enumerate(findings):
        most = None if room is None else 4
        lines = wrapped(f"{finding.workload}: {finding.message}", "  ", "    ", most)
        used += len(lines)
        # Unless this is the last finding, one line must be left to say that there are more.
        needed = used if index == len(findings) - 1 else used + 1
        if index and room is not None and needed > room:
            yield f"  and {len(findings) - index} more, which -o wide shows"
            return
        yield from lines
