"""What passes between Berth and kube-scheduler: the four verbs, its refusals, wakes and nominations."""
