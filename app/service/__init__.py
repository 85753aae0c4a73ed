"""What acts on the cluster: the verbs, binding, waking."""
