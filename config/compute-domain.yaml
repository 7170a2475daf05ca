# Two pods on two nodes that can share GPU memory. It takes spec.computeDomains.enabled in the policy.
apiVersion: stoker.dev/v1
kind: ComputeDomain
metadata:
  name: training
spec:
  numNodes: 2
  channel:
    resourceClaimTemplate:
      name: training-channel
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: training
spec:
  replicas: 2
  selector:
    matchLabels: {app: training}
  template:
    metadata:
      labels: {app: training}
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: nvidia.com/gpu.clique, operator: Exists}]
        podAffinity:  # GPUs share memory only within one rack.
          requiredDuringSchedulingIgnoredDuringExecution:
            - labelSelector: {matchLabels: {app: training}}
              topologyKey: nvidia.com/gpu.clique
      containers:
        - name: main
          image: nvcr.io/nvidia/cuda:13.0.1-base-ubuntu24.04
          command: [sh, -c, "trap exit TERM; echo /dev/nvidia-caps-imex-channels/*; sleep 100000 & wait"]
          resources:
            limits: {nvidia.com/gpu: 4}  # With spec.dra before 1.36, claim the GPUs instead.
            claims: [{name: channel}]
      resourceClaims:
        - {name: channel, resourceClaimTemplateName: training-channel}
