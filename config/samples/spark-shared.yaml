# For a DGX Spark that runs two model servers, such as those in config/model-servers.yaml. They take
# turns on the GPU, and the guard evicts the one that is furthest over before memory runs out.
apiVersion: stoker.dev/v1
kind: ClusterPolicy
metadata:
  name: default
spec:
  sharing:
    replicas: 2
