# Generated from operator/stoker/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gpunodes.stoker.dev
  annotations:
    stoker.dev/revision: '6'
spec:
  group: stoker.dev
  scope: Cluster
  names:
    kind: GPUNode
    plural: gpunodes
    singular: gpunode
    categories:
    - stoker
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: GPUs
      type: integer
      jsonPath: .status.capacity
    - name: Allocatable
      type: integer
      jsonPath: .status.allocatable
    - name: Product
      type: string
      jsonPath: .status.product
    - name: Driver
      type: string
      jsonPath: .status.driver.version
    - name: Reason
      type: string
      jsonPath: .status.reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        description: GPUNode says what the Node of the same name is doing with its GPUs, and why.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What this node should run. A setting that is left out has the ClusterPolicy's
              default. The controller writes it; edit the ClusterPolicy instead.
            properties:
              driver:
                description: The NVIDIA kernel driver and its libraries. A driver that the node has of
                  its own is left alone, and only version and searchPaths concern it.
                properties:
                  version:
                    maxLength: 32
                    type: string
                    description: The version to install, such as "580.95.05". A branch, such as "580",
                      is enough for a precompiled image. Unset means the last version that a pool has
                      completed, and for a new one a current one of branch 580. Ubuntu 26.04 has no image
                      of that branch, and gets 595. A node whose pre-installed driver has another version
                      keeps serving its GPUs and reports Stalled.
                    pattern: ^[0-9]{3,4}([.][0-9]{1,3}){0,2}$
                  repository:
                    description: Where NVIDIA's driver images are, or a mirror of them. Stoker adds the
                      tag.
                    maxLength: 200
                    type: string
                    pattern: ^([-A-Za-z0-9.]+(:[0-9]+)?/)?[a-z0-9]([-a-z0-9._/]*[a-z0-9])?$
                  image:
                    maxLength: 255
                    type: string
                    x-kubernetes-validations:
                    - message: must be an image such as registry.example.com/driver:{version}-{os}; the
                        other placeholders are {branch}, {kernel} and {arch}
                      rule: self.matches('^([-A-Za-z0-9._/:@]|[{](version|branch|os|kernel|arch)[}])+$')
                    - message: must be a whole image with a tag; for a mirror of NVIDIA's images, leave
                        it out and give repository the whole name, such as nvcr.io/nvidia/driver
                      rule: self.matches('^.*:[^/]+$')
                    description: An installer image of your own, in place of repository and its tags.
                      {version}, {branch}, {os}, {kernel} and {arch} are filled in for each node.
                  precompiled:
                    description: Use the image that is built for the node's kernel, instead of compiling
                      on the node.
                    type: boolean
                  moduleType:
                    description: 'Which kernel modules to load. Auto: those that the node''s GPUs need;
                      where either will do, the open ones from branch 560 on.'
                    enum:
                    - Auto
                    - Open
                    - Proprietary
                    type: string
                  moduleParameters:
                    description: Parameters for the kernel modules, each as NAME=VALUE.
                    properties:
                      nvidia:
                        description: For nvidia, such as NVreg_EnableGpuFirmware=0.
                        items:
                          maxLength: 200
                          type: string
                          pattern: ^[A-Za-z0-9_]+=[!-~]+$
                        maxItems: 32
                        type: array
                      uvm:
                        description: For nvidia-uvm.
                        items:
                          maxLength: 200
                          type: string
                          pattern: ^[A-Za-z0-9_]+=[!-~]+$
                        maxItems: 32
                        type: array
                      modeset:
                        description: For nvidia-modeset.
                        items:
                          maxLength: 200
                          type: string
                          pattern: ^[A-Za-z0-9_]+=[!-~]+$
                        maxItems: 32
                        type: array
                      peermem:
                        description: For nvidia-peermem.
                        items:
                          maxLength: 200
                          type: string
                          pattern: ^[A-Za-z0-9_]+=[!-~]+$
                        maxItems: 32
                        type: array
                    type: object
                  rdma:
                    description: GPUDirect RDMA. DMABuf makes sure of the open modules and Linux 5.12.
                      Peermem loads nvidia-peermem on nodes with a Mellanox card. Both wait for the network
                      operator's driver.
                    enum:
                    - Disabled
                    - DMABuf
                    - Peermem
                    type: string
                  env:
                    additionalProperties:
                      maxLength: 1024
                      type: string
                    description: More environment variables for the installer, such as NVFM_CONFIG_FABRIC_MODE.
                    maxProperties: 16
                    type: object
                    x-kubernetes-validations:
                    - message: each key must be the name of an environment variable
                      rule: self.all(key, key.matches('^[A-Za-z_][A-Za-z0-9_]{0,99}$'))
                    - message: 'must not hold a variable that Stoker sets: use moduleType, rdma or proxy'
                      rule: '!self.exists(key, key.matches(''^(DRIVER_CONFIG_DIGEST|KERNEL_MODULE_TYPE|GPU_DIRECT_RDMA_ENABLED|USE_HOST_MOFED|OPEN_KERNEL_MODULES_ENABLED|NVIDIA_VISIBLE_DEVICES|NODE_NAME|NODE_IP|(?i:(https?|no)_proxy))$''))'
                  enabled:
                    description: Install a driver on each node that has none, and keep it up to date.
                      When false, one that Stoker has already installed stays as it is.
                    type: boolean
                  searchPaths:
                    description: Directories on the node to search for the driver's libraries and programs,
                      before the places where distributions put them.
                    items:
                      maxLength: 255
                      type: string
                      pattern: ^/[ -~]*$
                    maxItems: 16
                    type: array
                  access:
                    description: How the installer reaches its image and its packages. Changing it starts
                      no rollout.
                    properties:
                      imagePullSecrets:
                        description: Secrets in Stoker's namespace, for pulling the image.
                        items:
                          maxLength: 253
                          type: string
                          pattern: ^[a-z0-9][-a-z0-9.]*$
                        maxItems: 8
                        type: array
                      proxy:
                        description: How the installer reaches package repositories.
                        properties:
                          httpProxy:
                            maxLength: 255
                            type: string
                            description: For HTTP, such as http://proxy.example.com:3128.
                            pattern: ^[a-z0-9]+://[!-?A-~]+$
                          httpsProxy:
                            maxLength: 255
                            type: string
                            description: For HTTPS.
                            pattern: ^[a-z0-9]+://[!-?A-~]+$
                          noProxy:
                            maxLength: 2048
                            type: string
                            description: Hosts to reach directly, separated by commas.
                        type: object
                      secretEnv:
                        maxLength: 253
                        type: string
                        description: A Secret in Stoker's namespace whose keys become environment variables
                          of the installer, such as UBUNTU_PRO_TOKEN, or a proxy address with a password
                          in it.
                        pattern: ^[a-z0-9][-a-z0-9.]*$
                      caConfigMap:
                        maxLength: 253
                        type: string
                        description: A ConfigMap in Stoker's namespace with certificates for the installer
                          to trust.
                        pattern: ^[a-z0-9][-a-z0-9.]*$
                      mirrorConfigMap:
                        maxLength: 253
                        type: string
                        description: A ConfigMap in Stoker's namespace with apt, dnf or zypper repository
                          files for the installer.
                        pattern: ^[a-z0-9][-a-z0-9.]*$
                    type: object
                type: object
              toolkit:
                description: How GPUs and the driver's files get into containers.
                properties:
                  enabled:
                    description: 'Write a CDI spec on each node, and use it where the container runtime
                      has CDI on. When false, Stoker writes none, changes no runtime, and pods get their
                      GPUs as plain devices and mounts. After turning it off, recreate the GPU pods: those
                      that got their GPUs through CDI cannot restart.'
                    type: boolean
                  configureRuntime:
                    description: Edit the container runtime's config and restart it, where CDI is off
                      or nvidiaRuntime needs a handler. A change that fails is undone and not tried again;
                      turn this off and on to retry. When false, changes already made stay until the policy
                      is deleted.
                    type: boolean
                  allowDisruptiveRestart:
                    description: 'Also restart a runtime that takes more with it: the control plane on
                      K3s and RKE2, running containers, or Docker. Nodes take turns, within disruption.maxRuntimeRestarts.'
                    type: boolean
                  nvidiaRuntime:
                    description: 'Where NVIDIA''s runtime comes from, for pods with runtimeClassName:
                      nvidia. Host: the toolkit that is installed on the node. Image: NVIDIA''s toolkit
                      image. It never becomes the default runtime, but any pod on that class can take
                      GPUs by setting NVIDIA_VISIBLE_DEVICES.'
                    enum:
                    - None
                    - Host
                    - Image
                    type: string
                  image:
                    description: 'The image for nvidiaRuntime: Image, in version 1.19 or later. It is
                      pulled with the chart''s pull secrets.'
                    maxLength: 255
                    type: string
                    pattern: ^[A-Za-z0-9][-A-Za-z0-9._/:@]*$
                type: object
              devicePlugin:
                description: How GPUs are offered to the kubelet.
                properties:
                  enabled:
                    description: Offer GPUs as nvidia.com/gpu, on nodes that do not use DRA. When false,
                      those are validated and labelled, then stand by.
                    type: boolean
                type: object
              sharing:
                description: Offering each GPU, or each MIG instance, to several pods through the device
                  plugin.
                properties:
                  replicas:
                    description: How many times each shared GPU is offered. With 1 none is shared, and
                      the other fields have nothing to apply to. A change never stops a pod.
                    maximum: 256
                    minimum: 1
                    type: integer
                  strategy:
                    description: 'TimeSlicing: pods take turns, and nothing keeps one from using all the
                      memory. MPS: they work side by side, each within the limits in mps.'
                    enum:
                    - TimeSlicing
                    - MPS
                    type: string
                  mps:
                    description: The limits of each CUDA process, with the strategy MPS.
                    properties:
                      threadPercent:
                        maximum: 100
                        minimum: 1
                        type: integer
                        description: Its part of the GPU's threads. Unset means an equal part for each
                          replica.
                      memoryMiB:
                        maximum: 999999
                        minimum: 1
                        type: integer
                        description: 'Its memory. Unset means an equal part for each replica: of the GPU''s
                          memory or, where that is the system''s, of what the memory guard''s reserve
                          leaves.'
                      multiUser:
                        description: Let processes of different users work at once. Otherwise one waits
                          until those of another user have ended. Older drivers lack this.
                        type: boolean
                    type: object
                  rename:
                    description: Offer shared GPUs as nvidia.com/gpu.shared, so that nvidia.com/gpu stays
                      a whole GPU.
                    type: boolean
                  indexes:
                    description: Share the GPUs at these places on each node, counted from 0 in PCI bus
                      order. With neither indexes nor uuids, all are shared.
                    items:
                      maximum: 63
                      minimum: 0
                      type: integer
                    maxItems: 64
                    type: array
                  uuids:
                    description: Share these GPUs, beside those in indexes.
                    items:
                      maxLength: 40
                      type: string
                      pattern: ^GPU-[-0-9a-f]{36}$
                    maxItems: 64
                    type: array
                  failRequestsGreaterThanOne:
                    description: Fail a container that is given a replica and anything more, as two replicas
                      of a GPU get no more of its time than one. With MPS it always fails.
                    type: boolean
                type: object
              mig:
                description: Multi-Instance GPU. Nothing is cut until a layout is asked for.
                properties:
                  strategy:
                    description: 'What pods ask for. single: nvidia.com/gpu, for which all of a node''s
                      GPUs must be cut into one profile. mixed: nvidia.com/mig-1g.10gb and the like. none:
                      a GPU in MIG mode is not offered, and no layout is applied.'
                    enum:
                    - single
                    - mixed
                    - none
                    type: string
                  layout:
                    maxLength: 63
                    type: string
                    description: 'The layout of nodes that have no nvidia.com/mig.config label: one of
                      layouts, all-disabled, all-enabled, all-balanced, or all- and a profile, such as
                      all-1g.10gb. Unset leaves their GPUs as they are. A change evicts the pods of the
                      GPUs that it concerns, as rollout allows.'
                    pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                  layouts:
                    description: Layouts of your own, each with a name and gpus.
                    items:
                      description: A way to cut a node's GPUs.
                      properties:
                        name:
                          description: What the Node's nvidia.com/mig.config label, or mig.layout, calls
                            it.
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: 'must be a label value: letters, digits, - _ and ., with a letter
                              or digit at each end'
                            rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                          - message: must be a name that does not begin with all-, as the built-in layouts
                              do
                            rule: self != '' && !self.startsWith('all-')
                        gpus:
                          description: Each has indexes and instances. A GPU follows the first that names
                            it, and is whole if none does.
                          items:
                            description: How some of a node's GPUs are cut.
                            properties:
                              indexes:
                                description: The GPUs at these places, counted from 0 in PCI bus order.
                                  Empty means all that have MIG.
                                items:
                                  maximum: 63
                                  minimum: 0
                                  type: integer
                                maxItems: 64
                                type: array
                              instances:
                                additionalProperties:
                                  maximum: 8
                                  minimum: 1
                                  type: integer
                                description: 'How many instances of each profile, such as 1g.10gb: 7.
                                  Empty leaves the GPUs whole.'
                                maxProperties: 8
                                type: object
                                x-kubernetes-validations:
                                - message: each key must be a MIG profile such as 1g.10gb
                                  rule: self.all(key, key.matches('^[1-9]g[.][0-9]{1,4}gb([-+.][a-z.]{1,8})?$'))
                            type: object
                          maxItems: 16
                          minItems: 1
                          type: array
                      required:
                      - name
                      - gpus
                      type: object
                    maxItems: 32
                    type: array
                    x-kubernetes-validations:
                    - message: 'two layouts have the same name: give each its own'
                      rule: self.all(layout, self.exists_one(other, other.name == layout.name))
                type: object
                x-kubernetes-validations:
                - message: layout needs the strategy single or mixed
                  rule: '!has(self.layout) || self.layout == '''' || !has(self.strategy) || self.strategy
                    != ''none'''
              dra:
                description: Offering GPUs to ResourceClaims, as the driver gpu.nvidia.com.
                properties:
                  enabled:
                    description: Offer GPUs through DRA, in place of the device plugin. It takes Kubernetes
                      1.34 and CDI; a node without them keeps the device plugin and reports Stalled. A
                      change evicts each node's GPU pods, as rollout allows.
                    type: boolean
                  dynamicMIG:
                    description: Where DRA is enabled, also offer every MIG instance that a GPU could
                      have, and make it when a claim needs it. It takes the feature gate DRAPartitionableDevices,
                      and leaves out GPUs that a layout has cut.
                    type: boolean
                type: object
              passthrough:
                description: Binding GPUs to vfio-pci, for virtual machines. Containers cannot have those.
                properties:
                  enabled:
                    description: Offer virtual machines the GPUs that are set aside here, and those that
                      the host binds to vfio-pci. With DRA and the feature gate DRAPartitionableDevices,
                      a claim of the class vfio.gpu.nvidia.com can also take any idle GPU, for as long
                      as it is in use.
                    type: boolean
                  allGPUs:
                    description: Where passthrough is enabled, set every GPU aside. Their pods are evicted,
                      as rollout allows. A GPU that is no longer set aside returns to containers when
                      its machine has ended.
                    type: boolean
                  addresses:
                    description: The same, for the GPUs at these PCI addresses.
                    items:
                      maxLength: 32
                      type: string
                      pattern: ^[0-9a-f]{4,5}:[0-9a-f]{2}:[01][0-9a-f][.][0-7]$
                    maxItems: 32
                    type: array
                  resourceName:
                    maxLength: 74
                    type: string
                    description: What pods ask the device plugin for. Unset means the model's name in
                      the node's pci.ids, as in nvidia.com/TU104GL_TESLA_T4, or without that its device
                      id, as in nvidia.com/1eb8.
                    pattern: ^nvidia[.]com/[A-Z0-9]([A-Za-z0-9_]*[A-Za-z0-9])?$
                type: object
              computeDomains:
                description: Letting the pods of a ComputeDomain share GPU memory over multi-node NVLink.
                properties:
                  enabled:
                    description: Offer each node's IMEX channel, as the driver compute-domain.nvidia.com.
                      It takes Kubernetes 1.34 and CDI, and goes with the device plugin as well as with
                      dra. When it is turned off, pods that have a channel keep it.
                    type: boolean
                  failOnFabricErrors:
                    description: Refuse a domain's pod, with the cause, on a node whose NVLink fabric
                      has an error. When false, the pod starts there with no channel, as on a node with
                      no multi-node NVLink.
                    type: boolean
                type: object
              accelerators:
                description: Offering other vendors' devices to ResourceClaims.
                properties:
                  drivers:
                    description: 'The DRA drivers to be, each with the DeviceClass of its name: gaudi.intel.com,
                      gpu.intel.com, qat.intel.com. They take Kubernetes 1.34, CDI, and the kernel''s
                      own drivers. When one is removed, pods keep the devices that they have.'
                    items:
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: must be gaudi.intel.com or gpu.intel.com or qat.intel.com
                        rule: self in ['gaudi.intel.com', 'gpu.intel.com', 'qat.intel.com']
                    maxItems: 16
                    type: array
                type: object
              nodeFeatures:
                description: How GPU nodes are found and labelled.
                properties:
                  enabled:
                    description: Put the nvidia.com/gpu.* and nvidia.com/cuda.* labels on GPU nodes.
                    type: boolean
                  discovery:
                    description: 'Who finds the GPU nodes. NFD: Node Feature Discovery. Builtin: the agent
                      visits each node once per boot and leaves if it has no GPU. Auto: NFD on the nodes
                      that it covers, Builtin on the rest. Changing it can replace the agents.'
                    enum:
                    - Auto
                    - NFD
                    - Builtin
                    type: string
                type: object
              monitoring:
                description: GPU metrics.
                properties:
                  enabled:
                    description: Serve dcgm-exporter's metrics and Stoker's own, on port 9400 of each
                      agent.
                    type: boolean
                  intervalSeconds:
                    description: How often the GPUs are read. A scrape gets the latest reading.
                    maximum: 300
                    minimum: 1
                    type: integer
                  counters:
                    description: A counters file in dcgm-exporter's format, in place of its default fields.
                    properties:
                      configMap:
                        maxLength: 253
                        type: string
                        description: The ConfigMap in Stoker's namespace that holds it. An edit takes
                          effect at once.
                        pattern: ^[a-z0-9][-a-z0-9.]*$
                      key:
                        maxLength: 253
                        type: string
                        description: The file's key in it. Unset means its only key, or else dcgm-metrics.csv
                          or metrics.
                        pattern: ^[-._A-Za-z0-9]+$
                    type: object
                    x-kubernetes-validations:
                    - message: 'key needs configMap: name the ConfigMap that holds the file'
                      rule: '!has(self.key) || has(self.configMap)'
                  podLabels:
                    description: Labels of a GPU's pod, as they were when it started, to put on every
                      series that names it. app.kubernetes.io/name becomes app_kubernetes_io_name.
                    items:
                      maxLength: 253
                      type: string
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                    maxItems: 16
                    type: array
                  legacyHostname:
                    description: Beside hostname, emit Hostname, as dcgm-exporter did before it renamed
                      that label.
                    type: boolean
                  memoryGuard:
                    description: For GPUs that share the system's memory, such as GB10. There, CUDA allocations
                      escape a pod's memory limit and can freeze the host.
                    properties:
                      action:
                        description: 'Evict: when less than the reserve is available, the agent kills
                          the pod that is furthest over its memory limit, whatever its priority or disruption
                          budget. Warn: only Events, for a pod over its limit with CUDA counted, or with
                          less than twice the reserve left; the host can freeze. Ignore: no guard. It
                          works also with monitoring.enabled false.'
                        enum:
                        - Warn
                        - Evict
                        - Ignore
                        type: string
                      reserveMiB:
                        description: 'The available memory to keep for the host: less than half of the
                          node''s.'
                        maximum: 1048576
                        minimum: 256
                        type: integer
                    type: object
                type: object
              fallback:
                description: 'What to do with a degraded node: one whose GPUs run CUDA although something
                  is missing.'
                properties:
                  mode:
                    description: 'Allow: schedule on it as usual. Taint: add stoker.dev/degraded:NoSchedule,
                      so that only pods that tolerate it land there. Refuse: offer none of its GPUs. Running
                      pods stay in any case. A GB10 is always degraded, so Taint and Refuse apply to every
                      DGX Spark.'
                    enum:
                    - Allow
                    - Taint
                    - Refuse
                    type: string
                type: object
              health:
                description: When a GPU is withdrawn, and when it returns. Running pods are never stopped.
                properties:
                  xids:
                    description: Exceptions to how Xids are judged.
                    properties:
                      ignore:
                        description: Xids that never withdraw a GPU. If the driver then asks for a reset,
                          driverVerdict still applies.
                        items:
                          maximum: 9999
                          minimum: 1
                          type: integer
                        maxItems: 64
                        type: array
                      withdraw:
                        description: Xids that withdraw a GPU, although they are informational or an application's
                          fault.
                        items:
                          maximum: 9999
                          minimum: 1
                          type: integer
                        maxItems: 64
                        type: array
                    type: object
                    x-kubernetes-validations:
                    - message: 'an Xid is in both ignore and withdraw: take it out of one'
                      rule: '!has(self.ignore) || !has(self.withdraw) || !self.ignore.exists(xid, xid
                        in self.withdraw)'
                  ecc:
                    description: What a new uncorrectable memory error does. Report only marks the node
                      as degraded.
                    enum:
                    - Withdraw
                    - Report
                    - Ignore
                    type: string
                  rowRemapping:
                    description: What a failed row remapping does. A pending one is at most reported.
                    enum:
                    - Withdraw
                    - Report
                    - Ignore
                    type: string
                  nvlink:
                    description: What an NVLink that has gone down does.
                    enum:
                    - Withdraw
                    - Report
                    - Ignore
                    type: string
                  driverVerdict:
                    description: What the driver's own request for a drain, a reset or a reboot does.
                    enum:
                    - Withdraw
                    - Report
                    - Ignore
                    type: string
                  quietSeconds:
                    description: How long after its last Xid or ECC error a GPU is checked and may return.
                    maximum: 86400
                    minimum: 10
                    type: integer
                  maxFaultsPerHour:
                    description: How often in an hour a GPU may fail and still return by itself. One fault
                      more keeps it out until an admin restores it.
                    maximum: 100
                    minimum: 0
                    type: integer
                  checkIntervalSeconds:
                    description: 'How often the CUDA check is repeated, on one GPU of the node in turn:
                      from 5 to 86400, or 0 for never. A GPU is also checked when a pod gives it back.'
                    type: integer
                    x-kubernetes-validations:
                    - message: must be from 5 to 86400 seconds, or 0 for never
                      rule: self == 0 || (self >= 5 && self <= 86400)
                  repair:
                    description: Load nvidia-uvm, and make the driver's device nodes, where they are missing.
                    type: boolean
                  taintOnGPULoss:
                    description: Add stoker.dev/gpu-lost:NoSchedule to a node while any of its GPUs is
                      not healthy, for jobs that need whole nodes.
                    type: boolean
                  reset:
                    description: Resetting GPUs that need it.
                    properties:
                      enabled:
                        description: Reset a withdrawn GPU that needs it, once for each fault, when no
                          pod has been given it and no process has it open. No pod is ever evicted for
                          that. Nodes take turns, within disruption.maxGPUResets.
                        type: boolean
                    type: object
                type: object
              disruption:
                description: 'How many nodes in the cluster may be doing something disruptive at once:
                  a number, or a percentage of the GPU nodes, which is rounded up. rollout.maxUnavailable
                  applies as well.'
                properties:
                  maxGPUResets:
                    description: 'How many nodes may be resetting GPUs, which health.reset.enabled allows:
                      a number or a percentage.'
                    maxLength: 16
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a number of nodes, at least 1, or a percentage from "1%" to "100%"
                      rule: 'type(self) == int ? self >= 1 && self <= 2147483647 : self in [''1%'', ''2%'',
                        ''3%'', ''4%'', ''5%'', ''6%'', ''7%'', ''8%'', ''9%'', ''10%'', ''11%'', ''12%'',
                        ''13%'', ''14%'', ''15%'', ''16%'', ''17%'', ''18%'', ''19%'', ''20%'', ''21%'',
                        ''22%'', ''23%'', ''24%'', ''25%'', ''26%'', ''27%'', ''28%'', ''29%'', ''30%'',
                        ''31%'', ''32%'', ''33%'', ''34%'', ''35%'', ''36%'', ''37%'', ''38%'', ''39%'',
                        ''40%'', ''41%'', ''42%'', ''43%'', ''44%'', ''45%'', ''46%'', ''47%'', ''48%'',
                        ''49%'', ''50%'', ''51%'', ''52%'', ''53%'', ''54%'', ''55%'', ''56%'', ''57%'',
                        ''58%'', ''59%'', ''60%'', ''61%'', ''62%'', ''63%'', ''64%'', ''65%'', ''66%'',
                        ''67%'', ''68%'', ''69%'', ''70%'', ''71%'', ''72%'', ''73%'', ''74%'', ''75%'',
                        ''76%'', ''77%'', ''78%'', ''79%'', ''80%'', ''81%'', ''82%'', ''83%'', ''84%'',
                        ''85%'', ''86%'', ''87%'', ''88%'', ''89%'', ''90%'', ''91%'', ''92%'', ''93%'',
                        ''94%'', ''95%'', ''96%'', ''97%'', ''98%'', ''99%'', ''100%'']'
                  maxRuntimeRestarts:
                    description: 'How many nodes may be at a restart that toolkit.allowDisruptiveRestart
                      allows: a number or a percentage.'
                    maxLength: 16
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a number of nodes, at least 1, or a percentage from "1%" to "100%"
                      rule: 'type(self) == int ? self >= 1 && self <= 2147483647 : self in [''1%'', ''2%'',
                        ''3%'', ''4%'', ''5%'', ''6%'', ''7%'', ''8%'', ''9%'', ''10%'', ''11%'', ''12%'',
                        ''13%'', ''14%'', ''15%'', ''16%'', ''17%'', ''18%'', ''19%'', ''20%'', ''21%'',
                        ''22%'', ''23%'', ''24%'', ''25%'', ''26%'', ''27%'', ''28%'', ''29%'', ''30%'',
                        ''31%'', ''32%'', ''33%'', ''34%'', ''35%'', ''36%'', ''37%'', ''38%'', ''39%'',
                        ''40%'', ''41%'', ''42%'', ''43%'', ''44%'', ''45%'', ''46%'', ''47%'', ''48%'',
                        ''49%'', ''50%'', ''51%'', ''52%'', ''53%'', ''54%'', ''55%'', ''56%'', ''57%'',
                        ''58%'', ''59%'', ''60%'', ''61%'', ''62%'', ''63%'', ''64%'', ''65%'', ''66%'',
                        ''67%'', ''68%'', ''69%'', ''70%'', ''71%'', ''72%'', ''73%'', ''74%'', ''75%'',
                        ''76%'', ''77%'', ''78%'', ''79%'', ''80%'', ''81%'', ''82%'', ''83%'', ''84%'',
                        ''85%'', ''86%'', ''87%'', ''88%'', ''89%'', ''90%'', ''91%'', ''92%'', ''93%'',
                        ''94%'', ''95%'', ''96%'', ''97%'', ''98%'', ''99%'', ''100%'']'
                type: object
              adoption:
                description: Taking nodes over. One that has another GPU stack is left alone until `stoker
                  adopt`.
                properties:
                  observeOnly:
                    description: 'Take no node over: change nothing on its host, and say in its GPUNode
                      what Stoker would do. A node that Stoker runs already goes on, and reports Stalled.'
                    type: boolean
                type: object
              removalRequestedAt:
                format: date-time
                type: string
                description: When the node was asked to withdraw its GPUs and remove Stoker's files.
              removalForced:
                type: boolean
                description: True if the removal does not wait for the node's GPU pods to end.
              pool:
                type: string
                description: The pool that the node belongs to.
              installer:
                description: The driver that Stoker installs on this node, and how far a change of it
                  is.
                properties:
                  step:
                    description: 'Serve, or a step of a change: Drain (free the GPUs), Stop (the installer''s
                      pod ends), Unload (the agent removes what is left), Verify (the new driver has to
                      run CUDA).'
                    type: string
                  since:
                    format: date-time
                    type: string
                    description: When the step began.
                  current:
                    description: A recipe fitted to a node. It is stored whole, so that no later release
                      fits it anew.
                    properties:
                      revision:
                        description: The value of the Node's stoker.dev/driver label, and the end of the
                          DaemonSet's name.
                        type: string
                      pool:
                        description: The pool whose pull secrets, proxy, certificates and mirror it uses.
                        type: string
                      recipe:
                        description: The settings that make one driver differ from another. Changing any
                          starts a rollout.
                        properties:
                          version:
                            maxLength: 32
                            type: string
                            description: The version to install, such as "580.95.05". A branch, such as
                              "580", is enough for a precompiled image. Unset means the last version that
                              a pool has completed, and for a new one a current one of branch 580. Ubuntu
                              26.04 has no image of that branch, and gets 595. A node whose pre-installed
                              driver has another version keeps serving its GPUs and reports Stalled.
                            pattern: ^[0-9]{3,4}([.][0-9]{1,3}){0,2}$
                          repository:
                            description: Where NVIDIA's driver images are, or a mirror of them. Stoker
                              adds the tag.
                            maxLength: 200
                            type: string
                            pattern: ^([-A-Za-z0-9.]+(:[0-9]+)?/)?[a-z0-9]([-a-z0-9._/]*[a-z0-9])?$
                          image:
                            maxLength: 255
                            type: string
                            x-kubernetes-validations:
                            - message: must be an image such as registry.example.com/driver:{version}-{os};
                                the other placeholders are {branch}, {kernel} and {arch}
                              rule: self.matches('^([-A-Za-z0-9._/:@]|[{](version|branch|os|kernel|arch)[}])+$')
                            - message: must be a whole image with a tag; for a mirror of NVIDIA's images,
                                leave it out and give repository the whole name, such as nvcr.io/nvidia/driver
                              rule: self.matches('^.*:[^/]+$')
                            description: An installer image of your own, in place of repository and its
                              tags. {version}, {branch}, {os}, {kernel} and {arch} are filled in for each
                              node.
                          precompiled:
                            description: Use the image that is built for the node's kernel, instead of
                              compiling on the node.
                            type: boolean
                          moduleType:
                            description: 'Which kernel modules to load. Auto: those that the node''s GPUs
                              need; where either will do, the open ones from branch 560 on.'
                            enum:
                            - Auto
                            - Open
                            - Proprietary
                            type: string
                          moduleParameters:
                            description: Parameters for the kernel modules, each as NAME=VALUE.
                            properties:
                              nvidia:
                                description: For nvidia, such as NVreg_EnableGpuFirmware=0.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              uvm:
                                description: For nvidia-uvm.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              modeset:
                                description: For nvidia-modeset.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              peermem:
                                description: For nvidia-peermem.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                            type: object
                          rdma:
                            description: GPUDirect RDMA. DMABuf makes sure of the open modules and Linux
                              5.12. Peermem loads nvidia-peermem on nodes with a Mellanox card. Both wait
                              for the network operator's driver.
                            enum:
                            - Disabled
                            - DMABuf
                            - Peermem
                            type: string
                          env:
                            additionalProperties:
                              maxLength: 1024
                              type: string
                            description: More environment variables for the installer, such as NVFM_CONFIG_FABRIC_MODE.
                            maxProperties: 16
                            type: object
                            x-kubernetes-validations:
                            - message: each key must be the name of an environment variable
                              rule: self.all(key, key.matches('^[A-Za-z_][A-Za-z0-9_]{0,99}$'))
                            - message: 'must not hold a variable that Stoker sets: use moduleType, rdma
                                or proxy'
                              rule: '!self.exists(key, key.matches(''^(DRIVER_CONFIG_DIGEST|KERNEL_MODULE_TYPE|GPU_DIRECT_RDMA_ENABLED|USE_HOST_MOFED|OPEN_KERNEL_MODULES_ENABLED|NVIDIA_VISIBLE_DEVICES|NODE_NAME|NODE_IP|(?i:(https?|no)_proxy))$''))'
                        type: object
                      image:
                        description: The installer's image.
                        type: string
                      moduleType:
                        description: The kernel modules' flavour.
                        enum:
                        - Open
                        - Proprietary
                        type: string
                      distribution:
                        description: The ID in the node's os-release.
                        type: string
                      peermem:
                        enum:
                        - Host
                        - NetworkOperator
                        type: string
                        description: Whose network driver nvidia-peermem is built against. Unset if it
                          is not loaded.
                    required:
                    - revision
                    - pool
                    - recipe
                    - image
                    - moduleType
                    - distribution
                    type: object
                  next:
                    description: A recipe fitted to a node. It is stored whole, so that no later release
                      fits it anew.
                    properties:
                      revision:
                        description: The value of the Node's stoker.dev/driver label, and the end of the
                          DaemonSet's name.
                        type: string
                      pool:
                        description: The pool whose pull secrets, proxy, certificates and mirror it uses.
                        type: string
                      recipe:
                        description: The settings that make one driver differ from another. Changing any
                          starts a rollout.
                        properties:
                          version:
                            maxLength: 32
                            type: string
                            description: The version to install, such as "580.95.05". A branch, such as
                              "580", is enough for a precompiled image. Unset means the last version that
                              a pool has completed, and for a new one a current one of branch 580. Ubuntu
                              26.04 has no image of that branch, and gets 595. A node whose pre-installed
                              driver has another version keeps serving its GPUs and reports Stalled.
                            pattern: ^[0-9]{3,4}([.][0-9]{1,3}){0,2}$
                          repository:
                            description: Where NVIDIA's driver images are, or a mirror of them. Stoker
                              adds the tag.
                            maxLength: 200
                            type: string
                            pattern: ^([-A-Za-z0-9.]+(:[0-9]+)?/)?[a-z0-9]([-a-z0-9._/]*[a-z0-9])?$
                          image:
                            maxLength: 255
                            type: string
                            x-kubernetes-validations:
                            - message: must be an image such as registry.example.com/driver:{version}-{os};
                                the other placeholders are {branch}, {kernel} and {arch}
                              rule: self.matches('^([-A-Za-z0-9._/:@]|[{](version|branch|os|kernel|arch)[}])+$')
                            - message: must be a whole image with a tag; for a mirror of NVIDIA's images,
                                leave it out and give repository the whole name, such as nvcr.io/nvidia/driver
                              rule: self.matches('^.*:[^/]+$')
                            description: An installer image of your own, in place of repository and its
                              tags. {version}, {branch}, {os}, {kernel} and {arch} are filled in for each
                              node.
                          precompiled:
                            description: Use the image that is built for the node's kernel, instead of
                              compiling on the node.
                            type: boolean
                          moduleType:
                            description: 'Which kernel modules to load. Auto: those that the node''s GPUs
                              need; where either will do, the open ones from branch 560 on.'
                            enum:
                            - Auto
                            - Open
                            - Proprietary
                            type: string
                          moduleParameters:
                            description: Parameters for the kernel modules, each as NAME=VALUE.
                            properties:
                              nvidia:
                                description: For nvidia, such as NVreg_EnableGpuFirmware=0.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              uvm:
                                description: For nvidia-uvm.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              modeset:
                                description: For nvidia-modeset.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              peermem:
                                description: For nvidia-peermem.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                            type: object
                          rdma:
                            description: GPUDirect RDMA. DMABuf makes sure of the open modules and Linux
                              5.12. Peermem loads nvidia-peermem on nodes with a Mellanox card. Both wait
                              for the network operator's driver.
                            enum:
                            - Disabled
                            - DMABuf
                            - Peermem
                            type: string
                          env:
                            additionalProperties:
                              maxLength: 1024
                              type: string
                            description: More environment variables for the installer, such as NVFM_CONFIG_FABRIC_MODE.
                            maxProperties: 16
                            type: object
                            x-kubernetes-validations:
                            - message: each key must be the name of an environment variable
                              rule: self.all(key, key.matches('^[A-Za-z_][A-Za-z0-9_]{0,99}$'))
                            - message: 'must not hold a variable that Stoker sets: use moduleType, rdma
                                or proxy'
                              rule: '!self.exists(key, key.matches(''^(DRIVER_CONFIG_DIGEST|KERNEL_MODULE_TYPE|GPU_DIRECT_RDMA_ENABLED|USE_HOST_MOFED|OPEN_KERNEL_MODULES_ENABLED|NVIDIA_VISIBLE_DEVICES|NODE_NAME|NODE_IP|(?i:(https?|no)_proxy))$''))'
                        type: object
                      image:
                        description: The installer's image.
                        type: string
                      moduleType:
                        description: The kernel modules' flavour.
                        enum:
                        - Open
                        - Proprietary
                        type: string
                      distribution:
                        description: The ID in the node's os-release.
                        type: string
                      peermem:
                        enum:
                        - Host
                        - NetworkOperator
                        type: string
                        description: Whose network driver nvidia-peermem is built against. Unset if it
                          is not loaded.
                    required:
                    - revision
                    - pool
                    - recipe
                    - image
                    - moduleType
                    - distribution
                    type: object
                  previous:
                    description: A recipe fitted to a node. It is stored whole, so that no later release
                      fits it anew.
                    properties:
                      revision:
                        description: The value of the Node's stoker.dev/driver label, and the end of the
                          DaemonSet's name.
                        type: string
                      pool:
                        description: The pool whose pull secrets, proxy, certificates and mirror it uses.
                        type: string
                      recipe:
                        description: The settings that make one driver differ from another. Changing any
                          starts a rollout.
                        properties:
                          version:
                            maxLength: 32
                            type: string
                            description: The version to install, such as "580.95.05". A branch, such as
                              "580", is enough for a precompiled image. Unset means the last version that
                              a pool has completed, and for a new one a current one of branch 580. Ubuntu
                              26.04 has no image of that branch, and gets 595. A node whose pre-installed
                              driver has another version keeps serving its GPUs and reports Stalled.
                            pattern: ^[0-9]{3,4}([.][0-9]{1,3}){0,2}$
                          repository:
                            description: Where NVIDIA's driver images are, or a mirror of them. Stoker
                              adds the tag.
                            maxLength: 200
                            type: string
                            pattern: ^([-A-Za-z0-9.]+(:[0-9]+)?/)?[a-z0-9]([-a-z0-9._/]*[a-z0-9])?$
                          image:
                            maxLength: 255
                            type: string
                            x-kubernetes-validations:
                            - message: must be an image such as registry.example.com/driver:{version}-{os};
                                the other placeholders are {branch}, {kernel} and {arch}
                              rule: self.matches('^([-A-Za-z0-9._/:@]|[{](version|branch|os|kernel|arch)[}])+$')
                            - message: must be a whole image with a tag; for a mirror of NVIDIA's images,
                                leave it out and give repository the whole name, such as nvcr.io/nvidia/driver
                              rule: self.matches('^.*:[^/]+$')
                            description: An installer image of your own, in place of repository and its
                              tags. {version}, {branch}, {os}, {kernel} and {arch} are filled in for each
                              node.
                          precompiled:
                            description: Use the image that is built for the node's kernel, instead of
                              compiling on the node.
                            type: boolean
                          moduleType:
                            description: 'Which kernel modules to load. Auto: those that the node''s GPUs
                              need; where either will do, the open ones from branch 560 on.'
                            enum:
                            - Auto
                            - Open
                            - Proprietary
                            type: string
                          moduleParameters:
                            description: Parameters for the kernel modules, each as NAME=VALUE.
                            properties:
                              nvidia:
                                description: For nvidia, such as NVreg_EnableGpuFirmware=0.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              uvm:
                                description: For nvidia-uvm.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              modeset:
                                description: For nvidia-modeset.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              peermem:
                                description: For nvidia-peermem.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                            type: object
                          rdma:
                            description: GPUDirect RDMA. DMABuf makes sure of the open modules and Linux
                              5.12. Peermem loads nvidia-peermem on nodes with a Mellanox card. Both wait
                              for the network operator's driver.
                            enum:
                            - Disabled
                            - DMABuf
                            - Peermem
                            type: string
                          env:
                            additionalProperties:
                              maxLength: 1024
                              type: string
                            description: More environment variables for the installer, such as NVFM_CONFIG_FABRIC_MODE.
                            maxProperties: 16
                            type: object
                            x-kubernetes-validations:
                            - message: each key must be the name of an environment variable
                              rule: self.all(key, key.matches('^[A-Za-z_][A-Za-z0-9_]{0,99}$'))
                            - message: 'must not hold a variable that Stoker sets: use moduleType, rdma
                                or proxy'
                              rule: '!self.exists(key, key.matches(''^(DRIVER_CONFIG_DIGEST|KERNEL_MODULE_TYPE|GPU_DIRECT_RDMA_ENABLED|USE_HOST_MOFED|OPEN_KERNEL_MODULES_ENABLED|NVIDIA_VISIBLE_DEVICES|NODE_NAME|NODE_IP|(?i:(https?|no)_proxy))$''))'
                        type: object
                      image:
                        description: The installer's image.
                        type: string
                      moduleType:
                        description: The kernel modules' flavour.
                        enum:
                        - Open
                        - Proprietary
                        type: string
                      distribution:
                        description: The ID in the node's os-release.
                        type: string
                      peermem:
                        enum:
                        - Host
                        - NetworkOperator
                        type: string
                        description: Whose network driver nvidia-peermem is built against. Unset if it
                          is not loaded.
                    required:
                    - revision
                    - pool
                    - recipe
                    - image
                    - moduleType
                    - distribution
                    type: object
                  provedGPUs:
                    type: integer
                    description: How many GPUs worked before the last change; a new driver must do as
                      well. Unset until a driver has worked here.
                  allocatableGPUs:
                    type: integer
                    description: How many GPUs were allocatable before the last change. Verify requires
                      as many.
                  migLayoutApplied:
                    type: boolean
                    description: Whether the node had its MIG layout before the last change. Verify then
                      requires it.
                  attempt:
                    type: string
                    description: The rollout that made the last change. Unset for one that disturbed nothing,
                      and so needed no place in the budget.
                  failure:
                    description: Something that only the controller can see, for the node's status.
                    properties:
                      reason:
                        description: The reason.
                        type: string
                      detail:
                        description: The particulars.
                        type: string
                    required:
                    - reason
                    - detail
                    type: object
                  notice:
                    description: Something that only the controller can see, for the node's status.
                    properties:
                      reason:
                        description: The reason.
                        type: string
                      detail:
                        description: The particulars.
                        type: string
                    required:
                    - reason
                    - detail
                    type: object
                  wait:
                    description: The timeout of a drain. It does not run while a pod is certain to end.
                    properties:
                      since:
                        format: date-time
                        type: string
                        description: When it started to run. Unset while it does not run.
                      jobTimeouts:
                        maximum: 16
                        minimum: 0
                        type: integer
                        description: How many drains for this change have timed out on a job. Each doubles
                          the timeout.
                      timedOutAt:
                        format: date-time
                        type: string
                        description: When the drain was abandoned, and the node returned to service.
                      pods:
                        items:
                          type: string
                        type: array
                        description: The pods, as namespace/name, that were left then.
                      detail:
                        type: string
                        description: What the drain was waiting for then.
                    type: object
                  forced:
                    type: boolean
                    description: Whether the removal goes on although the driver is in use.
                required:
                - current
                type: object
              rivals:
                items:
                  description: A part of another GPU stack.
                  properties:
                    role:
                      description: DevicePlugin, DRADriver, ChannelDriver (for ComputeDomains alone),
                        Driver, Toolkit, MIGManager or VMStack; or Workload, for a pod whose GPU Stoker
                        cannot identify.
                      type: string
                    source:
                      description: The DaemonSet, pod or socket by which it is known.
                      type: string
                  required:
                  - role
                  - source
                  type: object
                type: array
                description: The DaemonSets of another GPU stack that are meant for the node.
            type: object
            default: {}
            x-kubernetes-map-type: atomic
          status:
            description: What the node found and did.
            properties:
              observedGeneration:
                type: integer
                description: The metadata.generation that this status describes.
              reason:
                type: string
                description: The reason of the condition that matters most right now.
              message:
                type: string
                description: The message of the condition that matters most right now.
              conditions:
                description: The state in detail.
                items:
                  description: One aspect of the object's state.
                  properties:
                    type:
                      description: 'Ready (GPUs can be scheduled; true while degraded), Degraded, Reconciling,
                        Stalled, or one component: DriverReady, ToolkitReady, DevicePluginReady, NodeFeaturesReady,
                        MonitoringReady. A policy also has CRDsReady, and Healthy, which is false while
                        there is a fault to act on.'
                      type: string
                    status:
                      description: Whether the condition holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: Why, in one word that programs can rely on.
                      type: string
                    message:
                      description: Why, for people, and what to do about it.
                      type: string
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    observedGeneration:
                      type: integer
                      description: The metadata.generation that this was judged against.
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              phase:
                default: Discovering
                description: 'Where the node is. On the way: Discovering, InstallingDriver, ConfiguringRuntime,
                  Validating, Advertising. Schedulable: Ready, Degraded. Not schedulable: Standby, Failed,
                  RebootRequired, Unknown (the agent is gone). Left alone: Observing. Changing its driver,
                  or leaving: Draining, Releasing. Gone: NoGPU, Removed.'
                type: string
              product:
                type: string
                description: The node's most common GPU model.
              capacity:
                type: integer
                description: How many GPUs the node has.
              allocatable:
                type: integer
                description: How many of them the scheduler can give to pods, in use or not. A shared
                  one counts once.
              gpus:
                description: Each GPU, but for those that have left the driver for passthrough.
                items:
                  description: One GPU.
                  properties:
                    pciAddress:
                      description: Its address on the PCI bus.
                      type: string
                    uuid:
                      type: string
                      description: Its UUID, which is also its device id towards the kubelet. A replica's
                        is UUID::N.
                    name:
                      type: string
                      description: Its product name.
                    deviceNode:
                      type: string
                      description: Its file in /dev.
                    numaNode:
                      type: integer
                      description: The NUMA node that it is attached to.
                    computeCapability:
                      type: string
                      description: Its CUDA compute capability.
                    memoryMiB:
                      type: integer
                      description: Its memory.
                    memorySource:
                      enum:
                      - NVML
                      - CUDA
                      - System
                      type: string
                      description: Where the memory figure came from. System means that the GPU shares
                        the system's memory.
                    sources:
                      additionalProperties:
                        type: string
                      type: object
                      description: 'Where each fact came from that NVML did not give: procfs, CUDA or
                        System.'
                    nvml:
                      additionalProperties:
                        type: string
                      type: object
                      description: 'Each NVML function that did not answer, with what it did: NotSupported,
                        MissingSymbol, NoPermission, Nonsense, Error, Hang or Crash. Some NotSupported
                        are normal on any card.'
                    xidSource:
                      enum:
                      - NVML
                      - KernelLog
                      - None
                      type: string
                      description: How its Xids are heard of. The kernel's log is read beside NVML's events
                        too.
                    proof:
                      enum:
                      - Kernel
                      - Workload
                      type: string
                      description: 'How it is known to run CUDA. Kernel: it ran the check kernel. Workload:
                        it was in use, so it was left alone; CUDA starts on it, and another process computes
                        on it. Unset for a GPU in MIG mode that has no instance.'
                    state:
                      type: string
                      description: OnTrial until it has a proof, then Serving. Withdrawn after a fault
                        or by an admin, and KeptOut after too many faults.
                    healthy:
                      type: boolean
                      description: False if a fault or an admin keeps it from pods. Unset while that is
                        not known.
                    reset:
                      type: string
                      description: 'How far its reset is: WaitingForIdle, WaitingForTurn, Running, Done
                        or Failed.'
                    replicas:
                      type: integer
                      description: How many times it is offered, if it is shared.
                    resource:
                      type: string
                      description: What pods ask for to get a replica, if it is shared.
                    mps:
                      type: string
                      description: The limits of each process, if it is shared whole through MPS.
                    instances:
                      items:
                        description: A part of a GPU that a pod can be given.
                        properties:
                          uuid:
                            description: Its UUID, which is also its device id towards the kubelet.
                            type: string
                          profile:
                            description: Such as 1g.10gb.
                            type: string
                          resource:
                            type: string
                            description: What pods ask for to get it. Unset with DRA.
                        required:
                        - uuid
                        - profile
                        type: object
                      type: array
                      description: Its MIG instances, if it is in MIG mode. Those that are made for claims
                        are left out.
                    schedulable:
                      description: Whether the scheduler can give it to pods.
                      type: boolean
                    reason:
                      type: string
                      description: Why it is not offered.
                    message:
                      type: string
                      description: Why it is not offered, for people, and what to do about it.
                  required:
                  - pciAddress
                  - schedulable
                  type: object
                type: array
              passthrough:
                items:
                  description: A GPU that virtual machines have, are to have, or could claim.
                  properties:
                    pciAddress:
                      description: Its address on the PCI bus, which is also its device id towards the
                        kubelet.
                      type: string
                    ids:
                      description: Its vendor and device, as KubeVirt's pciVendorSelector takes them.
                      type: string
                    iommuGroup:
                      type: string
                      description: Its IOMMU group.
                    bound:
                      default: false
                      description: Whether it has left the driver, and so is not among the node's gpus.
                      type: boolean
                    resource:
                      type: string
                      description: What pods ask for to get it. Unset with DRA.
                    schedulable:
                      description: Whether the scheduler can give it to a virtual machine.
                      type: boolean
                    reason:
                      type: string
                      description: Why it is not offered.
                    message:
                      type: string
                      description: Why it is not offered, for people, and what to do about it.
                  required:
                  - pciAddress
                  - ids
                  - schedulable
                  type: object
                type: array
                description: What spec.passthrough comes to for each GPU that it concerns.
              accelerators:
                items:
                  description: A device of another vendor than NVIDIA.
                  properties:
                    driver:
                      description: The DRA driver that offers it.
                      type: string
                    name:
                      description: Its name in the ResourceSlices.
                      type: string
                    pciAddress:
                      description: Its address on the PCI bus.
                      type: string
                    model:
                      description: Its product name.
                      type: string
                    parent:
                      type: string
                      description: The address of the device that it is a virtual function of.
                    memoryMiB:
                      type: integer
                      description: Its own memory.
                    healthy:
                      type: boolean
                      description: False if a fault keeps it from pods. Unset while it is being set up
                        or probed.
                    schedulable:
                      description: Whether the scheduler can give it to pods.
                      type: boolean
                    reason:
                      type: string
                      description: Why it is not offered.
                    message:
                      type: string
                      description: Why it is not offered, for people, and what to do about it.
                  required:
                  - driver
                  - name
                  - pciAddress
                  - model
                  - schedulable
                  type: object
                type: array
                description: Each device of the drivers in spec.accelerators. They count in capacity and
                  allocatable.
              driver:
                description: The driver that is loaded.
                properties:
                  version:
                    description: The kernel module's version.
                    type: string
                  cudaVersion:
                    type: string
                    description: The newest CUDA version that it supports.
                required:
                - version
                type: object
              runtime:
                description: The container runtime, as it describes itself.
                properties:
                  name:
                    description: Its name.
                    type: string
                  version:
                    description: Its version.
                    type: string
                  cdi:
                    description: Whether it has CDI on.
                    type: boolean
                  restart:
                    type: string
                    description: 'How far a restart is that counts against spec.disruption.maxRuntimeRestarts:
                      WaitingForTurn or Running.'
                required:
                - name
                - version
                - cdi
                type: object
              labels:
                additionalProperties:
                  type: string
                type: object
                description: The labels that the controller keeps on the Node. Unset until the agent knows
                  them.
              agent:
                description: The agent that wrote this status. Once that agent is gone, the status no
                  longer stands.
                properties:
                  podUID:
                    description: Its pod.
                    type: string
                  bootID:
                    description: The node's boot id.
                    type: string
                  startedAt:
                    description: When its process started, by the node's clock.
                    format: date-time
                    type: string
                  version:
                    description: Its Stoker version.
                    type: string
                required:
                - podUID
                - bootID
                - startedAt
                - version
                type: object
              platform:
                description: What decides which driver the node can have.
                properties:
                  owner:
                    description: Who provides its driver.
                    enum:
                    - Host
                    - Stoker
                    - Nobody
                    type: string
                  distribution:
                    default: ''
                    description: The ID in its os-release.
                    maxLength: 63
                    type: string
                  release:
                    default: ''
                    description: The VERSION_ID in its os-release.
                    maxLength: 63
                    type: string
                  kernel:
                    default: ''
                    description: The running kernel's release.
                    maxLength: 127
                    type: string
                  architecture:
                    default: ''
                    description: Such as amd64 or arm64.
                    maxLength: 15
                    type: string
                  pciDevices:
                    description: The PCI device id of each kind of GPU.
                    items:
                      type: integer
                    maxItems: 64
                    type: array
                  secureBoot:
                    default: false
                    description: Whether Secure Boot is on.
                    type: boolean
                  networkDriver:
                    enum:
                    - Host
                    - NetworkOperator
                    type: string
                    description: Who provides the driver of its Mellanox cards. Unset if it has none.
                  driverOnDisk:
                    default: false
                    description: Whether a driver's libraries have come onto its disk since Stoker installed
                      one.
                    type: boolean
                required:
                - owner
                type: object
              installer:
                type: string
                description: 'The answer to spec.installer. Released: nothing has a GPU open. Unloaded:
                  nothing is left of the driver. Incomplete: it is loaded without nvidia-peermem, which
                  was asked for.'
              dra:
                type: boolean
                description: True if its GPUs are offered through DRA, and not through the device plugin.
              clique:
                maxLength: 63
                type: string
                description: Its NVLinkClique, where ComputeDomains are turned on.
              rearrangement:
                type: string
                description: 'How far a change of its MIG layout, a move to or from DRA, or setting GPUs
                  aside for passthrough is: WaitingForTurn, Draining or Applying.'
              devicesChanging:
                type: boolean
                description: True while the kubelet may be unable to admit what the Node shows as allocatable.
                  The controller then gives the Node the taint stoker.dev/devices-changing.
              occupants:
                items:
                  type: string
                type: array
                description: The pods, as namespace/name, that a drain of the node is waiting for.
              affectedPods:
                items:
                  type: string
                type: array
                description: The pods, as namespace/name, on the GPUs that the rearrangement concerns.
              migLayout:
                type: string
                description: The MIG layout that the node has been asked for.
              layoutFailure:
                type: string
                description: Why applying that layout failed.
              memoryOffenders:
                items:
                  description: A pod that the guard warns about. The figures are those of the moment when
                    it began to.
                  properties:
                    namespace:
                      description: Its namespace.
                      type: string
                    name:
                      description: Its name.
                      type: string
                    uid:
                      description: Its uid.
                      type: string
                    reason:
                      description: MemoryLimitEscaped, HostMemoryLow, or HostMemoryCritical if it is the
                        one to evict.
                      type: string
                    message:
                      description: What it uses, and what to do about it.
                      type: string
                  required:
                  - namespace
                  - name
                  - uid
                  - reason
                  - message
                  type: object
                type: array
                description: The pods that the memory guard warns about, on a node whose GPU shares its
                  memory.
              memoryEvictions:
                items:
                  description: A pod whose containers the memory guard has killed.
                  properties:
                    namespace:
                      description: The pod's namespace.
                      type: string
                    name:
                      description: The pod's name.
                      type: string
                    uid:
                      description: The pod's uid.
                      type: string
                    time:
                      description: When the containers were killed.
                      format: date-time
                      type: string
                    message:
                      description: The pod's memory usage and limit, and the node's available memory,
                        at that time.
                      type: string
                  required:
                  - namespace
                  - name
                  - uid
                  - time
                  - message
                  type: object
                type: array
                description: The memory guard's evictions in the last hour, oldest first. At most 16 are
                  listed.
              observation:
                description: What Stoker finds on a node that it leaves alone, and what it would do there.
                properties:
                  rivals:
                    description: What there is of another GPU stack.
                    items:
                      description: A part of another GPU stack.
                      properties:
                        role:
                          description: DevicePlugin, DRADriver, ChannelDriver (for ComputeDomains alone),
                            Driver, Toolkit, MIGManager or VMStack; or Workload, for a pod whose GPU Stoker
                            cannot identify.
                          type: string
                        source:
                          description: The DaemonSet, pod or socket by which it is known.
                          type: string
                      required:
                      - role
                      - source
                      type: object
                    type: array
                  steps:
                    description: What Stoker would do on taking the node over.
                    items:
                      type: string
                    type: array
                  drain:
                    type: string
                    description: Why its GPU pods would have to go first. Unset if they can keep running.
                  obstacle:
                    type: string
                    description: Why it would not work afterwards, and what to do.
                type: object
              stateBackup:
                type: string
                description: The agent's copy of GPU faults, and of the modes and drivers to restore,
                  from which it rebuilds lost state files. The format is internal. Unset if there are
                  none.
            type: object
            default: {}
            x-kubernetes-map-type: atomic
  - name: v1alpha1
    served: true
    storage: false
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: GPUs
      type: integer
      jsonPath: .status.capacity
    - name: Allocatable
      type: integer
      jsonPath: .status.allocatable
    - name: Product
      type: string
      jsonPath: .status.product
    - name: Driver
      type: string
      jsonPath: .status.driver.version
    - name: Reason
      type: string
      jsonPath: .status.reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        description: GPUNode says what the Node of the same name is doing with its GPUs, and why.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What this node should run. A setting that is left out has the ClusterPolicy's
              default. The controller writes it; edit the ClusterPolicy instead.
            properties:
              driver:
                description: The NVIDIA kernel driver and its libraries. A driver that the node has of
                  its own is left alone, and only version and searchPaths concern it.
                properties:
                  version:
                    maxLength: 32
                    type: string
                    description: The version to install, such as "580.95.05". A branch, such as "580",
                      is enough for a precompiled image. Unset means the last version that a pool has
                      completed, and for a new one a current one of branch 580. Ubuntu 26.04 has no image
                      of that branch, and gets 595. A node whose pre-installed driver has another version
                      keeps serving its GPUs and reports Stalled.
                    pattern: ^[0-9]{3,4}([.][0-9]{1,3}){0,2}$
                  repository:
                    description: Where NVIDIA's driver images are, or a mirror of them. Stoker adds the
                      tag.
                    maxLength: 200
                    type: string
                    pattern: ^([-A-Za-z0-9.]+(:[0-9]+)?/)?[a-z0-9]([-a-z0-9._/]*[a-z0-9])?$
                  image:
                    maxLength: 255
                    type: string
                    x-kubernetes-validations:
                    - message: must be an image such as registry.example.com/driver:{version}-{os}; the
                        other placeholders are {branch}, {kernel} and {arch}
                      rule: self.matches('^([-A-Za-z0-9._/:@]|[{](version|branch|os|kernel|arch)[}])+$')
                    - message: must be a whole image with a tag; for a mirror of NVIDIA's images, leave
                        it out and give repository the whole name, such as nvcr.io/nvidia/driver
                      rule: self.matches('^.*:[^/]+$')
                    description: An installer image of your own, in place of repository and its tags.
                      {version}, {branch}, {os}, {kernel} and {arch} are filled in for each node.
                  precompiled:
                    description: Use the image that is built for the node's kernel, instead of compiling
                      on the node.
                    type: boolean
                  moduleType:
                    description: 'Which kernel modules to load. Auto: those that the node''s GPUs need;
                      where either will do, the open ones from branch 560 on.'
                    enum:
                    - Auto
                    - Open
                    - Proprietary
                    type: string
                  moduleParameters:
                    description: Parameters for the kernel modules, each as NAME=VALUE.
                    properties:
                      nvidia:
                        description: For nvidia, such as NVreg_EnableGpuFirmware=0.
                        items:
                          maxLength: 200
                          type: string
                          pattern: ^[A-Za-z0-9_]+=[!-~]+$
                        maxItems: 32
                        type: array
                      uvm:
                        description: For nvidia-uvm.
                        items:
                          maxLength: 200
                          type: string
                          pattern: ^[A-Za-z0-9_]+=[!-~]+$
                        maxItems: 32
                        type: array
                      modeset:
                        description: For nvidia-modeset.
                        items:
                          maxLength: 200
                          type: string
                          pattern: ^[A-Za-z0-9_]+=[!-~]+$
                        maxItems: 32
                        type: array
                      peermem:
                        description: For nvidia-peermem.
                        items:
                          maxLength: 200
                          type: string
                          pattern: ^[A-Za-z0-9_]+=[!-~]+$
                        maxItems: 32
                        type: array
                    type: object
                  rdma:
                    description: GPUDirect RDMA. DMABuf makes sure of the open modules and Linux 5.12.
                      Peermem loads nvidia-peermem on nodes with a Mellanox card. Both wait for the network
                      operator's driver.
                    enum:
                    - Disabled
                    - DMABuf
                    - Peermem
                    type: string
                  env:
                    additionalProperties:
                      maxLength: 1024
                      type: string
                    description: More environment variables for the installer, such as NVFM_CONFIG_FABRIC_MODE.
                    maxProperties: 16
                    type: object
                    x-kubernetes-validations:
                    - message: each key must be the name of an environment variable
                      rule: self.all(key, key.matches('^[A-Za-z_][A-Za-z0-9_]{0,99}$'))
                    - message: 'must not hold a variable that Stoker sets: use moduleType, rdma or proxy'
                      rule: '!self.exists(key, key.matches(''^(DRIVER_CONFIG_DIGEST|KERNEL_MODULE_TYPE|GPU_DIRECT_RDMA_ENABLED|USE_HOST_MOFED|OPEN_KERNEL_MODULES_ENABLED|NVIDIA_VISIBLE_DEVICES|NODE_NAME|NODE_IP|(?i:(https?|no)_proxy))$''))'
                  enabled:
                    description: Install a driver on each node that has none, and keep it up to date.
                      When false, one that Stoker has already installed stays as it is.
                    type: boolean
                  searchPaths:
                    description: Directories on the node to search for the driver's libraries and programs,
                      before the places where distributions put them.
                    items:
                      maxLength: 255
                      type: string
                      pattern: ^/[ -~]*$
                    maxItems: 16
                    type: array
                  imagePullSecrets:
                    description: Secrets in Stoker's namespace, for pulling the image.
                    items:
                      maxLength: 253
                      type: string
                      pattern: ^[a-z0-9][-a-z0-9.]*$
                    maxItems: 8
                    type: array
                  proxy:
                    description: How the installer reaches package repositories.
                    properties:
                      httpProxy:
                        maxLength: 255
                        type: string
                        description: For HTTP, such as http://proxy.example.com:3128.
                        pattern: ^[a-z0-9]+://[!-?A-~]+$
                      httpsProxy:
                        maxLength: 255
                        type: string
                        description: For HTTPS.
                        pattern: ^[a-z0-9]+://[!-?A-~]+$
                      noProxy:
                        maxLength: 2048
                        type: string
                        description: Hosts to reach directly, separated by commas.
                    type: object
                  secretEnv:
                    maxLength: 253
                    type: string
                    description: A Secret in Stoker's namespace whose keys become environment variables
                      of the installer, such as UBUNTU_PRO_TOKEN, or a proxy address with a password in
                      it.
                    pattern: ^[a-z0-9][-a-z0-9.]*$
                  caConfigMap:
                    maxLength: 253
                    type: string
                    description: A ConfigMap in Stoker's namespace with certificates for the installer
                      to trust.
                    pattern: ^[a-z0-9][-a-z0-9.]*$
                  mirrorConfigMap:
                    maxLength: 253
                    type: string
                    description: A ConfigMap in Stoker's namespace with apt, dnf or zypper repository
                      files for the installer.
                    pattern: ^[a-z0-9][-a-z0-9.]*$
                type: object
              toolkit:
                description: How GPUs and the driver's files get into containers.
                properties:
                  enabled:
                    description: 'Write a CDI spec on each node, and use it where the container runtime
                      has CDI on. When false, Stoker writes none, changes no runtime, and pods get their
                      GPUs as plain devices and mounts. After turning it off, recreate the GPU pods: those
                      that got their GPUs through CDI cannot restart.'
                    type: boolean
                  configureRuntime:
                    description: Edit the container runtime's config and restart it, where CDI is off
                      or nvidiaRuntime needs a handler. A change that fails is undone and not tried again;
                      turn this off and on to retry. When false, changes already made stay until the policy
                      is deleted.
                    type: boolean
                  allowDisruptiveRestart:
                    description: 'Also restart a runtime that takes more with it: the control plane on
                      K3s and RKE2, running containers, or Docker. Nodes take turns, within disruption.maxRuntimeRestarts.'
                    type: boolean
                  nvidiaRuntime:
                    description: 'Where NVIDIA''s runtime comes from, for pods with runtimeClassName:
                      nvidia. Host: the toolkit that is installed on the node. Image: NVIDIA''s toolkit
                      image. It never becomes the default runtime, but any pod on that class can take
                      GPUs by setting NVIDIA_VISIBLE_DEVICES.'
                    enum:
                    - None
                    - Host
                    - Image
                    type: string
                  image:
                    description: 'The image for nvidiaRuntime: Image, in version 1.19 or later. It is
                      pulled with the chart''s pull secrets.'
                    maxLength: 255
                    type: string
                    pattern: ^[A-Za-z0-9][-A-Za-z0-9._/:@]*$
                type: object
              devicePlugin:
                description: How GPUs are offered to the kubelet.
                properties:
                  enabled:
                    description: Offer GPUs as nvidia.com/gpu, on nodes that do not use DRA. When false,
                      those are validated and labelled, then stand by.
                    type: boolean
                type: object
              sharing:
                description: Offering each GPU, or each MIG instance, to several pods through the device
                  plugin.
                properties:
                  replicas:
                    description: How many times each shared GPU is offered. With 1 none is shared, and
                      the other fields have nothing to apply to. A change never stops a pod.
                    maximum: 256
                    minimum: 1
                    type: integer
                  strategy:
                    description: 'TimeSlicing: pods take turns, and nothing keeps one from using all the
                      memory. MPS: they work side by side, each within the limits in mps.'
                    enum:
                    - TimeSlicing
                    - MPS
                    type: string
                  mps:
                    description: The limits of each CUDA process, with the strategy MPS.
                    properties:
                      threadPercent:
                        maximum: 100
                        minimum: 1
                        type: integer
                        description: Its part of the GPU's threads. Unset means an equal part for each
                          replica.
                      memoryMiB:
                        maximum: 999999
                        minimum: 1
                        type: integer
                        description: 'Its memory. Unset means an equal part for each replica: of the GPU''s
                          memory or, where that is the system''s, of what the memory guard''s reserve
                          leaves.'
                      multiUser:
                        description: Let processes of different users work at once. Otherwise one waits
                          until those of another user have ended. Older drivers lack this.
                        type: boolean
                    type: object
                  rename:
                    description: Offer shared GPUs as nvidia.com/gpu.shared, so that nvidia.com/gpu stays
                      a whole GPU.
                    type: boolean
                  indexes:
                    description: Share the GPUs at these places on each node, counted from 0 in PCI bus
                      order. With neither indexes nor uuids, all are shared.
                    items:
                      maximum: 63
                      minimum: 0
                      type: integer
                    maxItems: 64
                    type: array
                  uuids:
                    description: Share these GPUs, beside those in indexes.
                    items:
                      maxLength: 40
                      type: string
                      pattern: ^GPU-[-0-9a-f]{36}$
                    maxItems: 64
                    type: array
                  failRequestsGreaterThanOne:
                    description: Fail a container that is given a replica and anything more, as two replicas
                      of a GPU get no more of its time than one. With MPS it always fails.
                    type: boolean
                type: object
              mig:
                description: Multi-Instance GPU. Nothing is cut until a layout is asked for.
                properties:
                  strategy:
                    description: 'What pods ask for. single: nvidia.com/gpu, for which all of a node''s
                      GPUs must be cut into one profile. mixed: nvidia.com/mig-1g.10gb and the like. none:
                      a GPU in MIG mode is not offered, and no layout is applied.'
                    enum:
                    - single
                    - mixed
                    - none
                    type: string
                  layout:
                    maxLength: 63
                    type: string
                    description: 'The layout of nodes that have no nvidia.com/mig.config label: one of
                      layouts, all-disabled, all-enabled, all-balanced, or all- and a profile, such as
                      all-1g.10gb. Unset leaves their GPUs as they are. A change evicts the pods of the
                      GPUs that it concerns, as rollout allows.'
                    pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                  layouts:
                    description: Layouts of your own, each with a name and gpus.
                    items:
                      description: A way to cut a node's GPUs.
                      properties:
                        name:
                          description: What the Node's nvidia.com/mig.config label, or mig.layout, calls
                            it.
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: 'must be a label value: letters, digits, - _ and ., with a letter
                              or digit at each end'
                            rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                          - message: must be a name that does not begin with all-, as the built-in layouts
                              do
                            rule: self != '' && !self.startsWith('all-')
                        gpus:
                          description: Each has indexes and instances. A GPU follows the first that names
                            it, and is whole if none does.
                          items:
                            description: How some of a node's GPUs are cut.
                            properties:
                              indexes:
                                description: The GPUs at these places, counted from 0 in PCI bus order.
                                  Empty means all that have MIG.
                                items:
                                  maximum: 63
                                  minimum: 0
                                  type: integer
                                maxItems: 64
                                type: array
                              instances:
                                additionalProperties:
                                  maximum: 8
                                  minimum: 1
                                  type: integer
                                description: 'How many instances of each profile, such as 1g.10gb: 7.
                                  Empty leaves the GPUs whole.'
                                maxProperties: 8
                                type: object
                                x-kubernetes-validations:
                                - message: each key must be a MIG profile such as 1g.10gb
                                  rule: self.all(key, key.matches('^[1-9]g[.][0-9]{1,4}gb([-+.][a-z.]{1,8})?$'))
                            type: object
                          maxItems: 16
                          minItems: 1
                          type: array
                      required:
                      - name
                      - gpus
                      type: object
                    maxItems: 32
                    type: array
                    x-kubernetes-validations:
                    - message: 'two layouts have the same name: give each its own'
                      rule: self.all(layout, self.exists_one(other, other.name == layout.name))
                type: object
                x-kubernetes-validations:
                - message: layout needs the strategy single or mixed
                  rule: '!has(self.layout) || self.layout == '''' || !has(self.strategy) || self.strategy
                    != ''none'''
              dra:
                description: Offering GPUs to ResourceClaims, as the driver gpu.nvidia.com.
                properties:
                  enabled:
                    description: Offer GPUs through DRA, in place of the device plugin. It takes Kubernetes
                      1.34 and CDI; a node without them keeps the device plugin and reports Stalled. A
                      change evicts each node's GPU pods, as rollout allows.
                    type: boolean
                  dynamicMIG:
                    description: Where DRA is enabled, also offer every MIG instance that a GPU could
                      have, and make it when a claim needs it. It takes the feature gate DRAPartitionableDevices,
                      and leaves out GPUs that a layout has cut.
                    type: boolean
                type: object
              passthrough:
                description: Binding GPUs to vfio-pci, for virtual machines. Containers cannot have those.
                properties:
                  enabled:
                    description: Offer virtual machines the GPUs that are set aside here, and those that
                      the host binds to vfio-pci. With DRA and the feature gate DRAPartitionableDevices,
                      a claim of the class vfio.gpu.nvidia.com can also take any idle GPU, for as long
                      as it is in use.
                    type: boolean
                  allGPUs:
                    description: Where passthrough is enabled, set every GPU aside. Their pods are evicted,
                      as rollout allows. A GPU that is no longer set aside returns to containers when
                      its machine has ended.
                    type: boolean
                  addresses:
                    description: The same, for the GPUs at these PCI addresses.
                    items:
                      maxLength: 32
                      type: string
                      pattern: ^[0-9a-f]{4,5}:[0-9a-f]{2}:[01][0-9a-f][.][0-7]$
                    maxItems: 32
                    type: array
                  resourceName:
                    maxLength: 74
                    type: string
                    description: What pods ask the device plugin for. Unset means the model's name in
                      the node's pci.ids, as in nvidia.com/TU104GL_TESLA_T4, or without that its device
                      id, as in nvidia.com/1eb8.
                    pattern: ^nvidia[.]com/[A-Z0-9]([A-Za-z0-9_]*[A-Za-z0-9])?$
                type: object
              computeDomains:
                description: Letting the pods of a ComputeDomain share GPU memory over multi-node NVLink.
                properties:
                  enabled:
                    description: Offer each node's IMEX channel, as the driver compute-domain.nvidia.com.
                      It takes Kubernetes 1.34 and CDI, and goes with the device plugin as well as with
                      dra. When it is turned off, pods that have a channel keep it.
                    type: boolean
                  failOnFabricErrors:
                    description: Refuse a domain's pod, with the cause, on a node whose NVLink fabric
                      has an error. When false, the pod starts there with no channel, as on a node with
                      no multi-node NVLink.
                    type: boolean
                type: object
              accelerators:
                description: Offering other vendors' devices to ResourceClaims.
                properties:
                  drivers:
                    description: 'The DRA drivers to be, each with the DeviceClass of its name: gaudi.intel.com,
                      gpu.intel.com, qat.intel.com. They take Kubernetes 1.34, CDI, and the kernel''s
                      own drivers. When one is removed, pods keep the devices that they have.'
                    items:
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: must be gaudi.intel.com or gpu.intel.com or qat.intel.com
                        rule: self in ['gaudi.intel.com', 'gpu.intel.com', 'qat.intel.com']
                    maxItems: 16
                    type: array
                type: object
              nodeFeatures:
                description: How GPU nodes are found and labelled.
                properties:
                  enabled:
                    description: Put the nvidia.com/gpu.* and nvidia.com/cuda.* labels on GPU nodes.
                    type: boolean
                  discovery:
                    description: 'Who finds the GPU nodes. NFD: Node Feature Discovery. Builtin: the agent
                      visits each node once per boot and leaves if it has no GPU. Auto: NFD on the nodes
                      that it covers, Builtin on the rest. Changing it can replace the agents.'
                    enum:
                    - Auto
                    - NFD
                    - Builtin
                    type: string
                type: object
              monitoring:
                description: GPU metrics.
                properties:
                  enabled:
                    description: Serve dcgm-exporter's metrics and Stoker's own, on port 9400 of each
                      agent.
                    type: boolean
                  intervalSeconds:
                    description: How often the GPUs are read. A scrape gets the latest reading.
                    maximum: 300
                    minimum: 1
                    type: integer
                  counters:
                    description: A counters file in dcgm-exporter's format, in place of its default fields.
                    properties:
                      configMap:
                        maxLength: 253
                        type: string
                        description: The ConfigMap in Stoker's namespace that holds it. An edit takes
                          effect at once.
                        pattern: ^[a-z0-9][-a-z0-9.]*$
                      key:
                        maxLength: 253
                        type: string
                        description: The file's key in it. Unset means its only key, or else dcgm-metrics.csv
                          or metrics.
                        pattern: ^[-._A-Za-z0-9]+$
                    type: object
                    x-kubernetes-validations:
                    - message: 'key needs configMap: name the ConfigMap that holds the file'
                      rule: '!has(self.key) || has(self.configMap)'
                  podLabels:
                    description: Labels of a GPU's pod, as they were when it started, to put on every
                      series that names it. app.kubernetes.io/name becomes app_kubernetes_io_name.
                    items:
                      maxLength: 253
                      type: string
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                    maxItems: 16
                    type: array
                  legacyHostname:
                    description: Beside hostname, emit Hostname, as dcgm-exporter did before it renamed
                      that label.
                    type: boolean
                  memoryGuard:
                    description: For GPUs that share the system's memory, such as GB10. There, CUDA allocations
                      escape a pod's memory limit and can freeze the host.
                    properties:
                      action:
                        description: 'Evict: when less than the reserve is available, the agent kills
                          the pod that is furthest over its memory limit, whatever its priority or disruption
                          budget. Warn: only Events, for a pod over its limit with CUDA counted, or with
                          less than twice the reserve left; the host can freeze. Ignore: no guard. It
                          works also with monitoring.enabled false.'
                        enum:
                        - Warn
                        - Evict
                        - Ignore
                        type: string
                      reserveMiB:
                        description: 'The available memory to keep for the host: less than half of the
                          node''s.'
                        maximum: 1048576
                        minimum: 256
                        type: integer
                    type: object
                type: object
              fallback:
                description: 'What to do with a degraded node: one whose GPUs run CUDA although something
                  is missing.'
                properties:
                  mode:
                    description: 'Allow: schedule on it as usual. Taint: add stoker.dev/degraded:NoSchedule,
                      so that only pods that tolerate it land there. Refuse: offer none of its GPUs. Running
                      pods stay in any case. A GB10 is always degraded, so Taint and Refuse apply to every
                      DGX Spark.'
                    enum:
                    - Allow
                    - Taint
                    - Refuse
                    type: string
                type: object
              health:
                description: When a GPU is withdrawn, and when it returns. Running pods are never stopped.
                properties:
                  xids:
                    description: Exceptions to how Xids are judged.
                    properties:
                      ignore:
                        description: Xids that never withdraw a GPU. If the driver then asks for a reset,
                          driverVerdict still applies.
                        items:
                          maximum: 9999
                          minimum: 1
                          type: integer
                        maxItems: 64
                        type: array
                      withdraw:
                        description: Xids that withdraw a GPU, although they are informational or an application's
                          fault.
                        items:
                          maximum: 9999
                          minimum: 1
                          type: integer
                        maxItems: 64
                        type: array
                    type: object
                    x-kubernetes-validations:
                    - message: 'an Xid is in both ignore and withdraw: take it out of one'
                      rule: '!has(self.ignore) || !has(self.withdraw) || !self.ignore.exists(xid, xid
                        in self.withdraw)'
                  ecc:
                    description: What a new uncorrectable memory error does. Report only marks the node
                      as degraded.
                    enum:
                    - Withdraw
                    - Report
                    - Ignore
                    type: string
                  rowRemapping:
                    description: What a failed row remapping does. A pending one is at most reported.
                    enum:
                    - Withdraw
                    - Report
                    - Ignore
                    type: string
                  nvlink:
                    description: What an NVLink that has gone down does.
                    enum:
                    - Withdraw
                    - Report
                    - Ignore
                    type: string
                  driverVerdict:
                    description: What the driver's own request for a drain, a reset or a reboot does.
                    enum:
                    - Withdraw
                    - Report
                    - Ignore
                    type: string
                  quietSeconds:
                    description: How long after its last Xid or ECC error a GPU is checked and may return.
                    maximum: 86400
                    minimum: 10
                    type: integer
                  maxFaultsPerHour:
                    description: How often in an hour a GPU may fail and still return by itself. One fault
                      more keeps it out until an admin restores it.
                    maximum: 100
                    minimum: 0
                    type: integer
                  checkIntervalSeconds:
                    description: 'How often the CUDA check is repeated, on one GPU of the node in turn:
                      from 5 to 86400, or 0 for never. A GPU is also checked when a pod gives it back.'
                    type: integer
                    x-kubernetes-validations:
                    - message: must be from 5 to 86400 seconds, or 0 for never
                      rule: self == 0 || (self >= 5 && self <= 86400)
                  repair:
                    description: Load nvidia-uvm, and make the driver's device nodes, where they are missing.
                    type: boolean
                  taintOnGPULoss:
                    description: Add stoker.dev/gpu-lost:NoSchedule to a node while any of its GPUs is
                      not healthy, for jobs that need whole nodes.
                    type: boolean
                  reset:
                    description: Resetting GPUs that need it.
                    properties:
                      enabled:
                        description: Reset a withdrawn GPU that needs it, once for each fault, when no
                          pod has been given it and no process has it open. No pod is ever evicted for
                          that. Nodes take turns, within disruption.maxGPUResets.
                        type: boolean
                      maxNodes:
                        description: 'How many nodes may be resetting GPUs, which health.reset.enabled
                          allows: a number or a percentage.'
                        maxLength: 16
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a number of nodes, at least 1, or a percentage from "1%" to
                            "100%"
                          rule: 'type(self) == int ? self >= 1 && self <= 2147483647 : self in [''1%'',
                            ''2%'', ''3%'', ''4%'', ''5%'', ''6%'', ''7%'', ''8%'', ''9%'', ''10%'', ''11%'',
                            ''12%'', ''13%'', ''14%'', ''15%'', ''16%'', ''17%'', ''18%'', ''19%'', ''20%'',
                            ''21%'', ''22%'', ''23%'', ''24%'', ''25%'', ''26%'', ''27%'', ''28%'', ''29%'',
                            ''30%'', ''31%'', ''32%'', ''33%'', ''34%'', ''35%'', ''36%'', ''37%'', ''38%'',
                            ''39%'', ''40%'', ''41%'', ''42%'', ''43%'', ''44%'', ''45%'', ''46%'', ''47%'',
                            ''48%'', ''49%'', ''50%'', ''51%'', ''52%'', ''53%'', ''54%'', ''55%'', ''56%'',
                            ''57%'', ''58%'', ''59%'', ''60%'', ''61%'', ''62%'', ''63%'', ''64%'', ''65%'',
                            ''66%'', ''67%'', ''68%'', ''69%'', ''70%'', ''71%'', ''72%'', ''73%'', ''74%'',
                            ''75%'', ''76%'', ''77%'', ''78%'', ''79%'', ''80%'', ''81%'', ''82%'', ''83%'',
                            ''84%'', ''85%'', ''86%'', ''87%'', ''88%'', ''89%'', ''90%'', ''91%'', ''92%'',
                            ''93%'', ''94%'', ''95%'', ''96%'', ''97%'', ''98%'', ''99%'', ''100%'']'
                    type: object
                type: object
              disruption:
                description: 'How many nodes in the cluster may be doing something disruptive at once:
                  a number, or a percentage of the GPU nodes, which is rounded up. rollout.maxUnavailable
                  applies as well.'
                properties:
                  maxRuntimeRestarts:
                    description: 'How many nodes may be at a restart that toolkit.allowDisruptiveRestart
                      allows: a number or a percentage.'
                    maxLength: 16
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a number of nodes, at least 1, or a percentage from "1%" to "100%"
                      rule: 'type(self) == int ? self >= 1 && self <= 2147483647 : self in [''1%'', ''2%'',
                        ''3%'', ''4%'', ''5%'', ''6%'', ''7%'', ''8%'', ''9%'', ''10%'', ''11%'', ''12%'',
                        ''13%'', ''14%'', ''15%'', ''16%'', ''17%'', ''18%'', ''19%'', ''20%'', ''21%'',
                        ''22%'', ''23%'', ''24%'', ''25%'', ''26%'', ''27%'', ''28%'', ''29%'', ''30%'',
                        ''31%'', ''32%'', ''33%'', ''34%'', ''35%'', ''36%'', ''37%'', ''38%'', ''39%'',
                        ''40%'', ''41%'', ''42%'', ''43%'', ''44%'', ''45%'', ''46%'', ''47%'', ''48%'',
                        ''49%'', ''50%'', ''51%'', ''52%'', ''53%'', ''54%'', ''55%'', ''56%'', ''57%'',
                        ''58%'', ''59%'', ''60%'', ''61%'', ''62%'', ''63%'', ''64%'', ''65%'', ''66%'',
                        ''67%'', ''68%'', ''69%'', ''70%'', ''71%'', ''72%'', ''73%'', ''74%'', ''75%'',
                        ''76%'', ''77%'', ''78%'', ''79%'', ''80%'', ''81%'', ''82%'', ''83%'', ''84%'',
                        ''85%'', ''86%'', ''87%'', ''88%'', ''89%'', ''90%'', ''91%'', ''92%'', ''93%'',
                        ''94%'', ''95%'', ''96%'', ''97%'', ''98%'', ''99%'', ''100%'']'
                type: object
              adoption:
                description: Taking nodes over. One that has another GPU stack is left alone until `stoker
                  adopt`.
                properties:
                  observeOnly:
                    description: 'Take no node over: change nothing on its host, and say in its GPUNode
                      what Stoker would do. A node that Stoker runs already goes on, and reports Stalled.'
                    type: boolean
                type: object
              removalRequestedAt:
                format: date-time
                type: string
                description: When the node was asked to withdraw its GPUs and remove Stoker's files.
              removalForced:
                type: boolean
                description: True if the removal does not wait for the node's GPU pods to end.
              pool:
                type: string
                description: The pool that the node belongs to.
              installer:
                description: The driver that Stoker installs on this node, and how far a change of it
                  is.
                properties:
                  step:
                    description: 'Serve, or a step of a change: Drain (free the GPUs), Stop (the installer''s
                      pod ends), Unload (the agent removes what is left), Verify (the new driver has to
                      run CUDA).'
                    type: string
                  since:
                    format: date-time
                    type: string
                    description: When the step began.
                  current:
                    description: A recipe fitted to a node. It is stored whole, so that no later release
                      fits it anew.
                    properties:
                      revision:
                        description: The value of the Node's stoker.dev/driver label, and the end of the
                          DaemonSet's name.
                        type: string
                      pool:
                        description: The pool whose pull secrets, proxy, certificates and mirror it uses.
                        type: string
                      recipe:
                        description: The settings that make one driver differ from another. Changing any
                          starts a rollout.
                        properties:
                          version:
                            maxLength: 32
                            type: string
                            description: The version to install, such as "580.95.05". A branch, such as
                              "580", is enough for a precompiled image. Unset means the last version that
                              a pool has completed, and for a new one a current one of branch 580. Ubuntu
                              26.04 has no image of that branch, and gets 595. A node whose pre-installed
                              driver has another version keeps serving its GPUs and reports Stalled.
                            pattern: ^[0-9]{3,4}([.][0-9]{1,3}){0,2}$
                          repository:
                            description: Where NVIDIA's driver images are, or a mirror of them. Stoker
                              adds the tag.
                            maxLength: 200
                            type: string
                            pattern: ^([-A-Za-z0-9.]+(:[0-9]+)?/)?[a-z0-9]([-a-z0-9._/]*[a-z0-9])?$
                          image:
                            maxLength: 255
                            type: string
                            x-kubernetes-validations:
                            - message: must be an image such as registry.example.com/driver:{version}-{os};
                                the other placeholders are {branch}, {kernel} and {arch}
                              rule: self.matches('^([-A-Za-z0-9._/:@]|[{](version|branch|os|kernel|arch)[}])+$')
                            - message: must be a whole image with a tag; for a mirror of NVIDIA's images,
                                leave it out and give repository the whole name, such as nvcr.io/nvidia/driver
                              rule: self.matches('^.*:[^/]+$')
                            description: An installer image of your own, in place of repository and its
                              tags. {version}, {branch}, {os}, {kernel} and {arch} are filled in for each
                              node.
                          precompiled:
                            description: Use the image that is built for the node's kernel, instead of
                              compiling on the node.
                            type: boolean
                          moduleType:
                            description: 'Which kernel modules to load. Auto: those that the node''s GPUs
                              need; where either will do, the open ones from branch 560 on.'
                            enum:
                            - Auto
                            - Open
                            - Proprietary
                            type: string
                          moduleParameters:
                            description: Parameters for the kernel modules, each as NAME=VALUE.
                            properties:
                              nvidia:
                                description: For nvidia, such as NVreg_EnableGpuFirmware=0.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              uvm:
                                description: For nvidia-uvm.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              modeset:
                                description: For nvidia-modeset.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              peermem:
                                description: For nvidia-peermem.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                            type: object
                          rdma:
                            description: GPUDirect RDMA. DMABuf makes sure of the open modules and Linux
                              5.12. Peermem loads nvidia-peermem on nodes with a Mellanox card. Both wait
                              for the network operator's driver.
                            enum:
                            - Disabled
                            - DMABuf
                            - Peermem
                            type: string
                          env:
                            additionalProperties:
                              maxLength: 1024
                              type: string
                            description: More environment variables for the installer, such as NVFM_CONFIG_FABRIC_MODE.
                            maxProperties: 16
                            type: object
                            x-kubernetes-validations:
                            - message: each key must be the name of an environment variable
                              rule: self.all(key, key.matches('^[A-Za-z_][A-Za-z0-9_]{0,99}$'))
                            - message: 'must not hold a variable that Stoker sets: use moduleType, rdma
                                or proxy'
                              rule: '!self.exists(key, key.matches(''^(DRIVER_CONFIG_DIGEST|KERNEL_MODULE_TYPE|GPU_DIRECT_RDMA_ENABLED|USE_HOST_MOFED|OPEN_KERNEL_MODULES_ENABLED|NVIDIA_VISIBLE_DEVICES|NODE_NAME|NODE_IP|(?i:(https?|no)_proxy))$''))'
                        type: object
                      image:
                        description: The installer's image.
                        type: string
                      moduleType:
                        description: The kernel modules' flavour.
                        enum:
                        - Open
                        - Proprietary
                        type: string
                      distribution:
                        description: The ID in the node's os-release.
                        type: string
                      peermem:
                        enum:
                        - Host
                        - NetworkOperator
                        type: string
                        description: Whose network driver nvidia-peermem is built against. Unset if it
                          is not loaded.
                    required:
                    - revision
                    - pool
                    - recipe
                    - image
                    - moduleType
                    - distribution
                    type: object
                  next:
                    description: A recipe fitted to a node. It is stored whole, so that no later release
                      fits it anew.
                    properties:
                      revision:
                        description: The value of the Node's stoker.dev/driver label, and the end of the
                          DaemonSet's name.
                        type: string
                      pool:
                        description: The pool whose pull secrets, proxy, certificates and mirror it uses.
                        type: string
                      recipe:
                        description: The settings that make one driver differ from another. Changing any
                          starts a rollout.
                        properties:
                          version:
                            maxLength: 32
                            type: string
                            description: The version to install, such as "580.95.05". A branch, such as
                              "580", is enough for a precompiled image. Unset means the last version that
                              a pool has completed, and for a new one a current one of branch 580. Ubuntu
                              26.04 has no image of that branch, and gets 595. A node whose pre-installed
                              driver has another version keeps serving its GPUs and reports Stalled.
                            pattern: ^[0-9]{3,4}([.][0-9]{1,3}){0,2}$
                          repository:
                            description: Where NVIDIA's driver images are, or a mirror of them. Stoker
                              adds the tag.
                            maxLength: 200
                            type: string
                            pattern: ^([-A-Za-z0-9.]+(:[0-9]+)?/)?[a-z0-9]([-a-z0-9._/]*[a-z0-9])?$
                          image:
                            maxLength: 255
                            type: string
                            x-kubernetes-validations:
                            - message: must be an image such as registry.example.com/driver:{version}-{os};
                                the other placeholders are {branch}, {kernel} and {arch}
                              rule: self.matches('^([-A-Za-z0-9._/:@]|[{](version|branch|os|kernel|arch)[}])+$')
                            - message: must be a whole image with a tag; for a mirror of NVIDIA's images,
                                leave it out and give repository the whole name, such as nvcr.io/nvidia/driver
                              rule: self.matches('^.*:[^/]+$')
                            description: An installer image of your own, in place of repository and its
                              tags. {version}, {branch}, {os}, {kernel} and {arch} are filled in for each
                              node.
                          precompiled:
                            description: Use the image that is built for the node's kernel, instead of
                              compiling on the node.
                            type: boolean
                          moduleType:
                            description: 'Which kernel modules to load. Auto: those that the node''s GPUs
                              need; where either will do, the open ones from branch 560 on.'
                            enum:
                            - Auto
                            - Open
                            - Proprietary
                            type: string
                          moduleParameters:
                            description: Parameters for the kernel modules, each as NAME=VALUE.
                            properties:
                              nvidia:
                                description: For nvidia, such as NVreg_EnableGpuFirmware=0.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              uvm:
                                description: For nvidia-uvm.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              modeset:
                                description: For nvidia-modeset.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              peermem:
                                description: For nvidia-peermem.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                            type: object
                          rdma:
                            description: GPUDirect RDMA. DMABuf makes sure of the open modules and Linux
                              5.12. Peermem loads nvidia-peermem on nodes with a Mellanox card. Both wait
                              for the network operator's driver.
                            enum:
                            - Disabled
                            - DMABuf
                            - Peermem
                            type: string
                          env:
                            additionalProperties:
                              maxLength: 1024
                              type: string
                            description: More environment variables for the installer, such as NVFM_CONFIG_FABRIC_MODE.
                            maxProperties: 16
                            type: object
                            x-kubernetes-validations:
                            - message: each key must be the name of an environment variable
                              rule: self.all(key, key.matches('^[A-Za-z_][A-Za-z0-9_]{0,99}$'))
                            - message: 'must not hold a variable that Stoker sets: use moduleType, rdma
                                or proxy'
                              rule: '!self.exists(key, key.matches(''^(DRIVER_CONFIG_DIGEST|KERNEL_MODULE_TYPE|GPU_DIRECT_RDMA_ENABLED|USE_HOST_MOFED|OPEN_KERNEL_MODULES_ENABLED|NVIDIA_VISIBLE_DEVICES|NODE_NAME|NODE_IP|(?i:(https?|no)_proxy))$''))'
                        type: object
                      image:
                        description: The installer's image.
                        type: string
                      moduleType:
                        description: The kernel modules' flavour.
                        enum:
                        - Open
                        - Proprietary
                        type: string
                      distribution:
                        description: The ID in the node's os-release.
                        type: string
                      peermem:
                        enum:
                        - Host
                        - NetworkOperator
                        type: string
                        description: Whose network driver nvidia-peermem is built against. Unset if it
                          is not loaded.
                    required:
                    - revision
                    - pool
                    - recipe
                    - image
                    - moduleType
                    - distribution
                    type: object
                  previous:
                    description: A recipe fitted to a node. It is stored whole, so that no later release
                      fits it anew.
                    properties:
                      revision:
                        description: The value of the Node's stoker.dev/driver label, and the end of the
                          DaemonSet's name.
                        type: string
                      pool:
                        description: The pool whose pull secrets, proxy, certificates and mirror it uses.
                        type: string
                      recipe:
                        description: The settings that make one driver differ from another. Changing any
                          starts a rollout.
                        properties:
                          version:
                            maxLength: 32
                            type: string
                            description: The version to install, such as "580.95.05". A branch, such as
                              "580", is enough for a precompiled image. Unset means the last version that
                              a pool has completed, and for a new one a current one of branch 580. Ubuntu
                              26.04 has no image of that branch, and gets 595. A node whose pre-installed
                              driver has another version keeps serving its GPUs and reports Stalled.
                            pattern: ^[0-9]{3,4}([.][0-9]{1,3}){0,2}$
                          repository:
                            description: Where NVIDIA's driver images are, or a mirror of them. Stoker
                              adds the tag.
                            maxLength: 200
                            type: string
                            pattern: ^([-A-Za-z0-9.]+(:[0-9]+)?/)?[a-z0-9]([-a-z0-9._/]*[a-z0-9])?$
                          image:
                            maxLength: 255
                            type: string
                            x-kubernetes-validations:
                            - message: must be an image such as registry.example.com/driver:{version}-{os};
                                the other placeholders are {branch}, {kernel} and {arch}
                              rule: self.matches('^([-A-Za-z0-9._/:@]|[{](version|branch|os|kernel|arch)[}])+$')
                            - message: must be a whole image with a tag; for a mirror of NVIDIA's images,
                                leave it out and give repository the whole name, such as nvcr.io/nvidia/driver
                              rule: self.matches('^.*:[^/]+$')
                            description: An installer image of your own, in place of repository and its
                              tags. {version}, {branch}, {os}, {kernel} and {arch} are filled in for each
                              node.
                          precompiled:
                            description: Use the image that is built for the node's kernel, instead of
                              compiling on the node.
                            type: boolean
                          moduleType:
                            description: 'Which kernel modules to load. Auto: those that the node''s GPUs
                              need; where either will do, the open ones from branch 560 on.'
                            enum:
                            - Auto
                            - Open
                            - Proprietary
                            type: string
                          moduleParameters:
                            description: Parameters for the kernel modules, each as NAME=VALUE.
                            properties:
                              nvidia:
                                description: For nvidia, such as NVreg_EnableGpuFirmware=0.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              uvm:
                                description: For nvidia-uvm.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              modeset:
                                description: For nvidia-modeset.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              peermem:
                                description: For nvidia-peermem.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                            type: object
                          rdma:
                            description: GPUDirect RDMA. DMABuf makes sure of the open modules and Linux
                              5.12. Peermem loads nvidia-peermem on nodes with a Mellanox card. Both wait
                              for the network operator's driver.
                            enum:
                            - Disabled
                            - DMABuf
                            - Peermem
                            type: string
                          env:
                            additionalProperties:
                              maxLength: 1024
                              type: string
                            description: More environment variables for the installer, such as NVFM_CONFIG_FABRIC_MODE.
                            maxProperties: 16
                            type: object
                            x-kubernetes-validations:
                            - message: each key must be the name of an environment variable
                              rule: self.all(key, key.matches('^[A-Za-z_][A-Za-z0-9_]{0,99}$'))
                            - message: 'must not hold a variable that Stoker sets: use moduleType, rdma
                                or proxy'
                              rule: '!self.exists(key, key.matches(''^(DRIVER_CONFIG_DIGEST|KERNEL_MODULE_TYPE|GPU_DIRECT_RDMA_ENABLED|USE_HOST_MOFED|OPEN_KERNEL_MODULES_ENABLED|NVIDIA_VISIBLE_DEVICES|NODE_NAME|NODE_IP|(?i:(https?|no)_proxy))$''))'
                        type: object
                      image:
                        description: The installer's image.
                        type: string
                      moduleType:
                        description: The kernel modules' flavour.
                        enum:
                        - Open
                        - Proprietary
                        type: string
                      distribution:
                        description: The ID in the node's os-release.
                        type: string
                      peermem:
                        enum:
                        - Host
                        - NetworkOperator
                        type: string
                        description: Whose network driver nvidia-peermem is built against. Unset if it
                          is not loaded.
                    required:
                    - revision
                    - pool
                    - recipe
                    - image
                    - moduleType
                    - distribution
                    type: object
                  provedGPUs:
                    type: integer
                    description: How many GPUs worked before the last change; a new driver must do as
                      well. Unset until a driver has worked here.
                  allocatableGPUs:
                    type: integer
                    description: How many GPUs were allocatable before the last change. Verify requires
                      as many.
                  migLayoutApplied:
                    type: boolean
                    description: Whether the node had its MIG layout before the last change. Verify then
                      requires it.
                  attempt:
                    type: string
                    description: The rollout that made the last change. Unset for one that disturbed nothing,
                      and so needed no place in the budget.
                  failure:
                    description: Something that only the controller can see, for the node's status.
                    properties:
                      reason:
                        description: The reason.
                        type: string
                      detail:
                        description: The particulars.
                        type: string
                    required:
                    - reason
                    - detail
                    type: object
                  notice:
                    description: Something that only the controller can see, for the node's status.
                    properties:
                      reason:
                        description: The reason.
                        type: string
                      detail:
                        description: The particulars.
                        type: string
                    required:
                    - reason
                    - detail
                    type: object
                  wait:
                    description: The timeout of a drain. It does not run while a pod is certain to end.
                    properties:
                      since:
                        format: date-time
                        type: string
                        description: When it started to run. Unset while it does not run.
                      jobTimeouts:
                        maximum: 16
                        minimum: 0
                        type: integer
                        description: How many drains for this change have timed out on a job. Each doubles
                          the timeout.
                      timedOutAt:
                        format: date-time
                        type: string
                        description: When the drain was abandoned, and the node returned to service.
                      pods:
                        items:
                          type: string
                        type: array
                        description: The pods, as namespace/name, that were left then.
                      detail:
                        type: string
                        description: What the drain was waiting for then.
                    type: object
                  forced:
                    type: boolean
                    description: Whether the removal goes on although the driver is in use.
                required:
                - current
                type: object
              rivals:
                items:
                  description: A part of another GPU stack.
                  properties:
                    role:
                      description: DevicePlugin, DRADriver, ChannelDriver (for ComputeDomains alone),
                        Driver, Toolkit, MIGManager or VMStack; or Workload, for a pod whose GPU Stoker
                        cannot identify.
                      type: string
                    source:
                      description: The DaemonSet, pod or socket by which it is known.
                      type: string
                  required:
                  - role
                  - source
                  type: object
                type: array
                description: The DaemonSets of another GPU stack that are meant for the node.
            type: object
            default: {}
            x-kubernetes-map-type: atomic
          status:
            description: What the node found and did.
            properties:
              observedGeneration:
                type: integer
                description: The metadata.generation that this status describes.
              reason:
                type: string
                description: The reason of the condition that matters most right now.
              message:
                type: string
                description: The message of the condition that matters most right now.
              conditions:
                description: The state in detail.
                items:
                  description: One aspect of the object's state.
                  properties:
                    type:
                      description: 'Ready (GPUs can be scheduled; true while degraded), Degraded, Reconciling,
                        Stalled, or one component: DriverReady, ToolkitReady, DevicePluginReady, NodeFeaturesReady,
                        MonitoringReady. A policy also has CRDsReady, and Healthy, which is false while
                        there is a fault to act on.'
                      type: string
                    status:
                      description: Whether the condition holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: Why, in one word that programs can rely on.
                      type: string
                    message:
                      description: Why, for people, and what to do about it.
                      type: string
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    observedGeneration:
                      type: integer
                      description: The metadata.generation that this was judged against.
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              phase:
                default: Discovering
                description: 'Where the node is. On the way: Discovering, InstallingDriver, ConfiguringRuntime,
                  Validating, Advertising. Schedulable: Ready, Degraded. Not schedulable: Standby, Failed,
                  RebootRequired, Unknown (the agent is gone). Left alone: Observing. Changing its driver,
                  or leaving: Draining, Releasing. Gone: NoGPU, Removed.'
                type: string
              product:
                type: string
                description: The node's most common GPU model.
              capacity:
                type: integer
                description: How many GPUs the node has.
              allocatable:
                type: integer
                description: How many of them the scheduler can give to pods, in use or not. A shared
                  one counts once.
              gpus:
                description: Each GPU, but for those that have left the driver for passthrough.
                items:
                  description: One GPU.
                  properties:
                    pciAddress:
                      description: Its address on the PCI bus.
                      type: string
                    uuid:
                      type: string
                      description: Its UUID, which is also its device id towards the kubelet. A replica's
                        is UUID::N.
                    name:
                      type: string
                      description: Its product name.
                    deviceNode:
                      type: string
                      description: Its file in /dev.
                    numaNode:
                      type: integer
                      description: The NUMA node that it is attached to.
                    computeCapability:
                      type: string
                      description: Its CUDA compute capability.
                    memoryMiB:
                      type: integer
                      description: Its memory.
                    memorySource:
                      enum:
                      - NVML
                      - CUDA
                      - System
                      type: string
                      description: Where the memory figure came from. System means that the GPU shares
                        the system's memory.
                    sources:
                      additionalProperties:
                        type: string
                      type: object
                      description: 'Where each fact came from that NVML did not give: procfs, CUDA or
                        System.'
                    nvml:
                      additionalProperties:
                        type: string
                      type: object
                      description: 'Each NVML function that did not answer, with what it did: NotSupported,
                        MissingSymbol, NoPermission, Nonsense, Error, Hang or Crash. Some NotSupported
                        are normal on any card.'
                    xidSource:
                      enum:
                      - NVML
                      - KernelLog
                      - None
                      type: string
                      description: How its Xids are heard of. The kernel's log is read beside NVML's events
                        too.
                    proof:
                      enum:
                      - Kernel
                      - Workload
                      type: string
                      description: 'How it is known to run CUDA. Kernel: it ran the check kernel. Workload:
                        it was in use, so it was left alone; CUDA starts on it, and another process computes
                        on it. Unset for a GPU in MIG mode that has no instance.'
                    state:
                      type: string
                      description: OnTrial until it has a proof, then Serving. Withdrawn after a fault
                        or by an admin, and KeptOut after too many faults.
                    healthy:
                      type: boolean
                      description: False if a fault or an admin keeps it from pods. Unset while that is
                        not known.
                    reset:
                      type: string
                      description: 'How far its reset is: WaitingForIdle, WaitingForTurn, Running, Done
                        or Failed.'
                    replicas:
                      type: integer
                      description: How many times it is offered, if it is shared.
                    resource:
                      type: string
                      description: What pods ask for to get a replica, if it is shared.
                    mps:
                      type: string
                      description: The limits of each process, if it is shared whole through MPS.
                    instances:
                      items:
                        description: A part of a GPU that a pod can be given.
                        properties:
                          uuid:
                            description: Its UUID, which is also its device id towards the kubelet.
                            type: string
                          profile:
                            description: Such as 1g.10gb.
                            type: string
                          resource:
                            type: string
                            description: What pods ask for to get it. Unset with DRA.
                        required:
                        - uuid
                        - profile
                        type: object
                      type: array
                      description: Its MIG instances, if it is in MIG mode. Those that are made for claims
                        are left out.
                    schedulable:
                      description: Whether the scheduler can give it to pods.
                      type: boolean
                    reason:
                      type: string
                      description: Why it is not offered.
                    message:
                      type: string
                      description: Why it is not offered, for people, and what to do about it.
                  required:
                  - pciAddress
                  - schedulable
                  type: object
                type: array
              passthrough:
                items:
                  description: A GPU that virtual machines have, are to have, or could claim.
                  properties:
                    pciAddress:
                      description: Its address on the PCI bus, which is also its device id towards the
                        kubelet.
                      type: string
                    ids:
                      description: Its vendor and device, as KubeVirt's pciVendorSelector takes them.
                      type: string
                    iommuGroup:
                      type: string
                      description: Its IOMMU group.
                    bound:
                      default: false
                      description: Whether it has left the driver, and so is not among the node's gpus.
                      type: boolean
                    resource:
                      type: string
                      description: What pods ask for to get it. Unset with DRA.
                    schedulable:
                      description: Whether the scheduler can give it to a virtual machine.
                      type: boolean
                    reason:
                      type: string
                      description: Why it is not offered.
                    message:
                      type: string
                      description: Why it is not offered, for people, and what to do about it.
                  required:
                  - pciAddress
                  - ids
                  - schedulable
                  type: object
                type: array
                description: What spec.passthrough comes to for each GPU that it concerns.
              accelerators:
                items:
                  description: A device of another vendor than NVIDIA.
                  properties:
                    driver:
                      description: The DRA driver that offers it.
                      type: string
                    name:
                      description: Its name in the ResourceSlices.
                      type: string
                    pciAddress:
                      description: Its address on the PCI bus.
                      type: string
                    model:
                      description: Its product name.
                      type: string
                    parent:
                      type: string
                      description: The address of the device that it is a virtual function of.
                    memoryMiB:
                      type: integer
                      description: Its own memory.
                    healthy:
                      type: boolean
                      description: False if a fault keeps it from pods. Unset while it is being set up
                        or probed.
                    schedulable:
                      description: Whether the scheduler can give it to pods.
                      type: boolean
                    reason:
                      type: string
                      description: Why it is not offered.
                    message:
                      type: string
                      description: Why it is not offered, for people, and what to do about it.
                  required:
                  - driver
                  - name
                  - pciAddress
                  - model
                  - schedulable
                  type: object
                type: array
                description: Each device of the drivers in spec.accelerators. They count in capacity and
                  allocatable.
              driver:
                description: The driver that is loaded.
                properties:
                  version:
                    description: The kernel module's version.
                    type: string
                  cudaVersion:
                    type: string
                    description: The newest CUDA version that it supports.
                required:
                - version
                type: object
              runtime:
                description: The container runtime, as it describes itself.
                properties:
                  name:
                    description: Its name.
                    type: string
                  version:
                    description: Its version.
                    type: string
                  cdi:
                    description: Whether it has CDI on.
                    type: boolean
                  restart:
                    type: string
                    description: 'How far a restart is that counts against spec.disruption.maxRuntimeRestarts:
                      WaitingForTurn or Running.'
                required:
                - name
                - version
                - cdi
                type: object
              labels:
                additionalProperties:
                  type: string
                type: object
                description: The labels that the controller keeps on the Node. Unset until the agent knows
                  them.
              agent:
                description: The agent that wrote this status. Once that agent is gone, the status no
                  longer stands.
                properties:
                  podUID:
                    description: Its pod.
                    type: string
                  bootID:
                    description: The node's boot id.
                    type: string
                  startedAt:
                    description: When its process started, by the node's clock.
                    format: date-time
                    type: string
                  version:
                    description: Its Stoker version.
                    type: string
                required:
                - podUID
                - bootID
                - startedAt
                - version
                type: object
              platform:
                description: What decides which driver the node can have.
                properties:
                  owner:
                    description: Who provides its driver.
                    enum:
                    - Host
                    - Stoker
                    - Nobody
                    type: string
                  distribution:
                    default: ''
                    description: The ID in its os-release.
                    maxLength: 63
                    type: string
                  release:
                    default: ''
                    description: The VERSION_ID in its os-release.
                    maxLength: 63
                    type: string
                  kernel:
                    default: ''
                    description: The running kernel's release.
                    maxLength: 127
                    type: string
                  architecture:
                    default: ''
                    description: Such as amd64 or arm64.
                    maxLength: 15
                    type: string
                  pciDevices:
                    description: The PCI device id of each kind of GPU.
                    items:
                      type: integer
                    maxItems: 64
                    type: array
                  secureBoot:
                    default: false
                    description: Whether Secure Boot is on.
                    type: boolean
                  networkDriver:
                    enum:
                    - Host
                    - NetworkOperator
                    type: string
                    description: Who provides the driver of its Mellanox cards. Unset if it has none.
                  driverOnDisk:
                    default: false
                    description: Whether a driver's libraries have come onto its disk since Stoker installed
                      one.
                    type: boolean
                required:
                - owner
                type: object
              installer:
                type: string
                description: 'The answer to spec.installer. Released: nothing has a GPU open. Unloaded:
                  nothing is left of the driver. Incomplete: it is loaded without nvidia-peermem, which
                  was asked for.'
              dra:
                type: boolean
                description: True if its GPUs are offered through DRA, and not through the device plugin.
              clique:
                maxLength: 63
                type: string
                description: Its NVLinkClique, where ComputeDomains are turned on.
              rearrangement:
                type: string
                description: 'How far a change of its MIG layout, a move to or from DRA, or setting GPUs
                  aside for passthrough is: WaitingForTurn, Draining or Applying.'
              devicesChanging:
                type: boolean
                description: True while the kubelet may be unable to admit what the Node shows as allocatable.
                  The controller then gives the Node the taint stoker.dev/devices-changing.
              occupants:
                items:
                  type: string
                type: array
                description: The pods, as namespace/name, that a drain of the node is waiting for.
              affectedPods:
                items:
                  type: string
                type: array
                description: The pods, as namespace/name, on the GPUs that the rearrangement concerns.
              migLayout:
                type: string
                description: The MIG layout that the node has been asked for.
              layoutFailure:
                type: string
                description: Why applying that layout failed.
              memoryOffenders:
                items:
                  description: A pod that the guard warns about. The figures are those of the moment when
                    it began to.
                  properties:
                    namespace:
                      description: Its namespace.
                      type: string
                    name:
                      description: Its name.
                      type: string
                    uid:
                      description: Its uid.
                      type: string
                    reason:
                      description: MemoryLimitEscaped, HostMemoryLow, or HostMemoryCritical if it is the
                        one to evict.
                      type: string
                    message:
                      description: What it uses, and what to do about it.
                      type: string
                  required:
                  - namespace
                  - name
                  - uid
                  - reason
                  - message
                  type: object
                type: array
                description: The pods that the memory guard warns about, on a node whose GPU shares its
                  memory.
              memoryEvictions:
                items:
                  description: A pod whose containers the memory guard has killed.
                  properties:
                    namespace:
                      description: The pod's namespace.
                      type: string
                    name:
                      description: The pod's name.
                      type: string
                    uid:
                      description: The pod's uid.
                      type: string
                    time:
                      description: When the containers were killed.
                      format: date-time
                      type: string
                    message:
                      description: The pod's memory usage and limit, and the node's available memory,
                        at that time.
                      type: string
                  required:
                  - namespace
                  - name
                  - uid
                  - time
                  - message
                  type: object
                type: array
                description: The memory guard's evictions in the last hour, oldest first. At most 16 are
                  listed.
              observation:
                description: What Stoker finds on a node that it leaves alone, and what it would do there.
                properties:
                  rivals:
                    description: What there is of another GPU stack.
                    items:
                      description: A part of another GPU stack.
                      properties:
                        role:
                          description: DevicePlugin, DRADriver, ChannelDriver (for ComputeDomains alone),
                            Driver, Toolkit, MIGManager or VMStack; or Workload, for a pod whose GPU Stoker
                            cannot identify.
                          type: string
                        source:
                          description: The DaemonSet, pod or socket by which it is known.
                          type: string
                      required:
                      - role
                      - source
                      type: object
                    type: array
                  steps:
                    description: What Stoker would do on taking the node over.
                    items:
                      type: string
                    type: array
                  drain:
                    type: string
                    description: Why its GPU pods would have to go first. Unset if they can keep running.
                  obstacle:
                    type: string
                    description: Why it would not work afterwards, and what to do.
                type: object
              stateBackup:
                type: string
                description: The agent's copy of GPU faults, and of the modes and drivers to restore,
                  from which it rebuilds lost state files. The format is internal. Unset if there are
                  none.
            type: object
            default: {}
            x-kubernetes-map-type: atomic
    deprecated: true
    deprecationWarning: stoker.dev/v1alpha1 GPUNode is deprecated; use stoker.dev/v1. `stoker convert
      FILE` rewrites a manifest.
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions:
      - v1
      clientConfig:
        service:
          namespace: stoker
          name: stoker-webhook
          port: 10250
          path: /convert
