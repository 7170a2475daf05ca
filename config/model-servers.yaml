# Two model servers on one DGX Spark, under config/samples/spark-shared.yaml. vLLM takes its part of
# the 120 GiB as it starts, so each gets a fraction that is below its pod's memory limit.
# They have run only on a simulated GPU, with another image and command.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat
spec:
  strategy:
    type: Recreate  # There is no third replica of the GPU for a rolling update.
  selector:
    matchLabels: {app: chat}
  template:
    metadata:
      labels: {app: chat}
    spec:
      containers:
        - name: server
          image: nvcr.io/nvidia/vllm:25.11-py3
          command: [vllm, serve, Qwen/Qwen3-14B, --gpu-memory-utilization=0.45]
          ports:
            - containerPort: 8000
          resources:
            requests:
              memory: 4Gi
            limits:
              nvidia.com/gpu: 1
              memory: 64Gi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: coder
spec:
  strategy:
    type: Recreate  # There is no third replica of the GPU for a rolling update.
  selector:
    matchLabels: {app: coder}
  template:
    metadata:
      labels: {app: coder}
    spec:
      containers:
        - name: server
          image: nvcr.io/nvidia/vllm:25.11-py3
          command: [vllm, serve, Qwen/Qwen2.5-Coder-7B-Instruct, --gpu-memory-utilization=0.25]
          ports:
            - containerPort: 8000
          resources:
            requests:
              memory: 4Gi
            limits:
              nvidia.com/gpu: 1
              memory: 40Gi
