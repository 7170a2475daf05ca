# For H100s with 80 GB. No GPU is partitioned until a node is labelled:
#   kubectl label node NODE nvidia.com/mig.config=inference --overwrite
apiVersion: stoker.dev/v1
kind: ClusterPolicy
metadata:
  name: default
spec:
  mig:
    strategy: mixed
    layouts:
      - name: inference
        gpus:
          - indexes: [0]  # The others stay whole.
            instances: {3g.40gb: 1, 2g.20gb: 1, 1g.10gb: 2}
