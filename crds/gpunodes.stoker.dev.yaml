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
        description: GPUNode has the desired and observed GPU state of the Node with the same name.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The desired state of the node. An omitted field has the ClusterPolicy's default.
              The controller writes this spec; edit the ClusterPolicy instead.
            properties:
              driver:
                description: The NVIDIA kernel driver and its libraries. Stoker never changes a preinstalled
                  driver, to which only version and searchPaths apply.
                properties:
                  version:
                    maxLength: 32
                    type: string
                    description: The driver version to install, such as "580.95.05". For a precompiled
                      image, a branch such as "580" is enough. If unset, a pool keeps the last version
                      that it rolled out, and a new pool gets a current version of branch 580 (595 on
                      Ubuntu 26.04, which has no 580 image). A node whose preinstalled driver has another
                      version keeps its GPUs allocatable, and reports Stalled.
                    pattern: ^[0-9]{3,4}([.][0-9]{1,3}){0,2}$
                  repository:
                    description: The repository of NVIDIA's driver images, or a mirror of it. Stoker appends
                      the tag.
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
                    description: A custom installer image, which overrides repository. The placeholders
                      {version}, {branch}, {os}, {kernel} and {arch} are replaced for each node.
                  precompiled:
                    description: Use the image that is built for the node's kernel, instead of compiling
                      on the node.
                    type: boolean
                  moduleType:
                    description: The type of kernel modules to load. Auto selects the type that the node's
                      GPUs require; if both work, it selects Open from branch 560 on.
                    enum:
                    - Auto
                    - Open
                    - Proprietary
                    type: string
                  moduleParameters:
                    description: Parameters for the kernel modules, each as NAME=VALUE.
                    properties:
                      nvidia:
                        description: Parameters for the nvidia module, such as NVreg_EnableGpuFirmware=0.
                        items:
                          maxLength: 200
                          type: string
                          pattern: ^[A-Za-z0-9_]+=[!-~]+$
                        maxItems: 32
                        type: array
                      uvm:
                        description: Parameters for the nvidia-uvm module.
                        items:
                          maxLength: 200
                          type: string
                          pattern: ^[A-Za-z0-9_]+=[!-~]+$
                        maxItems: 32
                        type: array
                      modeset:
                        description: Parameters for the nvidia-modeset module.
                        items:
                          maxLength: 200
                          type: string
                          pattern: ^[A-Za-z0-9_]+=[!-~]+$
                        maxItems: 32
                        type: array
                      peermem:
                        description: Parameters for the nvidia-peermem module.
                        items:
                          maxLength: 200
                          type: string
                          pattern: ^[A-Za-z0-9_]+=[!-~]+$
                        maxItems: 32
                        type: array
                    type: object
                  rdma:
                    description: The GPUDirect RDMA mode. DMABuf requires the open kernel modules and
                      Linux 5.12. Peermem loads nvidia-peermem on nodes with a Mellanox NIC. Both wait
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
                    description: Additional environment variables for the installer, such as NVFM_CONFIG_FABRIC_MODE.
                    maxProperties: 16
                    type: object
                    x-kubernetes-validations:
                    - message: each key must be the name of an environment variable
                      rule: self.all(key, key.matches('^[A-Za-z_][A-Za-z0-9_]{0,99}$'))
                    - message: 'must not contain a variable that Stoker sets: use moduleType, rdma or
                        proxy'
                      rule: '!self.exists(key, key.matches(''^(DRIVER_CONFIG_DIGEST|KERNEL_MODULE_TYPE|GPU_DIRECT_RDMA_ENABLED|USE_HOST_MOFED|OPEN_KERNEL_MODULES_ENABLED|NVIDIA_VISIBLE_DEVICES|NODE_NAME|NODE_IP|(?i:(https?|no)_proxy))$''))'
                  enabled:
                    description: Install a driver on each node that has none, and keep it up to date.
                      If false, a driver that Stoker has already installed stays unchanged.
                    type: boolean
                  searchPaths:
                    description: Directories on the node to search for the driver's libraries and programs,
                      before the standard directories.
                    items:
                      maxLength: 255
                      type: string
                      pattern: ^/[ -~]*$
                    maxItems: 16
                    type: array
                  access:
                    description: The installer's access to its image and to package repositories. Changing
                      it does not start a rollout.
                    properties:
                      imagePullSecrets:
                        description: The names of Secrets in Stoker's namespace for pulling the installer
                          image.
                        items:
                          maxLength: 253
                          type: string
                          pattern: ^[a-z0-9][-a-z0-9.]*$
                        maxItems: 8
                        type: array
                      proxy:
                        description: The proxy through which the installer reaches package repositories.
                        properties:
                          httpProxy:
                            maxLength: 255
                            type: string
                            description: The proxy URL for HTTP requests, such as http://proxy.example.com:3128.
                            pattern: ^[a-z0-9]+://[!-?A-~]+$
                          httpsProxy:
                            maxLength: 255
                            type: string
                            description: The proxy URL for HTTPS requests.
                            pattern: ^[a-z0-9]+://[!-?A-~]+$
                          noProxy:
                            maxLength: 2048
                            type: string
                            description: A comma-separated list of hosts to reach without the proxy.
                        type: object
                      secretEnv:
                        maxLength: 253
                        type: string
                        description: The name of a Secret in Stoker's namespace whose keys become environment
                          variables of the installer, such as UBUNTU_PRO_TOKEN or a proxy URL that contains
                          a password.
                        pattern: ^[a-z0-9][-a-z0-9.]*$
                      caConfigMap:
                        maxLength: 253
                        type: string
                        description: The name of a ConfigMap in Stoker's namespace with CA certificates
                          for the installer to trust.
                        pattern: ^[a-z0-9][-a-z0-9.]*$
                      mirrorConfigMap:
                        maxLength: 253
                        type: string
                        description: The name of a ConfigMap in Stoker's namespace with apt, dnf or zypper
                          repository files for the installer.
                        pattern: ^[a-z0-9][-a-z0-9.]*$
                    type: object
                type: object
              toolkit:
                description: The injection of GPUs and driver files into containers.
                properties:
                  enabled:
                    description: 'Write a CDI spec on each node, and use it if the container runtime has
                      CDI enabled. If false, Stoker writes no spec and changes no runtime, and pods get
                      GPUs as plain devices and mounts. After disabling it, recreate the GPU pods: those
                      that use CDI cannot restart.'
                    type: boolean
                  configureRuntime:
                    description: Edit the container runtime's config and restart the runtime, if CDI is
                      disabled or nvidiaRuntime needs a handler. A failed change is reverted and not retried;
                      to retry, set this to false and then to true. If false, earlier changes remain until
                      the policy is deleted.
                    type: boolean
                  allowDisruptiveRestart:
                    description: Allow a runtime restart that also restarts the control plane (on K3s
                      and RKE2), running containers or Docker. disruption.maxRuntimeRestarts limits the
                      number of nodes that restart at once.
                    type: boolean
                  nvidiaRuntime:
                    description: 'The source of NVIDIA''s runtime, for pods with runtimeClassName: nvidia.
                      None: Stoker does not set it up. Host: the toolkit that is installed on the node.
                      Image: NVIDIA''s toolkit image. It never becomes the default runtime, but any pod
                      with that class can access GPUs by setting NVIDIA_VISIBLE_DEVICES.'
                    enum:
                    - None
                    - Host
                    - Image
                    type: string
                  image:
                    description: 'The toolkit image for nvidiaRuntime: Image, version 1.19 or later. It
                      is pulled with the chart''s image pull secrets.'
                    maxLength: 255
                    type: string
                    pattern: ^[A-Za-z0-9][-A-Za-z0-9._/:@]*$
                type: object
              devicePlugin:
                description: The device plugin, which advertises GPUs to the kubelet.
                properties:
                  enabled:
                    description: Advertise GPUs as nvidia.com/gpu on nodes that do not use DRA. If false,
                      those nodes are validated and labelled, and then stay in the Standby phase.
                    type: boolean
                type: object
              sharing:
                description: Shares each GPU or MIG instance among several pods, through the device plugin.
                properties:
                  replicas:
                    description: The number of replicas to advertise for each shared GPU. 1 disables sharing,
                      so that the other fields have no effect. Changing it never stops a pod.
                    maximum: 256
                    minimum: 1
                    type: integer
                  strategy:
                    description: 'TimeSlicing: pods alternate on the GPU, with no memory isolation. MPS:
                      pods run concurrently, each within the limits in mps.'
                    enum:
                    - TimeSlicing
                    - MPS
                    type: string
                  mps:
                    description: The limits of each CUDA process under the MPS strategy.
                    properties:
                      threadPercent:
                        maximum: 100
                        minimum: 1
                        type: integer
                        description: The percentage of the GPU's threads for each process. If unset, they
                          are divided equally among the replicas.
                      memoryMiB:
                        maximum: 999999
                        minimum: 1
                        type: integer
                        description: The memory limit of each process, in MiB. If unset, the GPU's memory
                          is divided equally among the replicas. With unified memory, the memory guard's
                          reserve is subtracted first.
                      multiUser:
                        description: Let processes of different users run concurrently. If false, a process
                          waits until those of other users have exited. Older drivers do not support this.
                        type: boolean
                    type: object
                  rename:
                    description: Advertise shared GPUs as nvidia.com/gpu.shared, so that nvidia.com/gpu
                      always means a whole GPU.
                    type: boolean
                  indexes:
                    description: The indexes of the GPUs to share on each node, counted from 0 in PCI
                      bus order. If indexes and uuids are both empty, all GPUs are shared.
                    items:
                      maximum: 63
                      minimum: 0
                      type: integer
                    maxItems: 64
                    type: array
                  uuids:
                    description: The UUIDs of GPUs to share, in addition to those in indexes.
                    items:
                      maxLength: 40
                      type: string
                      pattern: ^GPU-[-0-9a-f]{36}$
                    maxItems: 64
                    type: array
                  failRequestsGreaterThanOne:
                    description: Fail a container that is allocated a replica and any further device,
                      because two replicas of a GPU get no more of its time than one. With MPS, such a
                      container always fails.
                    type: boolean
                type: object
              mig:
                description: Multi-Instance GPU (MIG). No GPU is partitioned until a layout is selected.
                properties:
                  strategy:
                    description: 'The resource names of MIG instances. single: nvidia.com/gpu, which requires
                      one profile on all of a node''s GPUs. mixed: a name for each profile, such as nvidia.com/mig-1g.10gb.
                      none: a GPU in MIG mode is not advertised, and no layout is applied.'
                    enum:
                    - single
                    - mixed
                    - none
                    type: string
                  layout:
                    maxLength: 63
                    type: string
                    description: 'The layout for nodes without an nvidia.com/mig.config label: a name
                      in layouts, all-disabled, all-enabled, all-balanced, or all-PROFILE, such as all-1g.10gb.
                      If unset, their GPUs are not changed. Changing it evicts the pods on the affected
                      GPUs, within the limits in rollout.'
                    pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                  layouts:
                    description: Custom layouts, each with a name and gpus.
                    items:
                      description: A named MIG configuration for a node's GPUs.
                      properties:
                        name:
                          description: The name by which mig.layout, or a Node's nvidia.com/mig.config
                            label, selects the layout.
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
                          description: The partitioning rules, each with indexes and instances. A GPU
                            uses the first rule that selects it, and is unpartitioned if none does.
                          items:
                            description: The MIG instances for a subset of a node's GPUs.
                            properties:
                              indexes:
                                description: The indexes of the GPUs, counted from 0 in PCI bus order.
                                  Empty selects all MIG-capable GPUs.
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
                                description: 'The number of instances of each MIG profile, such as 1g.10gb:
                                  7. Empty leaves the GPUs unpartitioned.'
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
                    - message: 'two layouts have the same name: use unique names'
                      rule: self.all(layout, self.exists_one(other, other.name == layout.name))
                type: object
                x-kubernetes-validations:
                - message: layout needs the strategy single or mixed
                  rule: '!has(self.layout) || self.layout == '''' || !has(self.strategy) || self.strategy
                    != ''none'''
              dra:
                description: Advertises GPUs through Dynamic Resource Allocation (DRA), as the driver
                  gpu.nvidia.com.
                properties:
                  enabled:
                    description: Advertise GPUs through DRA instead of the device plugin. This requires
                      Kubernetes 1.34 and CDI; a node without them keeps the device plugin and reports
                      Stalled. Changing it evicts each node's GPU pods, within the limits in rollout.
                    type: boolean
                  dynamicMIG:
                    description: With DRA enabled, also advertise every MIG instance that a GPU supports,
                      and create it when it is claimed. This requires the feature gate DRAPartitionableDevices,
                      and excludes GPUs that a MIG layout has partitioned.
                    type: boolean
                type: object
              passthrough:
                description: Binds GPUs to vfio-pci for virtual machines. Containers cannot use those
                  GPUs.
                properties:
                  enabled:
                    description: Advertise the GPUs that allGPUs or addresses reserve, and those that
                      the host binds to vfio-pci, to virtual machines. With DRA and the feature gate DRAPartitionableDevices,
                      a claim of the class vfio.gpu.nvidia.com can also bind any idle GPU for the claim's
                      lifetime.
                    type: boolean
                  allGPUs:
                    description: With passthrough enabled, reserve every GPU. Pods on them are evicted,
                      within the limits in rollout. A GPU that is no longer reserved returns to containers
                      when its virtual machine has stopped.
                    type: boolean
                  addresses:
                    description: The PCI addresses of GPUs to reserve, with the same effect as allGPUs.
                    items:
                      maxLength: 32
                      type: string
                      pattern: ^[0-9a-f]{4,5}:[0-9a-f]{2}:[01][0-9a-f][.][0-7]$
                    maxItems: 32
                    type: array
                  resourceName:
                    maxLength: 74
                    type: string
                    description: The extended resource that pods request from the device plugin. If unset,
                      it is derived from the model's name in the node's pci.ids, as in nvidia.com/TU104GL_TESLA_T4,
                      or else from the device ID, as in nvidia.com/1eb8.
                    pattern: ^nvidia[.]com/[A-Z0-9]([A-Za-z0-9_]*[A-Za-z0-9])?$
                type: object
              computeDomains:
                description: Lets the pods of a ComputeDomain share GPU memory over multi-node NVLink.
                properties:
                  enabled:
                    description: Advertise each node's IMEX channel, as the DRA driver compute-domain.nvidia.com.
                      This requires Kubernetes 1.34 and CDI, and works with both the device plugin and
                      dra. If it is disabled later, pods keep their channels.
                    type: boolean
                  failOnFabricErrors:
                    description: If true, a domain's pod fails to start, with the cause, on a node whose
                      NVLink fabric has an error. If false, it starts without a channel, as on a node
                      without multi-node NVLink.
                    type: boolean
                type: object
              accelerators:
                description: Advertises non-NVIDIA accelerators through Dynamic Resource Allocation (DRA).
                properties:
                  drivers:
                    description: 'The DRA drivers that Stoker provides, each with a DeviceClass of the
                      same name: gaudi.intel.com, gpu.intel.com, qat.intel.com. They require Kubernetes
                      1.34, CDI and the vendor''s kernel driver. If a driver is removed from the list,
                      pods keep their devices.'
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
                description: Discovery and labelling of GPU nodes.
                properties:
                  enabled:
                    description: Add the nvidia.com/gpu.* and nvidia.com/cuda.* labels to GPU nodes.
                    type: boolean
                  discovery:
                    description: 'How GPU nodes are discovered. NFD: by Node Feature Discovery. Builtin:
                      the agent runs on each node once per boot, and is removed if the node has no GPU.
                      Auto: NFD on the nodes that it covers, and Builtin on the others. Changing it can
                      replace the agent pods.'
                    enum:
                    - Auto
                    - NFD
                    - Builtin
                    type: string
                type: object
              monitoring:
                description: GPU metrics and the memory guard.
                properties:
                  enabled:
                    description: Serve dcgm-exporter's metrics and Stoker's own, on port 9400 of each
                      agent.
                    type: boolean
                  intervalSeconds:
                    description: The number of seconds between reads of the GPUs. A scrape returns the
                      latest reading.
                    maximum: 300
                    minimum: 1
                    type: integer
                  counters:
                    description: A counters file in dcgm-exporter's format, which replaces the default
                      fields.
                    properties:
                      configMap:
                        maxLength: 253
                        type: string
                        description: The name of the ConfigMap in Stoker's namespace that contains the
                          file. Edits apply immediately.
                        pattern: ^[a-z0-9][-a-z0-9.]*$
                      key:
                        maxLength: 253
                        type: string
                        description: The file's key in the ConfigMap. If unset, Stoker uses the only key,
                          or else dcgm-metrics.csv or metrics.
                        pattern: ^[-._A-Za-z0-9]+$
                    type: object
                    x-kubernetes-validations:
                    - message: 'key needs configMap: name the ConfigMap that holds the file'
                      rule: '!has(self.key) || has(self.configMap)'
                  podLabels:
                    description: The keys of pod labels to add to every series that names a pod, with
                      their values from when the pod started. app.kubernetes.io/name becomes app_kubernetes_io_name.
                    items:
                      maxLength: 253
                      type: string
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                    maxItems: 16
                    type: array
                  legacyHostname:
                    description: Emit the label Hostname in addition to hostname, as older versions of
                      dcgm-exporter did.
                    type: boolean
                  memoryGuard:
                    description: Protects nodes whose GPU shares the system's memory, such as GB10. On
                      those, CUDA allocations do not count against a pod's memory limit, and can freeze
                      the host.
                    properties:
                      action:
                        description: 'Evict: when available memory falls below reserveMiB, the agent kills
                          the pod that is furthest over its memory limit, regardless of priority and PodDisruptionBudgets.
                          Warn: only record Events, when a pod exceeds its limit including CUDA memory,
                          or less than twice the reserve is available; the host can freeze. Ignore: disable
                          the guard. The guard runs even if monitoring.enabled is false.'
                        enum:
                        - Warn
                        - Evict
                        - Ignore
                        type: string
                      reserveMiB:
                        description: The memory to keep available for the host, in MiB. It must be less
                          than half of the node's memory.
                        maximum: 1048576
                        minimum: 256
                        type: integer
                    type: object
                type: object
              fallback:
                description: The handling of a degraded node, whose GPUs run CUDA although a feature is
                  unavailable.
                properties:
                  mode:
                    description: 'Allow: schedule pods as usual. Taint: add stoker.dev/degraded:NoSchedule,
                      so that only pods that tolerate it are scheduled. Refuse: advertise none of the
                      node''s GPUs. Running pods are never evicted. A GB10 is always degraded, so Taint
                      and Refuse apply to every DGX Spark.'
                    enum:
                    - Allow
                    - Taint
                    - Refuse
                    type: string
                type: object
              health:
                description: When a GPU is marked unhealthy and stops being allocatable, and when it recovers.
                  Running pods are never stopped.
                properties:
                  xids:
                    description: Overrides for the built-in classification of Xid errors.
                    properties:
                      ignore:
                        description: Xids that never mark a GPU unhealthy. If the driver then requests
                          a reset, driverVerdict still applies.
                        items:
                          maximum: 9999
                          minimum: 1
                          type: integer
                        maxItems: 64
                        type: array
                      withdraw:
                        description: Xids that mark a GPU unhealthy, although they are informational or
                          caused by an application.
                        items:
                          maximum: 9999
                          minimum: 1
                          type: integer
                        maxItems: 64
                        type: array
                    type: object
                    x-kubernetes-validations:
                    - message: 'an Xid is in both ignore and withdraw: remove it from one list'
                      rule: '!has(self.ignore) || !has(self.withdraw) || !self.ignore.exists(xid, xid
                        in self.withdraw)'
                  ecc:
                    description: The response to a new uncorrectable memory error. Withdraw marks the
                      GPU unhealthy, Report only marks the node degraded, and Ignore does neither.
                    enum:
                    - Withdraw
                    - Report
                    - Ignore
                    type: string
                  rowRemapping:
                    description: The response to a failed row remapping; see ecc. A pending remapping
                      is at most reported.
                    enum:
                    - Withdraw
                    - Report
                    - Ignore
                    type: string
                  nvlink:
                    description: The response to an NVLink that has gone down; see ecc.
                    enum:
                    - Withdraw
                    - Report
                    - Ignore
                    type: string
                  driverVerdict:
                    description: The response when the driver requests a drain, a reset or a reboot; see
                      ecc.
                    enum:
                    - Withdraw
                    - Report
                    - Ignore
                    type: string
                  quietSeconds:
                    description: The number of seconds without an Xid or ECC error after which an unhealthy
                      GPU is validated again, and can become allocatable.
                    maximum: 86400
                    minimum: 10
                    type: integer
                  maxFaultsPerHour:
                    description: The number of faults in an hour from which a GPU recovers automatically.
                      One more quarantines it until an admin runs `stoker restore`.
                    maximum: 100
                    minimum: 0
                    type: integer
                  checkIntervalSeconds:
                    description: 'The number of seconds between periodic CUDA checks, each on the node''s
                      next GPU: 5 to 86400, or 0 to disable them. A GPU is also checked when a pod releases
                      it.'
                    type: integer
                    x-kubernetes-validations:
                    - message: must be from 5 to 86400 seconds, or 0 for never
                      rule: self == 0 || (self >= 5 && self <= 86400)
                  repair:
                    description: Load nvidia-uvm and create the driver's device nodes if they are missing.
                    type: boolean
                  taintOnGPULoss:
                    description: Add the taint stoker.dev/gpu-lost:NoSchedule to a node while any of its
                      GPUs is unhealthy, for jobs that need whole nodes.
                    type: boolean
                  reset:
                    description: Automatic reset of unhealthy GPUs.
                    properties:
                      enabled:
                        description: Reset an unhealthy GPU that needs it, once for each fault, when it
                          is not allocated and no process has it open. No pod is evicted for a reset.
                          disruption.maxGPUResets limits the number of nodes that reset at once.
                        type: boolean
                    type: object
                type: object
              disruption:
                description: Cluster-wide limits on concurrent disruptive operations. Each is a number
                  of nodes, or a percentage of the GPU nodes, which is rounded up. rollout.maxUnavailable
                  also applies.
                properties:
                  maxGPUResets:
                    description: The maximum number or percentage of nodes that reset GPUs at once; see
                      health.reset.enabled.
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
                    description: The maximum number or percentage of nodes in a disruptive runtime restart
                      at once; see toolkit.allowDisruptiveRestart.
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
                description: Migration from another GPU stack. Stoker does not change a node that has
                  one until you run `stoker adopt`.
                properties:
                  observeOnly:
                    description: 'If true, Stoker starts managing no further node: it changes nothing
                      on the host, and reports what it would do in the GPUNode''s status.observation.
                      A node that Stoker already manages keeps working, and reports Stalled.'
                    type: boolean
                type: object
              removalRequestedAt:
                format: date-time
                type: string
                description: When the controller asked the node to stop advertising its GPUs and delete
                  Stoker's files.
              removalForced:
                type: boolean
                description: True if the removal does not wait for the node's GPU pods to end.
              pool:
                type: string
                description: The pool that the node belongs to.
              installer:
                description: The driver that Stoker installs on this node, and the progress of a driver
                  change.
                properties:
                  step:
                    description: 'Serve, or a step of a driver change: Drain (the GPUs are freed), Stop
                      (the installer''s pod terminates), Unload (the agent removes the rest of the driver)
                      or Verify (the new driver must pass the CUDA check).'
                    type: string
                  since:
                    format: date-time
                    type: string
                    description: When the step began.
                  current:
                    description: A driver configuration resolved for one node. It is stored in full, so
                      that a Stoker upgrade does not change it.
                    properties:
                      revision:
                        description: The value of the Node's stoker.dev/driver label, and the suffix of
                          the DaemonSet's name.
                        type: string
                      pool:
                        description: The pool whose pull secrets, proxy, certificates and mirror the installer
                          uses.
                        type: string
                      recipe:
                        description: A driver configuration. Changing any of its fields starts a rollout.
                        properties:
                          version:
                            maxLength: 32
                            type: string
                            description: The driver version to install, such as "580.95.05". For a precompiled
                              image, a branch such as "580" is enough. If unset, a pool keeps the last
                              version that it rolled out, and a new pool gets a current version of branch
                              580 (595 on Ubuntu 26.04, which has no 580 image). A node whose preinstalled
                              driver has another version keeps its GPUs allocatable, and reports Stalled.
                            pattern: ^[0-9]{3,4}([.][0-9]{1,3}){0,2}$
                          repository:
                            description: The repository of NVIDIA's driver images, or a mirror of it.
                              Stoker appends the tag.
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
                            description: A custom installer image, which overrides repository. The placeholders
                              {version}, {branch}, {os}, {kernel} and {arch} are replaced for each node.
                          precompiled:
                            description: Use the image that is built for the node's kernel, instead of
                              compiling on the node.
                            type: boolean
                          moduleType:
                            description: The type of kernel modules to load. Auto selects the type that
                              the node's GPUs require; if both work, it selects Open from branch 560 on.
                            enum:
                            - Auto
                            - Open
                            - Proprietary
                            type: string
                          moduleParameters:
                            description: Parameters for the kernel modules, each as NAME=VALUE.
                            properties:
                              nvidia:
                                description: Parameters for the nvidia module, such as NVreg_EnableGpuFirmware=0.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              uvm:
                                description: Parameters for the nvidia-uvm module.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              modeset:
                                description: Parameters for the nvidia-modeset module.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              peermem:
                                description: Parameters for the nvidia-peermem module.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                            type: object
                          rdma:
                            description: The GPUDirect RDMA mode. DMABuf requires the open kernel modules
                              and Linux 5.12. Peermem loads nvidia-peermem on nodes with a Mellanox NIC.
                              Both wait for the network operator's driver.
                            enum:
                            - Disabled
                            - DMABuf
                            - Peermem
                            type: string
                          env:
                            additionalProperties:
                              maxLength: 1024
                              type: string
                            description: Additional environment variables for the installer, such as NVFM_CONFIG_FABRIC_MODE.
                            maxProperties: 16
                            type: object
                            x-kubernetes-validations:
                            - message: each key must be the name of an environment variable
                              rule: self.all(key, key.matches('^[A-Za-z_][A-Za-z0-9_]{0,99}$'))
                            - message: 'must not contain a variable that Stoker sets: use moduleType,
                                rdma or proxy'
                              rule: '!self.exists(key, key.matches(''^(DRIVER_CONFIG_DIGEST|KERNEL_MODULE_TYPE|GPU_DIRECT_RDMA_ENABLED|USE_HOST_MOFED|OPEN_KERNEL_MODULES_ENABLED|NVIDIA_VISIBLE_DEVICES|NODE_NAME|NODE_IP|(?i:(https?|no)_proxy))$''))'
                        type: object
                      image:
                        description: The installer's image.
                        type: string
                      moduleType:
                        description: 'The type of the kernel modules: Open or Proprietary.'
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
                        description: The provider of the network driver that nvidia-peermem is built against.
                          Unset if nvidia-peermem is not loaded.
                    required:
                    - revision
                    - pool
                    - recipe
                    - image
                    - moduleType
                    - distribution
                    type: object
                  next:
                    description: A driver configuration resolved for one node. It is stored in full, so
                      that a Stoker upgrade does not change it.
                    properties:
                      revision:
                        description: The value of the Node's stoker.dev/driver label, and the suffix of
                          the DaemonSet's name.
                        type: string
                      pool:
                        description: The pool whose pull secrets, proxy, certificates and mirror the installer
                          uses.
                        type: string
                      recipe:
                        description: A driver configuration. Changing any of its fields starts a rollout.
                        properties:
                          version:
                            maxLength: 32
                            type: string
                            description: The driver version to install, such as "580.95.05". For a precompiled
                              image, a branch such as "580" is enough. If unset, a pool keeps the last
                              version that it rolled out, and a new pool gets a current version of branch
                              580 (595 on Ubuntu 26.04, which has no 580 image). A node whose preinstalled
                              driver has another version keeps its GPUs allocatable, and reports Stalled.
                            pattern: ^[0-9]{3,4}([.][0-9]{1,3}){0,2}$
                          repository:
                            description: The repository of NVIDIA's driver images, or a mirror of it.
                              Stoker appends the tag.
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
                            description: A custom installer image, which overrides repository. The placeholders
                              {version}, {branch}, {os}, {kernel} and {arch} are replaced for each node.
                          precompiled:
                            description: Use the image that is built for the node's kernel, instead of
                              compiling on the node.
                            type: boolean
                          moduleType:
                            description: The type of kernel modules to load. Auto selects the type that
                              the node's GPUs require; if both work, it selects Open from branch 560 on.
                            enum:
                            - Auto
                            - Open
                            - Proprietary
                            type: string
                          moduleParameters:
                            description: Parameters for the kernel modules, each as NAME=VALUE.
                            properties:
                              nvidia:
                                description: Parameters for the nvidia module, such as NVreg_EnableGpuFirmware=0.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              uvm:
                                description: Parameters for the nvidia-uvm module.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              modeset:
                                description: Parameters for the nvidia-modeset module.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              peermem:
                                description: Parameters for the nvidia-peermem module.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                            type: object
                          rdma:
                            description: The GPUDirect RDMA mode. DMABuf requires the open kernel modules
                              and Linux 5.12. Peermem loads nvidia-peermem on nodes with a Mellanox NIC.
                              Both wait for the network operator's driver.
                            enum:
                            - Disabled
                            - DMABuf
                            - Peermem
                            type: string
                          env:
                            additionalProperties:
                              maxLength: 1024
                              type: string
                            description: Additional environment variables for the installer, such as NVFM_CONFIG_FABRIC_MODE.
                            maxProperties: 16
                            type: object
                            x-kubernetes-validations:
                            - message: each key must be the name of an environment variable
                              rule: self.all(key, key.matches('^[A-Za-z_][A-Za-z0-9_]{0,99}$'))
                            - message: 'must not contain a variable that Stoker sets: use moduleType,
                                rdma or proxy'
                              rule: '!self.exists(key, key.matches(''^(DRIVER_CONFIG_DIGEST|KERNEL_MODULE_TYPE|GPU_DIRECT_RDMA_ENABLED|USE_HOST_MOFED|OPEN_KERNEL_MODULES_ENABLED|NVIDIA_VISIBLE_DEVICES|NODE_NAME|NODE_IP|(?i:(https?|no)_proxy))$''))'
                        type: object
                      image:
                        description: The installer's image.
                        type: string
                      moduleType:
                        description: 'The type of the kernel modules: Open or Proprietary.'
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
                        description: The provider of the network driver that nvidia-peermem is built against.
                          Unset if nvidia-peermem is not loaded.
                    required:
                    - revision
                    - pool
                    - recipe
                    - image
                    - moduleType
                    - distribution
                    type: object
                  previous:
                    description: A driver configuration resolved for one node. It is stored in full, so
                      that a Stoker upgrade does not change it.
                    properties:
                      revision:
                        description: The value of the Node's stoker.dev/driver label, and the suffix of
                          the DaemonSet's name.
                        type: string
                      pool:
                        description: The pool whose pull secrets, proxy, certificates and mirror the installer
                          uses.
                        type: string
                      recipe:
                        description: A driver configuration. Changing any of its fields starts a rollout.
                        properties:
                          version:
                            maxLength: 32
                            type: string
                            description: The driver version to install, such as "580.95.05". For a precompiled
                              image, a branch such as "580" is enough. If unset, a pool keeps the last
                              version that it rolled out, and a new pool gets a current version of branch
                              580 (595 on Ubuntu 26.04, which has no 580 image). A node whose preinstalled
                              driver has another version keeps its GPUs allocatable, and reports Stalled.
                            pattern: ^[0-9]{3,4}([.][0-9]{1,3}){0,2}$
                          repository:
                            description: The repository of NVIDIA's driver images, or a mirror of it.
                              Stoker appends the tag.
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
                            description: A custom installer image, which overrides repository. The placeholders
                              {version}, {branch}, {os}, {kernel} and {arch} are replaced for each node.
                          precompiled:
                            description: Use the image that is built for the node's kernel, instead of
                              compiling on the node.
                            type: boolean
                          moduleType:
                            description: The type of kernel modules to load. Auto selects the type that
                              the node's GPUs require; if both work, it selects Open from branch 560 on.
                            enum:
                            - Auto
                            - Open
                            - Proprietary
                            type: string
                          moduleParameters:
                            description: Parameters for the kernel modules, each as NAME=VALUE.
                            properties:
                              nvidia:
                                description: Parameters for the nvidia module, such as NVreg_EnableGpuFirmware=0.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              uvm:
                                description: Parameters for the nvidia-uvm module.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              modeset:
                                description: Parameters for the nvidia-modeset module.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              peermem:
                                description: Parameters for the nvidia-peermem module.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                            type: object
                          rdma:
                            description: The GPUDirect RDMA mode. DMABuf requires the open kernel modules
                              and Linux 5.12. Peermem loads nvidia-peermem on nodes with a Mellanox NIC.
                              Both wait for the network operator's driver.
                            enum:
                            - Disabled
                            - DMABuf
                            - Peermem
                            type: string
                          env:
                            additionalProperties:
                              maxLength: 1024
                              type: string
                            description: Additional environment variables for the installer, such as NVFM_CONFIG_FABRIC_MODE.
                            maxProperties: 16
                            type: object
                            x-kubernetes-validations:
                            - message: each key must be the name of an environment variable
                              rule: self.all(key, key.matches('^[A-Za-z_][A-Za-z0-9_]{0,99}$'))
                            - message: 'must not contain a variable that Stoker sets: use moduleType,
                                rdma or proxy'
                              rule: '!self.exists(key, key.matches(''^(DRIVER_CONFIG_DIGEST|KERNEL_MODULE_TYPE|GPU_DIRECT_RDMA_ENABLED|USE_HOST_MOFED|OPEN_KERNEL_MODULES_ENABLED|NVIDIA_VISIBLE_DEVICES|NODE_NAME|NODE_IP|(?i:(https?|no)_proxy))$''))'
                        type: object
                      image:
                        description: The installer's image.
                        type: string
                      moduleType:
                        description: 'The type of the kernel modules: Open or Proprietary.'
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
                        description: The provider of the network driver that nvidia-peermem is built against.
                          Unset if nvidia-peermem is not loaded.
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
                    description: The number of validated GPUs before the last change, which a new driver
                      must match. Unset until a driver has worked on this node.
                  allocatableGPUs:
                    type: integer
                    description: The number of allocatable GPUs before the last change, which Verify requires.
                  migLayoutApplied:
                    type: boolean
                    description: Whether the MIG layout was applied before the last change. If so, Verify
                      requires it.
                  attempt:
                    type: string
                    description: The ID of the rollout that made the last change. Unset if the change
                      was not disruptive, and so did not count against rollout.maxUnavailable.
                  failure:
                    description: A problem that only the controller can detect. The agent copies it to
                      the node's status.
                    properties:
                      reason:
                        description: A machine-readable reason.
                        type: string
                      detail:
                        description: A description of the problem.
                        type: string
                    required:
                    - reason
                    - detail
                    type: object
                  notice:
                    description: A problem that only the controller can detect. The agent copies it to
                      the node's status.
                    properties:
                      reason:
                        description: A machine-readable reason.
                        type: string
                      detail:
                        description: A description of the problem.
                        type: string
                    required:
                    - reason
                    - detail
                    type: object
                  wait:
                    description: The timeout of a drain. The timer is stopped while a pod is certain to
                      end.
                    properties:
                      since:
                        format: date-time
                        type: string
                        description: When the timer started. Unset while it is stopped.
                      jobTimeouts:
                        maximum: 16
                        minimum: 0
                        type: integer
                        description: The number of drains for this change that timed out on a job. Each
                          doubles the timeout.
                      timedOutAt:
                        format: date-time
                        type: string
                        description: When the drain was abandoned, and the node returned to service.
                      pods:
                        items:
                          type: string
                        type: array
                        description: The pods, as namespace/name, that remained when the drain timed out.
                      detail:
                        type: string
                        description: What the drain was waiting for when it timed out.
                    type: object
                  forced:
                    type: boolean
                    description: Whether the removal continues although the driver is in use.
                required:
                - current
                type: object
              rivals:
                items:
                  description: A component of another GPU stack that conflicts with Stoker.
                  properties:
                    role:
                      description: 'The component''s role: DevicePlugin, DRADriver, ChannelDriver (for
                        ComputeDomains only), Driver, Toolkit, MIGManager or VMStack. Workload is a pod
                        whose GPU Stoker cannot identify.'
                      type: string
                    source:
                      description: The DaemonSet, pod or socket by which the component was detected.
                      type: string
                  required:
                  - role
                  - source
                  type: object
                type: array
                description: The DaemonSets of another GPU stack that select this node.
            type: object
            default: {}
            x-kubernetes-map-type: atomic
          status:
            description: The observed state of the node, as its agent reports it.
            properties:
              observedGeneration:
                type: integer
                description: The metadata.generation that this status describes.
              reason:
                type: string
                description: The reason of the most important condition.
              message:
                type: string
                description: The message of the most important condition.
              conditions:
                description: The object's conditions, one of each type.
                items:
                  description: One aspect of the object's current state.
                  properties:
                    type:
                      description: 'Ready (GPUs are schedulable, even if degraded), Degraded, Reconciling,
                        Stalled, or a component''s condition: DriverReady, ToolkitReady, DevicePluginReady,
                        NodeFeaturesReady or MonitoringReady. A policy also has CRDsReady, and Healthy,
                        which is False while a fault needs attention.'
                      type: string
                    status:
                      description: 'The condition''s status: True, False or Unknown.'
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: A stable, machine-readable reason for the status.
                      type: string
                    message:
                      description: A description of the status, and how to fix any problem.
                      type: string
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    observedGeneration:
                      type: integer
                      description: The metadata.generation for which the condition was evaluated.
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
                description: 'The node''s lifecycle phase. Starting: Discovering, InstallingDriver, ConfiguringRuntime,
                  Validating, Advertising. Schedulable: Ready, Degraded. Not schedulable: Standby, Failed,
                  RebootRequired, Unknown (the agent is not running). Not adopted: Observing. During a
                  driver change or removal: Draining, Releasing. Final: NoGPU, Removed.'
                type: string
              product:
                type: string
                description: The node's most common GPU model.
              capacity:
                type: integer
                description: The number of GPUs on the node.
              allocatable:
                type: integer
                description: The number of GPUs that the scheduler can allocate, including those in use.
                  A shared GPU counts once.
              gpus:
                description: The node's GPUs, except those that are bound to a passthrough driver.
                items:
                  description: The observed state of one GPU.
                  properties:
                    pciAddress:
                      description: The GPU's PCI address.
                      type: string
                    uuid:
                      type: string
                      description: The GPU's UUID, which is also its device ID in the kubelet. A replica's
                        ID is UUID::N.
                    name:
                      type: string
                      description: The GPU's product name.
                    deviceNode:
                      type: string
                      description: The path of the GPU's device node in /dev.
                    numaNode:
                      type: integer
                      description: The NUMA node that the GPU is attached to.
                    computeCapability:
                      type: string
                      description: The GPU's CUDA compute capability.
                    memoryMiB:
                      type: integer
                      description: The GPU's memory, in MiB.
                    memorySource:
                      enum:
                      - NVML
                      - CUDA
                      - System
                      type: string
                      description: The source of memoryMiB. System means that the GPU shares the system's
                        memory.
                    sources:
                      additionalProperties:
                        type: string
                      type: object
                      description: 'The source of each property that NVML did not report: procfs, CUDA
                        or System.'
                    nvml:
                      additionalProperties:
                        type: string
                      type: object
                      description: 'The outcome of each NVML function that failed: NotSupported, MissingSymbol,
                        NoPermission, Nonsense (an invalid value), Error, Hang or Crash. Some NotSupported
                        entries are normal.'
                    xidSource:
                      enum:
                      - NVML
                      - KernelLog
                      - None
                      type: string
                      description: The source of the GPU's Xid errors. With NVML, the kernel log is read
                        as well.
                    proof:
                      enum:
                      - Kernel
                      - Workload
                      type: string
                      description: 'How the GPU was validated. Kernel: it ran the CUDA check''s kernel.
                        Workload: it was in use, so no kernel was run; CUDA initializes on it, and another
                        process computes on it. Unset for a GPU in MIG mode that has no instance.'
                    state:
                      type: string
                      description: OnTrial (not validated yet), Serving (validated), Withdrawn (unhealthy,
                        or withdrawn by an admin) or KeptOut (quarantined after too many faults).
                    healthy:
                      type: boolean
                      description: False if the GPU has a fault or an admin has withdrawn it. Unset while
                        its health is unknown.
                    reset:
                      type: string
                      description: 'The stage of the GPU''s reset: WaitingForIdle, WaitingForTurn (for
                        a disruption permit), Running, Done or Failed.'
                    replicas:
                      type: integer
                      description: The number of replicas that are advertised, if the GPU is shared.
                    resource:
                      type: string
                      description: The extended resource that pods request to get a replica, if the GPU
                        is shared.
                    mps:
                      type: string
                      description: The limits of each process, if the whole GPU is shared through MPS.
                    instances:
                      items:
                        description: A MIG instance that can be allocated to a pod.
                        properties:
                          uuid:
                            description: The instance's UUID, which is also its device ID in the kubelet.
                            type: string
                          profile:
                            description: The MIG profile, such as 1g.10gb.
                            type: string
                          resource:
                            type: string
                            description: The extended resource that pods request to get the instance.
                              Unset with DRA.
                        required:
                        - uuid
                        - profile
                        type: object
                      type: array
                      description: The MIG instances, if the GPU is in MIG mode. Those created for ResourceClaims
                        are omitted.
                    schedulable:
                      description: Whether the scheduler can allocate the GPU to pods.
                      type: boolean
                    reason:
                      type: string
                      description: A machine-readable reason why the GPU is not allocatable.
                    message:
                      type: string
                      description: Why the GPU is not allocatable, and how to fix it.
                  required:
                  - pciAddress
                  - schedulable
                  type: object
                type: array
              passthrough:
                items:
                  description: A GPU that is bound for passthrough, reserved for it, or claimable for
                    it.
                  properties:
                    pciAddress:
                      description: The GPU's PCI address, which is also its device ID in the kubelet.
                      type: string
                    ids:
                      description: The PCI vendor and device IDs, in the format of KubeVirt's pciVendorSelector.
                      type: string
                    iommuGroup:
                      type: string
                      description: The GPU's IOMMU group.
                    bound:
                      default: false
                      description: Whether the GPU is unbound from the NVIDIA driver, and so is not listed
                        in status.gpus.
                      type: boolean
                    resource:
                      type: string
                      description: The extended resource that pods request to get the GPU. Unset with
                        DRA.
                    schedulable:
                      description: Whether the scheduler can allocate the GPU to a virtual machine.
                      type: boolean
                    reason:
                      type: string
                      description: A machine-readable reason why the GPU is not allocatable.
                    message:
                      type: string
                      description: Why the GPU is not allocatable, and how to fix it.
                  required:
                  - pciAddress
                  - ids
                  - schedulable
                  type: object
                type: array
                description: The state of each GPU that spec.passthrough applies to.
              accelerators:
                items:
                  description: A non-NVIDIA accelerator.
                  properties:
                    driver:
                      description: The DRA driver that advertises the device.
                      type: string
                    name:
                      description: The device's name in the ResourceSlices.
                      type: string
                    pciAddress:
                      description: The device's PCI address.
                      type: string
                    model:
                      description: The device's product name.
                      type: string
                    parent:
                      type: string
                      description: For a virtual function, the PCI address of its physical function.
                    memoryMiB:
                      type: integer
                      description: The device's dedicated memory, in MiB.
                    healthy:
                      type: boolean
                      description: False if the device has a fault. Unset while it is being set up or
                        probed.
                    schedulable:
                      description: Whether the scheduler can allocate the device to pods.
                      type: boolean
                    reason:
                      type: string
                      description: A machine-readable reason why the device is not allocatable.
                    message:
                      type: string
                      description: Why the device is not allocatable, and how to fix it.
                  required:
                  - driver
                  - name
                  - pciAddress
                  - model
                  - schedulable
                  type: object
                type: array
                description: The devices of the drivers in spec.accelerators. They count in capacity and
                  allocatable.
              driver:
                description: The driver that is loaded.
                properties:
                  version:
                    description: The kernel module's version.
                    type: string
                  cudaVersion:
                    type: string
                    description: The newest CUDA version that the driver supports.
                required:
                - version
                type: object
              runtime:
                description: The container runtime, as it reports itself through CRI.
                properties:
                  name:
                    description: The runtime's name.
                    type: string
                  version:
                    description: The runtime's version.
                    type: string
                  cdi:
                    description: Whether CDI is enabled in the runtime.
                    type: boolean
                  restart:
                    type: string
                    description: 'The stage of a restart that counts against spec.disruption.maxRuntimeRestarts:
                      WaitingForTurn (for a disruption permit) or Running.'
                required:
                - name
                - version
                - cdi
                type: object
              labels:
                additionalProperties:
                  type: string
                type: object
                description: The labels that the controller maintains on the Node. Unset until the agent
                  has determined them.
              agent:
                description: The agent that wrote this status. The status is valid only while that agent
                  is running.
                properties:
                  podUID:
                    description: The UID of the agent's pod.
                    type: string
                  bootID:
                    description: The node's boot ID.
                    type: string
                  startedAt:
                    description: When the agent's process started, by the node's clock.
                    format: date-time
                    type: string
                  version:
                    description: The agent's Stoker version.
                    type: string
                required:
                - podUID
                - bootID
                - startedAt
                - version
                type: object
              platform:
                description: The properties of the node that determine which driver it can run.
                properties:
                  owner:
                    description: 'The provider of the node''s driver: Host (preinstalled), Stoker or Nobody.'
                    enum:
                    - Host
                    - Stoker
                    - Nobody
                    type: string
                  distribution:
                    default: ''
                    description: The ID in the node's os-release.
                    maxLength: 63
                    type: string
                  release:
                    default: ''
                    description: The VERSION_ID in the node's os-release.
                    maxLength: 63
                    type: string
                  kernel:
                    default: ''
                    description: The running kernel's release.
                    maxLength: 127
                    type: string
                  architecture:
                    default: ''
                    description: The CPU architecture, such as amd64 or arm64.
                    maxLength: 15
                    type: string
                  pciDevices:
                    description: The PCI device ID of each GPU model on the node.
                    items:
                      type: integer
                    maxItems: 64
                    type: array
                  secureBoot:
                    default: false
                    description: Whether Secure Boot is enabled.
                    type: boolean
                  networkDriver:
                    enum:
                    - Host
                    - NetworkOperator
                    type: string
                    description: The provider of the driver for the node's Mellanox NICs. Unset if the
                      node has none.
                  driverOnDisk:
                    default: false
                    description: Whether another driver's libraries have been installed on the host since
                      Stoker installed its driver.
                    type: boolean
                required:
                - owner
                type: object
              installer:
                type: string
                description: 'The agent''s response to spec.installer. Released: no process has a GPU
                  open. Unloaded: the driver is completely removed. Incomplete: the driver is loaded without
                  the requested nvidia-peermem.'
              dra:
                type: boolean
                description: True if the node's GPUs are advertised through DRA instead of the device
                  plugin.
              clique:
                maxLength: 63
                type: string
                description: The name of the node's NVLinkClique, if ComputeDomains are enabled.
              rearrangement:
                type: string
                description: 'The stage of a reconfiguration (a MIG layout change, a switch to or from
                  DRA, or reserving GPUs for passthrough): WaitingForTurn (for a disruption permit), Draining
                  or Applying.'
              devicesChanging:
                type: boolean
                description: True while the kubelet may be unable to admit pods for the Node's allocatable
                  devices. The controller then adds the taint stoker.dev/devices-changing to the Node.
              occupants:
                items:
                  type: string
                type: array
                description: The pods, as namespace/name, that a drain of the node is waiting for.
              affectedPods:
                items:
                  type: string
                type: array
                description: The pods, as namespace/name, that use the GPUs being reconfigured.
              migLayout:
                type: string
                description: The MIG layout that is requested for the node.
              layoutFailure:
                type: string
                description: Why the requested MIG layout could not be applied.
              memoryOffenders:
                items:
                  description: A pod that the memory guard warns about. The values are from when the warning
                    began.
                  properties:
                    namespace:
                      description: The pod's namespace.
                      type: string
                    name:
                      description: The pod's name.
                      type: string
                    uid:
                      description: The pod's UID.
                      type: string
                    reason:
                      description: MemoryLimitEscaped, HostMemoryLow, or HostMemoryCritical if the pod
                        is the eviction candidate.
                      type: string
                    message:
                      description: The pod's memory usage, and how to fix the problem.
                      type: string
                  required:
                  - namespace
                  - name
                  - uid
                  - reason
                  - message
                  type: object
                type: array
                description: The pods that the memory guard warns about, on a node with unified memory.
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
                      description: The pod's UID.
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
                description: 'A preview for a node that Stoker only observes: what it detects, and what
                  it would do.'
                properties:
                  rivals:
                    description: The components of another GPU stack that were detected on the node.
                    items:
                      description: A component of another GPU stack that conflicts with Stoker.
                      properties:
                        role:
                          description: 'The component''s role: DevicePlugin, DRADriver, ChannelDriver
                            (for ComputeDomains only), Driver, Toolkit, MIGManager or VMStack. Workload
                            is a pod whose GPU Stoker cannot identify.'
                          type: string
                        source:
                          description: The DaemonSet, pod or socket by which the component was detected.
                          type: string
                      required:
                      - role
                      - source
                      type: object
                    type: array
                  steps:
                    description: The actions that Stoker would take to adopt the node.
                    items:
                      type: string
                    type: array
                  drain:
                    type: string
                    description: Why adoption would have to evict the node's GPU pods. Unset if they can
                      keep running.
                  obstacle:
                    type: string
                    description: Why the node would not work after adoption, and how to fix it.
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
        description: GPUNode has the desired and observed GPU state of the Node with the same name.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The desired state of the node. An omitted field has the ClusterPolicy's default.
              The controller writes this spec; edit the ClusterPolicy instead.
            properties:
              driver:
                description: The NVIDIA kernel driver and its libraries. Stoker never changes a preinstalled
                  driver, to which only version and searchPaths apply.
                properties:
                  version:
                    maxLength: 32
                    type: string
                    description: The driver version to install, such as "580.95.05". For a precompiled
                      image, a branch such as "580" is enough. If unset, a pool keeps the last version
                      that it rolled out, and a new pool gets a current version of branch 580 (595 on
                      Ubuntu 26.04, which has no 580 image). A node whose preinstalled driver has another
                      version keeps its GPUs allocatable, and reports Stalled.
                    pattern: ^[0-9]{3,4}([.][0-9]{1,3}){0,2}$
                  repository:
                    description: The repository of NVIDIA's driver images, or a mirror of it. Stoker appends
                      the tag.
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
                    description: A custom installer image, which overrides repository. The placeholders
                      {version}, {branch}, {os}, {kernel} and {arch} are replaced for each node.
                  precompiled:
                    description: Use the image that is built for the node's kernel, instead of compiling
                      on the node.
                    type: boolean
                  moduleType:
                    description: The type of kernel modules to load. Auto selects the type that the node's
                      GPUs require; if both work, it selects Open from branch 560 on.
                    enum:
                    - Auto
                    - Open
                    - Proprietary
                    type: string
                  moduleParameters:
                    description: Parameters for the kernel modules, each as NAME=VALUE.
                    properties:
                      nvidia:
                        description: Parameters for the nvidia module, such as NVreg_EnableGpuFirmware=0.
                        items:
                          maxLength: 200
                          type: string
                          pattern: ^[A-Za-z0-9_]+=[!-~]+$
                        maxItems: 32
                        type: array
                      uvm:
                        description: Parameters for the nvidia-uvm module.
                        items:
                          maxLength: 200
                          type: string
                          pattern: ^[A-Za-z0-9_]+=[!-~]+$
                        maxItems: 32
                        type: array
                      modeset:
                        description: Parameters for the nvidia-modeset module.
                        items:
                          maxLength: 200
                          type: string
                          pattern: ^[A-Za-z0-9_]+=[!-~]+$
                        maxItems: 32
                        type: array
                      peermem:
                        description: Parameters for the nvidia-peermem module.
                        items:
                          maxLength: 200
                          type: string
                          pattern: ^[A-Za-z0-9_]+=[!-~]+$
                        maxItems: 32
                        type: array
                    type: object
                  rdma:
                    description: The GPUDirect RDMA mode. DMABuf requires the open kernel modules and
                      Linux 5.12. Peermem loads nvidia-peermem on nodes with a Mellanox NIC. Both wait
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
                    description: Additional environment variables for the installer, such as NVFM_CONFIG_FABRIC_MODE.
                    maxProperties: 16
                    type: object
                    x-kubernetes-validations:
                    - message: each key must be the name of an environment variable
                      rule: self.all(key, key.matches('^[A-Za-z_][A-Za-z0-9_]{0,99}$'))
                    - message: 'must not contain a variable that Stoker sets: use moduleType, rdma or
                        proxy'
                      rule: '!self.exists(key, key.matches(''^(DRIVER_CONFIG_DIGEST|KERNEL_MODULE_TYPE|GPU_DIRECT_RDMA_ENABLED|USE_HOST_MOFED|OPEN_KERNEL_MODULES_ENABLED|NVIDIA_VISIBLE_DEVICES|NODE_NAME|NODE_IP|(?i:(https?|no)_proxy))$''))'
                  enabled:
                    description: Install a driver on each node that has none, and keep it up to date.
                      If false, a driver that Stoker has already installed stays unchanged.
                    type: boolean
                  searchPaths:
                    description: Directories on the node to search for the driver's libraries and programs,
                      before the standard directories.
                    items:
                      maxLength: 255
                      type: string
                      pattern: ^/[ -~]*$
                    maxItems: 16
                    type: array
                  imagePullSecrets:
                    description: The names of Secrets in Stoker's namespace for pulling the installer
                      image.
                    items:
                      maxLength: 253
                      type: string
                      pattern: ^[a-z0-9][-a-z0-9.]*$
                    maxItems: 8
                    type: array
                  proxy:
                    description: The proxy through which the installer reaches package repositories.
                    properties:
                      httpProxy:
                        maxLength: 255
                        type: string
                        description: The proxy URL for HTTP requests, such as http://proxy.example.com:3128.
                        pattern: ^[a-z0-9]+://[!-?A-~]+$
                      httpsProxy:
                        maxLength: 255
                        type: string
                        description: The proxy URL for HTTPS requests.
                        pattern: ^[a-z0-9]+://[!-?A-~]+$
                      noProxy:
                        maxLength: 2048
                        type: string
                        description: A comma-separated list of hosts to reach without the proxy.
                    type: object
                  secretEnv:
                    maxLength: 253
                    type: string
                    description: The name of a Secret in Stoker's namespace whose keys become environment
                      variables of the installer, such as UBUNTU_PRO_TOKEN or a proxy URL that contains
                      a password.
                    pattern: ^[a-z0-9][-a-z0-9.]*$
                  caConfigMap:
                    maxLength: 253
                    type: string
                    description: The name of a ConfigMap in Stoker's namespace with CA certificates for
                      the installer to trust.
                    pattern: ^[a-z0-9][-a-z0-9.]*$
                  mirrorConfigMap:
                    maxLength: 253
                    type: string
                    description: The name of a ConfigMap in Stoker's namespace with apt, dnf or zypper
                      repository files for the installer.
                    pattern: ^[a-z0-9][-a-z0-9.]*$
                type: object
              toolkit:
                description: The injection of GPUs and driver files into containers.
                properties:
                  enabled:
                    description: 'Write a CDI spec on each node, and use it if the container runtime has
                      CDI enabled. If false, Stoker writes no spec and changes no runtime, and pods get
                      GPUs as plain devices and mounts. After disabling it, recreate the GPU pods: those
                      that use CDI cannot restart.'
                    type: boolean
                  configureRuntime:
                    description: Edit the container runtime's config and restart the runtime, if CDI is
                      disabled or nvidiaRuntime needs a handler. A failed change is reverted and not retried;
                      to retry, set this to false and then to true. If false, earlier changes remain until
                      the policy is deleted.
                    type: boolean
                  allowDisruptiveRestart:
                    description: Allow a runtime restart that also restarts the control plane (on K3s
                      and RKE2), running containers or Docker. disruption.maxRuntimeRestarts limits the
                      number of nodes that restart at once.
                    type: boolean
                  nvidiaRuntime:
                    description: 'The source of NVIDIA''s runtime, for pods with runtimeClassName: nvidia.
                      None: Stoker does not set it up. Host: the toolkit that is installed on the node.
                      Image: NVIDIA''s toolkit image. It never becomes the default runtime, but any pod
                      with that class can access GPUs by setting NVIDIA_VISIBLE_DEVICES.'
                    enum:
                    - None
                    - Host
                    - Image
                    type: string
                  image:
                    description: 'The toolkit image for nvidiaRuntime: Image, version 1.19 or later. It
                      is pulled with the chart''s image pull secrets.'
                    maxLength: 255
                    type: string
                    pattern: ^[A-Za-z0-9][-A-Za-z0-9._/:@]*$
                type: object
              devicePlugin:
                description: The device plugin, which advertises GPUs to the kubelet.
                properties:
                  enabled:
                    description: Advertise GPUs as nvidia.com/gpu on nodes that do not use DRA. If false,
                      those nodes are validated and labelled, and then stay in the Standby phase.
                    type: boolean
                type: object
              sharing:
                description: Shares each GPU or MIG instance among several pods, through the device plugin.
                properties:
                  replicas:
                    description: The number of replicas to advertise for each shared GPU. 1 disables sharing,
                      so that the other fields have no effect. Changing it never stops a pod.
                    maximum: 256
                    minimum: 1
                    type: integer
                  strategy:
                    description: 'TimeSlicing: pods alternate on the GPU, with no memory isolation. MPS:
                      pods run concurrently, each within the limits in mps.'
                    enum:
                    - TimeSlicing
                    - MPS
                    type: string
                  mps:
                    description: The limits of each CUDA process under the MPS strategy.
                    properties:
                      threadPercent:
                        maximum: 100
                        minimum: 1
                        type: integer
                        description: The percentage of the GPU's threads for each process. If unset, they
                          are divided equally among the replicas.
                      memoryMiB:
                        maximum: 999999
                        minimum: 1
                        type: integer
                        description: The memory limit of each process, in MiB. If unset, the GPU's memory
                          is divided equally among the replicas. With unified memory, the memory guard's
                          reserve is subtracted first.
                      multiUser:
                        description: Let processes of different users run concurrently. If false, a process
                          waits until those of other users have exited. Older drivers do not support this.
                        type: boolean
                    type: object
                  rename:
                    description: Advertise shared GPUs as nvidia.com/gpu.shared, so that nvidia.com/gpu
                      always means a whole GPU.
                    type: boolean
                  indexes:
                    description: The indexes of the GPUs to share on each node, counted from 0 in PCI
                      bus order. If indexes and uuids are both empty, all GPUs are shared.
                    items:
                      maximum: 63
                      minimum: 0
                      type: integer
                    maxItems: 64
                    type: array
                  uuids:
                    description: The UUIDs of GPUs to share, in addition to those in indexes.
                    items:
                      maxLength: 40
                      type: string
                      pattern: ^GPU-[-0-9a-f]{36}$
                    maxItems: 64
                    type: array
                  failRequestsGreaterThanOne:
                    description: Fail a container that is allocated a replica and any further device,
                      because two replicas of a GPU get no more of its time than one. With MPS, such a
                      container always fails.
                    type: boolean
                type: object
              mig:
                description: Multi-Instance GPU (MIG). No GPU is partitioned until a layout is selected.
                properties:
                  strategy:
                    description: 'The resource names of MIG instances. single: nvidia.com/gpu, which requires
                      one profile on all of a node''s GPUs. mixed: a name for each profile, such as nvidia.com/mig-1g.10gb.
                      none: a GPU in MIG mode is not advertised, and no layout is applied.'
                    enum:
                    - single
                    - mixed
                    - none
                    type: string
                  layout:
                    maxLength: 63
                    type: string
                    description: 'The layout for nodes without an nvidia.com/mig.config label: a name
                      in layouts, all-disabled, all-enabled, all-balanced, or all-PROFILE, such as all-1g.10gb.
                      If unset, their GPUs are not changed. Changing it evicts the pods on the affected
                      GPUs, within the limits in rollout.'
                    pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                  layouts:
                    description: Custom layouts, each with a name and gpus.
                    items:
                      description: A named MIG configuration for a node's GPUs.
                      properties:
                        name:
                          description: The name by which mig.layout, or a Node's nvidia.com/mig.config
                            label, selects the layout.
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
                          description: The partitioning rules, each with indexes and instances. A GPU
                            uses the first rule that selects it, and is unpartitioned if none does.
                          items:
                            description: The MIG instances for a subset of a node's GPUs.
                            properties:
                              indexes:
                                description: The indexes of the GPUs, counted from 0 in PCI bus order.
                                  Empty selects all MIG-capable GPUs.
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
                                description: 'The number of instances of each MIG profile, such as 1g.10gb:
                                  7. Empty leaves the GPUs unpartitioned.'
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
                    - message: 'two layouts have the same name: use unique names'
                      rule: self.all(layout, self.exists_one(other, other.name == layout.name))
                type: object
                x-kubernetes-validations:
                - message: layout needs the strategy single or mixed
                  rule: '!has(self.layout) || self.layout == '''' || !has(self.strategy) || self.strategy
                    != ''none'''
              dra:
                description: Advertises GPUs through Dynamic Resource Allocation (DRA), as the driver
                  gpu.nvidia.com.
                properties:
                  enabled:
                    description: Advertise GPUs through DRA instead of the device plugin. This requires
                      Kubernetes 1.34 and CDI; a node without them keeps the device plugin and reports
                      Stalled. Changing it evicts each node's GPU pods, within the limits in rollout.
                    type: boolean
                  dynamicMIG:
                    description: With DRA enabled, also advertise every MIG instance that a GPU supports,
                      and create it when it is claimed. This requires the feature gate DRAPartitionableDevices,
                      and excludes GPUs that a MIG layout has partitioned.
                    type: boolean
                type: object
              passthrough:
                description: Binds GPUs to vfio-pci for virtual machines. Containers cannot use those
                  GPUs.
                properties:
                  enabled:
                    description: Advertise the GPUs that allGPUs or addresses reserve, and those that
                      the host binds to vfio-pci, to virtual machines. With DRA and the feature gate DRAPartitionableDevices,
                      a claim of the class vfio.gpu.nvidia.com can also bind any idle GPU for the claim's
                      lifetime.
                    type: boolean
                  allGPUs:
                    description: With passthrough enabled, reserve every GPU. Pods on them are evicted,
                      within the limits in rollout. A GPU that is no longer reserved returns to containers
                      when its virtual machine has stopped.
                    type: boolean
                  addresses:
                    description: The PCI addresses of GPUs to reserve, with the same effect as allGPUs.
                    items:
                      maxLength: 32
                      type: string
                      pattern: ^[0-9a-f]{4,5}:[0-9a-f]{2}:[01][0-9a-f][.][0-7]$
                    maxItems: 32
                    type: array
                  resourceName:
                    maxLength: 74
                    type: string
                    description: The extended resource that pods request from the device plugin. If unset,
                      it is derived from the model's name in the node's pci.ids, as in nvidia.com/TU104GL_TESLA_T4,
                      or else from the device ID, as in nvidia.com/1eb8.
                    pattern: ^nvidia[.]com/[A-Z0-9]([A-Za-z0-9_]*[A-Za-z0-9])?$
                type: object
              computeDomains:
                description: Lets the pods of a ComputeDomain share GPU memory over multi-node NVLink.
                properties:
                  enabled:
                    description: Advertise each node's IMEX channel, as the DRA driver compute-domain.nvidia.com.
                      This requires Kubernetes 1.34 and CDI, and works with both the device plugin and
                      dra. If it is disabled later, pods keep their channels.
                    type: boolean
                  failOnFabricErrors:
                    description: If true, a domain's pod fails to start, with the cause, on a node whose
                      NVLink fabric has an error. If false, it starts without a channel, as on a node
                      without multi-node NVLink.
                    type: boolean
                type: object
              accelerators:
                description: Advertises non-NVIDIA accelerators through Dynamic Resource Allocation (DRA).
                properties:
                  drivers:
                    description: 'The DRA drivers that Stoker provides, each with a DeviceClass of the
                      same name: gaudi.intel.com, gpu.intel.com, qat.intel.com. They require Kubernetes
                      1.34, CDI and the vendor''s kernel driver. If a driver is removed from the list,
                      pods keep their devices.'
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
                description: Discovery and labelling of GPU nodes.
                properties:
                  enabled:
                    description: Add the nvidia.com/gpu.* and nvidia.com/cuda.* labels to GPU nodes.
                    type: boolean
                  discovery:
                    description: 'How GPU nodes are discovered. NFD: by Node Feature Discovery. Builtin:
                      the agent runs on each node once per boot, and is removed if the node has no GPU.
                      Auto: NFD on the nodes that it covers, and Builtin on the others. Changing it can
                      replace the agent pods.'
                    enum:
                    - Auto
                    - NFD
                    - Builtin
                    type: string
                type: object
              monitoring:
                description: GPU metrics and the memory guard.
                properties:
                  enabled:
                    description: Serve dcgm-exporter's metrics and Stoker's own, on port 9400 of each
                      agent.
                    type: boolean
                  intervalSeconds:
                    description: The number of seconds between reads of the GPUs. A scrape returns the
                      latest reading.
                    maximum: 300
                    minimum: 1
                    type: integer
                  counters:
                    description: A counters file in dcgm-exporter's format, which replaces the default
                      fields.
                    properties:
                      configMap:
                        maxLength: 253
                        type: string
                        description: The name of the ConfigMap in Stoker's namespace that contains the
                          file. Edits apply immediately.
                        pattern: ^[a-z0-9][-a-z0-9.]*$
                      key:
                        maxLength: 253
                        type: string
                        description: The file's key in the ConfigMap. If unset, Stoker uses the only key,
                          or else dcgm-metrics.csv or metrics.
                        pattern: ^[-._A-Za-z0-9]+$
                    type: object
                    x-kubernetes-validations:
                    - message: 'key needs configMap: name the ConfigMap that holds the file'
                      rule: '!has(self.key) || has(self.configMap)'
                  podLabels:
                    description: The keys of pod labels to add to every series that names a pod, with
                      their values from when the pod started. app.kubernetes.io/name becomes app_kubernetes_io_name.
                    items:
                      maxLength: 253
                      type: string
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                    maxItems: 16
                    type: array
                  legacyHostname:
                    description: Emit the label Hostname in addition to hostname, as older versions of
                      dcgm-exporter did.
                    type: boolean
                  memoryGuard:
                    description: Protects nodes whose GPU shares the system's memory, such as GB10. On
                      those, CUDA allocations do not count against a pod's memory limit, and can freeze
                      the host.
                    properties:
                      action:
                        description: 'Evict: when available memory falls below reserveMiB, the agent kills
                          the pod that is furthest over its memory limit, regardless of priority and PodDisruptionBudgets.
                          Warn: only record Events, when a pod exceeds its limit including CUDA memory,
                          or less than twice the reserve is available; the host can freeze. Ignore: disable
                          the guard. The guard runs even if monitoring.enabled is false.'
                        enum:
                        - Warn
                        - Evict
                        - Ignore
                        type: string
                      reserveMiB:
                        description: The memory to keep available for the host, in MiB. It must be less
                          than half of the node's memory.
                        maximum: 1048576
                        minimum: 256
                        type: integer
                    type: object
                type: object
              fallback:
                description: The handling of a degraded node, whose GPUs run CUDA although a feature is
                  unavailable.
                properties:
                  mode:
                    description: 'Allow: schedule pods as usual. Taint: add stoker.dev/degraded:NoSchedule,
                      so that only pods that tolerate it are scheduled. Refuse: advertise none of the
                      node''s GPUs. Running pods are never evicted. A GB10 is always degraded, so Taint
                      and Refuse apply to every DGX Spark.'
                    enum:
                    - Allow
                    - Taint
                    - Refuse
                    type: string
                type: object
              health:
                description: When a GPU is marked unhealthy and stops being allocatable, and when it recovers.
                  Running pods are never stopped.
                properties:
                  xids:
                    description: Overrides for the built-in classification of Xid errors.
                    properties:
                      ignore:
                        description: Xids that never mark a GPU unhealthy. If the driver then requests
                          a reset, driverVerdict still applies.
                        items:
                          maximum: 9999
                          minimum: 1
                          type: integer
                        maxItems: 64
                        type: array
                      withdraw:
                        description: Xids that mark a GPU unhealthy, although they are informational or
                          caused by an application.
                        items:
                          maximum: 9999
                          minimum: 1
                          type: integer
                        maxItems: 64
                        type: array
                    type: object
                    x-kubernetes-validations:
                    - message: 'an Xid is in both ignore and withdraw: remove it from one list'
                      rule: '!has(self.ignore) || !has(self.withdraw) || !self.ignore.exists(xid, xid
                        in self.withdraw)'
                  ecc:
                    description: The response to a new uncorrectable memory error. Withdraw marks the
                      GPU unhealthy, Report only marks the node degraded, and Ignore does neither.
                    enum:
                    - Withdraw
                    - Report
                    - Ignore
                    type: string
                  rowRemapping:
                    description: The response to a failed row remapping; see ecc. A pending remapping
                      is at most reported.
                    enum:
                    - Withdraw
                    - Report
                    - Ignore
                    type: string
                  nvlink:
                    description: The response to an NVLink that has gone down; see ecc.
                    enum:
                    - Withdraw
                    - Report
                    - Ignore
                    type: string
                  driverVerdict:
                    description: The response when the driver requests a drain, a reset or a reboot; see
                      ecc.
                    enum:
                    - Withdraw
                    - Report
                    - Ignore
                    type: string
                  quietSeconds:
                    description: The number of seconds without an Xid or ECC error after which an unhealthy
                      GPU is validated again, and can become allocatable.
                    maximum: 86400
                    minimum: 10
                    type: integer
                  maxFaultsPerHour:
                    description: The number of faults in an hour from which a GPU recovers automatically.
                      One more quarantines it until an admin runs `stoker restore`.
                    maximum: 100
                    minimum: 0
                    type: integer
                  checkIntervalSeconds:
                    description: 'The number of seconds between periodic CUDA checks, each on the node''s
                      next GPU: 5 to 86400, or 0 to disable them. A GPU is also checked when a pod releases
                      it.'
                    type: integer
                    x-kubernetes-validations:
                    - message: must be from 5 to 86400 seconds, or 0 for never
                      rule: self == 0 || (self >= 5 && self <= 86400)
                  repair:
                    description: Load nvidia-uvm and create the driver's device nodes if they are missing.
                    type: boolean
                  taintOnGPULoss:
                    description: Add the taint stoker.dev/gpu-lost:NoSchedule to a node while any of its
                      GPUs is unhealthy, for jobs that need whole nodes.
                    type: boolean
                  reset:
                    description: Automatic reset of unhealthy GPUs.
                    properties:
                      enabled:
                        description: Reset an unhealthy GPU that needs it, once for each fault, when it
                          is not allocated and no process has it open. No pod is evicted for a reset.
                          disruption.maxGPUResets limits the number of nodes that reset at once.
                        type: boolean
                      maxNodes:
                        description: The maximum number or percentage of nodes that reset GPUs at once;
                          see health.reset.enabled.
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
                description: Cluster-wide limits on concurrent disruptive operations. Each is a number
                  of nodes, or a percentage of the GPU nodes, which is rounded up. rollout.maxUnavailable
                  also applies.
                properties:
                  maxRuntimeRestarts:
                    description: The maximum number or percentage of nodes in a disruptive runtime restart
                      at once; see toolkit.allowDisruptiveRestart.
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
                description: Migration from another GPU stack. Stoker does not change a node that has
                  one until you run `stoker adopt`.
                properties:
                  observeOnly:
                    description: 'If true, Stoker starts managing no further node: it changes nothing
                      on the host, and reports what it would do in the GPUNode''s status.observation.
                      A node that Stoker already manages keeps working, and reports Stalled.'
                    type: boolean
                type: object
              removalRequestedAt:
                format: date-time
                type: string
                description: When the controller asked the node to stop advertising its GPUs and delete
                  Stoker's files.
              removalForced:
                type: boolean
                description: True if the removal does not wait for the node's GPU pods to end.
              pool:
                type: string
                description: The pool that the node belongs to.
              installer:
                description: The driver that Stoker installs on this node, and the progress of a driver
                  change.
                properties:
                  step:
                    description: 'Serve, or a step of a driver change: Drain (the GPUs are freed), Stop
                      (the installer''s pod terminates), Unload (the agent removes the rest of the driver)
                      or Verify (the new driver must pass the CUDA check).'
                    type: string
                  since:
                    format: date-time
                    type: string
                    description: When the step began.
                  current:
                    description: A driver configuration resolved for one node. It is stored in full, so
                      that a Stoker upgrade does not change it.
                    properties:
                      revision:
                        description: The value of the Node's stoker.dev/driver label, and the suffix of
                          the DaemonSet's name.
                        type: string
                      pool:
                        description: The pool whose pull secrets, proxy, certificates and mirror the installer
                          uses.
                        type: string
                      recipe:
                        description: A driver configuration. Changing any of its fields starts a rollout.
                        properties:
                          version:
                            maxLength: 32
                            type: string
                            description: The driver version to install, such as "580.95.05". For a precompiled
                              image, a branch such as "580" is enough. If unset, a pool keeps the last
                              version that it rolled out, and a new pool gets a current version of branch
                              580 (595 on Ubuntu 26.04, which has no 580 image). A node whose preinstalled
                              driver has another version keeps its GPUs allocatable, and reports Stalled.
                            pattern: ^[0-9]{3,4}([.][0-9]{1,3}){0,2}$
                          repository:
                            description: The repository of NVIDIA's driver images, or a mirror of it.
                              Stoker appends the tag.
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
                            description: A custom installer image, which overrides repository. The placeholders
                              {version}, {branch}, {os}, {kernel} and {arch} are replaced for each node.
                          precompiled:
                            description: Use the image that is built for the node's kernel, instead of
                              compiling on the node.
                            type: boolean
                          moduleType:
                            description: The type of kernel modules to load. Auto selects the type that
                              the node's GPUs require; if both work, it selects Open from branch 560 on.
                            enum:
                            - Auto
                            - Open
                            - Proprietary
                            type: string
                          moduleParameters:
                            description: Parameters for the kernel modules, each as NAME=VALUE.
                            properties:
                              nvidia:
                                description: Parameters for the nvidia module, such as NVreg_EnableGpuFirmware=0.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              uvm:
                                description: Parameters for the nvidia-uvm module.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              modeset:
                                description: Parameters for the nvidia-modeset module.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              peermem:
                                description: Parameters for the nvidia-peermem module.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                            type: object
                          rdma:
                            description: The GPUDirect RDMA mode. DMABuf requires the open kernel modules
                              and Linux 5.12. Peermem loads nvidia-peermem on nodes with a Mellanox NIC.
                              Both wait for the network operator's driver.
                            enum:
                            - Disabled
                            - DMABuf
                            - Peermem
                            type: string
                          env:
                            additionalProperties:
                              maxLength: 1024
                              type: string
                            description: Additional environment variables for the installer, such as NVFM_CONFIG_FABRIC_MODE.
                            maxProperties: 16
                            type: object
                            x-kubernetes-validations:
                            - message: each key must be the name of an environment variable
                              rule: self.all(key, key.matches('^[A-Za-z_][A-Za-z0-9_]{0,99}$'))
                            - message: 'must not contain a variable that Stoker sets: use moduleType,
                                rdma or proxy'
                              rule: '!self.exists(key, key.matches(''^(DRIVER_CONFIG_DIGEST|KERNEL_MODULE_TYPE|GPU_DIRECT_RDMA_ENABLED|USE_HOST_MOFED|OPEN_KERNEL_MODULES_ENABLED|NVIDIA_VISIBLE_DEVICES|NODE_NAME|NODE_IP|(?i:(https?|no)_proxy))$''))'
                        type: object
                      image:
                        description: The installer's image.
                        type: string
                      moduleType:
                        description: 'The type of the kernel modules: Open or Proprietary.'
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
                        description: The provider of the network driver that nvidia-peermem is built against.
                          Unset if nvidia-peermem is not loaded.
                    required:
                    - revision
                    - pool
                    - recipe
                    - image
                    - moduleType
                    - distribution
                    type: object
                  next:
                    description: A driver configuration resolved for one node. It is stored in full, so
                      that a Stoker upgrade does not change it.
                    properties:
                      revision:
                        description: The value of the Node's stoker.dev/driver label, and the suffix of
                          the DaemonSet's name.
                        type: string
                      pool:
                        description: The pool whose pull secrets, proxy, certificates and mirror the installer
                          uses.
                        type: string
                      recipe:
                        description: A driver configuration. Changing any of its fields starts a rollout.
                        properties:
                          version:
                            maxLength: 32
                            type: string
                            description: The driver version to install, such as "580.95.05". For a precompiled
                              image, a branch such as "580" is enough. If unset, a pool keeps the last
                              version that it rolled out, and a new pool gets a current version of branch
                              580 (595 on Ubuntu 26.04, which has no 580 image). A node whose preinstalled
                              driver has another version keeps its GPUs allocatable, and reports Stalled.
                            pattern: ^[0-9]{3,4}([.][0-9]{1,3}){0,2}$
                          repository:
                            description: The repository of NVIDIA's driver images, or a mirror of it.
                              Stoker appends the tag.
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
                            description: A custom installer image, which overrides repository. The placeholders
                              {version}, {branch}, {os}, {kernel} and {arch} are replaced for each node.
                          precompiled:
                            description: Use the image that is built for the node's kernel, instead of
                              compiling on the node.
                            type: boolean
                          moduleType:
                            description: The type of kernel modules to load. Auto selects the type that
                              the node's GPUs require; if both work, it selects Open from branch 560 on.
                            enum:
                            - Auto
                            - Open
                            - Proprietary
                            type: string
                          moduleParameters:
                            description: Parameters for the kernel modules, each as NAME=VALUE.
                            properties:
                              nvidia:
                                description: Parameters for the nvidia module, such as NVreg_EnableGpuFirmware=0.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              uvm:
                                description: Parameters for the nvidia-uvm module.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              modeset:
                                description: Parameters for the nvidia-modeset module.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              peermem:
                                description: Parameters for the nvidia-peermem module.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                            type: object
                          rdma:
                            description: The GPUDirect RDMA mode. DMABuf requires the open kernel modules
                              and Linux 5.12. Peermem loads nvidia-peermem on nodes with a Mellanox NIC.
                              Both wait for the network operator's driver.
                            enum:
                            - Disabled
                            - DMABuf
                            - Peermem
                            type: string
                          env:
                            additionalProperties:
                              maxLength: 1024
                              type: string
                            description: Additional environment variables for the installer, such as NVFM_CONFIG_FABRIC_MODE.
                            maxProperties: 16
                            type: object
                            x-kubernetes-validations:
                            - message: each key must be the name of an environment variable
                              rule: self.all(key, key.matches('^[A-Za-z_][A-Za-z0-9_]{0,99}$'))
                            - message: 'must not contain a variable that Stoker sets: use moduleType,
                                rdma or proxy'
                              rule: '!self.exists(key, key.matches(''^(DRIVER_CONFIG_DIGEST|KERNEL_MODULE_TYPE|GPU_DIRECT_RDMA_ENABLED|USE_HOST_MOFED|OPEN_KERNEL_MODULES_ENABLED|NVIDIA_VISIBLE_DEVICES|NODE_NAME|NODE_IP|(?i:(https?|no)_proxy))$''))'
                        type: object
                      image:
                        description: The installer's image.
                        type: string
                      moduleType:
                        description: 'The type of the kernel modules: Open or Proprietary.'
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
                        description: The provider of the network driver that nvidia-peermem is built against.
                          Unset if nvidia-peermem is not loaded.
                    required:
                    - revision
                    - pool
                    - recipe
                    - image
                    - moduleType
                    - distribution
                    type: object
                  previous:
                    description: A driver configuration resolved for one node. It is stored in full, so
                      that a Stoker upgrade does not change it.
                    properties:
                      revision:
                        description: The value of the Node's stoker.dev/driver label, and the suffix of
                          the DaemonSet's name.
                        type: string
                      pool:
                        description: The pool whose pull secrets, proxy, certificates and mirror the installer
                          uses.
                        type: string
                      recipe:
                        description: A driver configuration. Changing any of its fields starts a rollout.
                        properties:
                          version:
                            maxLength: 32
                            type: string
                            description: The driver version to install, such as "580.95.05". For a precompiled
                              image, a branch such as "580" is enough. If unset, a pool keeps the last
                              version that it rolled out, and a new pool gets a current version of branch
                              580 (595 on Ubuntu 26.04, which has no 580 image). A node whose preinstalled
                              driver has another version keeps its GPUs allocatable, and reports Stalled.
                            pattern: ^[0-9]{3,4}([.][0-9]{1,3}){0,2}$
                          repository:
                            description: The repository of NVIDIA's driver images, or a mirror of it.
                              Stoker appends the tag.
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
                            description: A custom installer image, which overrides repository. The placeholders
                              {version}, {branch}, {os}, {kernel} and {arch} are replaced for each node.
                          precompiled:
                            description: Use the image that is built for the node's kernel, instead of
                              compiling on the node.
                            type: boolean
                          moduleType:
                            description: The type of kernel modules to load. Auto selects the type that
                              the node's GPUs require; if both work, it selects Open from branch 560 on.
                            enum:
                            - Auto
                            - Open
                            - Proprietary
                            type: string
                          moduleParameters:
                            description: Parameters for the kernel modules, each as NAME=VALUE.
                            properties:
                              nvidia:
                                description: Parameters for the nvidia module, such as NVreg_EnableGpuFirmware=0.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              uvm:
                                description: Parameters for the nvidia-uvm module.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              modeset:
                                description: Parameters for the nvidia-modeset module.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                              peermem:
                                description: Parameters for the nvidia-peermem module.
                                items:
                                  maxLength: 200
                                  type: string
                                  pattern: ^[A-Za-z0-9_]+=[!-~]+$
                                maxItems: 32
                                type: array
                            type: object
                          rdma:
                            description: The GPUDirect RDMA mode. DMABuf requires the open kernel modules
                              and Linux 5.12. Peermem loads nvidia-peermem on nodes with a Mellanox NIC.
                              Both wait for the network operator's driver.
                            enum:
                            - Disabled
                            - DMABuf
                            - Peermem
                            type: string
                          env:
                            additionalProperties:
                              maxLength: 1024
                              type: string
                            description: Additional environment variables for the installer, such as NVFM_CONFIG_FABRIC_MODE.
                            maxProperties: 16
                            type: object
                            x-kubernetes-validations:
                            - message: each key must be the name of an environment variable
                              rule: self.all(key, key.matches('^[A-Za-z_][A-Za-z0-9_]{0,99}$'))
                            - message: 'must not contain a variable that Stoker sets: use moduleType,
                                rdma or proxy'
                              rule: '!self.exists(key, key.matches(''^(DRIVER_CONFIG_DIGEST|KERNEL_MODULE_TYPE|GPU_DIRECT_RDMA_ENABLED|USE_HOST_MOFED|OPEN_KERNEL_MODULES_ENABLED|NVIDIA_VISIBLE_DEVICES|NODE_NAME|NODE_IP|(?i:(https?|no)_proxy))$''))'
                        type: object
                      image:
                        description: The installer's image.
                        type: string
                      moduleType:
                        description: 'The type of the kernel modules: Open or Proprietary.'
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
                        description: The provider of the network driver that nvidia-peermem is built against.
                          Unset if nvidia-peermem is not loaded.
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
                    description: The number of validated GPUs before the last change, which a new driver
                      must match. Unset until a driver has worked on this node.
                  allocatableGPUs:
                    type: integer
                    description: The number of allocatable GPUs before the last change, which Verify requires.
                  migLayoutApplied:
                    type: boolean
                    description: Whether the MIG layout was applied before the last change. If so, Verify
                      requires it.
                  attempt:
                    type: string
                    description: The ID of the rollout that made the last change. Unset if the change
                      was not disruptive, and so did not count against rollout.maxUnavailable.
                  failure:
                    description: A problem that only the controller can detect. The agent copies it to
                      the node's status.
                    properties:
                      reason:
                        description: A machine-readable reason.
                        type: string
                      detail:
                        description: A description of the problem.
                        type: string
                    required:
                    - reason
                    - detail
                    type: object
                  notice:
                    description: A problem that only the controller can detect. The agent copies it to
                      the node's status.
                    properties:
                      reason:
                        description: A machine-readable reason.
                        type: string
                      detail:
                        description: A description of the problem.
                        type: string
                    required:
                    - reason
                    - detail
                    type: object
                  wait:
                    description: The timeout of a drain. The timer is stopped while a pod is certain to
                      end.
                    properties:
                      since:
                        format: date-time
                        type: string
                        description: When the timer started. Unset while it is stopped.
                      jobTimeouts:
                        maximum: 16
                        minimum: 0
                        type: integer
                        description: The number of drains for this change that timed out on a job. Each
                          doubles the timeout.
                      timedOutAt:
                        format: date-time
                        type: string
                        description: When the drain was abandoned, and the node returned to service.
                      pods:
                        items:
                          type: string
                        type: array
                        description: The pods, as namespace/name, that remained when the drain timed out.
                      detail:
                        type: string
                        description: What the drain was waiting for when it timed out.
                    type: object
                  forced:
                    type: boolean
                    description: Whether the removal continues although the driver is in use.
                required:
                - current
                type: object
              rivals:
                items:
                  description: A component of another GPU stack that conflicts with Stoker.
                  properties:
                    role:
                      description: 'The component''s role: DevicePlugin, DRADriver, ChannelDriver (for
                        ComputeDomains only), Driver, Toolkit, MIGManager or VMStack. Workload is a pod
                        whose GPU Stoker cannot identify.'
                      type: string
                    source:
                      description: The DaemonSet, pod or socket by which the component was detected.
                      type: string
                  required:
                  - role
                  - source
                  type: object
                type: array
                description: The DaemonSets of another GPU stack that select this node.
            type: object
            default: {}
            x-kubernetes-map-type: atomic
          status:
            description: The observed state of the node, as its agent reports it.
            properties:
              observedGeneration:
                type: integer
                description: The metadata.generation that this status describes.
              reason:
                type: string
                description: The reason of the most important condition.
              message:
                type: string
                description: The message of the most important condition.
              conditions:
                description: The object's conditions, one of each type.
                items:
                  description: One aspect of the object's current state.
                  properties:
                    type:
                      description: 'Ready (GPUs are schedulable, even if degraded), Degraded, Reconciling,
                        Stalled, or a component''s condition: DriverReady, ToolkitReady, DevicePluginReady,
                        NodeFeaturesReady or MonitoringReady. A policy also has CRDsReady, and Healthy,
                        which is False while a fault needs attention.'
                      type: string
                    status:
                      description: 'The condition''s status: True, False or Unknown.'
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: A stable, machine-readable reason for the status.
                      type: string
                    message:
                      description: A description of the status, and how to fix any problem.
                      type: string
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    observedGeneration:
                      type: integer
                      description: The metadata.generation for which the condition was evaluated.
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
                description: 'The node''s lifecycle phase. Starting: Discovering, InstallingDriver, ConfiguringRuntime,
                  Validating, Advertising. Schedulable: Ready, Degraded. Not schedulable: Standby, Failed,
                  RebootRequired, Unknown (the agent is not running). Not adopted: Observing. During a
                  driver change or removal: Draining, Releasing. Final: NoGPU, Removed.'
                type: string
              product:
                type: string
                description: The node's most common GPU model.
              capacity:
                type: integer
                description: The number of GPUs on the node.
              allocatable:
                type: integer
                description: The number of GPUs that the scheduler can allocate, including those in use.
                  A shared GPU counts once.
              gpus:
                description: The node's GPUs, except those that are bound to a passthrough driver.
                items:
                  description: The observed state of one GPU.
                  properties:
                    pciAddress:
                      description: The GPU's PCI address.
                      type: string
                    uuid:
                      type: string
                      description: The GPU's UUID, which is also its device ID in the kubelet. A replica's
                        ID is UUID::N.
                    name:
                      type: string
                      description: The GPU's product name.
                    deviceNode:
                      type: string
                      description: The path of the GPU's device node in /dev.
                    numaNode:
                      type: integer
                      description: The NUMA node that the GPU is attached to.
                    computeCapability:
                      type: string
                      description: The GPU's CUDA compute capability.
                    memoryMiB:
                      type: integer
                      description: The GPU's memory, in MiB.
                    memorySource:
                      enum:
                      - NVML
                      - CUDA
                      - System
                      type: string
                      description: The source of memoryMiB. System means that the GPU shares the system's
                        memory.
                    sources:
                      additionalProperties:
                        type: string
                      type: object
                      description: 'The source of each property that NVML did not report: procfs, CUDA
                        or System.'
                    nvml:
                      additionalProperties:
                        type: string
                      type: object
                      description: 'The outcome of each NVML function that failed: NotSupported, MissingSymbol,
                        NoPermission, Nonsense (an invalid value), Error, Hang or Crash. Some NotSupported
                        entries are normal.'
                    xidSource:
                      enum:
                      - NVML
                      - KernelLog
                      - None
                      type: string
                      description: The source of the GPU's Xid errors. With NVML, the kernel log is read
                        as well.
                    proof:
                      enum:
                      - Kernel
                      - Workload
                      type: string
                      description: 'How the GPU was validated. Kernel: it ran the CUDA check''s kernel.
                        Workload: it was in use, so no kernel was run; CUDA initializes on it, and another
                        process computes on it. Unset for a GPU in MIG mode that has no instance.'
                    state:
                      type: string
                      description: OnTrial (not validated yet), Serving (validated), Withdrawn (unhealthy,
                        or withdrawn by an admin) or KeptOut (quarantined after too many faults).
                    healthy:
                      type: boolean
                      description: False if the GPU has a fault or an admin has withdrawn it. Unset while
                        its health is unknown.
                    reset:
                      type: string
                      description: 'The stage of the GPU''s reset: WaitingForIdle, WaitingForTurn (for
                        a disruption permit), Running, Done or Failed.'
                    replicas:
                      type: integer
                      description: The number of replicas that are advertised, if the GPU is shared.
                    resource:
                      type: string
                      description: The extended resource that pods request to get a replica, if the GPU
                        is shared.
                    mps:
                      type: string
                      description: The limits of each process, if the whole GPU is shared through MPS.
                    instances:
                      items:
                        description: A MIG instance that can be allocated to a pod.
                        properties:
                          uuid:
                            description: The instance's UUID, which is also its device ID in the kubelet.
                            type: string
                          profile:
                            description: The MIG profile, such as 1g.10gb.
                            type: string
                          resource:
                            type: string
                            description: The extended resource that pods request to get the instance.
                              Unset with DRA.
                        required:
                        - uuid
                        - profile
                        type: object
                      type: array
                      description: The MIG instances, if the GPU is in MIG mode. Those created for ResourceClaims
                        are omitted.
                    schedulable:
                      description: Whether the scheduler can allocate the GPU to pods.
                      type: boolean
                    reason:
                      type: string
                      description: A machine-readable reason why the GPU is not allocatable.
                    message:
                      type: string
                      description: Why the GPU is not allocatable, and how to fix it.
                  required:
                  - pciAddress
                  - schedulable
                  type: object
                type: array
              passthrough:
                items:
                  description: A GPU that is bound for passthrough, reserved for it, or claimable for
                    it.
                  properties:
                    pciAddress:
                      description: The GPU's PCI address, which is also its device ID in the kubelet.
                      type: string
                    ids:
                      description: The PCI vendor and device IDs, in the format of KubeVirt's pciVendorSelector.
                      type: string
                    iommuGroup:
                      type: string
                      description: The GPU's IOMMU group.
                    bound:
                      default: false
                      description: Whether the GPU is unbound from the NVIDIA driver, and so is not listed
                        in status.gpus.
                      type: boolean
                    resource:
                      type: string
                      description: The extended resource that pods request to get the GPU. Unset with
                        DRA.
                    schedulable:
                      description: Whether the scheduler can allocate the GPU to a virtual machine.
                      type: boolean
                    reason:
                      type: string
                      description: A machine-readable reason why the GPU is not allocatable.
                    message:
                      type: string
                      description: Why the GPU is not allocatable, and how to fix it.
                  required:
                  - pciAddress
                  - ids
                  - schedulable
                  type: object
                type: array
                description: The state of each GPU that spec.passthrough applies to.
              accelerators:
                items:
                  description: A non-NVIDIA accelerator.
                  properties:
                    driver:
                      description: The DRA driver that advertises the device.
                      type: string
                    name:
                      description: The device's name in the ResourceSlices.
                      type: string
                    pciAddress:
                      description: The device's PCI address.
                      type: string
                    model:
                      description: The device's product name.
                      type: string
                    parent:
                      type: string
                      description: For a virtual function, the PCI address of its physical function.
                    memoryMiB:
                      type: integer
                      description: The device's dedicated memory, in MiB.
                    healthy:
                      type: boolean
                      description: False if the device has a fault. Unset while it is being set up or
                        probed.
                    schedulable:
                      description: Whether the scheduler can allocate the device to pods.
                      type: boolean
                    reason:
                      type: string
                      description: A machine-readable reason why the device is not allocatable.
                    message:
                      type: string
                      description: Why the device is not allocatable, and how to fix it.
                  required:
                  - driver
                  - name
                  - pciAddress
                  - model
                  - schedulable
                  type: object
                type: array
                description: The devices of the drivers in spec.accelerators. They count in capacity and
                  allocatable.
              driver:
                description: The driver that is loaded.
                properties:
                  version:
                    description: The kernel module's version.
                    type: string
                  cudaVersion:
                    type: string
                    description: The newest CUDA version that the driver supports.
                required:
                - version
                type: object
              runtime:
                description: The container runtime, as it reports itself through CRI.
                properties:
                  name:
                    description: The runtime's name.
                    type: string
                  version:
                    description: The runtime's version.
                    type: string
                  cdi:
                    description: Whether CDI is enabled in the runtime.
                    type: boolean
                  restart:
                    type: string
                    description: 'The stage of a restart that counts against spec.disruption.maxRuntimeRestarts:
                      WaitingForTurn (for a disruption permit) or Running.'
                required:
                - name
                - version
                - cdi
                type: object
              labels:
                additionalProperties:
                  type: string
                type: object
                description: The labels that the controller maintains on the Node. Unset until the agent
                  has determined them.
              agent:
                description: The agent that wrote this status. The status is valid only while that agent
                  is running.
                properties:
                  podUID:
                    description: The UID of the agent's pod.
                    type: string
                  bootID:
                    description: The node's boot ID.
                    type: string
                  startedAt:
                    description: When the agent's process started, by the node's clock.
                    format: date-time
                    type: string
                  version:
                    description: The agent's Stoker version.
                    type: string
                required:
                - podUID
                - bootID
                - startedAt
                - version
                type: object
              platform:
                description: The properties of the node that determine which driver it can run.
                properties:
                  owner:
                    description: 'The provider of the node''s driver: Host (preinstalled), Stoker or Nobody.'
                    enum:
                    - Host
                    - Stoker
                    - Nobody
                    type: string
                  distribution:
                    default: ''
                    description: The ID in the node's os-release.
                    maxLength: 63
                    type: string
                  release:
                    default: ''
                    description: The VERSION_ID in the node's os-release.
                    maxLength: 63
                    type: string
                  kernel:
                    default: ''
                    description: The running kernel's release.
                    maxLength: 127
                    type: string
                  architecture:
                    default: ''
                    description: The CPU architecture, such as amd64 or arm64.
                    maxLength: 15
                    type: string
                  pciDevices:
                    description: The PCI device ID of each GPU model on the node.
                    items:
                      type: integer
                    maxItems: 64
                    type: array
                  secureBoot:
                    default: false
                    description: Whether Secure Boot is enabled.
                    type: boolean
                  networkDriver:
                    enum:
                    - Host
                    - NetworkOperator
                    type: string
                    description: The provider of the driver for the node's Mellanox NICs. Unset if the
                      node has none.
                  driverOnDisk:
                    default: false
                    description: Whether another driver's libraries have been installed on the host since
                      Stoker installed its driver.
                    type: boolean
                required:
                - owner
                type: object
              installer:
                type: string
                description: 'The agent''s response to spec.installer. Released: no process has a GPU
                  open. Unloaded: the driver is completely removed. Incomplete: the driver is loaded without
                  the requested nvidia-peermem.'
              dra:
                type: boolean
                description: True if the node's GPUs are advertised through DRA instead of the device
                  plugin.
              clique:
                maxLength: 63
                type: string
                description: The name of the node's NVLinkClique, if ComputeDomains are enabled.
              rearrangement:
                type: string
                description: 'The stage of a reconfiguration (a MIG layout change, a switch to or from
                  DRA, or reserving GPUs for passthrough): WaitingForTurn (for a disruption permit), Draining
                  or Applying.'
              devicesChanging:
                type: boolean
                description: True while the kubelet may be unable to admit pods for the Node's allocatable
                  devices. The controller then adds the taint stoker.dev/devices-changing to the Node.
              occupants:
                items:
                  type: string
                type: array
                description: The pods, as namespace/name, that a drain of the node is waiting for.
              affectedPods:
                items:
                  type: string
                type: array
                description: The pods, as namespace/name, that use the GPUs being reconfigured.
              migLayout:
                type: string
                description: The MIG layout that is requested for the node.
              layoutFailure:
                type: string
                description: Why the requested MIG layout could not be applied.
              memoryOffenders:
                items:
                  description: A pod that the memory guard warns about. The values are from when the warning
                    began.
                  properties:
                    namespace:
                      description: The pod's namespace.
                      type: string
                    name:
                      description: The pod's name.
                      type: string
                    uid:
                      description: The pod's UID.
                      type: string
                    reason:
                      description: MemoryLimitEscaped, HostMemoryLow, or HostMemoryCritical if the pod
                        is the eviction candidate.
                      type: string
                    message:
                      description: The pod's memory usage, and how to fix the problem.
                      type: string
                  required:
                  - namespace
                  - name
                  - uid
                  - reason
                  - message
                  type: object
                type: array
                description: The pods that the memory guard warns about, on a node with unified memory.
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
                      description: The pod's UID.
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
                description: 'A preview for a node that Stoker only observes: what it detects, and what
                  it would do.'
                properties:
                  rivals:
                    description: The components of another GPU stack that were detected on the node.
                    items:
                      description: A component of another GPU stack that conflicts with Stoker.
                      properties:
                        role:
                          description: 'The component''s role: DevicePlugin, DRADriver, ChannelDriver
                            (for ComputeDomains only), Driver, Toolkit, MIGManager or VMStack. Workload
                            is a pod whose GPU Stoker cannot identify.'
                          type: string
                        source:
                          description: The DaemonSet, pod or socket by which the component was detected.
                          type: string
                      required:
                      - role
                      - source
                      type: object
                    type: array
                  steps:
                    description: The actions that Stoker would take to adopt the node.
                    items:
                      type: string
                    type: array
                  drain:
                    type: string
                    description: Why adoption would have to evict the node's GPU pods. Unset if they can
                      keep running.
                  obstacle:
                    type: string
                    description: Why the node would not work after adoption, and how to fix it.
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
