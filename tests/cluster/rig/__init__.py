"""What the cluster tests share: a namespace, the services of a runtime in it, and a counted load."""
