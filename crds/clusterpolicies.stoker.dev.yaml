# Generated from operator/stoker/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterpolicies.stoker.dev
  annotations:
    stoker.dev/revision: '6'
spec:
  group: stoker.dev
  scope: Cluster
  names:
    kind: ClusterPolicy
    plural: clusterpolicies
    shortNames:
    - gpupolicy
    singular: clusterpolicy
    categories:
    - stoker
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Nodes
      type: integer
      jsonPath: .status.nodes
    - name: Schedulable
      type: integer
      jsonPath: .status.readyNodes
    - name: Degraded
      type: integer
      jsonPath: .status.degradedNodes
    - name: GPUs
      type: integer
      jsonPath: .status.allocatable
    - name: Rollout
      type: string
      jsonPath: .status.rollout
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
        description: ClusterPolicy configures the cluster's GPU stack. If several exist, the oldest is
          active.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The desired state of the cluster's GPU nodes. Every field has a default, so the
              spec can be empty.
            properties:
              driver:
                description: The NVIDIA kernel driver and its libraries. Stoker never changes a preinstalled
                  driver, to which only version and searchPaths apply.
                properties:
                  version:
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a driver version such as "580.95.05", or a branch such as "580"
                      rule: self.matches('^[0-9]{3,4}([.][0-9]{1,3}){0,2}$')
                    description: The driver version to install, such as "580.95.05". For a precompiled
                      image, a branch such as "580" is enough. If unset, a pool keeps the last version
                      that it rolled out, and a new pool gets a current version of branch 580 (595 on
                      Ubuntu 26.04, which has no 580 image). A node whose preinstalled driver has another
                      version keeps its GPUs allocatable, and reports Stalled.
                  repository:
                    default: nvcr.io/nvidia/driver
                    description: The repository of NVIDIA's driver images, or a mirror of it. Stoker appends
                      the tag.
                    maxLength: 200
                    type: string
                    x-kubernetes-validations:
                    - message: must be an image's name with no tag, such as registry.example.com/nvidia/driver
                      rule: self.matches('^([-A-Za-z0-9.]+(:[0-9]+)?/)?[a-z0-9]([-a-z0-9._/]*[a-z0-9])?$')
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
                    default: false
                    description: Use the image that is built for the node's kernel, instead of compiling
                      on the node.
                    type: boolean
                  moduleType:
                    default: Auto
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
                          x-kubernetes-validations:
                          - message: must be NAME=VALUE with no space in it
                            rule: self.matches('^[A-Za-z0-9_]+=[!-~]+$')
                        maxItems: 32
                        type: array
                      uvm:
                        description: Parameters for the nvidia-uvm module.
                        items:
                          maxLength: 200
                          type: string
                          x-kubernetes-validations:
                          - message: must be NAME=VALUE with no space in it
                            rule: self.matches('^[A-Za-z0-9_]+=[!-~]+$')
                        maxItems: 32
                        type: array
                      modeset:
                        description: Parameters for the nvidia-modeset module.
                        items:
                          maxLength: 200
                          type: string
                          x-kubernetes-validations:
                          - message: must be NAME=VALUE with no space in it
                            rule: self.matches('^[A-Za-z0-9_]+=[!-~]+$')
                        maxItems: 32
                        type: array
                      peermem:
                        description: Parameters for the nvidia-peermem module.
                        items:
                          maxLength: 200
                          type: string
                          x-kubernetes-validations:
                          - message: must be NAME=VALUE with no space in it
                            rule: self.matches('^[A-Za-z0-9_]+=[!-~]+$')
                        maxItems: 32
                        type: array
                    type: object
                    default: {}
                  rdma:
                    default: Disabled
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
                    default: true
                    description: Install a driver on each node that has none, and keep it up to date.
                      If false, a driver that Stoker has already installed stays unchanged.
                    type: boolean
                  searchPaths:
                    description: Directories on the node to search for the driver's libraries and programs,
                      before the standard directories.
                    items:
                      maxLength: 255
                      type: string
                      x-kubernetes-validations:
                      - message: must be an absolute path in plain ASCII, such as /opt/nvidia/lib
                        rule: self.matches('^/[ -~]*$')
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
                          x-kubernetes-validations:
                          - message: must be the name of an object in Stoker's namespace
                            rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                        maxItems: 8
                        type: array
                      proxy:
                        description: The proxy through which the installer reaches package repositories.
                        properties:
                          httpProxy:
                            maxLength: 255
                            type: string
                            x-kubernetes-validations:
                            - message: must be a URL such as http://proxy.example.com:3128; one with a
                                password in it belongs in the Secret that secretEnv names
                              rule: self.matches('^[a-z0-9]+://[!-?A-~]+$')
                            description: The proxy URL for HTTP requests, such as http://proxy.example.com:3128.
                          httpsProxy:
                            maxLength: 255
                            type: string
                            x-kubernetes-validations:
                            - message: must be a URL such as http://proxy.example.com:3128; one with a
                                password in it belongs in the Secret that secretEnv names
                              rule: self.matches('^[a-z0-9]+://[!-?A-~]+$')
                            description: The proxy URL for HTTPS requests.
                          noProxy:
                            maxLength: 2048
                            type: string
                            description: A comma-separated list of hosts to reach without the proxy.
                        type: object
                        default: {}
                      secretEnv:
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: must be the name of an object in Stoker's namespace
                          rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                        description: The name of a Secret in Stoker's namespace whose keys become environment
                          variables of the installer, such as UBUNTU_PRO_TOKEN or a proxy URL that contains
                          a password.
                      caConfigMap:
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: must be the name of an object in Stoker's namespace
                          rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                        description: The name of a ConfigMap in Stoker's namespace with CA certificates
                          for the installer to trust.
                      mirrorConfigMap:
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: must be the name of an object in Stoker's namespace
                          rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                        description: The name of a ConfigMap in Stoker's namespace with apt, dnf or zypper
                          repository files for the installer.
                    type: object
                    default: {}
                type: object
                default: {}
              toolkit:
                description: The injection of GPUs and driver files into containers.
                properties:
                  enabled:
                    default: true
                    description: 'Write a CDI spec on each node, and use it if the container runtime has
                      CDI enabled. If false, Stoker writes no spec and changes no runtime, and pods get
                      GPUs as plain devices and mounts. After disabling it, recreate the GPU pods: those
                      that use CDI cannot restart.'
                    type: boolean
                  configureRuntime:
                    default: true
                    description: Edit the container runtime's config and restart the runtime, if CDI is
                      disabled or nvidiaRuntime needs a handler. A failed change is reverted and not retried;
                      to retry, set this to false and then to true. If false, earlier changes remain until
                      the policy is deleted.
                    type: boolean
                  allowDisruptiveRestart:
                    default: false
                    description: Allow a runtime restart that also restarts the control plane (on K3s
                      and RKE2), running containers or Docker. disruption.maxRuntimeRestarts limits the
                      number of nodes that restart at once.
                    type: boolean
                  nvidiaRuntime:
                    default: None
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
                    default: nvcr.io/nvidia/k8s/container-toolkit:v1.20.3
                    description: 'The toolkit image for nvidiaRuntime: Image, version 1.19 or later. It
                      is pulled with the chart''s image pull secrets.'
                    maxLength: 255
                    type: string
                    x-kubernetes-validations:
                    - message: must be an image such as registry.example.com/name:tag
                      rule: self.matches('^[A-Za-z0-9][-A-Za-z0-9._/:@]*$')
                type: object
                default: {}
              devicePlugin:
                description: The device plugin, which advertises GPUs to the kubelet.
                properties:
                  enabled:
                    default: true
                    description: Advertise GPUs as nvidia.com/gpu on nodes that do not use DRA. If false,
                      those nodes are validated and labelled, and then stay in the Standby phase.
                    type: boolean
                type: object
                default: {}
              sharing:
                description: Shares each GPU or MIG instance among several pods, through the device plugin.
                properties:
                  replicas:
                    default: 1
                    description: The number of replicas to advertise for each shared GPU. 1 disables sharing,
                      so that the other fields have no effect. Changing it never stops a pod.
                    maximum: 256
                    minimum: 1
                    type: integer
                  strategy:
                    default: TimeSlicing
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
                        default: false
                        description: Let processes of different users run concurrently. If false, a process
                          waits until those of other users have exited. Older drivers do not support this.
                        type: boolean
                    type: object
                    default: {}
                  rename:
                    default: false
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
                      x-kubernetes-validations:
                      - message: must be a GPU's UUID, as `nvidia-smi -L` prints it
                        rule: self.matches('^GPU-[-0-9a-f]{36}$')
                    maxItems: 64
                    type: array
                  failRequestsGreaterThanOne:
                    default: false
                    description: Fail a container that is allocated a replica and any further device,
                      because two replicas of a GPU get no more of its time than one. With MPS, such a
                      container always fails.
                    type: boolean
                type: object
                default: {}
              mig:
                description: Multi-Instance GPU (MIG). No GPU is partitioned until a layout is selected.
                properties:
                  strategy:
                    default: single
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
                    x-kubernetes-validations:
                    - message: 'must be a label value: letters, digits, - _ and ., with a letter or digit
                        at each end'
                      rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                    description: 'The layout for nodes without an nvidia.com/mig.config label: a name
                      in layouts, all-disabled, all-enabled, all-balanced, or all-PROFILE, such as all-1g.10gb.
                      If unset, their GPUs are not changed. Changing it evicts the pods on the affected
                      GPUs, within the limits in rollout.'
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
                default: {}
              dra:
                description: Advertises GPUs through Dynamic Resource Allocation (DRA), as the driver
                  gpu.nvidia.com.
                properties:
                  enabled:
                    default: false
                    description: Advertise GPUs through DRA instead of the device plugin. This requires
                      Kubernetes 1.34 and CDI; a node without them keeps the device plugin and reports
                      Stalled. Changing it evicts each node's GPU pods, within the limits in rollout.
                    type: boolean
                  dynamicMIG:
                    default: false
                    description: With DRA enabled, also advertise every MIG instance that a GPU supports,
                      and create it when it is claimed. This requires the feature gate DRAPartitionableDevices,
                      and excludes GPUs that a MIG layout has partitioned.
                    type: boolean
                type: object
                default: {}
              passthrough:
                description: Binds GPUs to vfio-pci for virtual machines. Containers cannot use those
                  GPUs.
                properties:
                  enabled:
                    default: false
                    description: Advertise the GPUs that allGPUs or addresses reserve, and those that
                      the host binds to vfio-pci, to virtual machines. With DRA and the feature gate DRAPartitionableDevices,
                      a claim of the class vfio.gpu.nvidia.com can also bind any idle GPU for the claim's
                      lifetime.
                    type: boolean
                  allGPUs:
                    default: false
                    description: With passthrough enabled, reserve every GPU. Pods on them are evicted,
                      within the limits in rollout. A GPU that is no longer reserved returns to containers
                      when its virtual machine has stopped.
                    type: boolean
                  addresses:
                    description: The PCI addresses of GPUs to reserve, with the same effect as allGPUs.
                    items:
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a PCI address as `lspci -D` prints it, such as "0000:03:00.0"
                        rule: self.matches('^[0-9a-f]{4,5}:[0-9a-f]{2}:[01][0-9a-f][.][0-7]$')
                    maxItems: 32
                    type: array
                  resourceName:
                    maxLength: 74
                    type: string
                    x-kubernetes-validations:
                    - message: must be nvidia.com/ and a name of letters, digits and _ that begins with
                        a capital or a digit, such as nvidia.com/TU104GL_Tesla_T4
                      rule: self.matches('^nvidia[.]com/[A-Z0-9]([A-Za-z0-9_]*[A-Za-z0-9])?$')
                    description: The extended resource that pods request from the device plugin. If unset,
                      it is derived from the model's name in the node's pci.ids, as in nvidia.com/TU104GL_TESLA_T4,
                      or else from the device ID, as in nvidia.com/1eb8.
                type: object
                default: {}
              computeDomains:
                description: Lets the pods of a ComputeDomain share GPU memory over multi-node NVLink.
                properties:
                  enabled:
                    default: false
                    description: Advertise each node's IMEX channel, as the DRA driver compute-domain.nvidia.com.
                      This requires Kubernetes 1.34 and CDI, and works with both the device plugin and
                      dra. If it is disabled later, pods keep their channels.
                    type: boolean
                  failOnFabricErrors:
                    default: true
                    description: If true, a domain's pod fails to start, with the cause, on a node whose
                      NVLink fabric has an error. If false, it starts without a channel, as on a node
                      without multi-node NVLink.
                    type: boolean
                type: object
                default: {}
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
                default: {}
              nodeFeatures:
                description: Discovery and labelling of GPU nodes.
                properties:
                  enabled:
                    default: true
                    description: Add the nvidia.com/gpu.* and nvidia.com/cuda.* labels to GPU nodes.
                    type: boolean
                  discovery:
                    default: Auto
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
                default: {}
              monitoring:
                description: GPU metrics and the memory guard.
                properties:
                  enabled:
                    default: true
                    description: Serve dcgm-exporter's metrics and Stoker's own, on port 9400 of each
                      agent.
                    type: boolean
                  intervalSeconds:
                    default: 5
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
                        x-kubernetes-validations:
                        - message: must be the name of an object in Stoker's namespace
                          rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                        description: The name of the ConfigMap in Stoker's namespace that contains the
                          file. Edits apply immediately.
                      key:
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: must be a key of a ConfigMap, such as dcgm-metrics.csv
                          rule: self.matches('^[-._A-Za-z0-9]+$')
                        description: The file's key in the ConfigMap. If unset, Stoker uses the only key,
                          or else dcgm-metrics.csv or metrics.
                    type: object
                    x-kubernetes-validations:
                    - message: 'key needs configMap: name the ConfigMap that holds the file'
                      rule: '!has(self.key) || has(self.configMap)'
                    default: {}
                  podLabels:
                    description: The keys of pod labels to add to every series that names a pod, with
                      their values from when the pod started. app.kubernetes.io/name becomes app_kubernetes_io_name.
                    items:
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: must be a label name such as app.kubernetes.io/name
                        rule: self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                    maxItems: 16
                    type: array
                  legacyHostname:
                    default: false
                    description: Emit the label Hostname in addition to hostname, as older versions of
                      dcgm-exporter did.
                    type: boolean
                  memoryGuard:
                    description: Protects nodes whose GPU shares the system's memory, such as GB10. On
                      those, CUDA allocations do not count against a pod's memory limit, and can freeze
                      the host.
                    properties:
                      action:
                        default: Evict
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
                        default: 4096
                        description: The memory to keep available for the host, in MiB. It must be less
                          than half of the node's memory.
                        maximum: 1048576
                        minimum: 256
                        type: integer
                    type: object
                    default: {}
                type: object
                default: {}
              fallback:
                description: The handling of a degraded node, whose GPUs run CUDA although a feature is
                  unavailable.
                properties:
                  mode:
                    default: Allow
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
                default: {}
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
                    default: {}
                  ecc:
                    default: Withdraw
                    description: The response to a new uncorrectable memory error. Withdraw marks the
                      GPU unhealthy, Report only marks the node degraded, and Ignore does neither.
                    enum:
                    - Withdraw
                    - Report
                    - Ignore
                    type: string
                  rowRemapping:
                    default: Withdraw
                    description: The response to a failed row remapping; see ecc. A pending remapping
                      is at most reported.
                    enum:
                    - Withdraw
                    - Report
                    - Ignore
                    type: string
                  nvlink:
                    default: Report
                    description: The response to an NVLink that has gone down; see ecc.
                    enum:
                    - Withdraw
                    - Report
                    - Ignore
                    type: string
                  driverVerdict:
                    default: Withdraw
                    description: The response when the driver requests a drain, a reset or a reboot; see
                      ecc.
                    enum:
                    - Withdraw
                    - Report
                    - Ignore
                    type: string
                  quietSeconds:
                    default: 30
                    description: The number of seconds without an Xid or ECC error after which an unhealthy
                      GPU is validated again, and can become allocatable.
                    maximum: 86400
                    minimum: 10
                    type: integer
                  maxFaultsPerHour:
                    default: 3
                    description: The number of faults in an hour from which a GPU recovers automatically.
                      One more quarantines it until an admin runs `stoker restore`.
                    maximum: 100
                    minimum: 0
                    type: integer
                  checkIntervalSeconds:
                    default: 60
                    description: 'The number of seconds between periodic CUDA checks, each on the node''s
                      next GPU: 5 to 86400, or 0 to disable them. A GPU is also checked when a pod releases
                      it.'
                    type: integer
                    x-kubernetes-validations:
                    - message: must be from 5 to 86400 seconds, or 0 for never
                      rule: self == 0 || (self >= 5 && self <= 86400)
                  repair:
                    default: true
                    description: Load nvidia-uvm and create the driver's device nodes if they are missing.
                    type: boolean
                  taintOnGPULoss:
                    default: false
                    description: Add the taint stoker.dev/gpu-lost:NoSchedule to a node while any of its
                      GPUs is unhealthy, for jobs that need whole nodes.
                    type: boolean
                  reset:
                    description: Automatic reset of unhealthy GPUs.
                    properties:
                      enabled:
                        default: false
                        description: Reset an unhealthy GPU that needs it, once for each fault, when it
                          is not allocated and no process has it open. No pod is evicted for a reset.
                          disruption.maxGPUResets limits the number of nodes that reset at once.
                        type: boolean
                    type: object
                    default: {}
                type: object
                default: {}
              disruption:
                description: Cluster-wide limits on concurrent disruptive operations. Each is a number
                  of nodes, or a percentage of the GPU nodes, which is rounded up. rollout.maxUnavailable
                  also applies.
                properties:
                  maxGPUResets:
                    default: 1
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
                    default: 1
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
                default: {}
              adoption:
                description: Migration from another GPU stack. Stoker does not change a node that has
                  one until you run `stoker adopt`.
                properties:
                  observeOnly:
                    default: false
                    description: 'If true, Stoker starts managing no further node: it changes nothing
                      on the host, and reports what it would do in the GPUNode''s status.observation.
                      A node that Stoker already manages keeps working, and reports Stalled.'
                    type: boolean
                type: object
                default: {}
              nodeSelector:
                additionalProperties:
                  maxLength: 63
                  type: string
                  x-kubernetes-validations:
                  - message: 'must be a label value: letters, digits, - _ and ., with a letter or digit
                      at each end'
                    rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                description: Manage only the nodes that have all of these labels. Empty means every Linux
                  node. Changing it replaces the agents, within rollout.maxUnavailable.
                maxProperties: 16
                type: object
                x-kubernetes-validations:
                - message: each key must be a label name such as node.kubernetes.io/instance-type
                  rule: self.all(key, size(key) <= 253 && key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                - message: 'key must not be a label that Stoker sets, because an unmanaged node does not
                    have it: use a label of your own, or select on this one in spec.pools'
                  rule: self.all(key, !key.matches('^(stoker[.]dev/gpu[.]model|stoker[.]dev/gpu[.]count|stoker[.]dev/gpu[.]memory|stoker[.]dev/gpu[.]family|stoker[.]dev/gpu[.]compute[.]major|stoker[.]dev/gpu[.]compute[.]minor|stoker[.]dev/gpu[.]mode|stoker[.]dev/gpu[.]clique|stoker[.]dev/mig[.]capable)$'))
              matchExpressions:
                description: Manage only the nodes that also meet all of these requirements. Each has
                  key, operator and values, as in a pod's node affinity. Changing it replaces the agents,
                  as nodeSelector does.
                items:
                  description: A requirement on one Node label, as in a pod's node affinity.
                  properties:
                    key:
                      description: The label's name.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: must be a label name such as app.kubernetes.io/name
                        rule: self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                    operator:
                      description: How the label is compared with values. NotIn also matches a node without
                        the label.
                      enum:
                      - In
                      - NotIn
                      - Exists
                      - DoesNotExist
                      - Gt
                      - Lt
                      type: string
                    values:
                      description: 'The values to compare with: at least one for In and NotIn, none for
                        Exists and DoesNotExist, and one quoted integer for Gt and Lt.'
                      items:
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be a label value: letters, digits, - _ and ., with a letter or
                            digit at each end'
                          rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                      maxItems: 32
                      type: array
                  required:
                  - key
                  - operator
                  type: object
                  x-kubernetes-validations:
                  - message: values must be empty for the operators Exists and DoesNotExist, and set for
                      the others
                    rule: (self.operator in ['Exists', 'DoesNotExist']) == (!has(self.values) || size(self.values)
                      == 0)
                  - message: values must be one integer for the operators Gt and Lt, such as ["40000"]
                    rule: '!(self.operator in [''Gt'', ''Lt'']) || (has(self.values) && size(self.values)
                      == 1 && self.values[0].matches(''^[0-9]{1,18}$''))'
                  - message: 'key must not be a label that Stoker sets, because an unmanaged node does
                      not have it: use a label of your own, or select on this one in spec.pools'
                    rule: '!self.key.matches(''^(nvidia[.]com/mig-.*|nvidia[.]com/mig[.]strategy|nvidia[.]com/mig[.]config[.]state|nvidia[.]com/gpu[.]multiprocessors|nvidia[.]com/gpu[.]slices[.].*|nvidia[.]com/gpu[.]engines[.].*|stoker[.]dev/gpu[.]health|stoker[.]dev/mps|stoker[.]dev/imex|stoker[.]dev/toolkit|stoker[.]dev/driver|stoker[.]dev/driver[.]next|stoker[.]dev/discovery[.]pending|stoker[.]dev/gaudi[.]intel[.]com|stoker[.]dev/gpu[.]intel[.]com|stoker[.]dev/qat[.]intel[.]com|nvidia[.]com/gpu[.]product|nvidia[.]com/gpu[.]count|nvidia[.]com/gpu[.]memory|nvidia[.]com/gpu[.]family|nvidia[.]com/gpu[.]compute[.]major|nvidia[.]com/gpu[.]compute[.]minor|nvidia[.]com/gpu[.]mode|nvidia[.]com/gpu[.]clique|nvidia[.]com/mig[.]capable|nvidia[.]com/gpu[.]replicas|nvidia[.]com/gpu[.]sharing-strategy|nvidia[.]com/mps[.]capable|nvidia[.]com/cuda[.].*|nvidia[.]com/gpu[.]present|nvidia[.]com/gpu[.]machine|stoker[.]dev/gpu[.].*|stoker[.]dev/mig[.].*)$'')'
                maxItems: 16
                type: array
              prometheus:
                description: The prometheus-operator objects, which exist while any node has monitoring
                  enabled.
                properties:
                  serviceMonitor:
                    description: The ServiceMonitor through which Prometheus scrapes the agents and the
                      controller.
                    properties:
                      enabled:
                        default: true
                        description: Create a ServiceMonitor named stoker, once its CRD exists.
                        type: boolean
                      labels:
                        additionalProperties:
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: 'must be a label value: letters, digits, - _ and ., with a letter
                              or digit at each end'
                            rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                        description: Labels by which your Prometheus selects the ServiceMonitor, such
                          as kube-prometheus-stack's release label.
                        maxProperties: 16
                        type: object
                        x-kubernetes-validations:
                        - message: each key must be a label name such as node.kubernetes.io/instance-type
                          rule: self.all(key, size(key) <= 253 && key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                      interval:
                        default: 15s
                        description: The scrape interval, from 1s to 120s.
                        maxLength: 4
                        type: string
                        x-kubernetes-validations:
                        - message: must be a time from 1s to 120s, or 1m or 2m
                          rule: self.matches('^(([1-9][0-9]?|1[01][0-9]|120)s|[12]m)$')
                      exportedLabels:
                        default: false
                        description: Copy the labels pod, namespace and container to exported_pod, exported_namespace
                          and exported_container, for dashboards that were made for gpu-operator's ServiceMonitor.
                        type: boolean
                      relabelings:
                        description: Relabeling rules for each target, applied after Stoker's own. Each
                          has action, sourceLabels, separator, regex, targetLabel, replacement and modulus,
                          as in a ServiceMonitor.
                        items:
                          description: A Prometheus relabeling rule, in the format of a ServiceMonitor.
                          properties:
                            action:
                              default: replace
                              description: The relabeling action, as defined by Prometheus.
                              enum:
                              - replace
                              - keep
                              - drop
                              - keepequal
                              - dropequal
                              - hashmod
                              - labelmap
                              - labeldrop
                              - labelkeep
                              - lowercase
                              - uppercase
                              type: string
                            sourceLabels:
                              items:
                                maxLength: 253
                                minLength: 1
                                type: string
                              maxItems: 16
                              type: array
                              description: The labels whose values are joined with separator and matched
                                against regex.
                            separator:
                              maxLength: 2048
                              type: string
                              description: The string that joins the values of sourceLabels. Unset means
                                a semicolon.
                            regex:
                              maxLength: 2048
                              type: string
                              description: The regular expression to match, in RE2 syntax. Unset means
                                (.*).
                            targetLabel:
                              maxLength: 253
                              minLength: 1
                              type: string
                              description: The label to which the result is written.
                            replacement:
                              maxLength: 2048
                              type: string
                              description: The value for targetLabel, which can reference groups of regex.
                                Unset means $1.
                            modulus:
                              maximum: 2147483647
                              minimum: 1
                              type: integer
                              description: The modulus for the hashmod action.
                          type: object
                          x-kubernetes-validations:
                          - message: this action needs a targetLabel
                            rule: has(self.targetLabel) || !(self.action in ['replace', 'keepequal', 'dropequal',
                              'hashmod', 'lowercase', 'uppercase'])
                          - message: hashmod needs a modulus
                            rule: has(self.modulus) || self.action != 'hashmod'
                          - message: labeldrop and labelkeep take only a regex, which matches the labels'
                              names
                            rule: '!(self.action in [''labeldrop'', ''labelkeep''] && (has(self.sourceLabels)
                              || has(self.targetLabel) || has(self.separator) || has(self.replacement)
                              || has(self.modulus)))'
                        maxItems: 32
                        type: array
                      metricRelabelings:
                        description: Relabeling rules for each series, in the same format as relabelings.
                        items:
                          description: A Prometheus relabeling rule, in the format of a ServiceMonitor.
                          properties:
                            action:
                              default: replace
                              description: The relabeling action, as defined by Prometheus.
                              enum:
                              - replace
                              - keep
                              - drop
                              - keepequal
                              - dropequal
                              - hashmod
                              - labelmap
                              - labeldrop
                              - labelkeep
                              - lowercase
                              - uppercase
                              type: string
                            sourceLabels:
                              items:
                                maxLength: 253
                                minLength: 1
                                type: string
                              maxItems: 16
                              type: array
                              description: The labels whose values are joined with separator and matched
                                against regex.
                            separator:
                              maxLength: 2048
                              type: string
                              description: The string that joins the values of sourceLabels. Unset means
                                a semicolon.
                            regex:
                              maxLength: 2048
                              type: string
                              description: The regular expression to match, in RE2 syntax. Unset means
                                (.*).
                            targetLabel:
                              maxLength: 253
                              minLength: 1
                              type: string
                              description: The label to which the result is written.
                            replacement:
                              maxLength: 2048
                              type: string
                              description: The value for targetLabel, which can reference groups of regex.
                                Unset means $1.
                            modulus:
                              maximum: 2147483647
                              minimum: 1
                              type: integer
                              description: The modulus for the hashmod action.
                          type: object
                          x-kubernetes-validations:
                          - message: this action needs a targetLabel
                            rule: has(self.targetLabel) || !(self.action in ['replace', 'keepequal', 'dropequal',
                              'hashmod', 'lowercase', 'uppercase'])
                          - message: hashmod needs a modulus
                            rule: has(self.modulus) || self.action != 'hashmod'
                          - message: labeldrop and labelkeep take only a regex, which matches the labels'
                              names
                            rule: '!(self.action in [''labeldrop'', ''labelkeep''] && (has(self.sourceLabels)
                              || has(self.targetLabel) || has(self.separator) || has(self.replacement)
                              || has(self.modulus)))'
                        maxItems: 32
                        type: array
                    type: object
                    default: {}
                  prometheusRule:
                    description: The PrometheusRule that contains Stoker's alerts.
                    properties:
                      enabled:
                        default: true
                        description: Create a PrometheusRule named stoker, once its CRD exists.
                        type: boolean
                      labels:
                        additionalProperties:
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: 'must be a label value: letters, digits, - _ and ., with a letter
                              or digit at each end'
                            rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                        description: Labels by which your Prometheus selects the PrometheusRule, such
                          as kube-prometheus-stack's release label.
                        maxProperties: 16
                        type: object
                        x-kubernetes-validations:
                        - message: each key must be a label name such as node.kubernetes.io/instance-type
                          rule: self.all(key, size(key) <= 253 && key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                      alertLabels:
                        additionalProperties:
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: 'must be a label value: letters, digits, - _ and ., with a letter
                              or digit at each end'
                            rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                        description: Labels to add to every alert, for routing in Alertmanager.
                        maxProperties: 16
                        type: object
                        x-kubernetes-validations:
                        - message: each key must be letters, digits and _, such as team, and not severity
                          rule: self.all(key, key.matches('^[A-Za-z][A-Za-z0-9_]{0,62}$') && key != 'severity')
                      disabledAlerts:
                        description: The names of alerts to omit, such as StokerGPUIdle.
                        items:
                          maxLength: 64
                          type: string
                          x-kubernetes-validations:
                          - message: must be an alert in docs/alerts.md, such as StokerGPUIdle
                            rule: self in ['StokerNodeUnusable', 'StokerRebootRequired', 'StokerAgentGone',
                              'StokerUnifiedMemoryCritical', 'StokerUnifiedMemoryLow', 'StokerPodOverMemoryLimit',
                              'StokerPodsEvictedForMemory', 'StokerGPUWithdrawn', 'StokerGPUKeptOut',
                              'StokerGPUHot', 'StokerNodeStuck', 'StokerRolloutStopped', 'StokerPolicyStalled',
                              'StokerControllerDown', 'StokerControllerFailing', 'StokerCollectionFailing',
                              'StokerAgentsNotScraped', 'StokerNodeDegraded', 'StokerGPUIdle']
                        maxItems: 32
                        type: array
                      runbookUrl:
                        default: docs/alerts.md
                        description: The URL of a copy of Stoker's docs/alerts.md. Each alert links to
                          its section there.
                        maxLength: 255
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be a URL such as https://git.example.com/stoker/docs/alerts.md,
                            with no #'
                          rule: self.matches('^[-A-Za-z0-9._~:/?=&%+@]+$')
                    type: object
                    default: {}
                type: object
                default: {}
              rollout:
                description: The order and limits of disruptive changes across nodes.
                properties:
                  maxUnavailable:
                    default: 10%
                    description: The maximum number of GPU nodes that are disrupted at once, or a percentage,
                      which is rounded up. It covers driver changes, MIG layouts, DRA, passthrough, GPU
                      resets, runtime restarts, adoption and leaving nodeSelector. It also limits how
                      many agent pods are replaced at once. The policy's value applies to all nodes together;
                      a pool's value further limits the disruptions in that pool.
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
                  paused:
                    default: false
                    description: If true, no disruption starts. Nodes that are still draining return to
                      service, and the others finish their change.
                    type: boolean
                  order:
                    default: 0
                    description: The pool's position in a rollout. A pool starts a change when every pool
                      with a lower order has finished that change.
                    maximum: 100
                    minimum: -100
                    type: integer
                  canary:
                    description: The nodes that get a change first. For a driver rollout, each pool has
                      its own canaries.
                    properties:
                      nodes:
                        default: 1
                        description: The number of canary nodes.
                        maximum: 20
                        minimum: 1
                        type: integer
                      soakSeconds:
                        default: 600
                        description: The number of seconds that the canaries must run a new driver without
                          losing a GPU before the rollout continues.
                        maximum: 2678400
                        minimum: 0
                        type: integer
                    type: object
                    default: {}
                  windows:
                    description: The maintenance windows in which disruptions can start and pods can be
                      evicted. Empty means at any time. A rollback does not wait for a window.
                    items:
                      description: A weekly maintenance window.
                      properties:
                        days:
                          description: The days on which the window opens, from Mon to Sun. Empty means
                            every day.
                          items:
                            enum:
                            - Mon
                            - Tue
                            - Wed
                            - Thu
                            - Fri
                            - Sat
                            - Sun
                            type: string
                          maxItems: 7
                          type: array
                        start:
                          description: The time at which the window opens, such as "22:00".
                          maxLength: 5
                          type: string
                          x-kubernetes-validations:
                          - message: must be a time from "00:00" to "23:59", in quotes
                            rule: self.matches('^([01][0-9]|2[0-3]):[0-5][0-9]$')
                        end:
                          description: The time at which the window closes. If it is not after start,
                            it is on the next day.
                          maxLength: 5
                          type: string
                          x-kubernetes-validations:
                          - message: must be a time from "00:00" to "23:59", in quotes
                            rule: self.matches('^([01][0-9]|2[0-3]):[0-5][0-9]$')
                        timeZone:
                          maxLength: 64
                          type: string
                          x-kubernetes-validations:
                          - message: must be a time zone such as Europe/Berlin
                            rule: self.matches('^[A-Z][-+_A-Za-z0-9]*(/[-+_A-Za-z0-9]+)*$') && self !=
                              'Local' && timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0
                          description: The IANA time zone of start and end, such as Europe/Berlin. Unset
                            means UTC.
                      required:
                      - start
                      - end
                      type: object
                    maxItems: 14
                    type: array
                  evictJobsAfterSeconds:
                    maximum: 2678400
                    minimum: 0
                    type: integer
                    description: The number of seconds that a draining node waits for jobs before it evicts
                      them. If unset, jobs are never evicted. The timer restarts in each window.
                  drainTimeoutSeconds:
                    default: 600
                    description: The number of seconds that a drain waits for a job that must not be evicted,
                      a rejected eviction, or a process that uses a GPU. The node then returns to service
                      and reports DrainBlocked. The timeout doubles each time that a job exceeds it.
                    maximum: 2678400
                    minimum: 10
                    type: integer
                  installTimeoutSeconds:
                    default: 1200
                    description: The number of seconds in which a new driver must be installed and pass
                      the CUDA check. After that, it counts as failed.
                    maximum: 86400
                    minimum: 10
                    type: integer
                  maxFailures:
                    default: 10%
                    description: The number or percentage of a pool's nodes that can fail after its canaries
                      have passed. One more failure stops the pool's rollout.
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
                default: {}
              startupTaint:
                description: A taint that keeps pods off a node until its GPUs are validated.
                properties:
                  enabled:
                    default: false
                    description: Add a NoSchedule taint to each GPU node until it is validated in its
                      current boot. Register new nodes with the taint, so that no pod is scheduled before
                      Stoker sees them.
                    type: boolean
                  key:
                    default: stoker.dev/not-validated
                    description: The taint's key. List it in Karpenter's startupTaints, or in the cluster
                      autoscaler's --startup-taint. If you change the key, add it to the chart's controller.tolerations.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: must be a taint key such as example.com/gpu-not-ready
                      rule: self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                    - message: must not be a taint that Kubernetes or Stoker already uses for something
                        else
                      rule: '!self.matches(''^node[.]([a-z]+[.])?kubernetes[.]io/'') && !(self in [''stoker.dev/degraded'',
                        ''stoker.dev/gpu-lost''])'
                type: object
                default: {}
              pools:
                description: Groups of nodes with their own settings. Each field that a pool sets overrides
                  the policy's, and a list or map is replaced as a whole. A policy field that would contradict
                  the pool's settings is not inherited.
                items:
                  description: A group of nodes with its own settings. A field that the pool omits is
                    inherited from the policy.
                  properties:
                    name:
                      description: The pool's name, which must be unique.
                      maxLength: 40
                      type: string
                      x-kubernetes-validations:
                      - message: must be lower-case letters, digits and hyphens, such as h100-west
                        rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                      - message: must not be default, which is reserved for nodes that match no pool
                        rule: self != 'default'
                    nodeSelector:
                      additionalProperties:
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be a label value: letters, digits, - _ and ., with a letter or
                            digit at each end'
                          rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                      description: Selects the nodes that have all of these labels. A label that Stoker
                        changes, such as nvidia.com/gpu.product, matches its unmodified value. A node
                        that matches several pools belongs to the first, and the policy reports Stalled.
                        To allow an overlap, put a pool first whose selector is exactly the union of the
                        overlapping pools' requirements.
                      maxProperties: 16
                      type: object
                      x-kubernetes-validations:
                      - message: each key must be a label name such as node.kubernetes.io/instance-type
                        rule: self.all(key, size(key) <= 253 && key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                    matchExpressions:
                      description: Requirements that the nodes must all meet, in addition to nodeSelector.
                      items:
                        description: A requirement on one Node label, as in a pod's node affinity.
                        properties:
                          key:
                            description: The label's name.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: must be a label name such as app.kubernetes.io/name
                              rule: self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                          operator:
                            description: How the label is compared with values. NotIn also matches a node
                              without the label.
                            enum:
                            - In
                            - NotIn
                            - Exists
                            - DoesNotExist
                            - Gt
                            - Lt
                            type: string
                          values:
                            description: 'The values to compare with: at least one for In and NotIn, none
                              for Exists and DoesNotExist, and one quoted integer for Gt and Lt.'
                            items:
                              maxLength: 63
                              type: string
                              x-kubernetes-validations:
                              - message: 'must be a label value: letters, digits, - _ and ., with a letter
                                  or digit at each end'
                                rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                            maxItems: 32
                            type: array
                        required:
                        - key
                        - operator
                        type: object
                        x-kubernetes-validations:
                        - message: values must be empty for the operators Exists and DoesNotExist, and
                            set for the others
                          rule: (self.operator in ['Exists', 'DoesNotExist']) == (!has(self.values) ||
                            size(self.values) == 0)
                        - message: values must be one integer for the operators Gt and Lt, such as ["40000"]
                          rule: '!(self.operator in [''Gt'', ''Lt'']) || (has(self.values) && size(self.values)
                            == 1 && self.values[0].matches(''^[0-9]{1,18}$''))'
                        - message: 'key must not be a label that results from a node''s settings: use
                            a hardware label, such as stoker.dev/gpu.model, or a label of your own'
                          rule: '!self.key.matches(''^(nvidia[.]com/mig-.*|nvidia[.]com/mig[.]strategy|nvidia[.]com/mig[.]config[.]state|nvidia[.]com/gpu[.]multiprocessors|nvidia[.]com/gpu[.]slices[.].*|nvidia[.]com/gpu[.]engines[.].*|stoker[.]dev/gpu[.]health|stoker[.]dev/mps|stoker[.]dev/imex|stoker[.]dev/toolkit|stoker[.]dev/driver|stoker[.]dev/driver[.]next|stoker[.]dev/discovery[.]pending|stoker[.]dev/gaudi[.]intel[.]com|stoker[.]dev/gpu[.]intel[.]com|stoker[.]dev/qat[.]intel[.]com)$'')'
                      maxItems: 16
                      type: array
                    driver:
                      description: The NVIDIA kernel driver and its libraries. Stoker never changes a
                        preinstalled driver, to which only version and searchPaths apply.
                      properties:
                        version:
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a driver version such as "580.95.05", or a branch such as
                              "580"
                            rule: self.matches('^[0-9]{3,4}([.][0-9]{1,3}){0,2}$')
                          description: The driver version to install, such as "580.95.05". For a precompiled
                            image, a branch such as "580" is enough. If unset, a pool keeps the last version
                            that it rolled out, and a new pool gets a current version of branch 580 (595
                            on Ubuntu 26.04, which has no 580 image). A node whose preinstalled driver
                            has another version keeps its GPUs allocatable, and reports Stalled.
                        repository:
                          description: The repository of NVIDIA's driver images, or a mirror of it. Stoker
                            appends the tag.
                          maxLength: 200
                          type: string
                          x-kubernetes-validations:
                          - message: must be an image's name with no tag, such as registry.example.com/nvidia/driver
                            rule: self.matches('^([-A-Za-z0-9.]+(:[0-9]+)?/)?[a-z0-9]([-a-z0-9._/]*[a-z0-9])?$')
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
                          description: Use the image that is built for the node's kernel, instead of compiling
                            on the node.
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
                                x-kubernetes-validations:
                                - message: must be NAME=VALUE with no space in it
                                  rule: self.matches('^[A-Za-z0-9_]+=[!-~]+$')
                              maxItems: 32
                              type: array
                            uvm:
                              description: Parameters for the nvidia-uvm module.
                              items:
                                maxLength: 200
                                type: string
                                x-kubernetes-validations:
                                - message: must be NAME=VALUE with no space in it
                                  rule: self.matches('^[A-Za-z0-9_]+=[!-~]+$')
                              maxItems: 32
                              type: array
                            modeset:
                              description: Parameters for the nvidia-modeset module.
                              items:
                                maxLength: 200
                                type: string
                                x-kubernetes-validations:
                                - message: must be NAME=VALUE with no space in it
                                  rule: self.matches('^[A-Za-z0-9_]+=[!-~]+$')
                              maxItems: 32
                              type: array
                            peermem:
                              description: Parameters for the nvidia-peermem module.
                              items:
                                maxLength: 200
                                type: string
                                x-kubernetes-validations:
                                - message: must be NAME=VALUE with no space in it
                                  rule: self.matches('^[A-Za-z0-9_]+=[!-~]+$')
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
                          - message: 'must not contain a variable that Stoker sets: use moduleType, rdma
                              or proxy'
                            rule: '!self.exists(key, key.matches(''^(DRIVER_CONFIG_DIGEST|KERNEL_MODULE_TYPE|GPU_DIRECT_RDMA_ENABLED|USE_HOST_MOFED|OPEN_KERNEL_MODULES_ENABLED|NVIDIA_VISIBLE_DEVICES|NODE_NAME|NODE_IP|(?i:(https?|no)_proxy))$''))'
                        enabled:
                          description: Install a driver on each node that has none, and keep it up to
                            date. If false, a driver that Stoker has already installed stays unchanged.
                          type: boolean
                        searchPaths:
                          description: Directories on the node to search for the driver's libraries and
                            programs, before the standard directories.
                          items:
                            maxLength: 255
                            type: string
                            x-kubernetes-validations:
                            - message: must be an absolute path in plain ASCII, such as /opt/nvidia/lib
                              rule: self.matches('^/[ -~]*$')
                          maxItems: 16
                          type: array
                        access:
                          description: The installer's access to its image and to package repositories.
                            Changing it does not start a rollout.
                          properties:
                            imagePullSecrets:
                              description: The names of Secrets in Stoker's namespace for pulling the
                                installer image.
                              items:
                                maxLength: 253
                                type: string
                                x-kubernetes-validations:
                                - message: must be the name of an object in Stoker's namespace
                                  rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                              maxItems: 8
                              type: array
                            proxy:
                              description: The proxy through which the installer reaches package repositories.
                              properties:
                                httpProxy:
                                  maxLength: 255
                                  type: string
                                  x-kubernetes-validations:
                                  - message: must be a URL such as http://proxy.example.com:3128; one
                                      with a password in it belongs in the Secret that secretEnv names
                                    rule: self.matches('^[a-z0-9]+://[!-?A-~]+$')
                                  description: The proxy URL for HTTP requests, such as http://proxy.example.com:3128.
                                httpsProxy:
                                  maxLength: 255
                                  type: string
                                  x-kubernetes-validations:
                                  - message: must be a URL such as http://proxy.example.com:3128; one
                                      with a password in it belongs in the Secret that secretEnv names
                                    rule: self.matches('^[a-z0-9]+://[!-?A-~]+$')
                                  description: The proxy URL for HTTPS requests.
                                noProxy:
                                  maxLength: 2048
                                  type: string
                                  description: A comma-separated list of hosts to reach without the proxy.
                              type: object
                            secretEnv:
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: must be the name of an object in Stoker's namespace
                                rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                              description: The name of a Secret in Stoker's namespace whose keys become
                                environment variables of the installer, such as UBUNTU_PRO_TOKEN or a
                                proxy URL that contains a password.
                            caConfigMap:
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: must be the name of an object in Stoker's namespace
                                rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                              description: The name of a ConfigMap in Stoker's namespace with CA certificates
                                for the installer to trust.
                            mirrorConfigMap:
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: must be the name of an object in Stoker's namespace
                                rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                              description: The name of a ConfigMap in Stoker's namespace with apt, dnf
                                or zypper repository files for the installer.
                          type: object
                      type: object
                    toolkit:
                      description: The injection of GPUs and driver files into containers.
                      properties:
                        enabled:
                          description: 'Write a CDI spec on each node, and use it if the container runtime
                            has CDI enabled. If false, Stoker writes no spec and changes no runtime, and
                            pods get GPUs as plain devices and mounts. After disabling it, recreate the
                            GPU pods: those that use CDI cannot restart.'
                          type: boolean
                        configureRuntime:
                          description: Edit the container runtime's config and restart the runtime, if
                            CDI is disabled or nvidiaRuntime needs a handler. A failed change is reverted
                            and not retried; to retry, set this to false and then to true. If false, earlier
                            changes remain until the policy is deleted.
                          type: boolean
                        allowDisruptiveRestart:
                          description: Allow a runtime restart that also restarts the control plane (on
                            K3s and RKE2), running containers or Docker. disruption.maxRuntimeRestarts
                            limits the number of nodes that restart at once.
                          type: boolean
                        nvidiaRuntime:
                          description: 'The source of NVIDIA''s runtime, for pods with runtimeClassName:
                            nvidia. None: Stoker does not set it up. Host: the toolkit that is installed
                            on the node. Image: NVIDIA''s toolkit image. It never becomes the default
                            runtime, but any pod with that class can access GPUs by setting NVIDIA_VISIBLE_DEVICES.'
                          enum:
                          - None
                          - Host
                          - Image
                          type: string
                        image:
                          description: 'The toolkit image for nvidiaRuntime: Image, version 1.19 or later.
                            It is pulled with the chart''s image pull secrets.'
                          maxLength: 255
                          type: string
                          x-kubernetes-validations:
                          - message: must be an image such as registry.example.com/name:tag
                            rule: self.matches('^[A-Za-z0-9][-A-Za-z0-9._/:@]*$')
                      type: object
                    devicePlugin:
                      description: The device plugin, which advertises GPUs to the kubelet.
                      properties:
                        enabled:
                          description: Advertise GPUs as nvidia.com/gpu on nodes that do not use DRA.
                            If false, those nodes are validated and labelled, and then stay in the Standby
                            phase.
                          type: boolean
                      type: object
                    sharing:
                      description: Shares each GPU or MIG instance among several pods, through the device
                        plugin.
                      properties:
                        replicas:
                          description: The number of replicas to advertise for each shared GPU. 1 disables
                            sharing, so that the other fields have no effect. Changing it never stops
                            a pod.
                          maximum: 256
                          minimum: 1
                          type: integer
                        strategy:
                          description: 'TimeSlicing: pods alternate on the GPU, with no memory isolation.
                            MPS: pods run concurrently, each within the limits in mps.'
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
                              description: The percentage of the GPU's threads for each process. If unset,
                                they are divided equally among the replicas.
                            memoryMiB:
                              maximum: 999999
                              minimum: 1
                              type: integer
                              description: The memory limit of each process, in MiB. If unset, the GPU's
                                memory is divided equally among the replicas. With unified memory, the
                                memory guard's reserve is subtracted first.
                            multiUser:
                              description: Let processes of different users run concurrently. If false,
                                a process waits until those of other users have exited. Older drivers
                                do not support this.
                              type: boolean
                          type: object
                        rename:
                          description: Advertise shared GPUs as nvidia.com/gpu.shared, so that nvidia.com/gpu
                            always means a whole GPU.
                          type: boolean
                        indexes:
                          description: The indexes of the GPUs to share on each node, counted from 0 in
                            PCI bus order. If indexes and uuids are both empty, all GPUs are shared.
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
                            x-kubernetes-validations:
                            - message: must be a GPU's UUID, as `nvidia-smi -L` prints it
                              rule: self.matches('^GPU-[-0-9a-f]{36}$')
                          maxItems: 64
                          type: array
                        failRequestsGreaterThanOne:
                          description: Fail a container that is allocated a replica and any further device,
                            because two replicas of a GPU get no more of its time than one. With MPS,
                            such a container always fails.
                          type: boolean
                      type: object
                    mig:
                      description: Multi-Instance GPU (MIG). No GPU is partitioned until a layout is selected.
                      properties:
                        strategy:
                          description: 'The resource names of MIG instances. single: nvidia.com/gpu, which
                            requires one profile on all of a node''s GPUs. mixed: a name for each profile,
                            such as nvidia.com/mig-1g.10gb. none: a GPU in MIG mode is not advertised,
                            and no layout is applied.'
                          enum:
                          - single
                          - mixed
                          - none
                          type: string
                        layout:
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: 'must be a label value: letters, digits, - _ and ., with a letter
                              or digit at each end'
                            rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                          description: 'The layout for nodes without an nvidia.com/mig.config label: a
                            name in layouts, all-disabled, all-enabled, all-balanced, or all-PROFILE,
                            such as all-1g.10gb. If unset, their GPUs are not changed. Changing it evicts
                            the pods on the affected GPUs, within the limits in rollout.'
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
                                - message: 'must be a label value: letters, digits, - _ and ., with a
                                    letter or digit at each end'
                                  rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                                - message: must be a name that does not begin with all-, as the built-in
                                    layouts do
                                  rule: self != '' && !self.startsWith('all-')
                              gpus:
                                description: The partitioning rules, each with indexes and instances.
                                  A GPU uses the first rule that selects it, and is unpartitioned if none
                                  does.
                                items:
                                  description: The MIG instances for a subset of a node's GPUs.
                                  properties:
                                    indexes:
                                      description: The indexes of the GPUs, counted from 0 in PCI bus
                                        order. Empty selects all MIG-capable GPUs.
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
                                      description: 'The number of instances of each MIG profile, such
                                        as 1g.10gb: 7. Empty leaves the GPUs unpartitioned.'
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
                          description: With DRA enabled, also advertise every MIG instance that a GPU
                            supports, and create it when it is claimed. This requires the feature gate
                            DRAPartitionableDevices, and excludes GPUs that a MIG layout has partitioned.
                          type: boolean
                      type: object
                    passthrough:
                      description: Binds GPUs to vfio-pci for virtual machines. Containers cannot use
                        those GPUs.
                      properties:
                        enabled:
                          description: Advertise the GPUs that allGPUs or addresses reserve, and those
                            that the host binds to vfio-pci, to virtual machines. With DRA and the feature
                            gate DRAPartitionableDevices, a claim of the class vfio.gpu.nvidia.com can
                            also bind any idle GPU for the claim's lifetime.
                          type: boolean
                        allGPUs:
                          description: With passthrough enabled, reserve every GPU. Pods on them are evicted,
                            within the limits in rollout. A GPU that is no longer reserved returns to
                            containers when its virtual machine has stopped.
                          type: boolean
                        addresses:
                          description: The PCI addresses of GPUs to reserve, with the same effect as allGPUs.
                          items:
                            maxLength: 32
                            type: string
                            x-kubernetes-validations:
                            - message: must be a PCI address as `lspci -D` prints it, such as "0000:03:00.0"
                              rule: self.matches('^[0-9a-f]{4,5}:[0-9a-f]{2}:[01][0-9a-f][.][0-7]$')
                          maxItems: 32
                          type: array
                        resourceName:
                          maxLength: 74
                          type: string
                          x-kubernetes-validations:
                          - message: must be nvidia.com/ and a name of letters, digits and _ that begins
                              with a capital or a digit, such as nvidia.com/TU104GL_Tesla_T4
                            rule: self.matches('^nvidia[.]com/[A-Z0-9]([A-Za-z0-9_]*[A-Za-z0-9])?$')
                          description: The extended resource that pods request from the device plugin.
                            If unset, it is derived from the model's name in the node's pci.ids, as in
                            nvidia.com/TU104GL_TESLA_T4, or else from the device ID, as in nvidia.com/1eb8.
                      type: object
                    computeDomains:
                      description: Lets the pods of a ComputeDomain share GPU memory over multi-node NVLink.
                      properties:
                        enabled:
                          description: Advertise each node's IMEX channel, as the DRA driver compute-domain.nvidia.com.
                            This requires Kubernetes 1.34 and CDI, and works with both the device plugin
                            and dra. If it is disabled later, pods keep their channels.
                          type: boolean
                        failOnFabricErrors:
                          description: If true, a domain's pod fails to start, with the cause, on a node
                            whose NVLink fabric has an error. If false, it starts without a channel, as
                            on a node without multi-node NVLink.
                          type: boolean
                      type: object
                    accelerators:
                      description: Advertises non-NVIDIA accelerators through Dynamic Resource Allocation
                        (DRA).
                      properties:
                        drivers:
                          description: 'The DRA drivers that Stoker provides, each with a DeviceClass
                            of the same name: gaudi.intel.com, gpu.intel.com, qat.intel.com. They require
                            Kubernetes 1.34, CDI and the vendor''s kernel driver. If a driver is removed
                            from the list, pods keep their devices.'
                          items:
                            maxLength: 63
                            type: string
                            x-kubernetes-validations:
                            - message: must be gaudi.intel.com or gpu.intel.com or qat.intel.com
                              rule: self in ['gaudi.intel.com', 'gpu.intel.com', 'qat.intel.com']
                          maxItems: 16
                          type: array
                      type: object
                    monitoring:
                      description: GPU metrics and the memory guard.
                      properties:
                        enabled:
                          description: Serve dcgm-exporter's metrics and Stoker's own, on port 9400 of
                            each agent.
                          type: boolean
                        intervalSeconds:
                          description: The number of seconds between reads of the GPUs. A scrape returns
                            the latest reading.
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
                              x-kubernetes-validations:
                              - message: must be the name of an object in Stoker's namespace
                                rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                              description: The name of the ConfigMap in Stoker's namespace that contains
                                the file. Edits apply immediately.
                            key:
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: must be a key of a ConfigMap, such as dcgm-metrics.csv
                                rule: self.matches('^[-._A-Za-z0-9]+$')
                              description: The file's key in the ConfigMap. If unset, Stoker uses the
                                only key, or else dcgm-metrics.csv or metrics.
                          type: object
                          x-kubernetes-validations:
                          - message: 'key needs configMap: name the ConfigMap that holds the file'
                            rule: '!has(self.key) || has(self.configMap)'
                        podLabels:
                          description: The keys of pod labels to add to every series that names a pod,
                            with their values from when the pod started. app.kubernetes.io/name becomes
                            app_kubernetes_io_name.
                          items:
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: must be a label name such as app.kubernetes.io/name
                              rule: self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                          maxItems: 16
                          type: array
                        legacyHostname:
                          description: Emit the label Hostname in addition to hostname, as older versions
                            of dcgm-exporter did.
                          type: boolean
                        memoryGuard:
                          description: Protects nodes whose GPU shares the system's memory, such as GB10.
                            On those, CUDA allocations do not count against a pod's memory limit, and
                            can freeze the host.
                          properties:
                            action:
                              description: 'Evict: when available memory falls below reserveMiB, the agent
                                kills the pod that is furthest over its memory limit, regardless of priority
                                and PodDisruptionBudgets. Warn: only record Events, when a pod exceeds
                                its limit including CUDA memory, or less than twice the reserve is available;
                                the host can freeze. Ignore: disable the guard. The guard runs even if
                                monitoring.enabled is false.'
                              enum:
                              - Warn
                              - Evict
                              - Ignore
                              type: string
                            reserveMiB:
                              description: The memory to keep available for the host, in MiB. It must
                                be less than half of the node's memory.
                              maximum: 1048576
                              minimum: 256
                              type: integer
                          type: object
                      type: object
                    fallback:
                      description: The handling of a degraded node, whose GPUs run CUDA although a feature
                        is unavailable.
                      properties:
                        mode:
                          description: 'Allow: schedule pods as usual. Taint: add stoker.dev/degraded:NoSchedule,
                            so that only pods that tolerate it are scheduled. Refuse: advertise none of
                            the node''s GPUs. Running pods are never evicted. A GB10 is always degraded,
                            so Taint and Refuse apply to every DGX Spark.'
                          enum:
                          - Allow
                          - Taint
                          - Refuse
                          type: string
                      type: object
                    health:
                      description: When a GPU is marked unhealthy and stops being allocatable, and when
                        it recovers. Running pods are never stopped.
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
                              description: Xids that mark a GPU unhealthy, although they are informational
                                or caused by an application.
                              items:
                                maximum: 9999
                                minimum: 1
                                type: integer
                              maxItems: 64
                              type: array
                          type: object
                          x-kubernetes-validations:
                          - message: 'an Xid is in both ignore and withdraw: remove it from one list'
                            rule: '!has(self.ignore) || !has(self.withdraw) || !self.ignore.exists(xid,
                              xid in self.withdraw)'
                        ecc:
                          description: The response to a new uncorrectable memory error. Withdraw marks
                            the GPU unhealthy, Report only marks the node degraded, and Ignore does neither.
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
                          description: The response when the driver requests a drain, a reset or a reboot;
                            see ecc.
                          enum:
                          - Withdraw
                          - Report
                          - Ignore
                          type: string
                        quietSeconds:
                          description: The number of seconds without an Xid or ECC error after which an
                            unhealthy GPU is validated again, and can become allocatable.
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
                          description: 'The number of seconds between periodic CUDA checks, each on the
                            node''s next GPU: 5 to 86400, or 0 to disable them. A GPU is also checked
                            when a pod releases it.'
                          type: integer
                          x-kubernetes-validations:
                          - message: must be from 5 to 86400 seconds, or 0 for never
                            rule: self == 0 || (self >= 5 && self <= 86400)
                        repair:
                          description: Load nvidia-uvm and create the driver's device nodes if they are
                            missing.
                          type: boolean
                        taintOnGPULoss:
                          description: Add the taint stoker.dev/gpu-lost:NoSchedule to a node while any
                            of its GPUs is unhealthy, for jobs that need whole nodes.
                          type: boolean
                        reset:
                          description: Automatic reset of unhealthy GPUs.
                          properties:
                            enabled:
                              description: Reset an unhealthy GPU that needs it, once for each fault,
                                when it is not allocated and no process has it open. No pod is evicted
                                for a reset. disruption.maxGPUResets limits the number of nodes that reset
                                at once.
                              type: boolean
                          type: object
                      type: object
                    rollout:
                      description: The order and limits of disruptive changes across nodes.
                      properties:
                        maxUnavailable:
                          description: The maximum number of GPU nodes that are disrupted at once, or
                            a percentage, which is rounded up. It covers driver changes, MIG layouts,
                            DRA, passthrough, GPU resets, runtime restarts, adoption and leaving nodeSelector.
                            It also limits how many agent pods are replaced at once. The policy's value
                            applies to all nodes together; a pool's value further limits the disruptions
                            in that pool.
                          maxLength: 16
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be a number of nodes, at least 1, or a percentage from "1%"
                              to "100%"
                            rule: 'type(self) == int ? self >= 1 && self <= 2147483647 : self in [''1%'',
                              ''2%'', ''3%'', ''4%'', ''5%'', ''6%'', ''7%'', ''8%'', ''9%'', ''10%'',
                              ''11%'', ''12%'', ''13%'', ''14%'', ''15%'', ''16%'', ''17%'', ''18%'',
                              ''19%'', ''20%'', ''21%'', ''22%'', ''23%'', ''24%'', ''25%'', ''26%'',
                              ''27%'', ''28%'', ''29%'', ''30%'', ''31%'', ''32%'', ''33%'', ''34%'',
                              ''35%'', ''36%'', ''37%'', ''38%'', ''39%'', ''40%'', ''41%'', ''42%'',
                              ''43%'', ''44%'', ''45%'', ''46%'', ''47%'', ''48%'', ''49%'', ''50%'',
                              ''51%'', ''52%'', ''53%'', ''54%'', ''55%'', ''56%'', ''57%'', ''58%'',
                              ''59%'', ''60%'', ''61%'', ''62%'', ''63%'', ''64%'', ''65%'', ''66%'',
                              ''67%'', ''68%'', ''69%'', ''70%'', ''71%'', ''72%'', ''73%'', ''74%'',
                              ''75%'', ''76%'', ''77%'', ''78%'', ''79%'', ''80%'', ''81%'', ''82%'',
                              ''83%'', ''84%'', ''85%'', ''86%'', ''87%'', ''88%'', ''89%'', ''90%'',
                              ''91%'', ''92%'', ''93%'', ''94%'', ''95%'', ''96%'', ''97%'', ''98%'',
                              ''99%'', ''100%'']'
                        paused:
                          description: If true, no disruption starts. Nodes that are still draining return
                            to service, and the others finish their change.
                          type: boolean
                        order:
                          description: The pool's position in a rollout. A pool starts a change when every
                            pool with a lower order has finished that change.
                          maximum: 100
                          minimum: -100
                          type: integer
                        canary:
                          description: The nodes that get a change first. For a driver rollout, each pool
                            has its own canaries.
                          properties:
                            nodes:
                              description: The number of canary nodes.
                              maximum: 20
                              minimum: 1
                              type: integer
                            soakSeconds:
                              description: The number of seconds that the canaries must run a new driver
                                without losing a GPU before the rollout continues.
                              maximum: 2678400
                              minimum: 0
                              type: integer
                          type: object
                        windows:
                          description: The maintenance windows in which disruptions can start and pods
                            can be evicted. Empty means at any time. A rollback does not wait for a window.
                          items:
                            description: A weekly maintenance window.
                            properties:
                              days:
                                description: The days on which the window opens, from Mon to Sun. Empty
                                  means every day.
                                items:
                                  enum:
                                  - Mon
                                  - Tue
                                  - Wed
                                  - Thu
                                  - Fri
                                  - Sat
                                  - Sun
                                  type: string
                                maxItems: 7
                                type: array
                              start:
                                description: The time at which the window opens, such as "22:00".
                                maxLength: 5
                                type: string
                                x-kubernetes-validations:
                                - message: must be a time from "00:00" to "23:59", in quotes
                                  rule: self.matches('^([01][0-9]|2[0-3]):[0-5][0-9]$')
                              end:
                                description: The time at which the window closes. If it is not after start,
                                  it is on the next day.
                                maxLength: 5
                                type: string
                                x-kubernetes-validations:
                                - message: must be a time from "00:00" to "23:59", in quotes
                                  rule: self.matches('^([01][0-9]|2[0-3]):[0-5][0-9]$')
                              timeZone:
                                maxLength: 64
                                type: string
                                x-kubernetes-validations:
                                - message: must be a time zone such as Europe/Berlin
                                  rule: self.matches('^[A-Z][-+_A-Za-z0-9]*(/[-+_A-Za-z0-9]+)*$') && self
                                    != 'Local' && timestamp('2000-01-01T00:00:00Z').getHours(self) >=
                                    0
                                description: The IANA time zone of start and end, such as Europe/Berlin.
                                  Unset means UTC.
                            required:
                            - start
                            - end
                            type: object
                          maxItems: 14
                          type: array
                        evictJobsAfterSeconds:
                          maximum: 2678400
                          minimum: 0
                          type: integer
                          description: The number of seconds that a draining node waits for jobs before
                            it evicts them. If unset, jobs are never evicted. The timer restarts in each
                            window.
                        drainTimeoutSeconds:
                          description: The number of seconds that a drain waits for a job that must not
                            be evicted, a rejected eviction, or a process that uses a GPU. The node then
                            returns to service and reports DrainBlocked. The timeout doubles each time
                            that a job exceeds it.
                          maximum: 2678400
                          minimum: 10
                          type: integer
                        installTimeoutSeconds:
                          description: The number of seconds in which a new driver must be installed and
                            pass the CUDA check. After that, it counts as failed.
                          maximum: 86400
                          minimum: 10
                          type: integer
                        maxFailures:
                          description: The number or percentage of a pool's nodes that can fail after
                            its canaries have passed. One more failure stops the pool's rollout.
                          maxLength: 16
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be a number of nodes, at least 1, or a percentage from "1%"
                              to "100%"
                            rule: 'type(self) == int ? self >= 1 && self <= 2147483647 : self in [''1%'',
                              ''2%'', ''3%'', ''4%'', ''5%'', ''6%'', ''7%'', ''8%'', ''9%'', ''10%'',
                              ''11%'', ''12%'', ''13%'', ''14%'', ''15%'', ''16%'', ''17%'', ''18%'',
                              ''19%'', ''20%'', ''21%'', ''22%'', ''23%'', ''24%'', ''25%'', ''26%'',
                              ''27%'', ''28%'', ''29%'', ''30%'', ''31%'', ''32%'', ''33%'', ''34%'',
                              ''35%'', ''36%'', ''37%'', ''38%'', ''39%'', ''40%'', ''41%'', ''42%'',
                              ''43%'', ''44%'', ''45%'', ''46%'', ''47%'', ''48%'', ''49%'', ''50%'',
                              ''51%'', ''52%'', ''53%'', ''54%'', ''55%'', ''56%'', ''57%'', ''58%'',
                              ''59%'', ''60%'', ''61%'', ''62%'', ''63%'', ''64%'', ''65%'', ''66%'',
                              ''67%'', ''68%'', ''69%'', ''70%'', ''71%'', ''72%'', ''73%'', ''74%'',
                              ''75%'', ''76%'', ''77%'', ''78%'', ''79%'', ''80%'', ''81%'', ''82%'',
                              ''83%'', ''84%'', ''85%'', ''86%'', ''87%'', ''88%'', ''89%'', ''90%'',
                              ''91%'', ''92%'', ''93%'', ''94%'', ''95%'', ''96%'', ''97%'', ''98%'',
                              ''99%'', ''100%'']'
                      type: object
                    adoption:
                      description: Migration from another GPU stack. Stoker does not change a node that
                        has one until you run `stoker adopt`.
                      properties:
                        observeOnly:
                          description: 'If true, Stoker starts managing no further node: it changes nothing
                            on the host, and reports what it would do in the GPUNode''s status.observation.
                            A node that Stoker already manages keeps working, and reports Stalled.'
                          type: boolean
                      type: object
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: a pool needs nodeSelector or matchExpressions
                    rule: has(self.nodeSelector) || (has(self.matchExpressions) && size(self.matchExpressions)
                      > 0)
                maxItems: 16
                type: array
                x-kubernetes-validations:
                - message: 'two pools have the same name: use unique names'
                  rule: self.all(pool, self.exists_one(other, other.name == pool.name))
            type: object
            x-kubernetes-validations:
            - message: 'fallback.mode Refuse works through the device plugin: set devicePlugin.enabled
                to true, or use Taint'
              rule: (self.?fallback.?mode.orValue('') != 'Refuse' || self.?devicePlugin.?enabled.orValue(true))
                && (!has(self.pools) || self.pools.all(pool, pool.?fallback.?mode.orValue(self.?fallback.?mode.orValue(''))
                != 'Refuse' || pool.?devicePlugin.?enabled.orValue(self.?devicePlugin.?enabled.orValue(true))))
            - message: 'MPS takes at most 48 clients, in each pool too: lower sharing.replicas, or use
                TimeSlicing'
              rule: (self.?sharing.?strategy.orValue('') != 'MPS' || self.?sharing.?replicas.orValue(1)
                <= 48) && (!has(self.pools) || self.pools.all(pool, pool.?sharing.?strategy.orValue(self.?sharing.?strategy.orValue(''))
                != 'MPS' || pool.?sharing.?replicas.orValue(self.?sharing.?replicas.orValue(1)) <= 48))
            - message: mig.layout needs the mig.strategy single or mixed, in each pool too
              rule: (self.?mig.?layout.orValue('') == '' || self.?mig.?strategy.orValue('') != 'none')
                && (!has(self.pools) || self.pools.all(pool, pool.?mig.?layout.orValue('') == '' || pool.?mig.?strategy.orValue(self.?mig.?strategy.orValue(''))
                != 'none'))
            - message: mig.layout must be all-disabled, all-enabled, all-balanced, all- and a profile
                such as 1g.10gb, or a name in mig.layouts, in each pool too
              rule: '(self.?mig.?strategy.orValue('''') == ''none'' || (self.?mig.?layout.hasValue() ?
                self.mig.layout.matches(''^(all-(disabled|enabled|balanced|[1-9]g[.][0-9]{1,4}gb([-+.][a-z.]{1,8})?))?$'')
                || (self.?mig.?layouts.hasValue() ? self.mig.layouts.exists(item, item.name == self.mig.layout)
                : false) : true)) && (!has(self.pools) || self.pools.all(pool, pool.?mig.?strategy.orValue(self.?mig.?strategy.orValue(''''))
                == ''none'' || (pool.?mig.?layout.hasValue() ? pool.mig.layout.matches(''^(all-(disabled|enabled|balanced|[1-9]g[.][0-9]{1,4}gb([-+.][a-z.]{1,8})?))?$'')
                || (pool.?mig.?layouts.hasValue() ? pool.mig.layouts.exists(item, item.name == pool.mig.layout)
                : (self.?mig.?layouts.hasValue() ? self.mig.layouts.exists(item, item.name == pool.mig.layout)
                : false)) : (self.?mig.?layout.hasValue() ? self.mig.layout.matches(''^(all-(disabled|enabled|balanced|[1-9]g[.][0-9]{1,4}gb([-+.][a-z.]{1,8})?))?$'')
                || (pool.?mig.?layouts.hasValue() ? pool.mig.layouts.exists(item, item.name == self.mig.layout)
                : (self.?mig.?layouts.hasValue() ? self.mig.layouts.exists(item, item.name == self.mig.layout)
                : false)) : true))))'
            default: {}
          status:
            description: A summary of all GPU nodes. Each node's details are in its GPUNode.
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
              nodes:
                type: integer
                description: The number of GPU nodes.
              readyNodes:
                type: integer
                description: The number of nodes that can run new GPU pods. It includes degraded nodes,
                  and excludes cordoned nodes.
              degradedNodes:
                type: integer
                description: The number of degraded nodes.
              allocatable:
                type: integer
                description: The number of allocatable GPUs on the nodes in readyNodes, including those
                  in use. A shared GPU counts once.
              rollout:
                type: string
                description: 'The progress of the driver rollout: the number of nodes with a Stoker-installed
                  driver that have their target, followed by the stage, what the rollout waits for, or
                  Partial if some nodes cannot run the target.'
              pools:
                items:
                  description: The driver rollout of one pool. It covers only the nodes on which Stoker
                    installs the driver.
                  properties:
                    name:
                      description: The pool's name. Nodes that match no pool are in the pool named default.
                      type: string
                    target:
                      description: A driver configuration. Changing any of its fields starts a rollout.
                      properties:
                        version:
                          maxLength: 32
                          type: string
                          description: The driver version to install, such as "580.95.05". For a precompiled
                            image, a branch such as "580" is enough. If unset, a pool keeps the last version
                            that it rolled out, and a new pool gets a current version of branch 580 (595
                            on Ubuntu 26.04, which has no 580 image). A node whose preinstalled driver
                            has another version keeps its GPUs allocatable, and reports Stalled.
                        repository:
                          default: nvcr.io/nvidia/driver
                          description: The repository of NVIDIA's driver images, or a mirror of it. Stoker
                            appends the tag.
                          maxLength: 200
                          type: string
                        image:
                          maxLength: 255
                          type: string
                          description: A custom installer image, which overrides repository. The placeholders
                            {version}, {branch}, {os}, {kernel} and {arch} are replaced for each node.
                        precompiled:
                          default: false
                          description: Use the image that is built for the node's kernel, instead of compiling
                            on the node.
                          type: boolean
                        moduleType:
                          default: Auto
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
                              maxItems: 32
                              type: array
                            uvm:
                              description: Parameters for the nvidia-uvm module.
                              items:
                                maxLength: 200
                                type: string
                              maxItems: 32
                              type: array
                            modeset:
                              description: Parameters for the nvidia-modeset module.
                              items:
                                maxLength: 200
                                type: string
                              maxItems: 32
                              type: array
                            peermem:
                              description: Parameters for the nvidia-peermem module.
                              items:
                                maxLength: 200
                                type: string
                              maxItems: 32
                              type: array
                          type: object
                          default: {}
                        rdma:
                          default: Disabled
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
                      type: object
                    lastGood:
                      description: A driver configuration. Changing any of its fields starts a rollout.
                      properties:
                        version:
                          maxLength: 32
                          type: string
                          description: The driver version to install, such as "580.95.05". For a precompiled
                            image, a branch such as "580" is enough. If unset, a pool keeps the last version
                            that it rolled out, and a new pool gets a current version of branch 580 (595
                            on Ubuntu 26.04, which has no 580 image). A node whose preinstalled driver
                            has another version keeps its GPUs allocatable, and reports Stalled.
                        repository:
                          default: nvcr.io/nvidia/driver
                          description: The repository of NVIDIA's driver images, or a mirror of it. Stoker
                            appends the tag.
                          maxLength: 200
                          type: string
                        image:
                          maxLength: 255
                          type: string
                          description: A custom installer image, which overrides repository. The placeholders
                            {version}, {branch}, {os}, {kernel} and {arch} are replaced for each node.
                        precompiled:
                          default: false
                          description: Use the image that is built for the node's kernel, instead of compiling
                            on the node.
                          type: boolean
                        moduleType:
                          default: Auto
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
                              maxItems: 32
                              type: array
                            uvm:
                              description: Parameters for the nvidia-uvm module.
                              items:
                                maxLength: 200
                                type: string
                              maxItems: 32
                              type: array
                            modeset:
                              description: Parameters for the nvidia-modeset module.
                              items:
                                maxLength: 200
                                type: string
                              maxItems: 32
                              type: array
                            peermem:
                              description: Parameters for the nvidia-peermem module.
                              items:
                                maxLength: 200
                                type: string
                              maxItems: 32
                              type: array
                          type: object
                          default: {}
                        rdma:
                          default: Disabled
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
                      type: object
                    stage:
                      default: Complete
                      description: 'The rollout''s stage: Canary, Soaking, Rolling and then Complete,
                        or Stopped after a failure.'
                      type: string
                    nodes:
                      default: 0
                      description: The number of nodes in the rollout.
                      type: integer
                    updatedNodes:
                      default: 0
                      description: The number of nodes that have the target driver.
                      type: integer
                    failedNodes:
                      default: 0
                      description: The number of nodes on which the target driver failed.
                      type: integer
                    failures:
                      items:
                        description: Nodes on which the target driver failed. The record is kept after
                          their Nodes are deleted.
                        properties:
                          fallback:
                            description: A driver configuration. Changing any of its fields starts a rollout.
                            properties:
                              version:
                                maxLength: 32
                                type: string
                                description: The driver version to install, such as "580.95.05". For a
                                  precompiled image, a branch such as "580" is enough. If unset, a pool
                                  keeps the last version that it rolled out, and a new pool gets a current
                                  version of branch 580 (595 on Ubuntu 26.04, which has no 580 image).
                                  A node whose preinstalled driver has another version keeps its GPUs
                                  allocatable, and reports Stalled.
                              repository:
                                default: nvcr.io/nvidia/driver
                                description: The repository of NVIDIA's driver images, or a mirror of
                                  it. Stoker appends the tag.
                                maxLength: 200
                                type: string
                              image:
                                maxLength: 255
                                type: string
                                description: A custom installer image, which overrides repository. The
                                  placeholders {version}, {branch}, {os}, {kernel} and {arch} are replaced
                                  for each node.
                              precompiled:
                                default: false
                                description: Use the image that is built for the node's kernel, instead
                                  of compiling on the node.
                                type: boolean
                              moduleType:
                                default: Auto
                                description: The type of kernel modules to load. Auto selects the type
                                  that the node's GPUs require; if both work, it selects Open from branch
                                  560 on.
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
                                    maxItems: 32
                                    type: array
                                  uvm:
                                    description: Parameters for the nvidia-uvm module.
                                    items:
                                      maxLength: 200
                                      type: string
                                    maxItems: 32
                                    type: array
                                  modeset:
                                    description: Parameters for the nvidia-modeset module.
                                    items:
                                      maxLength: 200
                                      type: string
                                    maxItems: 32
                                    type: array
                                  peermem:
                                    description: Parameters for the nvidia-peermem module.
                                    items:
                                      maxLength: 200
                                      type: string
                                    maxItems: 32
                                    type: array
                                type: object
                                default: {}
                              rdma:
                                default: Disabled
                                description: The GPUDirect RDMA mode. DMABuf requires the open kernel
                                  modules and Linux 5.12. Peermem loads nvidia-peermem on nodes with a
                                  Mellanox NIC. Both wait for the network operator's driver.
                                enum:
                                - Disabled
                                - DMABuf
                                - Peermem
                                type: string
                              env:
                                additionalProperties:
                                  maxLength: 1024
                                  type: string
                                description: Additional environment variables for the installer, such
                                  as NVFM_CONFIG_FABRIC_MODE.
                                maxProperties: 16
                                type: object
                            type: object
                          nodes:
                            description: The nodes that rolled back to the driver in fallback.
                            items:
                              type: string
                            type: array
                        required:
                        - fallback
                        - nodes
                        type: object
                      type: array
                      description: The nodes on which the target driver failed, including those that have
                        since been deleted.
                    canaries:
                      description: The canary nodes of this rollout. Empty once they have passed.
                      items:
                        type: string
                      type: array
                    lostCanaries:
                      default: 0
                      description: The number of canaries that left the pool before they passed.
                      type: integer
                    soakingSince:
                      format: date-time
                      type: string
                      description: When the last canary passed its CUDA check.
                    attempt:
                      default: ''
                      description: An ID that distinguishes this rollout from earlier ones.
                      type: string
                    retry:
                      type: string
                      description: The value of the policy's stoker.dev/retry annotation when the rollout
                        began.
                    message:
                      default: ''
                      description: What the rollout is doing or waiting for, or why it stopped.
                      type: string
                  required:
                  - name
                  - target
                  type: object
                type: array
                description: The rollout status of each pool that has nodes on which Stoker installs the
                  driver.
              changeFailures:
                items:
                  description: A failed change of a MIG layout, DRA, passthrough or the container runtime
                    on one node.
                  properties:
                    node:
                      description: The node's name.
                      type: string
                    recordUID:
                      description: The UID of the GPUNode that recorded the failure.
                      type: string
                    operation:
                      description: 'The operation that failed: drain or restart.'
                      type: string
                    change:
                      description: The digest of the configuration that failed.
                      type: string
                    product:
                      type: string
                      description: The node's GPU model.
                    workingGPUs:
                      default: 0
                      description: The number of GPUs that worked before the change.
                      type: integer
                    retry:
                      type: string
                      description: The value of the policy's stoker.dev/retry annotation at the time of
                        the failure.
                    message:
                      description: Why the change failed.
                      type: string
                  required:
                  - node
                  - recordUID
                  - operation
                  - change
                  - message
                  type: object
                type: array
                description: The failures that can stop a change other than a driver rollout. They are
                  kept after their Nodes are deleted. At most 100 are listed.
              lastUpdateTime:
                format: date-time
                type: string
                description: When nodes last started to apply a policy change or to replace their agents,
                  while that is in progress. For 3 minutes from then, a briefly unavailable node does
                  not make Ready or Healthy False.
              activeSpec:
                type: string
                description: The last valid spec, as JSON. It stays active while the controller rejects
                  the spec.
            type: object
            default:
              observedGeneration: -1
  - name: v1alpha1
    served: true
    storage: false
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Nodes
      type: integer
      jsonPath: .status.nodes
    - name: Schedulable
      type: integer
      jsonPath: .status.readyNodes
    - name: Degraded
      type: integer
      jsonPath: .status.degradedNodes
    - name: GPUs
      type: integer
      jsonPath: .status.allocatable
    - name: Rollout
      type: string
      jsonPath: .status.rollout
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
        description: ClusterPolicy configures the cluster's GPU stack. If several exist, the oldest is
          active.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The desired state of the cluster's GPU nodes. Every field has a default, so the
              spec can be empty.
            properties:
              driver:
                description: The NVIDIA kernel driver and its libraries. Stoker never changes a preinstalled
                  driver, to which only version and searchPaths apply.
                properties:
                  version:
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a driver version such as "580.95.05", or a branch such as "580"
                      rule: self.matches('^[0-9]{3,4}([.][0-9]{1,3}){0,2}$')
                    description: The driver version to install, such as "580.95.05". For a precompiled
                      image, a branch such as "580" is enough. If unset, a pool keeps the last version
                      that it rolled out, and a new pool gets a current version of branch 580 (595 on
                      Ubuntu 26.04, which has no 580 image). A node whose preinstalled driver has another
                      version keeps its GPUs allocatable, and reports Stalled.
                  repository:
                    default: nvcr.io/nvidia/driver
                    description: The repository of NVIDIA's driver images, or a mirror of it. Stoker appends
                      the tag.
                    maxLength: 200
                    type: string
                    x-kubernetes-validations:
                    - message: must be an image's name with no tag, such as registry.example.com/nvidia/driver
                      rule: self.matches('^([-A-Za-z0-9.]+(:[0-9]+)?/)?[a-z0-9]([-a-z0-9._/]*[a-z0-9])?$')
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
                    default: false
                    description: Use the image that is built for the node's kernel, instead of compiling
                      on the node.
                    type: boolean
                  moduleType:
                    default: Auto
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
                          x-kubernetes-validations:
                          - message: must be NAME=VALUE with no space in it
                            rule: self.matches('^[A-Za-z0-9_]+=[!-~]+$')
                        maxItems: 32
                        type: array
                      uvm:
                        description: Parameters for the nvidia-uvm module.
                        items:
                          maxLength: 200
                          type: string
                          x-kubernetes-validations:
                          - message: must be NAME=VALUE with no space in it
                            rule: self.matches('^[A-Za-z0-9_]+=[!-~]+$')
                        maxItems: 32
                        type: array
                      modeset:
                        description: Parameters for the nvidia-modeset module.
                        items:
                          maxLength: 200
                          type: string
                          x-kubernetes-validations:
                          - message: must be NAME=VALUE with no space in it
                            rule: self.matches('^[A-Za-z0-9_]+=[!-~]+$')
                        maxItems: 32
                        type: array
                      peermem:
                        description: Parameters for the nvidia-peermem module.
                        items:
                          maxLength: 200
                          type: string
                          x-kubernetes-validations:
                          - message: must be NAME=VALUE with no space in it
                            rule: self.matches('^[A-Za-z0-9_]+=[!-~]+$')
                        maxItems: 32
                        type: array
                    type: object
                    default: {}
                  rdma:
                    default: Disabled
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
                    default: true
                    description: Install a driver on each node that has none, and keep it up to date.
                      If false, a driver that Stoker has already installed stays unchanged.
                    type: boolean
                  searchPaths:
                    description: Directories on the node to search for the driver's libraries and programs,
                      before the standard directories.
                    items:
                      maxLength: 255
                      type: string
                      x-kubernetes-validations:
                      - message: must be an absolute path in plain ASCII, such as /opt/nvidia/lib
                        rule: self.matches('^/[ -~]*$')
                    maxItems: 16
                    type: array
                  imagePullSecrets:
                    description: The names of Secrets in Stoker's namespace for pulling the installer
                      image.
                    items:
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: must be the name of an object in Stoker's namespace
                        rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                    maxItems: 8
                    type: array
                  proxy:
                    description: The proxy through which the installer reaches package repositories.
                    properties:
                      httpProxy:
                        maxLength: 255
                        type: string
                        x-kubernetes-validations:
                        - message: must be a URL such as http://proxy.example.com:3128; one with a password
                            in it belongs in the Secret that secretEnv names
                          rule: self.matches('^[a-z0-9]+://[!-?A-~]+$')
                        description: The proxy URL for HTTP requests, such as http://proxy.example.com:3128.
                      httpsProxy:
                        maxLength: 255
                        type: string
                        x-kubernetes-validations:
                        - message: must be a URL such as http://proxy.example.com:3128; one with a password
                            in it belongs in the Secret that secretEnv names
                          rule: self.matches('^[a-z0-9]+://[!-?A-~]+$')
                        description: The proxy URL for HTTPS requests.
                      noProxy:
                        maxLength: 2048
                        type: string
                        description: A comma-separated list of hosts to reach without the proxy.
                    type: object
                    default: {}
                  secretEnv:
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: must be the name of an object in Stoker's namespace
                      rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                    description: The name of a Secret in Stoker's namespace whose keys become environment
                      variables of the installer, such as UBUNTU_PRO_TOKEN or a proxy URL that contains
                      a password.
                  caConfigMap:
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: must be the name of an object in Stoker's namespace
                      rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                    description: The name of a ConfigMap in Stoker's namespace with CA certificates for
                      the installer to trust.
                  mirrorConfigMap:
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: must be the name of an object in Stoker's namespace
                      rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                    description: The name of a ConfigMap in Stoker's namespace with apt, dnf or zypper
                      repository files for the installer.
                type: object
                default: {}
              toolkit:
                description: The injection of GPUs and driver files into containers.
                properties:
                  enabled:
                    default: true
                    description: 'Write a CDI spec on each node, and use it if the container runtime has
                      CDI enabled. If false, Stoker writes no spec and changes no runtime, and pods get
                      GPUs as plain devices and mounts. After disabling it, recreate the GPU pods: those
                      that use CDI cannot restart.'
                    type: boolean
                  configureRuntime:
                    default: true
                    description: Edit the container runtime's config and restart the runtime, if CDI is
                      disabled or nvidiaRuntime needs a handler. A failed change is reverted and not retried;
                      to retry, set this to false and then to true. If false, earlier changes remain until
                      the policy is deleted.
                    type: boolean
                  allowDisruptiveRestart:
                    default: false
                    description: Allow a runtime restart that also restarts the control plane (on K3s
                      and RKE2), running containers or Docker. disruption.maxRuntimeRestarts limits the
                      number of nodes that restart at once.
                    type: boolean
                  nvidiaRuntime:
                    default: None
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
                    default: nvcr.io/nvidia/k8s/container-toolkit:v1.20.3
                    description: 'The toolkit image for nvidiaRuntime: Image, version 1.19 or later. It
                      is pulled with the chart''s image pull secrets.'
                    maxLength: 255
                    type: string
                    x-kubernetes-validations:
                    - message: must be an image such as registry.example.com/name:tag
                      rule: self.matches('^[A-Za-z0-9][-A-Za-z0-9._/:@]*$')
                type: object
                default: {}
              devicePlugin:
                description: The device plugin, which advertises GPUs to the kubelet.
                properties:
                  enabled:
                    default: true
                    description: Advertise GPUs as nvidia.com/gpu on nodes that do not use DRA. If false,
                      those nodes are validated and labelled, and then stay in the Standby phase.
                    type: boolean
                type: object
                default: {}
              sharing:
                description: Shares each GPU or MIG instance among several pods, through the device plugin.
                properties:
                  replicas:
                    default: 1
                    description: The number of replicas to advertise for each shared GPU. 1 disables sharing,
                      so that the other fields have no effect. Changing it never stops a pod.
                    maximum: 256
                    minimum: 1
                    type: integer
                  strategy:
                    default: TimeSlicing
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
                        default: false
                        description: Let processes of different users run concurrently. If false, a process
                          waits until those of other users have exited. Older drivers do not support this.
                        type: boolean
                    type: object
                    default: {}
                  rename:
                    default: false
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
                      x-kubernetes-validations:
                      - message: must be a GPU's UUID, as `nvidia-smi -L` prints it
                        rule: self.matches('^GPU-[-0-9a-f]{36}$')
                    maxItems: 64
                    type: array
                  failRequestsGreaterThanOne:
                    default: false
                    description: Fail a container that is allocated a replica and any further device,
                      because two replicas of a GPU get no more of its time than one. With MPS, such a
                      container always fails.
                    type: boolean
                type: object
                default: {}
              mig:
                description: Multi-Instance GPU (MIG). No GPU is partitioned until a layout is selected.
                properties:
                  strategy:
                    default: single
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
                    x-kubernetes-validations:
                    - message: 'must be a label value: letters, digits, - _ and ., with a letter or digit
                        at each end'
                      rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                    description: 'The layout for nodes without an nvidia.com/mig.config label: a name
                      in layouts, all-disabled, all-enabled, all-balanced, or all-PROFILE, such as all-1g.10gb.
                      If unset, their GPUs are not changed. Changing it evicts the pods on the affected
                      GPUs, within the limits in rollout.'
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
                default: {}
              dra:
                description: Advertises GPUs through Dynamic Resource Allocation (DRA), as the driver
                  gpu.nvidia.com.
                properties:
                  enabled:
                    default: false
                    description: Advertise GPUs through DRA instead of the device plugin. This requires
                      Kubernetes 1.34 and CDI; a node without them keeps the device plugin and reports
                      Stalled. Changing it evicts each node's GPU pods, within the limits in rollout.
                    type: boolean
                  dynamicMIG:
                    default: false
                    description: With DRA enabled, also advertise every MIG instance that a GPU supports,
                      and create it when it is claimed. This requires the feature gate DRAPartitionableDevices,
                      and excludes GPUs that a MIG layout has partitioned.
                    type: boolean
                type: object
                default: {}
              passthrough:
                description: Binds GPUs to vfio-pci for virtual machines. Containers cannot use those
                  GPUs.
                properties:
                  enabled:
                    default: false
                    description: Advertise the GPUs that allGPUs or addresses reserve, and those that
                      the host binds to vfio-pci, to virtual machines. With DRA and the feature gate DRAPartitionableDevices,
                      a claim of the class vfio.gpu.nvidia.com can also bind any idle GPU for the claim's
                      lifetime.
                    type: boolean
                  allGPUs:
                    default: false
                    description: With passthrough enabled, reserve every GPU. Pods on them are evicted,
                      within the limits in rollout. A GPU that is no longer reserved returns to containers
                      when its virtual machine has stopped.
                    type: boolean
                  addresses:
                    description: The PCI addresses of GPUs to reserve, with the same effect as allGPUs.
                    items:
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a PCI address as `lspci -D` prints it, such as "0000:03:00.0"
                        rule: self.matches('^[0-9a-f]{4,5}:[0-9a-f]{2}:[01][0-9a-f][.][0-7]$')
                    maxItems: 32
                    type: array
                  resourceName:
                    maxLength: 74
                    type: string
                    x-kubernetes-validations:
                    - message: must be nvidia.com/ and a name of letters, digits and _ that begins with
                        a capital or a digit, such as nvidia.com/TU104GL_Tesla_T4
                      rule: self.matches('^nvidia[.]com/[A-Z0-9]([A-Za-z0-9_]*[A-Za-z0-9])?$')
                    description: The extended resource that pods request from the device plugin. If unset,
                      it is derived from the model's name in the node's pci.ids, as in nvidia.com/TU104GL_TESLA_T4,
                      or else from the device ID, as in nvidia.com/1eb8.
                type: object
                default: {}
              computeDomains:
                description: Lets the pods of a ComputeDomain share GPU memory over multi-node NVLink.
                properties:
                  enabled:
                    default: false
                    description: Advertise each node's IMEX channel, as the DRA driver compute-domain.nvidia.com.
                      This requires Kubernetes 1.34 and CDI, and works with both the device plugin and
                      dra. If it is disabled later, pods keep their channels.
                    type: boolean
                  failOnFabricErrors:
                    default: true
                    description: If true, a domain's pod fails to start, with the cause, on a node whose
                      NVLink fabric has an error. If false, it starts without a channel, as on a node
                      without multi-node NVLink.
                    type: boolean
                type: object
                default: {}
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
                default: {}
              nodeFeatures:
                description: Discovery and labelling of GPU nodes.
                properties:
                  enabled:
                    default: true
                    description: Add the nvidia.com/gpu.* and nvidia.com/cuda.* labels to GPU nodes.
                    type: boolean
                  discovery:
                    default: Auto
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
                default: {}
              monitoring:
                description: GPU metrics and the memory guard.
                properties:
                  enabled:
                    default: true
                    description: Serve dcgm-exporter's metrics and Stoker's own, on port 9400 of each
                      agent.
                    type: boolean
                  intervalSeconds:
                    default: 5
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
                        x-kubernetes-validations:
                        - message: must be the name of an object in Stoker's namespace
                          rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                        description: The name of the ConfigMap in Stoker's namespace that contains the
                          file. Edits apply immediately.
                      key:
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: must be a key of a ConfigMap, such as dcgm-metrics.csv
                          rule: self.matches('^[-._A-Za-z0-9]+$')
                        description: The file's key in the ConfigMap. If unset, Stoker uses the only key,
                          or else dcgm-metrics.csv or metrics.
                    type: object
                    x-kubernetes-validations:
                    - message: 'key needs configMap: name the ConfigMap that holds the file'
                      rule: '!has(self.key) || has(self.configMap)'
                    default: {}
                  podLabels:
                    description: The keys of pod labels to add to every series that names a pod, with
                      their values from when the pod started. app.kubernetes.io/name becomes app_kubernetes_io_name.
                    items:
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: must be a label name such as app.kubernetes.io/name
                        rule: self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                    maxItems: 16
                    type: array
                  legacyHostname:
                    default: false
                    description: Emit the label Hostname in addition to hostname, as older versions of
                      dcgm-exporter did.
                    type: boolean
                  memoryGuard:
                    description: Protects nodes whose GPU shares the system's memory, such as GB10. On
                      those, CUDA allocations do not count against a pod's memory limit, and can freeze
                      the host.
                    properties:
                      action:
                        default: Evict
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
                        default: 4096
                        description: The memory to keep available for the host, in MiB. It must be less
                          than half of the node's memory.
                        maximum: 1048576
                        minimum: 256
                        type: integer
                    type: object
                    default: {}
                  serviceMonitor:
                    description: The ServiceMonitor through which Prometheus scrapes the agents and the
                      controller.
                    properties:
                      enabled:
                        default: true
                        description: Create a ServiceMonitor named stoker, once its CRD exists.
                        type: boolean
                      labels:
                        additionalProperties:
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: 'must be a label value: letters, digits, - _ and ., with a letter
                              or digit at each end'
                            rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                        description: Labels by which your Prometheus selects the ServiceMonitor, such
                          as kube-prometheus-stack's release label.
                        maxProperties: 16
                        type: object
                        x-kubernetes-validations:
                        - message: each key must be a label name such as node.kubernetes.io/instance-type
                          rule: self.all(key, size(key) <= 253 && key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                      interval:
                        default: 15s
                        description: The scrape interval, from 1s to 120s.
                        maxLength: 4
                        type: string
                        x-kubernetes-validations:
                        - message: must be a time from 1s to 120s, or 1m or 2m
                          rule: self.matches('^(([1-9][0-9]?|1[01][0-9]|120)s|[12]m)$')
                      exportedLabels:
                        default: false
                        description: Copy the labels pod, namespace and container to exported_pod, exported_namespace
                          and exported_container, for dashboards that were made for gpu-operator's ServiceMonitor.
                        type: boolean
                      relabelings:
                        description: Relabeling rules for each target, applied after Stoker's own. Each
                          has action, sourceLabels, separator, regex, targetLabel, replacement and modulus,
                          as in a ServiceMonitor.
                        items:
                          description: A Prometheus relabeling rule, in the format of a ServiceMonitor.
                          properties:
                            action:
                              default: replace
                              description: The relabeling action, as defined by Prometheus.
                              enum:
                              - replace
                              - keep
                              - drop
                              - keepequal
                              - dropequal
                              - hashmod
                              - labelmap
                              - labeldrop
                              - labelkeep
                              - lowercase
                              - uppercase
                              type: string
                            sourceLabels:
                              items:
                                maxLength: 253
                                minLength: 1
                                type: string
                              maxItems: 16
                              type: array
                              description: The labels whose values are joined with separator and matched
                                against regex.
                            separator:
                              maxLength: 2048
                              type: string
                              description: The string that joins the values of sourceLabels. Unset means
                                a semicolon.
                            regex:
                              maxLength: 2048
                              type: string
                              description: The regular expression to match, in RE2 syntax. Unset means
                                (.*).
                            targetLabel:
                              maxLength: 253
                              minLength: 1
                              type: string
                              description: The label to which the result is written.
                            replacement:
                              maxLength: 2048
                              type: string
                              description: The value for targetLabel, which can reference groups of regex.
                                Unset means $1.
                            modulus:
                              maximum: 2147483647
                              minimum: 1
                              type: integer
                              description: The modulus for the hashmod action.
                          type: object
                          x-kubernetes-validations:
                          - message: this action needs a targetLabel
                            rule: has(self.targetLabel) || !(self.action in ['replace', 'keepequal', 'dropequal',
                              'hashmod', 'lowercase', 'uppercase'])
                          - message: hashmod needs a modulus
                            rule: has(self.modulus) || self.action != 'hashmod'
                          - message: labeldrop and labelkeep take only a regex, which matches the labels'
                              names
                            rule: '!(self.action in [''labeldrop'', ''labelkeep''] && (has(self.sourceLabels)
                              || has(self.targetLabel) || has(self.separator) || has(self.replacement)
                              || has(self.modulus)))'
                        maxItems: 32
                        type: array
                      metricRelabelings:
                        description: Relabeling rules for each series, in the same format as relabelings.
                        items:
                          description: A Prometheus relabeling rule, in the format of a ServiceMonitor.
                          properties:
                            action:
                              default: replace
                              description: The relabeling action, as defined by Prometheus.
                              enum:
                              - replace
                              - keep
                              - drop
                              - keepequal
                              - dropequal
                              - hashmod
                              - labelmap
                              - labeldrop
                              - labelkeep
                              - lowercase
                              - uppercase
                              type: string
                            sourceLabels:
                              items:
                                maxLength: 253
                                minLength: 1
                                type: string
                              maxItems: 16
                              type: array
                              description: The labels whose values are joined with separator and matched
                                against regex.
                            separator:
                              maxLength: 2048
                              type: string
                              description: The string that joins the values of sourceLabels. Unset means
                                a semicolon.
                            regex:
                              maxLength: 2048
                              type: string
                              description: The regular expression to match, in RE2 syntax. Unset means
                                (.*).
                            targetLabel:
                              maxLength: 253
                              minLength: 1
                              type: string
                              description: The label to which the result is written.
                            replacement:
                              maxLength: 2048
                              type: string
                              description: The value for targetLabel, which can reference groups of regex.
                                Unset means $1.
                            modulus:
                              maximum: 2147483647
                              minimum: 1
                              type: integer
                              description: The modulus for the hashmod action.
                          type: object
                          x-kubernetes-validations:
                          - message: this action needs a targetLabel
                            rule: has(self.targetLabel) || !(self.action in ['replace', 'keepequal', 'dropequal',
                              'hashmod', 'lowercase', 'uppercase'])
                          - message: hashmod needs a modulus
                            rule: has(self.modulus) || self.action != 'hashmod'
                          - message: labeldrop and labelkeep take only a regex, which matches the labels'
                              names
                            rule: '!(self.action in [''labeldrop'', ''labelkeep''] && (has(self.sourceLabels)
                              || has(self.targetLabel) || has(self.separator) || has(self.replacement)
                              || has(self.modulus)))'
                        maxItems: 32
                        type: array
                    type: object
                    default: {}
                  prometheusRule:
                    description: The PrometheusRule that contains Stoker's alerts.
                    properties:
                      enabled:
                        default: true
                        description: Create a PrometheusRule named stoker, once its CRD exists.
                        type: boolean
                      labels:
                        additionalProperties:
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: 'must be a label value: letters, digits, - _ and ., with a letter
                              or digit at each end'
                            rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                        description: Labels by which your Prometheus selects the PrometheusRule, such
                          as kube-prometheus-stack's release label.
                        maxProperties: 16
                        type: object
                        x-kubernetes-validations:
                        - message: each key must be a label name such as node.kubernetes.io/instance-type
                          rule: self.all(key, size(key) <= 253 && key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                      alertLabels:
                        additionalProperties:
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: 'must be a label value: letters, digits, - _ and ., with a letter
                              or digit at each end'
                            rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                        description: Labels to add to every alert, for routing in Alertmanager.
                        maxProperties: 16
                        type: object
                        x-kubernetes-validations:
                        - message: each key must be letters, digits and _, such as team, and not severity
                          rule: self.all(key, key.matches('^[A-Za-z][A-Za-z0-9_]{0,62}$') && key != 'severity')
                      disabledAlerts:
                        description: The names of alerts to omit, such as StokerGPUIdle.
                        items:
                          maxLength: 64
                          type: string
                          x-kubernetes-validations:
                          - message: must be an alert in docs/alerts.md, such as StokerGPUIdle
                            rule: self in ['StokerNodeUnusable', 'StokerRebootRequired', 'StokerAgentGone',
                              'StokerUnifiedMemoryCritical', 'StokerUnifiedMemoryLow', 'StokerPodOverMemoryLimit',
                              'StokerPodsEvictedForMemory', 'StokerGPUWithdrawn', 'StokerGPUKeptOut',
                              'StokerGPUHot', 'StokerNodeStuck', 'StokerRolloutStopped', 'StokerPolicyStalled',
                              'StokerControllerDown', 'StokerControllerFailing', 'StokerCollectionFailing',
                              'StokerAgentsNotScraped', 'StokerNodeDegraded', 'StokerGPUIdle']
                        maxItems: 32
                        type: array
                      runbookUrl:
                        default: docs/alerts.md
                        description: The URL of a copy of Stoker's docs/alerts.md. Each alert links to
                          its section there.
                        maxLength: 255
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be a URL such as https://git.example.com/stoker/docs/alerts.md,
                            with no #'
                          rule: self.matches('^[-A-Za-z0-9._~:/?=&%+@]+$')
                    type: object
                    default: {}
                type: object
                default: {}
              fallback:
                description: The handling of a degraded node, whose GPUs run CUDA although a feature is
                  unavailable.
                properties:
                  mode:
                    default: Allow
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
                default: {}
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
                    default: {}
                  ecc:
                    default: Withdraw
                    description: The response to a new uncorrectable memory error. Withdraw marks the
                      GPU unhealthy, Report only marks the node degraded, and Ignore does neither.
                    enum:
                    - Withdraw
                    - Report
                    - Ignore
                    type: string
                  rowRemapping:
                    default: Withdraw
                    description: The response to a failed row remapping; see ecc. A pending remapping
                      is at most reported.
                    enum:
                    - Withdraw
                    - Report
                    - Ignore
                    type: string
                  nvlink:
                    default: Report
                    description: The response to an NVLink that has gone down; see ecc.
                    enum:
                    - Withdraw
                    - Report
                    - Ignore
                    type: string
                  driverVerdict:
                    default: Withdraw
                    description: The response when the driver requests a drain, a reset or a reboot; see
                      ecc.
                    enum:
                    - Withdraw
                    - Report
                    - Ignore
                    type: string
                  quietSeconds:
                    default: 30
                    description: The number of seconds without an Xid or ECC error after which an unhealthy
                      GPU is validated again, and can become allocatable.
                    maximum: 86400
                    minimum: 10
                    type: integer
                  maxFaultsPerHour:
                    default: 3
                    description: The number of faults in an hour from which a GPU recovers automatically.
                      One more quarantines it until an admin runs `stoker restore`.
                    maximum: 100
                    minimum: 0
                    type: integer
                  checkIntervalSeconds:
                    default: 60
                    description: 'The number of seconds between periodic CUDA checks, each on the node''s
                      next GPU: 5 to 86400, or 0 to disable them. A GPU is also checked when a pod releases
                      it.'
                    type: integer
                    x-kubernetes-validations:
                    - message: must be from 5 to 86400 seconds, or 0 for never
                      rule: self == 0 || (self >= 5 && self <= 86400)
                  repair:
                    default: true
                    description: Load nvidia-uvm and create the driver's device nodes if they are missing.
                    type: boolean
                  taintOnGPULoss:
                    default: false
                    description: Add the taint stoker.dev/gpu-lost:NoSchedule to a node while any of its
                      GPUs is unhealthy, for jobs that need whole nodes.
                    type: boolean
                  reset:
                    description: Automatic reset of unhealthy GPUs.
                    properties:
                      enabled:
                        default: false
                        description: Reset an unhealthy GPU that needs it, once for each fault, when it
                          is not allocated and no process has it open. No pod is evicted for a reset.
                          disruption.maxGPUResets limits the number of nodes that reset at once.
                        type: boolean
                      maxNodes:
                        default: 1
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
                    default: {}
                type: object
                default: {}
              adoption:
                description: Migration from another GPU stack. Stoker does not change a node that has
                  one until you run `stoker adopt`.
                properties:
                  observeOnly:
                    default: false
                    description: 'If true, Stoker starts managing no further node: it changes nothing
                      on the host, and reports what it would do in the GPUNode''s status.observation.
                      A node that Stoker already manages keeps working, and reports Stalled.'
                    type: boolean
                type: object
                default: {}
              nodeSelector:
                additionalProperties:
                  maxLength: 63
                  type: string
                  x-kubernetes-validations:
                  - message: 'must be a label value: letters, digits, - _ and ., with a letter or digit
                      at each end'
                    rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                description: Manage only the nodes that have all of these labels. Empty means every Linux
                  node. Changing it replaces the agents, within rollout.maxUnavailable.
                maxProperties: 16
                type: object
                x-kubernetes-validations:
                - message: each key must be a label name such as node.kubernetes.io/instance-type
                  rule: self.all(key, size(key) <= 253 && key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                - message: 'key must not be a label that Stoker sets, because an unmanaged node does not
                    have it: use a label of your own, or select on this one in spec.pools'
                  rule: self.all(key, !key.matches('^(stoker[.]dev/gpu[.]model|stoker[.]dev/gpu[.]count|stoker[.]dev/gpu[.]memory|stoker[.]dev/gpu[.]family|stoker[.]dev/gpu[.]compute[.]major|stoker[.]dev/gpu[.]compute[.]minor|stoker[.]dev/gpu[.]mode|stoker[.]dev/gpu[.]clique|stoker[.]dev/mig[.]capable)$'))
              matchExpressions:
                description: Manage only the nodes that also meet all of these requirements. Each has
                  key, operator and values, as in a pod's node affinity. Changing it replaces the agents,
                  as nodeSelector does.
                items:
                  description: A requirement on one Node label, as in a pod's node affinity.
                  properties:
                    key:
                      description: The label's name.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: must be a label name such as app.kubernetes.io/name
                        rule: self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                    operator:
                      description: How the label is compared with values. NotIn also matches a node without
                        the label.
                      enum:
                      - In
                      - NotIn
                      - Exists
                      - DoesNotExist
                      - Gt
                      - Lt
                      type: string
                    values:
                      description: 'The values to compare with: at least one for In and NotIn, none for
                        Exists and DoesNotExist, and one quoted integer for Gt and Lt.'
                      items:
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be a label value: letters, digits, - _ and ., with a letter or
                            digit at each end'
                          rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                      maxItems: 32
                      type: array
                  required:
                  - key
                  - operator
                  type: object
                  x-kubernetes-validations:
                  - message: values must be empty for the operators Exists and DoesNotExist, and set for
                      the others
                    rule: (self.operator in ['Exists', 'DoesNotExist']) == (!has(self.values) || size(self.values)
                      == 0)
                  - message: values must be one integer for the operators Gt and Lt, such as ["40000"]
                    rule: '!(self.operator in [''Gt'', ''Lt'']) || (has(self.values) && size(self.values)
                      == 1 && self.values[0].matches(''^[0-9]{1,18}$''))'
                  - message: 'key must not be a label that Stoker sets, because an unmanaged node does
                      not have it: use a label of your own, or select on this one in spec.pools'
                    rule: '!self.key.matches(''^(nvidia[.]com/mig-.*|nvidia[.]com/mig[.]strategy|nvidia[.]com/mig[.]config[.]state|nvidia[.]com/gpu[.]multiprocessors|nvidia[.]com/gpu[.]slices[.].*|nvidia[.]com/gpu[.]engines[.].*|stoker[.]dev/gpu[.]health|stoker[.]dev/mps|stoker[.]dev/imex|stoker[.]dev/toolkit|stoker[.]dev/driver|stoker[.]dev/driver[.]next|stoker[.]dev/discovery[.]pending|stoker[.]dev/gaudi[.]intel[.]com|stoker[.]dev/gpu[.]intel[.]com|stoker[.]dev/qat[.]intel[.]com|nvidia[.]com/gpu[.]product|nvidia[.]com/gpu[.]count|nvidia[.]com/gpu[.]memory|nvidia[.]com/gpu[.]family|nvidia[.]com/gpu[.]compute[.]major|nvidia[.]com/gpu[.]compute[.]minor|nvidia[.]com/gpu[.]mode|nvidia[.]com/gpu[.]clique|nvidia[.]com/mig[.]capable|nvidia[.]com/gpu[.]replicas|nvidia[.]com/gpu[.]sharing-strategy|nvidia[.]com/mps[.]capable|nvidia[.]com/cuda[.].*|nvidia[.]com/gpu[.]present|nvidia[.]com/gpu[.]machine|stoker[.]dev/gpu[.].*|stoker[.]dev/mig[.].*)$'')'
                maxItems: 16
                type: array
              rollout:
                description: The order and limits of disruptive changes across nodes.
                properties:
                  maxUnavailable:
                    default: 10%
                    description: The maximum number of GPU nodes that are disrupted at once, or a percentage,
                      which is rounded up. It covers driver changes, MIG layouts, DRA, passthrough, GPU
                      resets, runtime restarts, adoption and leaving nodeSelector. It also limits how
                      many agent pods are replaced at once. The policy's value applies to all nodes together;
                      a pool's value further limits the disruptions in that pool.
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
                  paused:
                    default: false
                    description: If true, no disruption starts. Nodes that are still draining return to
                      service, and the others finish their change.
                    type: boolean
                  order:
                    default: 0
                    description: The pool's position in a rollout. A pool starts a change when every pool
                      with a lower order has finished that change.
                    maximum: 100
                    minimum: -100
                    type: integer
                  canary:
                    description: The nodes that get a change first. For a driver rollout, each pool has
                      its own canaries.
                    properties:
                      nodes:
                        default: 1
                        description: The number of canary nodes.
                        maximum: 20
                        minimum: 1
                        type: integer
                      soakSeconds:
                        default: 600
                        description: The number of seconds that the canaries must run a new driver without
                          losing a GPU before the rollout continues.
                        maximum: 2678400
                        minimum: 0
                        type: integer
                    type: object
                    default: {}
                  windows:
                    description: The maintenance windows in which disruptions can start and pods can be
                      evicted. Empty means at any time. A rollback does not wait for a window.
                    items:
                      description: A weekly maintenance window.
                      properties:
                        days:
                          description: The days on which the window opens, from Mon to Sun. Empty means
                            every day.
                          items:
                            enum:
                            - Mon
                            - Tue
                            - Wed
                            - Thu
                            - Fri
                            - Sat
                            - Sun
                            type: string
                          maxItems: 7
                          type: array
                        start:
                          description: The time at which the window opens, such as "22:00".
                          maxLength: 5
                          type: string
                          x-kubernetes-validations:
                          - message: must be a time from "00:00" to "23:59", in quotes
                            rule: self.matches('^([01][0-9]|2[0-3]):[0-5][0-9]$')
                        end:
                          description: The time at which the window closes. If it is not after start,
                            it is on the next day.
                          maxLength: 5
                          type: string
                          x-kubernetes-validations:
                          - message: must be a time from "00:00" to "23:59", in quotes
                            rule: self.matches('^([01][0-9]|2[0-3]):[0-5][0-9]$')
                        timeZone:
                          maxLength: 64
                          type: string
                          x-kubernetes-validations:
                          - message: must be a time zone such as Europe/Berlin
                            rule: self.matches('^[A-Z][-+_A-Za-z0-9]*(/[-+_A-Za-z0-9]+)*$') && self !=
                              'Local' && timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0
                          description: The IANA time zone of start and end, such as Europe/Berlin. Unset
                            means UTC.
                      required:
                      - start
                      - end
                      type: object
                    maxItems: 14
                    type: array
                  evictJobsAfterSeconds:
                    maximum: 2678400
                    minimum: 0
                    type: integer
                    description: The number of seconds that a draining node waits for jobs before it evicts
                      them. If unset, jobs are never evicted. The timer restarts in each window.
                  drainTimeoutSeconds:
                    default: 600
                    description: The number of seconds that a drain waits for a job that must not be evicted,
                      a rejected eviction, or a process that uses a GPU. The node then returns to service
                      and reports DrainBlocked. The timeout doubles each time that a job exceeds it.
                    maximum: 2678400
                    minimum: 10
                    type: integer
                  installTimeoutSeconds:
                    default: 1200
                    description: The number of seconds in which a new driver must be installed and pass
                      the CUDA check. After that, it counts as failed.
                    maximum: 86400
                    minimum: 10
                    type: integer
                  maxFailures:
                    default: 10%
                    description: The number or percentage of a pool's nodes that can fail after its canaries
                      have passed. One more failure stops the pool's rollout.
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
                    default: 1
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
                default: {}
              startupTaint:
                description: A taint that keeps pods off a node until its GPUs are validated.
                properties:
                  enabled:
                    default: false
                    description: Add a NoSchedule taint to each GPU node until it is validated in its
                      current boot. Register new nodes with the taint, so that no pod is scheduled before
                      Stoker sees them.
                    type: boolean
                  key:
                    default: stoker.dev/not-validated
                    description: The taint's key. List it in Karpenter's startupTaints, or in the cluster
                      autoscaler's --startup-taint. If you change the key, add it to the chart's controller.tolerations.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: must be a taint key such as example.com/gpu-not-ready
                      rule: self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                    - message: must not be a taint that Kubernetes or Stoker already uses for something
                        else
                      rule: '!self.matches(''^node[.]([a-z]+[.])?kubernetes[.]io/'') && !(self in [''stoker.dev/degraded'',
                        ''stoker.dev/gpu-lost''])'
                type: object
                default: {}
              pools:
                description: Groups of nodes with their own settings. Each field that a pool sets overrides
                  the policy's, and a list or map is replaced as a whole. A policy field that would contradict
                  the pool's settings is not inherited.
                items:
                  description: A group of nodes with its own settings. A field that the pool omits is
                    inherited from the policy.
                  properties:
                    name:
                      description: The pool's name, which must be unique.
                      maxLength: 40
                      type: string
                      x-kubernetes-validations:
                      - message: must be lower-case letters, digits and hyphens, such as h100-west
                        rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                      - message: must not be default, which is reserved for nodes that match no pool
                        rule: self != 'default'
                    nodeSelector:
                      additionalProperties:
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be a label value: letters, digits, - _ and ., with a letter or
                            digit at each end'
                          rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                      description: Selects the nodes that have all of these labels. A label that Stoker
                        changes, such as nvidia.com/gpu.product, matches its unmodified value. A node
                        that matches several pools belongs to the first, and the policy reports Stalled.
                        To allow an overlap, put a pool first whose selector is exactly the union of the
                        overlapping pools' requirements.
                      maxProperties: 16
                      type: object
                      x-kubernetes-validations:
                      - message: each key must be a label name such as node.kubernetes.io/instance-type
                        rule: self.all(key, size(key) <= 253 && key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                    matchExpressions:
                      description: Requirements that the nodes must all meet, in addition to nodeSelector.
                      items:
                        description: A requirement on one Node label, as in a pod's node affinity.
                        properties:
                          key:
                            description: The label's name.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: must be a label name such as app.kubernetes.io/name
                              rule: self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                          operator:
                            description: How the label is compared with values. NotIn also matches a node
                              without the label.
                            enum:
                            - In
                            - NotIn
                            - Exists
                            - DoesNotExist
                            - Gt
                            - Lt
                            type: string
                          values:
                            description: 'The values to compare with: at least one for In and NotIn, none
                              for Exists and DoesNotExist, and one quoted integer for Gt and Lt.'
                            items:
                              maxLength: 63
                              type: string
                              x-kubernetes-validations:
                              - message: 'must be a label value: letters, digits, - _ and ., with a letter
                                  or digit at each end'
                                rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                            maxItems: 32
                            type: array
                        required:
                        - key
                        - operator
                        type: object
                        x-kubernetes-validations:
                        - message: values must be empty for the operators Exists and DoesNotExist, and
                            set for the others
                          rule: (self.operator in ['Exists', 'DoesNotExist']) == (!has(self.values) ||
                            size(self.values) == 0)
                        - message: values must be one integer for the operators Gt and Lt, such as ["40000"]
                          rule: '!(self.operator in [''Gt'', ''Lt'']) || (has(self.values) && size(self.values)
                            == 1 && self.values[0].matches(''^[0-9]{1,18}$''))'
                        - message: 'key must not be a label that results from a node''s settings: use
                            a hardware label, such as stoker.dev/gpu.model, or a label of your own'
                          rule: '!self.key.matches(''^(nvidia[.]com/mig-.*|nvidia[.]com/mig[.]strategy|nvidia[.]com/mig[.]config[.]state|nvidia[.]com/gpu[.]multiprocessors|nvidia[.]com/gpu[.]slices[.].*|nvidia[.]com/gpu[.]engines[.].*|stoker[.]dev/gpu[.]health|stoker[.]dev/mps|stoker[.]dev/imex|stoker[.]dev/toolkit|stoker[.]dev/driver|stoker[.]dev/driver[.]next|stoker[.]dev/discovery[.]pending|stoker[.]dev/gaudi[.]intel[.]com|stoker[.]dev/gpu[.]intel[.]com|stoker[.]dev/qat[.]intel[.]com)$'')'
                      maxItems: 16
                      type: array
                    driver:
                      description: The NVIDIA kernel driver and its libraries. Stoker never changes a
                        preinstalled driver, to which only version and searchPaths apply.
                      properties:
                        version:
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a driver version such as "580.95.05", or a branch such as
                              "580"
                            rule: self.matches('^[0-9]{3,4}([.][0-9]{1,3}){0,2}$')
                          description: The driver version to install, such as "580.95.05". For a precompiled
                            image, a branch such as "580" is enough. If unset, a pool keeps the last version
                            that it rolled out, and a new pool gets a current version of branch 580 (595
                            on Ubuntu 26.04, which has no 580 image). A node whose preinstalled driver
                            has another version keeps its GPUs allocatable, and reports Stalled.
                        repository:
                          description: The repository of NVIDIA's driver images, or a mirror of it. Stoker
                            appends the tag.
                          maxLength: 200
                          type: string
                          x-kubernetes-validations:
                          - message: must be an image's name with no tag, such as registry.example.com/nvidia/driver
                            rule: self.matches('^([-A-Za-z0-9.]+(:[0-9]+)?/)?[a-z0-9]([-a-z0-9._/]*[a-z0-9])?$')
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
                          description: Use the image that is built for the node's kernel, instead of compiling
                            on the node.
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
                                x-kubernetes-validations:
                                - message: must be NAME=VALUE with no space in it
                                  rule: self.matches('^[A-Za-z0-9_]+=[!-~]+$')
                              maxItems: 32
                              type: array
                            uvm:
                              description: Parameters for the nvidia-uvm module.
                              items:
                                maxLength: 200
                                type: string
                                x-kubernetes-validations:
                                - message: must be NAME=VALUE with no space in it
                                  rule: self.matches('^[A-Za-z0-9_]+=[!-~]+$')
                              maxItems: 32
                              type: array
                            modeset:
                              description: Parameters for the nvidia-modeset module.
                              items:
                                maxLength: 200
                                type: string
                                x-kubernetes-validations:
                                - message: must be NAME=VALUE with no space in it
                                  rule: self.matches('^[A-Za-z0-9_]+=[!-~]+$')
                              maxItems: 32
                              type: array
                            peermem:
                              description: Parameters for the nvidia-peermem module.
                              items:
                                maxLength: 200
                                type: string
                                x-kubernetes-validations:
                                - message: must be NAME=VALUE with no space in it
                                  rule: self.matches('^[A-Za-z0-9_]+=[!-~]+$')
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
                          - message: 'must not contain a variable that Stoker sets: use moduleType, rdma
                              or proxy'
                            rule: '!self.exists(key, key.matches(''^(DRIVER_CONFIG_DIGEST|KERNEL_MODULE_TYPE|GPU_DIRECT_RDMA_ENABLED|USE_HOST_MOFED|OPEN_KERNEL_MODULES_ENABLED|NVIDIA_VISIBLE_DEVICES|NODE_NAME|NODE_IP|(?i:(https?|no)_proxy))$''))'
                        enabled:
                          description: Install a driver on each node that has none, and keep it up to
                            date. If false, a driver that Stoker has already installed stays unchanged.
                          type: boolean
                        searchPaths:
                          description: Directories on the node to search for the driver's libraries and
                            programs, before the standard directories.
                          items:
                            maxLength: 255
                            type: string
                            x-kubernetes-validations:
                            - message: must be an absolute path in plain ASCII, such as /opt/nvidia/lib
                              rule: self.matches('^/[ -~]*$')
                          maxItems: 16
                          type: array
                        imagePullSecrets:
                          description: The names of Secrets in Stoker's namespace for pulling the installer
                            image.
                          items:
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: must be the name of an object in Stoker's namespace
                              rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                          maxItems: 8
                          type: array
                        proxy:
                          description: The proxy through which the installer reaches package repositories.
                          properties:
                            httpProxy:
                              maxLength: 255
                              type: string
                              x-kubernetes-validations:
                              - message: must be a URL such as http://proxy.example.com:3128; one with
                                  a password in it belongs in the Secret that secretEnv names
                                rule: self.matches('^[a-z0-9]+://[!-?A-~]+$')
                              description: The proxy URL for HTTP requests, such as http://proxy.example.com:3128.
                            httpsProxy:
                              maxLength: 255
                              type: string
                              x-kubernetes-validations:
                              - message: must be a URL such as http://proxy.example.com:3128; one with
                                  a password in it belongs in the Secret that secretEnv names
                                rule: self.matches('^[a-z0-9]+://[!-?A-~]+$')
                              description: The proxy URL for HTTPS requests.
                            noProxy:
                              maxLength: 2048
                              type: string
                              description: A comma-separated list of hosts to reach without the proxy.
                          type: object
                        secretEnv:
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: must be the name of an object in Stoker's namespace
                            rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                          description: The name of a Secret in Stoker's namespace whose keys become environment
                            variables of the installer, such as UBUNTU_PRO_TOKEN or a proxy URL that contains
                            a password.
                        caConfigMap:
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: must be the name of an object in Stoker's namespace
                            rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                          description: The name of a ConfigMap in Stoker's namespace with CA certificates
                            for the installer to trust.
                        mirrorConfigMap:
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: must be the name of an object in Stoker's namespace
                            rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                          description: The name of a ConfigMap in Stoker's namespace with apt, dnf or
                            zypper repository files for the installer.
                      type: object
                    toolkit:
                      description: The injection of GPUs and driver files into containers.
                      properties:
                        enabled:
                          description: 'Write a CDI spec on each node, and use it if the container runtime
                            has CDI enabled. If false, Stoker writes no spec and changes no runtime, and
                            pods get GPUs as plain devices and mounts. After disabling it, recreate the
                            GPU pods: those that use CDI cannot restart.'
                          type: boolean
                        configureRuntime:
                          description: Edit the container runtime's config and restart the runtime, if
                            CDI is disabled or nvidiaRuntime needs a handler. A failed change is reverted
                            and not retried; to retry, set this to false and then to true. If false, earlier
                            changes remain until the policy is deleted.
                          type: boolean
                        allowDisruptiveRestart:
                          description: Allow a runtime restart that also restarts the control plane (on
                            K3s and RKE2), running containers or Docker. disruption.maxRuntimeRestarts
                            limits the number of nodes that restart at once.
                          type: boolean
                        nvidiaRuntime:
                          description: 'The source of NVIDIA''s runtime, for pods with runtimeClassName:
                            nvidia. None: Stoker does not set it up. Host: the toolkit that is installed
                            on the node. Image: NVIDIA''s toolkit image. It never becomes the default
                            runtime, but any pod with that class can access GPUs by setting NVIDIA_VISIBLE_DEVICES.'
                          enum:
                          - None
                          - Host
                          - Image
                          type: string
                        image:
                          description: 'The toolkit image for nvidiaRuntime: Image, version 1.19 or later.
                            It is pulled with the chart''s image pull secrets.'
                          maxLength: 255
                          type: string
                          x-kubernetes-validations:
                          - message: must be an image such as registry.example.com/name:tag
                            rule: self.matches('^[A-Za-z0-9][-A-Za-z0-9._/:@]*$')
                      type: object
                    devicePlugin:
                      description: The device plugin, which advertises GPUs to the kubelet.
                      properties:
                        enabled:
                          description: Advertise GPUs as nvidia.com/gpu on nodes that do not use DRA.
                            If false, those nodes are validated and labelled, and then stay in the Standby
                            phase.
                          type: boolean
                      type: object
                    sharing:
                      description: Shares each GPU or MIG instance among several pods, through the device
                        plugin.
                      properties:
                        replicas:
                          description: The number of replicas to advertise for each shared GPU. 1 disables
                            sharing, so that the other fields have no effect. Changing it never stops
                            a pod.
                          maximum: 256
                          minimum: 1
                          type: integer
                        strategy:
                          description: 'TimeSlicing: pods alternate on the GPU, with no memory isolation.
                            MPS: pods run concurrently, each within the limits in mps.'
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
                              description: The percentage of the GPU's threads for each process. If unset,
                                they are divided equally among the replicas.
                            memoryMiB:
                              maximum: 999999
                              minimum: 1
                              type: integer
                              description: The memory limit of each process, in MiB. If unset, the GPU's
                                memory is divided equally among the replicas. With unified memory, the
                                memory guard's reserve is subtracted first.
                            multiUser:
                              description: Let processes of different users run concurrently. If false,
                                a process waits until those of other users have exited. Older drivers
                                do not support this.
                              type: boolean
                          type: object
                        rename:
                          description: Advertise shared GPUs as nvidia.com/gpu.shared, so that nvidia.com/gpu
                            always means a whole GPU.
                          type: boolean
                        indexes:
                          description: The indexes of the GPUs to share on each node, counted from 0 in
                            PCI bus order. If indexes and uuids are both empty, all GPUs are shared.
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
                            x-kubernetes-validations:
                            - message: must be a GPU's UUID, as `nvidia-smi -L` prints it
                              rule: self.matches('^GPU-[-0-9a-f]{36}$')
                          maxItems: 64
                          type: array
                        failRequestsGreaterThanOne:
                          description: Fail a container that is allocated a replica and any further device,
                            because two replicas of a GPU get no more of its time than one. With MPS,
                            such a container always fails.
                          type: boolean
                      type: object
                    mig:
                      description: Multi-Instance GPU (MIG). No GPU is partitioned until a layout is selected.
                      properties:
                        strategy:
                          description: 'The resource names of MIG instances. single: nvidia.com/gpu, which
                            requires one profile on all of a node''s GPUs. mixed: a name for each profile,
                            such as nvidia.com/mig-1g.10gb. none: a GPU in MIG mode is not advertised,
                            and no layout is applied.'
                          enum:
                          - single
                          - mixed
                          - none
                          type: string
                        layout:
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: 'must be a label value: letters, digits, - _ and ., with a letter
                              or digit at each end'
                            rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                          description: 'The layout for nodes without an nvidia.com/mig.config label: a
                            name in layouts, all-disabled, all-enabled, all-balanced, or all-PROFILE,
                            such as all-1g.10gb. If unset, their GPUs are not changed. Changing it evicts
                            the pods on the affected GPUs, within the limits in rollout.'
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
                                - message: 'must be a label value: letters, digits, - _ and ., with a
                                    letter or digit at each end'
                                  rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                                - message: must be a name that does not begin with all-, as the built-in
                                    layouts do
                                  rule: self != '' && !self.startsWith('all-')
                              gpus:
                                description: The partitioning rules, each with indexes and instances.
                                  A GPU uses the first rule that selects it, and is unpartitioned if none
                                  does.
                                items:
                                  description: The MIG instances for a subset of a node's GPUs.
                                  properties:
                                    indexes:
                                      description: The indexes of the GPUs, counted from 0 in PCI bus
                                        order. Empty selects all MIG-capable GPUs.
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
                                      description: 'The number of instances of each MIG profile, such
                                        as 1g.10gb: 7. Empty leaves the GPUs unpartitioned.'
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
                          description: With DRA enabled, also advertise every MIG instance that a GPU
                            supports, and create it when it is claimed. This requires the feature gate
                            DRAPartitionableDevices, and excludes GPUs that a MIG layout has partitioned.
                          type: boolean
                      type: object
                    passthrough:
                      description: Binds GPUs to vfio-pci for virtual machines. Containers cannot use
                        those GPUs.
                      properties:
                        enabled:
                          description: Advertise the GPUs that allGPUs or addresses reserve, and those
                            that the host binds to vfio-pci, to virtual machines. With DRA and the feature
                            gate DRAPartitionableDevices, a claim of the class vfio.gpu.nvidia.com can
                            also bind any idle GPU for the claim's lifetime.
                          type: boolean
                        allGPUs:
                          description: With passthrough enabled, reserve every GPU. Pods on them are evicted,
                            within the limits in rollout. A GPU that is no longer reserved returns to
                            containers when its virtual machine has stopped.
                          type: boolean
                        addresses:
                          description: The PCI addresses of GPUs to reserve, with the same effect as allGPUs.
                          items:
                            maxLength: 32
                            type: string
                            x-kubernetes-validations:
                            - message: must be a PCI address as `lspci -D` prints it, such as "0000:03:00.0"
                              rule: self.matches('^[0-9a-f]{4,5}:[0-9a-f]{2}:[01][0-9a-f][.][0-7]$')
                          maxItems: 32
                          type: array
                        resourceName:
                          maxLength: 74
                          type: string
                          x-kubernetes-validations:
                          - message: must be nvidia.com/ and a name of letters, digits and _ that begins
                              with a capital or a digit, such as nvidia.com/TU104GL_Tesla_T4
                            rule: self.matches('^nvidia[.]com/[A-Z0-9]([A-Za-z0-9_]*[A-Za-z0-9])?$')
                          description: The extended resource that pods request from the device plugin.
                            If unset, it is derived from the model's name in the node's pci.ids, as in
                            nvidia.com/TU104GL_TESLA_T4, or else from the device ID, as in nvidia.com/1eb8.
                      type: object
                    computeDomains:
                      description: Lets the pods of a ComputeDomain share GPU memory over multi-node NVLink.
                      properties:
                        enabled:
                          description: Advertise each node's IMEX channel, as the DRA driver compute-domain.nvidia.com.
                            This requires Kubernetes 1.34 and CDI, and works with both the device plugin
                            and dra. If it is disabled later, pods keep their channels.
                          type: boolean
                        failOnFabricErrors:
                          description: If true, a domain's pod fails to start, with the cause, on a node
                            whose NVLink fabric has an error. If false, it starts without a channel, as
                            on a node without multi-node NVLink.
                          type: boolean
                      type: object
                    accelerators:
                      description: Advertises non-NVIDIA accelerators through Dynamic Resource Allocation
                        (DRA).
                      properties:
                        drivers:
                          description: 'The DRA drivers that Stoker provides, each with a DeviceClass
                            of the same name: gaudi.intel.com, gpu.intel.com, qat.intel.com. They require
                            Kubernetes 1.34, CDI and the vendor''s kernel driver. If a driver is removed
                            from the list, pods keep their devices.'
                          items:
                            maxLength: 63
                            type: string
                            x-kubernetes-validations:
                            - message: must be gaudi.intel.com or gpu.intel.com or qat.intel.com
                              rule: self in ['gaudi.intel.com', 'gpu.intel.com', 'qat.intel.com']
                          maxItems: 16
                          type: array
                      type: object
                    monitoring:
                      description: GPU metrics and the memory guard.
                      properties:
                        enabled:
                          description: Serve dcgm-exporter's metrics and Stoker's own, on port 9400 of
                            each agent.
                          type: boolean
                        intervalSeconds:
                          description: The number of seconds between reads of the GPUs. A scrape returns
                            the latest reading.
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
                              x-kubernetes-validations:
                              - message: must be the name of an object in Stoker's namespace
                                rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                              description: The name of the ConfigMap in Stoker's namespace that contains
                                the file. Edits apply immediately.
                            key:
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: must be a key of a ConfigMap, such as dcgm-metrics.csv
                                rule: self.matches('^[-._A-Za-z0-9]+$')
                              description: The file's key in the ConfigMap. If unset, Stoker uses the
                                only key, or else dcgm-metrics.csv or metrics.
                          type: object
                          x-kubernetes-validations:
                          - message: 'key needs configMap: name the ConfigMap that holds the file'
                            rule: '!has(self.key) || has(self.configMap)'
                        podLabels:
                          description: The keys of pod labels to add to every series that names a pod,
                            with their values from when the pod started. app.kubernetes.io/name becomes
                            app_kubernetes_io_name.
                          items:
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: must be a label name such as app.kubernetes.io/name
                              rule: self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                          maxItems: 16
                          type: array
                        legacyHostname:
                          description: Emit the label Hostname in addition to hostname, as older versions
                            of dcgm-exporter did.
                          type: boolean
                        memoryGuard:
                          description: Protects nodes whose GPU shares the system's memory, such as GB10.
                            On those, CUDA allocations do not count against a pod's memory limit, and
                            can freeze the host.
                          properties:
                            action:
                              description: 'Evict: when available memory falls below reserveMiB, the agent
                                kills the pod that is furthest over its memory limit, regardless of priority
                                and PodDisruptionBudgets. Warn: only record Events, when a pod exceeds
                                its limit including CUDA memory, or less than twice the reserve is available;
                                the host can freeze. Ignore: disable the guard. The guard runs even if
                                monitoring.enabled is false.'
                              enum:
                              - Warn
                              - Evict
                              - Ignore
                              type: string
                            reserveMiB:
                              description: The memory to keep available for the host, in MiB. It must
                                be less than half of the node's memory.
                              maximum: 1048576
                              minimum: 256
                              type: integer
                          type: object
                      type: object
                    fallback:
                      description: The handling of a degraded node, whose GPUs run CUDA although a feature
                        is unavailable.
                      properties:
                        mode:
                          description: 'Allow: schedule pods as usual. Taint: add stoker.dev/degraded:NoSchedule,
                            so that only pods that tolerate it are scheduled. Refuse: advertise none of
                            the node''s GPUs. Running pods are never evicted. A GB10 is always degraded,
                            so Taint and Refuse apply to every DGX Spark.'
                          enum:
                          - Allow
                          - Taint
                          - Refuse
                          type: string
                      type: object
                    health:
                      description: When a GPU is marked unhealthy and stops being allocatable, and when
                        it recovers. Running pods are never stopped.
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
                              description: Xids that mark a GPU unhealthy, although they are informational
                                or caused by an application.
                              items:
                                maximum: 9999
                                minimum: 1
                                type: integer
                              maxItems: 64
                              type: array
                          type: object
                          x-kubernetes-validations:
                          - message: 'an Xid is in both ignore and withdraw: remove it from one list'
                            rule: '!has(self.ignore) || !has(self.withdraw) || !self.ignore.exists(xid,
                              xid in self.withdraw)'
                        ecc:
                          description: The response to a new uncorrectable memory error. Withdraw marks
                            the GPU unhealthy, Report only marks the node degraded, and Ignore does neither.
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
                          description: The response when the driver requests a drain, a reset or a reboot;
                            see ecc.
                          enum:
                          - Withdraw
                          - Report
                          - Ignore
                          type: string
                        quietSeconds:
                          description: The number of seconds without an Xid or ECC error after which an
                            unhealthy GPU is validated again, and can become allocatable.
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
                          description: 'The number of seconds between periodic CUDA checks, each on the
                            node''s next GPU: 5 to 86400, or 0 to disable them. A GPU is also checked
                            when a pod releases it.'
                          type: integer
                          x-kubernetes-validations:
                          - message: must be from 5 to 86400 seconds, or 0 for never
                            rule: self == 0 || (self >= 5 && self <= 86400)
                        repair:
                          description: Load nvidia-uvm and create the driver's device nodes if they are
                            missing.
                          type: boolean
                        taintOnGPULoss:
                          description: Add the taint stoker.dev/gpu-lost:NoSchedule to a node while any
                            of its GPUs is unhealthy, for jobs that need whole nodes.
                          type: boolean
                        reset:
                          description: Automatic reset of unhealthy GPUs.
                          properties:
                            enabled:
                              description: Reset an unhealthy GPU that needs it, once for each fault,
                                when it is not allocated and no process has it open. No pod is evicted
                                for a reset. disruption.maxGPUResets limits the number of nodes that reset
                                at once.
                              type: boolean
                          type: object
                      type: object
                    rollout:
                      description: The order and limits of disruptive changes across nodes.
                      properties:
                        maxUnavailable:
                          description: The maximum number of GPU nodes that are disrupted at once, or
                            a percentage, which is rounded up. It covers driver changes, MIG layouts,
                            DRA, passthrough, GPU resets, runtime restarts, adoption and leaving nodeSelector.
                            It also limits how many agent pods are replaced at once. The policy's value
                            applies to all nodes together; a pool's value further limits the disruptions
                            in that pool.
                          maxLength: 16
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be a number of nodes, at least 1, or a percentage from "1%"
                              to "100%"
                            rule: 'type(self) == int ? self >= 1 && self <= 2147483647 : self in [''1%'',
                              ''2%'', ''3%'', ''4%'', ''5%'', ''6%'', ''7%'', ''8%'', ''9%'', ''10%'',
                              ''11%'', ''12%'', ''13%'', ''14%'', ''15%'', ''16%'', ''17%'', ''18%'',
                              ''19%'', ''20%'', ''21%'', ''22%'', ''23%'', ''24%'', ''25%'', ''26%'',
                              ''27%'', ''28%'', ''29%'', ''30%'', ''31%'', ''32%'', ''33%'', ''34%'',
                              ''35%'', ''36%'', ''37%'', ''38%'', ''39%'', ''40%'', ''41%'', ''42%'',
                              ''43%'', ''44%'', ''45%'', ''46%'', ''47%'', ''48%'', ''49%'', ''50%'',
                              ''51%'', ''52%'', ''53%'', ''54%'', ''55%'', ''56%'', ''57%'', ''58%'',
                              ''59%'', ''60%'', ''61%'', ''62%'', ''63%'', ''64%'', ''65%'', ''66%'',
                              ''67%'', ''68%'', ''69%'', ''70%'', ''71%'', ''72%'', ''73%'', ''74%'',
                              ''75%'', ''76%'', ''77%'', ''78%'', ''79%'', ''80%'', ''81%'', ''82%'',
                              ''83%'', ''84%'', ''85%'', ''86%'', ''87%'', ''88%'', ''89%'', ''90%'',
                              ''91%'', ''92%'', ''93%'', ''94%'', ''95%'', ''96%'', ''97%'', ''98%'',
                              ''99%'', ''100%'']'
                        paused:
                          description: If true, no disruption starts. Nodes that are still draining return
                            to service, and the others finish their change.
                          type: boolean
                        order:
                          description: The pool's position in a rollout. A pool starts a change when every
                            pool with a lower order has finished that change.
                          maximum: 100
                          minimum: -100
                          type: integer
                        canary:
                          description: The nodes that get a change first. For a driver rollout, each pool
                            has its own canaries.
                          properties:
                            nodes:
                              description: The number of canary nodes.
                              maximum: 20
                              minimum: 1
                              type: integer
                            soakSeconds:
                              description: The number of seconds that the canaries must run a new driver
                                without losing a GPU before the rollout continues.
                              maximum: 2678400
                              minimum: 0
                              type: integer
                          type: object
                        windows:
                          description: The maintenance windows in which disruptions can start and pods
                            can be evicted. Empty means at any time. A rollback does not wait for a window.
                          items:
                            description: A weekly maintenance window.
                            properties:
                              days:
                                description: The days on which the window opens, from Mon to Sun. Empty
                                  means every day.
                                items:
                                  enum:
                                  - Mon
                                  - Tue
                                  - Wed
                                  - Thu
                                  - Fri
                                  - Sat
                                  - Sun
                                  type: string
                                maxItems: 7
                                type: array
                              start:
                                description: The time at which the window opens, such as "22:00".
                                maxLength: 5
                                type: string
                                x-kubernetes-validations:
                                - message: must be a time from "00:00" to "23:59", in quotes
                                  rule: self.matches('^([01][0-9]|2[0-3]):[0-5][0-9]$')
                              end:
                                description: The time at which the window closes. If it is not after start,
                                  it is on the next day.
                                maxLength: 5
                                type: string
                                x-kubernetes-validations:
                                - message: must be a time from "00:00" to "23:59", in quotes
                                  rule: self.matches('^([01][0-9]|2[0-3]):[0-5][0-9]$')
                              timeZone:
                                maxLength: 64
                                type: string
                                x-kubernetes-validations:
                                - message: must be a time zone such as Europe/Berlin
                                  rule: self.matches('^[A-Z][-+_A-Za-z0-9]*(/[-+_A-Za-z0-9]+)*$') && self
                                    != 'Local' && timestamp('2000-01-01T00:00:00Z').getHours(self) >=
                                    0
                                description: The IANA time zone of start and end, such as Europe/Berlin.
                                  Unset means UTC.
                            required:
                            - start
                            - end
                            type: object
                          maxItems: 14
                          type: array
                        evictJobsAfterSeconds:
                          maximum: 2678400
                          minimum: 0
                          type: integer
                          description: The number of seconds that a draining node waits for jobs before
                            it evicts them. If unset, jobs are never evicted. The timer restarts in each
                            window.
                        drainTimeoutSeconds:
                          description: The number of seconds that a drain waits for a job that must not
                            be evicted, a rejected eviction, or a process that uses a GPU. The node then
                            returns to service and reports DrainBlocked. The timeout doubles each time
                            that a job exceeds it.
                          maximum: 2678400
                          minimum: 10
                          type: integer
                        installTimeoutSeconds:
                          description: The number of seconds in which a new driver must be installed and
                            pass the CUDA check. After that, it counts as failed.
                          maximum: 86400
                          minimum: 10
                          type: integer
                        maxFailures:
                          description: The number or percentage of a pool's nodes that can fail after
                            its canaries have passed. One more failure stops the pool's rollout.
                          maxLength: 16
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be a number of nodes, at least 1, or a percentage from "1%"
                              to "100%"
                            rule: 'type(self) == int ? self >= 1 && self <= 2147483647 : self in [''1%'',
                              ''2%'', ''3%'', ''4%'', ''5%'', ''6%'', ''7%'', ''8%'', ''9%'', ''10%'',
                              ''11%'', ''12%'', ''13%'', ''14%'', ''15%'', ''16%'', ''17%'', ''18%'',
                              ''19%'', ''20%'', ''21%'', ''22%'', ''23%'', ''24%'', ''25%'', ''26%'',
                              ''27%'', ''28%'', ''29%'', ''30%'', ''31%'', ''32%'', ''33%'', ''34%'',
                              ''35%'', ''36%'', ''37%'', ''38%'', ''39%'', ''40%'', ''41%'', ''42%'',
                              ''43%'', ''44%'', ''45%'', ''46%'', ''47%'', ''48%'', ''49%'', ''50%'',
                              ''51%'', ''52%'', ''53%'', ''54%'', ''55%'', ''56%'', ''57%'', ''58%'',
                              ''59%'', ''60%'', ''61%'', ''62%'', ''63%'', ''64%'', ''65%'', ''66%'',
                              ''67%'', ''68%'', ''69%'', ''70%'', ''71%'', ''72%'', ''73%'', ''74%'',
                              ''75%'', ''76%'', ''77%'', ''78%'', ''79%'', ''80%'', ''81%'', ''82%'',
                              ''83%'', ''84%'', ''85%'', ''86%'', ''87%'', ''88%'', ''89%'', ''90%'',
                              ''91%'', ''92%'', ''93%'', ''94%'', ''95%'', ''96%'', ''97%'', ''98%'',
                              ''99%'', ''100%'']'
                      type: object
                    adoption:
                      description: Migration from another GPU stack. Stoker does not change a node that
                        has one until you run `stoker adopt`.
                      properties:
                        observeOnly:
                          description: 'If true, Stoker starts managing no further node: it changes nothing
                            on the host, and reports what it would do in the GPUNode''s status.observation.
                            A node that Stoker already manages keeps working, and reports Stalled.'
                          type: boolean
                      type: object
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: a pool needs nodeSelector or matchExpressions
                    rule: has(self.nodeSelector) || (has(self.matchExpressions) && size(self.matchExpressions)
                      > 0)
                maxItems: 16
                type: array
                x-kubernetes-validations:
                - message: 'two pools have the same name: use unique names'
                  rule: self.all(pool, self.exists_one(other, other.name == pool.name))
            type: object
            x-kubernetes-validations:
            - message: 'fallback.mode Refuse works through the device plugin: set devicePlugin.enabled
                to true, or use Taint'
              rule: (self.?fallback.?mode.orValue('') != 'Refuse' || self.?devicePlugin.?enabled.orValue(true))
                && (!has(self.pools) || self.pools.all(pool, pool.?fallback.?mode.orValue(self.?fallback.?mode.orValue(''))
                != 'Refuse' || pool.?devicePlugin.?enabled.orValue(self.?devicePlugin.?enabled.orValue(true))))
            - message: 'MPS takes at most 48 clients, in each pool too: lower sharing.replicas, or use
                TimeSlicing'
              rule: (self.?sharing.?strategy.orValue('') != 'MPS' || self.?sharing.?replicas.orValue(1)
                <= 48) && (!has(self.pools) || self.pools.all(pool, pool.?sharing.?strategy.orValue(self.?sharing.?strategy.orValue(''))
                != 'MPS' || pool.?sharing.?replicas.orValue(self.?sharing.?replicas.orValue(1)) <= 48))
            - message: mig.layout needs the mig.strategy single or mixed, in each pool too
              rule: (self.?mig.?layout.orValue('') == '' || self.?mig.?strategy.orValue('') != 'none')
                && (!has(self.pools) || self.pools.all(pool, pool.?mig.?layout.orValue('') == '' || pool.?mig.?strategy.orValue(self.?mig.?strategy.orValue(''))
                != 'none'))
            - message: mig.layout must be all-disabled, all-enabled, all-balanced, all- and a profile
                such as 1g.10gb, or a name in mig.layouts, in each pool too
              rule: '(self.?mig.?strategy.orValue('''') == ''none'' || (self.?mig.?layout.hasValue() ?
                self.mig.layout.matches(''^(all-(disabled|enabled|balanced|[1-9]g[.][0-9]{1,4}gb([-+.][a-z.]{1,8})?))?$'')
                || (self.?mig.?layouts.hasValue() ? self.mig.layouts.exists(item, item.name == self.mig.layout)
                : false) : true)) && (!has(self.pools) || self.pools.all(pool, pool.?mig.?strategy.orValue(self.?mig.?strategy.orValue(''''))
                == ''none'' || (pool.?mig.?layout.hasValue() ? pool.mig.layout.matches(''^(all-(disabled|enabled|balanced|[1-9]g[.][0-9]{1,4}gb([-+.][a-z.]{1,8})?))?$'')
                || (pool.?mig.?layouts.hasValue() ? pool.mig.layouts.exists(item, item.name == pool.mig.layout)
                : (self.?mig.?layouts.hasValue() ? self.mig.layouts.exists(item, item.name == pool.mig.layout)
                : false)) : (self.?mig.?layout.hasValue() ? self.mig.layout.matches(''^(all-(disabled|enabled|balanced|[1-9]g[.][0-9]{1,4}gb([-+.][a-z.]{1,8})?))?$'')
                || (pool.?mig.?layouts.hasValue() ? pool.mig.layouts.exists(item, item.name == self.mig.layout)
                : (self.?mig.?layouts.hasValue() ? self.mig.layouts.exists(item, item.name == self.mig.layout)
                : false)) : true))))'
            default: {}
          status:
            description: A summary of all GPU nodes. Each node's details are in its GPUNode.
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
              nodes:
                type: integer
                description: The number of GPU nodes.
              readyNodes:
                type: integer
                description: The number of nodes that can run new GPU pods. It includes degraded nodes,
                  and excludes cordoned nodes.
              degradedNodes:
                type: integer
                description: The number of degraded nodes.
              allocatable:
                type: integer
                description: The number of allocatable GPUs on the nodes in readyNodes, including those
                  in use. A shared GPU counts once.
              rollout:
                type: string
                description: 'The progress of the driver rollout: the number of nodes with a Stoker-installed
                  driver that have their target, followed by the stage, what the rollout waits for, or
                  Partial if some nodes cannot run the target.'
              pools:
                items:
                  description: The driver rollout of one pool. It covers only the nodes on which Stoker
                    installs the driver.
                  properties:
                    name:
                      description: The pool's name. Nodes that match no pool are in the pool named default.
                      type: string
                    target:
                      description: A driver configuration. Changing any of its fields starts a rollout.
                      properties:
                        version:
                          maxLength: 32
                          type: string
                          description: The driver version to install, such as "580.95.05". For a precompiled
                            image, a branch such as "580" is enough. If unset, a pool keeps the last version
                            that it rolled out, and a new pool gets a current version of branch 580 (595
                            on Ubuntu 26.04, which has no 580 image). A node whose preinstalled driver
                            has another version keeps its GPUs allocatable, and reports Stalled.
                        repository:
                          default: nvcr.io/nvidia/driver
                          description: The repository of NVIDIA's driver images, or a mirror of it. Stoker
                            appends the tag.
                          maxLength: 200
                          type: string
                        image:
                          maxLength: 255
                          type: string
                          description: A custom installer image, which overrides repository. The placeholders
                            {version}, {branch}, {os}, {kernel} and {arch} are replaced for each node.
                        precompiled:
                          default: false
                          description: Use the image that is built for the node's kernel, instead of compiling
                            on the node.
                          type: boolean
                        moduleType:
                          default: Auto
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
                              maxItems: 32
                              type: array
                            uvm:
                              description: Parameters for the nvidia-uvm module.
                              items:
                                maxLength: 200
                                type: string
                              maxItems: 32
                              type: array
                            modeset:
                              description: Parameters for the nvidia-modeset module.
                              items:
                                maxLength: 200
                                type: string
                              maxItems: 32
                              type: array
                            peermem:
                              description: Parameters for the nvidia-peermem module.
                              items:
                                maxLength: 200
                                type: string
                              maxItems: 32
                              type: array
                          type: object
                          default: {}
                        rdma:
                          default: Disabled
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
                      type: object
                    lastGood:
                      description: A driver configuration. Changing any of its fields starts a rollout.
                      properties:
                        version:
                          maxLength: 32
                          type: string
                          description: The driver version to install, such as "580.95.05". For a precompiled
                            image, a branch such as "580" is enough. If unset, a pool keeps the last version
                            that it rolled out, and a new pool gets a current version of branch 580 (595
                            on Ubuntu 26.04, which has no 580 image). A node whose preinstalled driver
                            has another version keeps its GPUs allocatable, and reports Stalled.
                        repository:
                          default: nvcr.io/nvidia/driver
                          description: The repository of NVIDIA's driver images, or a mirror of it. Stoker
                            appends the tag.
                          maxLength: 200
                          type: string
                        image:
                          maxLength: 255
                          type: string
                          description: A custom installer image, which overrides repository. The placeholders
                            {version}, {branch}, {os}, {kernel} and {arch} are replaced for each node.
                        precompiled:
                          default: false
                          description: Use the image that is built for the node's kernel, instead of compiling
                            on the node.
                          type: boolean
                        moduleType:
                          default: Auto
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
                              maxItems: 32
                              type: array
                            uvm:
                              description: Parameters for the nvidia-uvm module.
                              items:
                                maxLength: 200
                                type: string
                              maxItems: 32
                              type: array
                            modeset:
                              description: Parameters for the nvidia-modeset module.
                              items:
                                maxLength: 200
                                type: string
                              maxItems: 32
                              type: array
                            peermem:
                              description: Parameters for the nvidia-peermem module.
                              items:
                                maxLength: 200
                                type: string
                              maxItems: 32
                              type: array
                          type: object
                          default: {}
                        rdma:
                          default: Disabled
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
                      type: object
                    stage:
                      default: Complete
                      description: 'The rollout''s stage: Canary, Soaking, Rolling and then Complete,
                        or Stopped after a failure.'
                      type: string
                    nodes:
                      default: 0
                      description: The number of nodes in the rollout.
                      type: integer
                    updatedNodes:
                      default: 0
                      description: The number of nodes that have the target driver.
                      type: integer
                    failedNodes:
                      default: 0
                      description: The number of nodes on which the target driver failed.
                      type: integer
                    failures:
                      items:
                        description: Nodes on which the target driver failed. The record is kept after
                          their Nodes are deleted.
                        properties:
                          fallback:
                            description: A driver configuration. Changing any of its fields starts a rollout.
                            properties:
                              version:
                                maxLength: 32
                                type: string
                                description: The driver version to install, such as "580.95.05". For a
                                  precompiled image, a branch such as "580" is enough. If unset, a pool
                                  keeps the last version that it rolled out, and a new pool gets a current
                                  version of branch 580 (595 on Ubuntu 26.04, which has no 580 image).
                                  A node whose preinstalled driver has another version keeps its GPUs
                                  allocatable, and reports Stalled.
                              repository:
                                default: nvcr.io/nvidia/driver
                                description: The repository of NVIDIA's driver images, or a mirror of
                                  it. Stoker appends the tag.
                                maxLength: 200
                                type: string
                              image:
                                maxLength: 255
                                type: string
                                description: A custom installer image, which overrides repository. The
                                  placeholders {version}, {branch}, {os}, {kernel} and {arch} are replaced
                                  for each node.
                              precompiled:
                                default: false
                                description: Use the image that is built for the node's kernel, instead
                                  of compiling on the node.
                                type: boolean
                              moduleType:
                                default: Auto
                                description: The type of kernel modules to load. Auto selects the type
                                  that the node's GPUs require; if both work, it selects Open from branch
                                  560 on.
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
                                    maxItems: 32
                                    type: array
                                  uvm:
                                    description: Parameters for the nvidia-uvm module.
                                    items:
                                      maxLength: 200
                                      type: string
                                    maxItems: 32
                                    type: array
                                  modeset:
                                    description: Parameters for the nvidia-modeset module.
                                    items:
                                      maxLength: 200
                                      type: string
                                    maxItems: 32
                                    type: array
                                  peermem:
                                    description: Parameters for the nvidia-peermem module.
                                    items:
                                      maxLength: 200
                                      type: string
                                    maxItems: 32
                                    type: array
                                type: object
                                default: {}
                              rdma:
                                default: Disabled
                                description: The GPUDirect RDMA mode. DMABuf requires the open kernel
                                  modules and Linux 5.12. Peermem loads nvidia-peermem on nodes with a
                                  Mellanox NIC. Both wait for the network operator's driver.
                                enum:
                                - Disabled
                                - DMABuf
                                - Peermem
                                type: string
                              env:
                                additionalProperties:
                                  maxLength: 1024
                                  type: string
                                description: Additional environment variables for the installer, such
                                  as NVFM_CONFIG_FABRIC_MODE.
                                maxProperties: 16
                                type: object
                            type: object
                          nodes:
                            description: The nodes that rolled back to the driver in fallback.
                            items:
                              type: string
                            type: array
                        required:
                        - fallback
                        - nodes
                        type: object
                      type: array
                      description: The nodes on which the target driver failed, including those that have
                        since been deleted.
                    canaries:
                      description: The canary nodes of this rollout. Empty once they have passed.
                      items:
                        type: string
                      type: array
                    lostCanaries:
                      default: 0
                      description: The number of canaries that left the pool before they passed.
                      type: integer
                    soakingSince:
                      format: date-time
                      type: string
                      description: When the last canary passed its CUDA check.
                    attempt:
                      default: ''
                      description: An ID that distinguishes this rollout from earlier ones.
                      type: string
                    retry:
                      type: string
                      description: The value of the policy's stoker.dev/retry annotation when the rollout
                        began.
                    message:
                      default: ''
                      description: What the rollout is doing or waiting for, or why it stopped.
                      type: string
                  required:
                  - name
                  - target
                  type: object
                type: array
                description: The rollout status of each pool that has nodes on which Stoker installs the
                  driver.
              changeFailures:
                items:
                  description: A failed change of a MIG layout, DRA, passthrough or the container runtime
                    on one node.
                  properties:
                    node:
                      description: The node's name.
                      type: string
                    recordUID:
                      description: The UID of the GPUNode that recorded the failure.
                      type: string
                    operation:
                      description: 'The operation that failed: drain or restart.'
                      type: string
                    change:
                      description: The digest of the configuration that failed.
                      type: string
                    product:
                      type: string
                      description: The node's GPU model.
                    workingGPUs:
                      default: 0
                      description: The number of GPUs that worked before the change.
                      type: integer
                    retry:
                      type: string
                      description: The value of the policy's stoker.dev/retry annotation at the time of
                        the failure.
                    message:
                      description: Why the change failed.
                      type: string
                  required:
                  - node
                  - recordUID
                  - operation
                  - change
                  - message
                  type: object
                type: array
                description: The failures that can stop a change other than a driver rollout. They are
                  kept after their Nodes are deleted. At most 100 are listed.
              lastUpdateTime:
                format: date-time
                type: string
                description: When nodes last started to apply a policy change or to replace their agents,
                  while that is in progress. For 3 minutes from then, a briefly unavailable node does
                  not make Ready or Healthy False.
              activeSpec:
                type: string
                description: The last valid spec, as JSON. It stays active while the controller rejects
                  the spec.
            type: object
            default:
              observedGeneration: -1
    deprecated: true
    deprecationWarning: stoker.dev/v1alpha1 ClusterPolicy is deprecated; use stoker.dev/v1. `stoker convert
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
