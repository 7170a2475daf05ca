# DRA with MIG instances made on demand, GPUs for virtual machines, multi-node NVLink domains, and
# Intel's accelerators. Each node does the parts that it has the hardware for. It takes Kubernetes
# 1.34, with the feature gate DRAPartitionableDevices.
apiVersion: stoker.dev/v1
kind: ClusterPolicy
metadata:
  name: default
spec:
  dra:
    enabled: true
    dynamicMIG: true
  passthrough:
    enabled: true
  computeDomains:
    enabled: true
  accelerators:
    drivers: [gpu.intel.com, gaudi.intel.com, qat.intel.com]
