from enum import StrEnum
from typing import Annotated

from typer import Exit, Option

from ebb.cli.options import flags, report_flags


class CheckForm(StrEnum):
    """The values of --output."""

    TABLE = "table"
    WIDE = "wide"
    JSON = "json"
    YAML = "yaml"
    SARIF = "sarif"


def check(
    config: flags.ConfigFlags,
    source: flags.InputFlags,
    namespace: Annotated[
        str | None, Option("--namespace", "-n", help="Check this namespace's workloads.")
    ] = None,
    all_namespaces: Annotated[bool, Option("--all-namespaces", "-A", help="Check all.")] = False,
    fail_on: Annotated[
        list[str] | None,
        Option(
            metavar="WHAT",
            help="Also exit 1 for `warning`, for `info` and worse, or for a finding's code. "
            "With `never`, always exit 0. Repeatable.",
        ),
    ] = None,
    without: Annotated[
        list[str] | None,
        Option(
            metavar="LABELS", help="Ask what happens if these nodes are lost at once. Repeatable."
        ),
    ] = None,
    node_types: report_flags.NodeTypes = None,
    html: report_flags.Html = None,
    output: Annotated[
        CheckForm,
        Option("--output", "-o", help="The form of the result. `wide` leaves nothing out."),
    ] = CheckForm.TABLE,
) -> None:
    """Find spread and affinity rules that are broken, or would be.

    It also finds rules that do nothing, faulty disruption budgets, and pods that pin a node. With
    -f it needs no cluster, and lints manifests. It exits 1 if it finds an error.
    """
    from ebb.advice.check.costs import gravest_first, with_costs
    from ebb.advice.check.findings import CODES, Severity
    from ebb.advice.check.findings import check as check_cluster
    from ebb.advice.lint.codes import LintCode
    from ebb.advice.lint.findings import lint
    from ebb.advice.node_loss import LossCode, lose_nodes
    from ebb.cli.commands.check import input as check_input
    from ebb.cli.commands.check.findings_report import print_findings, print_lint, with_locations
    from ebb.cli.commands.check.node_loss_report import print_node_loss
    from ebb.cli.commands.check.sarif import print_sarif
    from ebb.cli.output.progress import progress_bar
    from ebb.errors import InputError
    from ebb.model.reasons import Code, Reason
    from ebb.model.schema import did_you_mean

    failing = {"error", *(word for each in fail_on or () for word in each.split(","))}
    known = [*Severity, "never", *dict.fromkeys([*CODES, *LintCode, *LossCode])]
    if unknown := sorted(failing - {*known}):
        raise InputError(f"--fail-on: unknown {unknown[0]!r}. {did_you_mean(unknown[0], known)}")
    if "info" in failing:
        failing.add("warning")
    loaded = config.load()
    loaded = loaded.with_prices(node_types)
    cluster_input, outline = check_input.read_with_outline(
        source, namespace, loaded.all_annotations, with_prices=not node_types
    )
    cluster = cluster_input.cluster
    view = loaded.view(cluster, cluster_input.now)
    is_lint = cluster_input.from_files and not (cluster.nodes or cluster.is_whole or without)
    if not is_lint:
        cluster_input.require(pods=bool(without) or not cluster.workloads)
    # A lost node takes the pods of every namespace.
    scope = None if all_namespaces else namespace or (None if without else cluster_input.namespace)
    check_input.require_namespace(cluster, scope)
    where = f"namespace {scope} (-A checks all)" if scope else "all namespaces"
    warnings = list(check_input.input_warnings(cluster))
    if output not in (CheckForm.TABLE, CheckForm.WIDE):
        warnings += (Reason(Code.MISSING_INPUT, text) for text in cluster_input.warnings)
    loss = None
    if without:
        lost = [check_input.lost_nodes(cluster, text) for text in without]
        loss = lose_nodes(view, lost, scope)
        findings, warnings = loss.findings, warnings + loss.advice.warnings
    else:
        with progress_bar() as progress:
            found = [] if is_lint else check_cluster(view, scope, loaded.choosers, progress)
            found = with_costs(view, found, progress)
        # The context's namespace hides none of the manifests that were given.
        findings = [
            finding
            for finding in gravest_first(lint(cluster, outline, loaded.schedulers, found))
            if scope in (None, finding.workload.namespace) or (finding.location and not namespace)
        ]
    if html:
        from ebb.cli.html.page import write_page

        write_page(html, "check", view, warnings, findings=with_locations(findings))
    if output is CheckForm.SARIF:
        print_sarif(findings, warnings, source.files or [])
    elif loss:
        print_node_loss(output, loss, where, warnings)
    elif is_lint:
        print_lint(output, findings, where if scope else "the manifests", warnings)
    else:
        is_for_people = output in (CheckForm.TABLE, CheckForm.WIDE)
        print_findings(
            output, with_locations(findings) if is_for_people else findings, where, warnings
        )
    has_failed = any(finding.severity in failing or finding.code in failing for finding in findings)
    if has_failed and "never" not in failing:
        raise Exit(1)
