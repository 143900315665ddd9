apiVersion: v2
name: runtime
description: Stands in for the part of the gitops-runtime chart that runs its router.
version: 0.0.1
