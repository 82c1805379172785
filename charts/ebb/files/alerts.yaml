groups:
  - name: kube-ebb
    rules:
      - alert: EbbMisses
        expr: >-
          sum(increase(ebb_scale_down_misses_total[1h])) >= 3 and
          sum(increase(ebb_scale_down_misses_total[1h])) > 0.05 * sum(increase(ebb_scale_down_hits_total[1h]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Scale-downs are deleting other pods than ebb chose.
          description: Read the Missed Events. On a slow control plane, raise settleSeconds.
      - alert: EbbWebhookErrors
        expr: >-
          sum by (result) (increase(ebb_admissions_total{result=~"error|deadline|not-synced|rate-limited"}[30m])) >= 3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: ebb is admitting scale-downs without steering them.
          description: The result is {{ $labels.result }}. ebb's log names the cause.
      - alert: EbbWebhookNotCalled
        expr: max(increase(ebb_scale_down_unreviewed_total[30m])) >= 3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Scale-downs go through without a call to ebb.
          description: Check that the API server can reach the webhook's port.
      - alert: EbbCacheStale
        expr: ebb_cache_current == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A replica of ebb has lost its watch on the cluster.
          description: "{{ $labels.instance }} is not ready, and steers and evicts nothing."
      - alert: EbbNoLeader
        expr: absent(ebb_leader == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No replica of ebb leads.
          description: Marks do not expire, and taints are not lifted. Check ebb's pods and its Lease.
      - alert: EbbMoveOverdue
        expr: max by (by) (ebb_overdue_pods) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A pod's {{ $labels.by }} is past its deadline.
          description: A detached pod misses rollouts, and a gated pod stays Pending. ebb's log names the cause, and `ebb cleanup` undoes both.
      - alert: EbbCertificateExpiring
        expr: (ebb_certificate_expiry_seconds > 0) - time() < 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The certificate of ebb's webhook expires within a day.
          description: It was not renewed. ebb's log, or cert-manager's, names the cause.
