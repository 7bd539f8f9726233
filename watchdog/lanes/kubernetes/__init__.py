"""Pods that hold GPUs on a Kubernetes cluster."""
