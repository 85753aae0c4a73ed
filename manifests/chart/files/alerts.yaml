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
        expr: berth_ready == 0 or (max without (kind) (berth_cache_stale) == 1)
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
      - alert: BerthDevicesUnhealthy
        expr: max(berth_nodes_with_problems{problem="unhealthy"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A kubelet counts fewer healthy devices than its node has. Run `berth doctor`.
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
      - alert: BerthGangsEnded
        expr: sum(increase(berth_evictions_total{cause="short_gang"}[1h])) > 0
        labels: {severity: info}
        annotations:
          summary: Berth ended a gang that stayed below its minimum. The log names the pods.
      - alert: BerthNodesRest
        expr: max(berth_nodes_with_problems{problem="resting"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Kubelets keep refusing GPU pods, so their nodes rest. Run `berth doctor`.
      - alert: BerthDraPoolUnusable
        expr: max(berth_nodes_with_problems{problem="driver"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A DRA driver's ResourceSlices are incomplete or invalid. Run `berth doctor`.
      - alert: BerthDraDeviceGivenTwice
        expr: max(berth_nodes_with_problems{problem="given twice"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A DRA device is overbooked, so two schedulers may be giving it out. Run `berth doctor`.
      - alert: BerthAdmissionUnreadable
        expr: sum(increase(berth_admission_reviews_total{outcome="unreadable"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The webhook keeps getting reviews that it cannot read, and leaves those pods unchanged.
      - alert: BerthGateStalled
        expr: >-
          max by (queue) (berth_gated_pods) > 0
          unless on (queue) berth_pending_pods > 0
          unless on (queue) berth_queue_allocated > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Queue {{ $labels.queue }} runs nothing, yet its pods stay gated. Run `berth queues` and `berth podgroups`.
      - alert: BerthQueueStarved
        expr: >-
          (max by (queue, resource) (berth_queue_share{resource=~".+/.+"}) >= 1
          unless on (queue, resource) berth_queue_allocated > 0)
          and on (queue) berth_pending_pods > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Queue {{ $labels.queue }} is due {{ $labels.resource }} and has none. Run `berth explain` on a pod that waits.
      - alert: BerthHistoryDown
        expr: berth_history_up == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Berth cannot write its history. Scheduling goes on. Run `berth doctor` for the cause.
      - alert: BerthLongWaits
        expr: histogram_quantile(0.5, sum by (queue, le) (rate(berth_wait_duration_seconds_bucket[1h]))) > 4 * 3600
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Most pods that queue {{ $labels.queue }} started in the last hour had waited more than four hours.
