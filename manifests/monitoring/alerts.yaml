# Prometheus alerting rules. For the Prometheus operator, these groups are a PrometheusRule's spec.
groups:
  - name: berth
    rules:
      - alert: BerthNobodyActs
        expr: max(berth_acting) < 1 or absent(berth_acting)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of Berth binds pods. Drop this rule for a read-only Berth.
      - alert: BerthCacheStale
        expr: berth_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A replica cannot follow the API server. Its log names the resource and the error.
      - alert: BerthDeficit
        expr: max by (resource) (berth_deficit) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Pods hold more {{ $labels.resource }} than their nodes offer. Run `berth doctor`.
      - alert: BerthHandOverStuck
        expr: max(berth_nodes_with_problems{problem="stuck"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A device plugin does not serve its pod, so its node takes no GPU pods. Run `berth doctor`.
      - alert: BerthCardsUnreadable
        expr: max(berth_nodes_with_problems{problem="plugin"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: What a device plugin publishes is missing or unreadable. Run `berth doctor`.
      - alert: BerthSlowFilter
        expr: histogram_quantile(0.99, sum by (le) (rate(berth_verb_duration_seconds_bucket{verb="filter"}[5m]))) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: kube-scheduler waits for each filter call, so the cluster schedules slowly.
      - alert: BerthBindsFail
        expr: sum(rate(berth_binds_total{result="refused"}[10m])) > sum(rate(berth_binds_total{result="bound"}[10m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most binds are refused. The log has a line with the reason for each.
      - alert: BerthManyEvictions
        expr: sum(increase(berth_evictions_total[15m])) > 100
        labels: {severity: warning}
        annotations:
          summary: Berth has evicted more than 100 pods in 15 minutes.
