"""Berth: a kube-scheduler extender for GPU clusters."""
