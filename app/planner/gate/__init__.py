"""The scheduling gate: kube-scheduler sees only workloads within their queue's limits."""
