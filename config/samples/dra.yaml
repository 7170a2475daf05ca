# GPUs through DRA, in place of the device plugin. It requires Kubernetes 1.34 or later.
apiVersion: stoker.dev/v1
kind: ClusterPolicy
metadata:
  name: default
spec:
  dra:
    enabled: true
    # A MIG instance is made when a claim needs it. Before Kubernetes 1.36, turn on the feature gate
    # DRAPartitionableDevices in the API server and the scheduler.
    dynamicMIG: true
