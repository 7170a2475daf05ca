# The namespace for Stoker, if not the release's. It must exist unless createNamespace is true.
namespaceOverride: ""
# Create namespaceOverride with the release. For the release's namespace, use --create-namespace.
createNamespace: false
# While a policy is active, label the namespace pod-security.kubernetes.io/enforce=privileged,
# which the agents need, unless it already has that label.
labelNamespace: true

policy:
  # Create the ClusterPolicy too, so that one helm install is enough.
  create: false
  # The ClusterPolicy's name.
  name: default
  # The ClusterPolicy's spec, as in docs/policy.md. The API server validates it.
  spec: {}

image:
  # The image of the controller and the agent. In a checkout, deploy/install.sh builds it.
  repository: stoker.local/stoker
  # Empty means the chart's appVersion.
  tag: ""
  # An image digest such as sha256:0123..., which takes precedence over the tag.
  digest: ""
  # Always, IfNotPresent or Never.
  pullPolicy: IfNotPresent
# Pull secrets for the image, such as [{name: my-registry}].
imagePullSecrets: []

# debug, info, warning or error.
logLevel: info

crds:
  # Install and upgrade the CRDs, and delete them on uninstall. See docs/versions.md.
  manage: true

webhook:
  # The port of the conversion webhook on the controller's pods. The firewall of private GKE
  # clusters allows the default.
  port: 10250
  # What issues and renews the webhook's certificate: Stoker or CertManager.
  certificates: Stoker
  # The cert-manager issuer, such as {kind: ClusterIssuer, name: my-ca}. Empty means self-signed.
  issuerRef: {}

paths:
  # The kubelet's --root-dir. For each of these paths, empty means that each agent detects it.
  kubelet: ""
  # The container runtime's persistent CDI directory, which is usually /etc/cdi.
  cdiStatic: ""
  # The container runtime's temporary CDI directory, which is usually /var/run/cdi.
  cdiDynamic: ""

networkPolicy:
  # Create NetworkPolicies for Stoker's pods.
  enabled: false
  # The NetworkPolicy peers that may scrape metrics. Empty allows all.
  metricsFrom: []
  # The API server's ports. The controller and the agents may connect to no other port.
  apiServerPorts: [443, 6443]

uninstall:
  # On helm uninstall, delete the policies and clean up the nodes. If false, agents keep running.
  cleanUp: true
  # How long to wait for GPU pods to end, and again for the cleanup, before helm uninstall fails.
  timeoutSeconds: 120

controller:
  # The number of replicas, of which one is the leader. On a single-node cluster, set 1.
  replicas: 2
  # The Lease duration: how long standby replicas wait for an unresponsive leader.
  leaseSeconds: 15
  # With several replicas, create a PodDisruptionBudget that keeps one running.
  disruptionBudget: true
  # Topology keys across which the scheduler prefers to spread the replicas. A node that lacks one
  # of the labels scores lower, so add topology.kubernetes.io/zone only if your nodes have it.
  spreadOver: [kubernetes.io/hostname]
  # The controller's ServiceAccount. With create: false, it must already exist.
  serviceAccount: {name: stoker-controller, create: true}
  # Requests and limits for each replica.
  resources:
    requests: {cpu: 20m, memory: 128Mi}
    limits: {memory: 1Gi}
  # The nodeSelector of the controller's pods.
  nodeSelector:
    kubernetes.io/os: linux
  # The affinity of the controller's pods.
  affinity: {}
  # The defaults let the controller run on GPU nodes, including ones that Stoker has tainted.
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
    - {key: stoker.dev/degraded, operator: Exists, effect: NoSchedule}
    - {key: stoker.dev/gpu-lost, operator: Exists, effect: NoSchedule}
    # If you change spec.startupTaint.key, change this key too.
    - {key: stoker.dev/not-validated, operator: Exists, effect: NoSchedule}
  # The replicas' priority class.
  priorityClassName: ""

agent:
  # The agent's ServiceAccount, which must differ from the controller's.
  serviceAccount: {name: stoker-agent, create: true}
  # On Kubernetes 1.30 and later, an admission policy lets an agent write only its own GPUNode
  # and ResourceSlices.
  confineToNode: true
  # Requests and limits for each agent. The CUDA check briefly needs hundreds of MiB for its
  # context. The CPU request keeps the memory guard responsive on a saturated node.
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 2Gi}
  # The default tolerates every taint, so that an agent runs on each GPU node.
  tolerations:
    - operator: Exists
  # The agents' priority class. GPU pods cannot start without their node's agent.
  priorityClassName: system-node-critical
