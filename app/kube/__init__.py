"""The only user of the Kubernetes client: requests, one informer, writes."""
