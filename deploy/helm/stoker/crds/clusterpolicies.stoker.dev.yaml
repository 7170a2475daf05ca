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
        description: ClusterPolicy describes the cluster's GPU stack. If there are several, the oldest
          counts.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What the cluster's GPU nodes should run. An empty spec does the right thing.
            properties:
              driver:
                description: The NVIDIA kernel driver and its libraries. A driver that the node has of
                  its own is left alone, and only version and searchPaths concern it.
                properties:
                  version:
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a driver version such as "580.95.05", or a branch such as "580"
                      rule: self.matches('^[0-9]{3,4}([.][0-9]{1,3}){0,2}$')
                    description: The version to install, such as "580.95.05". A branch, such as "580",
                      is enough for a precompiled image. Unset means the last version that a pool has
                      completed, and for a new one a current one of branch 580. Ubuntu 26.04 has no image
                      of that branch, and gets 595. A node whose pre-installed driver has another version
                      keeps serving its GPUs and reports Stalled.
                  repository:
                    default: nvcr.io/nvidia/driver
                    description: Where NVIDIA's driver images are, or a mirror of them. Stoker adds the
                      tag.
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
                    description: An installer image of your own, in place of repository and its tags.
                      {version}, {branch}, {os}, {kernel} and {arch} are filled in for each node.
                  precompiled:
                    default: false
                    description: Use the image that is built for the node's kernel, instead of compiling
                      on the node.
                    type: boolean
                  moduleType:
                    default: Auto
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
                          x-kubernetes-validations:
                          - message: must be NAME=VALUE with no space in it
                            rule: self.matches('^[A-Za-z0-9_]+=[!-~]+$')
                        maxItems: 32
                        type: array
                      uvm:
                        description: For nvidia-uvm.
                        items:
                          maxLength: 200
                          type: string
                          x-kubernetes-validations:
                          - message: must be NAME=VALUE with no space in it
                            rule: self.matches('^[A-Za-z0-9_]+=[!-~]+$')
                        maxItems: 32
                        type: array
                      modeset:
                        description: For nvidia-modeset.
                        items:
                          maxLength: 200
                          type: string
                          x-kubernetes-validations:
                          - message: must be NAME=VALUE with no space in it
                            rule: self.matches('^[A-Za-z0-9_]+=[!-~]+$')
                        maxItems: 32
                        type: array
                      peermem:
                        description: For nvidia-peermem.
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
                    default: true
                    description: Install a driver on each node that has none, and keep it up to date.
                      When false, one that Stoker has already installed stays as it is.
                    type: boolean
                  searchPaths:
                    description: Directories on the node to search for the driver's libraries and programs,
                      before the places where distributions put them.
                    items:
                      maxLength: 255
                      type: string
                      x-kubernetes-validations:
                      - message: must be an absolute path in plain ASCII, such as /opt/nvidia/lib
                        rule: self.matches('^/[ -~]*$')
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
                          x-kubernetes-validations:
                          - message: must be the name of an object in Stoker's namespace
                            rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                        maxItems: 8
                        type: array
                      proxy:
                        description: How the installer reaches package repositories.
                        properties:
                          httpProxy:
                            maxLength: 255
                            type: string
                            x-kubernetes-validations:
                            - message: must be a URL such as http://proxy.example.com:3128; one with a
                                password in it belongs in the Secret that secretEnv names
                              rule: self.matches('^[a-z0-9]+://[!-?A-~]+$')
                            description: For HTTP, such as http://proxy.example.com:3128.
                          httpsProxy:
                            maxLength: 255
                            type: string
                            x-kubernetes-validations:
                            - message: must be a URL such as http://proxy.example.com:3128; one with a
                                password in it belongs in the Secret that secretEnv names
                              rule: self.matches('^[a-z0-9]+://[!-?A-~]+$')
                            description: For HTTPS.
                          noProxy:
                            maxLength: 2048
                            type: string
                            description: Hosts to reach directly, separated by commas.
                        type: object
                        default: {}
                      secretEnv:
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: must be the name of an object in Stoker's namespace
                          rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                        description: A Secret in Stoker's namespace whose keys become environment variables
                          of the installer, such as UBUNTU_PRO_TOKEN, or a proxy address with a password
                          in it.
                      caConfigMap:
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: must be the name of an object in Stoker's namespace
                          rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                        description: A ConfigMap in Stoker's namespace with certificates for the installer
                          to trust.
                      mirrorConfigMap:
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: must be the name of an object in Stoker's namespace
                          rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                        description: A ConfigMap in Stoker's namespace with apt, dnf or zypper repository
                          files for the installer.
                    type: object
                    default: {}
                type: object
                default: {}
              toolkit:
                description: How GPUs and the driver's files get into containers.
                properties:
                  enabled:
                    default: true
                    description: 'Write a CDI spec on each node, and use it where the container runtime
                      has CDI on. When false, Stoker writes none, changes no runtime, and pods get their
                      GPUs as plain devices and mounts. After turning it off, recreate the GPU pods: those
                      that got their GPUs through CDI cannot restart.'
                    type: boolean
                  configureRuntime:
                    default: true
                    description: Edit the container runtime's config and restart it, where CDI is off
                      or nvidiaRuntime needs a handler. A change that fails is undone and not tried again;
                      turn this off and on to retry. When false, changes already made stay until the policy
                      is deleted.
                    type: boolean
                  allowDisruptiveRestart:
                    default: false
                    description: 'Also restart a runtime that takes more with it: the control plane on
                      K3s and RKE2, running containers, or Docker. Nodes take turns, within disruption.maxRuntimeRestarts.'
                    type: boolean
                  nvidiaRuntime:
                    default: None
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
                    default: nvcr.io/nvidia/k8s/container-toolkit:v1.20.3
                    description: 'The image for nvidiaRuntime: Image, in version 1.19 or later. It is
                      pulled with the chart''s pull secrets.'
                    maxLength: 255
                    type: string
                    x-kubernetes-validations:
                    - message: must be an image such as registry.example.com/name:tag
                      rule: self.matches('^[A-Za-z0-9][-A-Za-z0-9._/:@]*$')
                type: object
                default: {}
              devicePlugin:
                description: How GPUs are offered to the kubelet.
                properties:
                  enabled:
                    default: true
                    description: Offer GPUs as nvidia.com/gpu, on nodes that do not use DRA. When false,
                      those are validated and labelled, then stand by.
                    type: boolean
                type: object
                default: {}
              sharing:
                description: Offering each GPU, or each MIG instance, to several pods through the device
                  plugin.
                properties:
                  replicas:
                    default: 1
                    description: How many times each shared GPU is offered. With 1 none is shared, and
                      the other fields have nothing to apply to. A change never stops a pod.
                    maximum: 256
                    minimum: 1
                    type: integer
                  strategy:
                    default: TimeSlicing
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
                        default: false
                        description: Let processes of different users work at once. Otherwise one waits
                          until those of another user have ended. Older drivers lack this.
                        type: boolean
                    type: object
                    default: {}
                  rename:
                    default: false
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
                      x-kubernetes-validations:
                      - message: must be a GPU's UUID, as `nvidia-smi -L` prints it
                        rule: self.matches('^GPU-[-0-9a-f]{36}$')
                    maxItems: 64
                    type: array
                  failRequestsGreaterThanOne:
                    default: false
                    description: Fail a container that is given a replica and anything more, as two replicas
                      of a GPU get no more of its time than one. With MPS it always fails.
                    type: boolean
                type: object
                default: {}
              mig:
                description: Multi-Instance GPU. Nothing is cut until a layout is asked for.
                properties:
                  strategy:
                    default: single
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
                    x-kubernetes-validations:
                    - message: 'must be a label value: letters, digits, - _ and ., with a letter or digit
                        at each end'
                      rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                    description: 'The layout of nodes that have no nvidia.com/mig.config label: one of
                      layouts, all-disabled, all-enabled, all-balanced, or all- and a profile, such as
                      all-1g.10gb. Unset leaves their GPUs as they are. A change evicts the pods of the
                      GPUs that it concerns, as rollout allows.'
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
                default: {}
              dra:
                description: Offering GPUs to ResourceClaims, as the driver gpu.nvidia.com.
                properties:
                  enabled:
                    default: false
                    description: Offer GPUs through DRA, in place of the device plugin. It takes Kubernetes
                      1.34 and CDI; a node without them keeps the device plugin and reports Stalled. A
                      change evicts each node's GPU pods, as rollout allows.
                    type: boolean
                  dynamicMIG:
                    default: false
                    description: Where DRA is enabled, also offer every MIG instance that a GPU could
                      have, and make it when a claim needs it. It takes the feature gate DRAPartitionableDevices,
                      and leaves out GPUs that a layout has cut.
                    type: boolean
                type: object
                default: {}
              passthrough:
                description: Binding GPUs to vfio-pci, for virtual machines. Containers cannot have those.
                properties:
                  enabled:
                    default: false
                    description: Offer virtual machines the GPUs that are set aside here, and those that
                      the host binds to vfio-pci. With DRA and the feature gate DRAPartitionableDevices,
                      a claim of the class vfio.gpu.nvidia.com can also take any idle GPU, for as long
                      as it is in use.
                    type: boolean
                  allGPUs:
                    default: false
                    description: Where passthrough is enabled, set every GPU aside. Their pods are evicted,
                      as rollout allows. A GPU that is no longer set aside returns to containers when
                      its machine has ended.
                    type: boolean
                  addresses:
                    description: The same, for the GPUs at these PCI addresses.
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
                    description: What pods ask the device plugin for. Unset means the model's name in
                      the node's pci.ids, as in nvidia.com/TU104GL_TESLA_T4, or without that its device
                      id, as in nvidia.com/1eb8.
                type: object
                default: {}
              computeDomains:
                description: Letting the pods of a ComputeDomain share GPU memory over multi-node NVLink.
                properties:
                  enabled:
                    default: false
                    description: Offer each node's IMEX channel, as the driver compute-domain.nvidia.com.
                      It takes Kubernetes 1.34 and CDI, and goes with the device plugin as well as with
                      dra. When it is turned off, pods that have a channel keep it.
                    type: boolean
                  failOnFabricErrors:
                    default: true
                    description: Refuse a domain's pod, with the cause, on a node whose NVLink fabric
                      has an error. When false, the pod starts there with no channel, as on a node with
                      no multi-node NVLink.
                    type: boolean
                type: object
                default: {}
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
                default: {}
              nodeFeatures:
                description: How GPU nodes are found and labelled.
                properties:
                  enabled:
                    default: true
                    description: Put the nvidia.com/gpu.* and nvidia.com/cuda.* labels on GPU nodes.
                    type: boolean
                  discovery:
                    default: Auto
                    description: 'Who finds the GPU nodes. NFD: Node Feature Discovery. Builtin: the agent
                      visits each node once per boot and leaves if it has no GPU. Auto: NFD on the nodes
                      that it covers, Builtin on the rest. Changing it can replace the agents.'
                    enum:
                    - Auto
                    - NFD
                    - Builtin
                    type: string
                type: object
                default: {}
              monitoring:
                description: GPU metrics.
                properties:
                  enabled:
                    default: true
                    description: Serve dcgm-exporter's metrics and Stoker's own, on port 9400 of each
                      agent.
                    type: boolean
                  intervalSeconds:
                    default: 5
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
                        x-kubernetes-validations:
                        - message: must be the name of an object in Stoker's namespace
                          rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                        description: The ConfigMap in Stoker's namespace that holds it. An edit takes
                          effect at once.
                      key:
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: must be a key of a ConfigMap, such as dcgm-metrics.csv
                          rule: self.matches('^[-._A-Za-z0-9]+$')
                        description: The file's key in it. Unset means its only key, or else dcgm-metrics.csv
                          or metrics.
                    type: object
                    x-kubernetes-validations:
                    - message: 'key needs configMap: name the ConfigMap that holds the file'
                      rule: '!has(self.key) || has(self.configMap)'
                    default: {}
                  podLabels:
                    description: Labels of a GPU's pod, as they were when it started, to put on every
                      series that names it. app.kubernetes.io/name becomes app_kubernetes_io_name.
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
                    description: Beside hostname, emit Hostname, as dcgm-exporter did before it renamed
                      that label.
                    type: boolean
                  memoryGuard:
                    description: For GPUs that share the system's memory, such as GB10. There, CUDA allocations
                      escape a pod's memory limit and can freeze the host.
                    properties:
                      action:
                        default: Evict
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
                        default: 4096
                        description: 'The available memory to keep for the host: less than half of the
                          node''s.'
                        maximum: 1048576
                        minimum: 256
                        type: integer
                    type: object
                    default: {}
                type: object
                default: {}
              fallback:
                description: 'What to do with a degraded node: one whose GPUs run CUDA although something
                  is missing.'
                properties:
                  mode:
                    default: Allow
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
                default: {}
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
                    default: {}
                  ecc:
                    default: Withdraw
                    description: What a new uncorrectable memory error does. Report only marks the node
                      as degraded.
                    enum:
                    - Withdraw
                    - Report
                    - Ignore
                    type: string
                  rowRemapping:
                    default: Withdraw
                    description: What a failed row remapping does. A pending one is at most reported.
                    enum:
                    - Withdraw
                    - Report
                    - Ignore
                    type: string
                  nvlink:
                    default: Report
                    description: What an NVLink that has gone down does.
                    enum:
                    - Withdraw
                    - Report
                    - Ignore
                    type: string
                  driverVerdict:
                    default: Withdraw
                    description: What the driver's own request for a drain, a reset or a reboot does.
                    enum:
                    - Withdraw
                    - Report
                    - Ignore
                    type: string
                  quietSeconds:
                    default: 30
                    description: How long after its last Xid or ECC error a GPU is checked and may return.
                    maximum: 86400
                    minimum: 10
                    type: integer
                  maxFaultsPerHour:
                    default: 3
                    description: How often in an hour a GPU may fail and still return by itself. One fault
                      more keeps it out until an admin restores it.
                    maximum: 100
                    minimum: 0
                    type: integer
                  checkIntervalSeconds:
                    default: 60
                    description: 'How often the CUDA check is repeated, on one GPU of the node in turn:
                      from 5 to 86400, or 0 for never. A GPU is also checked when a pod gives it back.'
                    type: integer
                    x-kubernetes-validations:
                    - message: must be from 5 to 86400 seconds, or 0 for never
                      rule: self == 0 || (self >= 5 && self <= 86400)
                  repair:
                    default: true
                    description: Load nvidia-uvm, and make the driver's device nodes, where they are missing.
                    type: boolean
                  taintOnGPULoss:
                    default: false
                    description: Add stoker.dev/gpu-lost:NoSchedule to a node while any of its GPUs is
                      not healthy, for jobs that need whole nodes.
                    type: boolean
                  reset:
                    description: Resetting GPUs that need it.
                    properties:
                      enabled:
                        default: false
                        description: Reset a withdrawn GPU that needs it, once for each fault, when no
                          pod has been given it and no process has it open. No pod is ever evicted for
                          that. Nodes take turns, within disruption.maxGPUResets.
                        type: boolean
                    type: object
                    default: {}
                type: object
                default: {}
              disruption:
                description: 'How many nodes in the cluster may be doing something disruptive at once:
                  a number, or a percentage of the GPU nodes, which is rounded up. rollout.maxUnavailable
                  applies as well.'
                properties:
                  maxGPUResets:
                    default: 1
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
                    default: 1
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
                default: {}
              adoption:
                description: Taking nodes over. One that has another GPU stack is left alone until `stoker
                  adopt`.
                properties:
                  observeOnly:
                    default: false
                    description: 'Take no node over: change nothing on its host, and say in its GPUNode
                      what Stoker would do. A node that Stoker runs already goes on, and reports Stalled.'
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
                      description: At least one for In and NotIn, none for Exists and DoesNotExist, and
                        one integer, in quotes, for Gt and Lt.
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
                description: What Stoker keeps for prometheus-operator, while any node has monitoring
                  enabled.
                properties:
                  serviceMonitor:
                    description: How prometheus-operator scrapes the agents and the controller.
                    properties:
                      enabled:
                        default: true
                        description: Keep the ServiceMonitor stoker, from when its CRD exists.
                        type: boolean
                      labels:
                        additionalProperties:
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: 'must be a label value: letters, digits, - _ and ., with a letter
                              or digit at each end'
                            rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                        description: Labels for your Prometheus to select it by, such as kube-prometheus-stack's
                          release.
                        maxProperties: 16
                        type: object
                        x-kubernetes-validations:
                        - message: each key must be a label name such as node.kubernetes.io/instance-type
                          rule: self.all(key, size(key) <= 253 && key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                      interval:
                        default: 15s
                        description: How often to scrape.
                        maxLength: 4
                        type: string
                        x-kubernetes-validations:
                        - message: must be a time from 1s to 120s, or 1m or 2m
                          rule: self.matches('^(([1-9][0-9]?|1[01][0-9]|120)s|[12]m)$')
                      exportedLabels:
                        default: false
                        description: Repeat a GPU's pod, namespace and container as exported_pod, exported_namespace
                          and exported_container, for dashboards that were made for gpu-operator's ServiceMonitor.
                        type: boolean
                      relabelings:
                        description: Applied to each target, after Stoker's own. Each has action, sourceLabels,
                          separator, regex, targetLabel, replacement and modulus, as in a ServiceMonitor.
                        items:
                          description: One step of Prometheus's relabeling, written as in a ServiceMonitor.
                          properties:
                            action:
                              default: replace
                              description: What it does.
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
                              description: The labels whose values are joined and matched.
                            separator:
                              maxLength: 2048
                              type: string
                              description: What joins them. Unset means a semicolon.
                            regex:
                              maxLength: 2048
                              type: string
                              description: What has to match, in RE2 syntax. Unset means (.*).
                            targetLabel:
                              maxLength: 253
                              minLength: 1
                              type: string
                              description: The label to write.
                            replacement:
                              maxLength: 2048
                              type: string
                              description: Its value. Unset means $1.
                            modulus:
                              maximum: 2147483647
                              minimum: 1
                              type: integer
                              description: For hashmod.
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
                        description: The same for each series.
                        items:
                          description: One step of Prometheus's relabeling, written as in a ServiceMonitor.
                          properties:
                            action:
                              default: replace
                              description: What it does.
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
                              description: The labels whose values are joined and matched.
                            separator:
                              maxLength: 2048
                              type: string
                              description: What joins them. Unset means a semicolon.
                            regex:
                              maxLength: 2048
                              type: string
                              description: What has to match, in RE2 syntax. Unset means (.*).
                            targetLabel:
                              maxLength: 253
                              minLength: 1
                              type: string
                              description: The label to write.
                            replacement:
                              maxLength: 2048
                              type: string
                              description: Its value. Unset means $1.
                            modulus:
                              maximum: 2147483647
                              minimum: 1
                              type: integer
                              description: For hashmod.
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
                    description: Stoker's alerts, for prometheus-operator.
                    properties:
                      enabled:
                        default: true
                        description: Keep the PrometheusRule stoker, from when its CRD exists.
                        type: boolean
                      labels:
                        additionalProperties:
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: 'must be a label value: letters, digits, - _ and ., with a letter
                              or digit at each end'
                            rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                        description: Labels for your Prometheus to select it by, such as kube-prometheus-stack's
                          release.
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
                        description: Labels to put on every alert, for Alertmanager to route by.
                        maxProperties: 16
                        type: object
                        x-kubernetes-validations:
                        - message: each key must be letters, digits and _, such as team, and not severity
                          rule: self.all(key, key.matches('^[A-Za-z][A-Za-z0-9_]{0,62}$') && key != 'severity')
                      disabledAlerts:
                        description: Alerts to leave out.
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
                        description: Where your people can read Stoker's docs/alerts.md. Each alert links
                          to its section there.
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
                description: How changes spread over the fleet.
                properties:
                  maxUnavailable:
                    default: 10%
                    description: 'How many GPU nodes may be disrupted at once, by a driver, a MIG layout,
                      DRA, passthrough, a GPU reset, a runtime restart, adoption or leaving nodeSelector,
                      and how many may be changing their agent: a number, or a percentage, which is rounded
                      up. This holds for the whole fleet; a pool''s own value limits the disruptions in
                      that pool further.'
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
                    description: Start no disruption. Nodes that are still draining go back to work; the
                      others finish.
                    type: boolean
                  order:
                    default: 0
                    description: A pool starts a change once every pool with a lower order has finished
                      the same change.
                    maximum: 100
                    minimum: -100
                    type: integer
                  canary:
                    description: The nodes that get a change first. For a driver, each pool has its own.
                    properties:
                      nodes:
                        default: 1
                        description: How many.
                        maximum: 20
                        minimum: 1
                        type: integer
                      soakSeconds:
                        default: 600
                        description: How long they must serve with a new driver without losing a GPU before
                          the others follow.
                        maximum: 2678400
                        minimum: 0
                        type: integer
                    type: object
                    default: {}
                  windows:
                    description: When disruptions may start and pods be evicted. Empty means at any time.
                      A rollback does not wait for one.
                    items:
                      description: A time of the week.
                      properties:
                        days:
                          description: The days on which it opens, from Mon to Sun. Empty means every
                            day.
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
                          description: When it opens, such as "22:00".
                          maxLength: 5
                          type: string
                          x-kubernetes-validations:
                          - message: must be a time from "00:00" to "23:59", in quotes
                            rule: self.matches('^([01][0-9]|2[0-3]):[0-5][0-9]$')
                        end:
                          description: When it closes. A time that is not after the start is on the next
                            day.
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
                          description: Such as Europe/Berlin. Unset means UTC.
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
                    description: How long a draining node waits for jobs before it evicts them too. Unset
                      never evicts a job. The time starts anew in each window.
                  drainTimeoutSeconds:
                    default: 600
                    description: How long a drain waits for a job that may not be evicted, a refused eviction
                      or a process. The node then returns to service and reports DrainBlocked. It doubles
                      each time that a job outlasts it.
                    maximum: 2678400
                    minimum: 10
                    type: integer
                  installTimeoutSeconds:
                    default: 1200
                    description: How long a new driver may take to install and run CUDA before it counts
                      as failed.
                    maximum: 86400
                    minimum: 10
                    type: integer
                  maxFailures:
                    default: 10%
                    description: How many nodes of a pool may fail after its canaries have passed. One
                      more stops the pool.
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
                description: Keeping pods off a node until its GPUs have been validated.
                properties:
                  enabled:
                    default: false
                    description: Taint each GPU node, NoSchedule, until it has been validated in its current
                      boot. Have new nodes register with the taint, so that no pod gets in before Stoker
                      sees them.
                    type: boolean
                  key:
                    default: stoker.dev/not-validated
                    description: The taint's key. Name it in Karpenter's startupTaints, or in the cluster
                      autoscaler's --startup-taint. With another key, add it to the chart's controller.tolerations.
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
                description: Groups of nodes with settings of their own. Each field that a pool sets replaces
                  the policy's; a list or a map is replaced whole. What would contradict it is not inherited.
                items:
                  description: A group of nodes with settings of its own. What it leaves unset is as in
                    the policy.
                  properties:
                    name:
                      description: Its name.
                      maxLength: 40
                      type: string
                      x-kubernetes-validations:
                      - message: must be lower-case letters, digits and hyphens, such as h100-west
                        rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                      - message: must not be default, which stands for the nodes that are in no pool
                        rule: self != 'default'
                    nodeSelector:
                      additionalProperties:
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be a label value: letters, digits, - _ and ., with a letter or
                            digit at each end'
                          rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                      description: The nodes that have all of these labels. A label that Stoker changes,
                        such as nvidia.com/gpu.product, matches its unmodified value. A node that matches
                        several pools belongs to the first. The policy reports Stalled, unless that one
                        has just the others' requirements together.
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
                            description: At least one for In and NotIn, none for Exists and DoesNotExist,
                              and one integer, in quotes, for Gt and Lt.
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
                      description: The NVIDIA kernel driver and its libraries. A driver that the node
                        has of its own is left alone, and only version and searchPaths concern it.
                      properties:
                        version:
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a driver version such as "580.95.05", or a branch such as
                              "580"
                            rule: self.matches('^[0-9]{3,4}([.][0-9]{1,3}){0,2}$')
                          description: The version to install, such as "580.95.05". A branch, such as
                            "580", is enough for a precompiled image. Unset means the last version that
                            a pool has completed, and for a new one a current one of branch 580. Ubuntu
                            26.04 has no image of that branch, and gets 595. A node whose pre-installed
                            driver has another version keeps serving its GPUs and reports Stalled.
                        repository:
                          description: Where NVIDIA's driver images are, or a mirror of them. Stoker adds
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
                          description: Use the image that is built for the node's kernel, instead of compiling
                            on the node.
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
                                x-kubernetes-validations:
                                - message: must be NAME=VALUE with no space in it
                                  rule: self.matches('^[A-Za-z0-9_]+=[!-~]+$')
                              maxItems: 32
                              type: array
                            uvm:
                              description: For nvidia-uvm.
                              items:
                                maxLength: 200
                                type: string
                                x-kubernetes-validations:
                                - message: must be NAME=VALUE with no space in it
                                  rule: self.matches('^[A-Za-z0-9_]+=[!-~]+$')
                              maxItems: 32
                              type: array
                            modeset:
                              description: For nvidia-modeset.
                              items:
                                maxLength: 200
                                type: string
                                x-kubernetes-validations:
                                - message: must be NAME=VALUE with no space in it
                                  rule: self.matches('^[A-Za-z0-9_]+=[!-~]+$')
                              maxItems: 32
                              type: array
                            peermem:
                              description: For nvidia-peermem.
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
                        enabled:
                          description: Install a driver on each node that has none, and keep it up to
                            date. When false, one that Stoker has already installed stays as it is.
                          type: boolean
                        searchPaths:
                          description: Directories on the node to search for the driver's libraries and
                            programs, before the places where distributions put them.
                          items:
                            maxLength: 255
                            type: string
                            x-kubernetes-validations:
                            - message: must be an absolute path in plain ASCII, such as /opt/nvidia/lib
                              rule: self.matches('^/[ -~]*$')
                          maxItems: 16
                          type: array
                        access:
                          description: How the installer reaches its image and its packages. Changing
                            it starts no rollout.
                          properties:
                            imagePullSecrets:
                              description: Secrets in Stoker's namespace, for pulling the image.
                              items:
                                maxLength: 253
                                type: string
                                x-kubernetes-validations:
                                - message: must be the name of an object in Stoker's namespace
                                  rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                              maxItems: 8
                              type: array
                            proxy:
                              description: How the installer reaches package repositories.
                              properties:
                                httpProxy:
                                  maxLength: 255
                                  type: string
                                  x-kubernetes-validations:
                                  - message: must be a URL such as http://proxy.example.com:3128; one
                                      with a password in it belongs in the Secret that secretEnv names
                                    rule: self.matches('^[a-z0-9]+://[!-?A-~]+$')
                                  description: For HTTP, such as http://proxy.example.com:3128.
                                httpsProxy:
                                  maxLength: 255
                                  type: string
                                  x-kubernetes-validations:
                                  - message: must be a URL such as http://proxy.example.com:3128; one
                                      with a password in it belongs in the Secret that secretEnv names
                                    rule: self.matches('^[a-z0-9]+://[!-?A-~]+$')
                                  description: For HTTPS.
                                noProxy:
                                  maxLength: 2048
                                  type: string
                                  description: Hosts to reach directly, separated by commas.
                              type: object
                            secretEnv:
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: must be the name of an object in Stoker's namespace
                                rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                              description: A Secret in Stoker's namespace whose keys become environment
                                variables of the installer, such as UBUNTU_PRO_TOKEN, or a proxy address
                                with a password in it.
                            caConfigMap:
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: must be the name of an object in Stoker's namespace
                                rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                              description: A ConfigMap in Stoker's namespace with certificates for the
                                installer to trust.
                            mirrorConfigMap:
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: must be the name of an object in Stoker's namespace
                                rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                              description: A ConfigMap in Stoker's namespace with apt, dnf or zypper repository
                                files for the installer.
                          type: object
                      type: object
                    toolkit:
                      description: How GPUs and the driver's files get into containers.
                      properties:
                        enabled:
                          description: 'Write a CDI spec on each node, and use it where the container
                            runtime has CDI on. When false, Stoker writes none, changes no runtime, and
                            pods get their GPUs as plain devices and mounts. After turning it off, recreate
                            the GPU pods: those that got their GPUs through CDI cannot restart.'
                          type: boolean
                        configureRuntime:
                          description: Edit the container runtime's config and restart it, where CDI is
                            off or nvidiaRuntime needs a handler. A change that fails is undone and not
                            tried again; turn this off and on to retry. When false, changes already made
                            stay until the policy is deleted.
                          type: boolean
                        allowDisruptiveRestart:
                          description: 'Also restart a runtime that takes more with it: the control plane
                            on K3s and RKE2, running containers, or Docker. Nodes take turns, within disruption.maxRuntimeRestarts.'
                          type: boolean
                        nvidiaRuntime:
                          description: 'Where NVIDIA''s runtime comes from, for pods with runtimeClassName:
                            nvidia. Host: the toolkit that is installed on the node. Image: NVIDIA''s
                            toolkit image. It never becomes the default runtime, but any pod on that class
                            can take GPUs by setting NVIDIA_VISIBLE_DEVICES.'
                          enum:
                          - None
                          - Host
                          - Image
                          type: string
                        image:
                          description: 'The image for nvidiaRuntime: Image, in version 1.19 or later.
                            It is pulled with the chart''s pull secrets.'
                          maxLength: 255
                          type: string
                          x-kubernetes-validations:
                          - message: must be an image such as registry.example.com/name:tag
                            rule: self.matches('^[A-Za-z0-9][-A-Za-z0-9._/:@]*$')
                      type: object
                    devicePlugin:
                      description: How GPUs are offered to the kubelet.
                      properties:
                        enabled:
                          description: Offer GPUs as nvidia.com/gpu, on nodes that do not use DRA. When
                            false, those are validated and labelled, then stand by.
                          type: boolean
                      type: object
                    sharing:
                      description: Offering each GPU, or each MIG instance, to several pods through the
                        device plugin.
                      properties:
                        replicas:
                          description: How many times each shared GPU is offered. With 1 none is shared,
                            and the other fields have nothing to apply to. A change never stops a pod.
                          maximum: 256
                          minimum: 1
                          type: integer
                        strategy:
                          description: 'TimeSlicing: pods take turns, and nothing keeps one from using
                            all the memory. MPS: they work side by side, each within the limits in mps.'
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
                              description: Its part of the GPU's threads. Unset means an equal part for
                                each replica.
                            memoryMiB:
                              maximum: 999999
                              minimum: 1
                              type: integer
                              description: 'Its memory. Unset means an equal part for each replica: of
                                the GPU''s memory or, where that is the system''s, of what the memory
                                guard''s reserve leaves.'
                            multiUser:
                              description: Let processes of different users work at once. Otherwise one
                                waits until those of another user have ended. Older drivers lack this.
                              type: boolean
                          type: object
                        rename:
                          description: Offer shared GPUs as nvidia.com/gpu.shared, so that nvidia.com/gpu
                            stays a whole GPU.
                          type: boolean
                        indexes:
                          description: Share the GPUs at these places on each node, counted from 0 in
                            PCI bus order. With neither indexes nor uuids, all are shared.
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
                            x-kubernetes-validations:
                            - message: must be a GPU's UUID, as `nvidia-smi -L` prints it
                              rule: self.matches('^GPU-[-0-9a-f]{36}$')
                          maxItems: 64
                          type: array
                        failRequestsGreaterThanOne:
                          description: Fail a container that is given a replica and anything more, as
                            two replicas of a GPU get no more of its time than one. With MPS it always
                            fails.
                          type: boolean
                      type: object
                    mig:
                      description: Multi-Instance GPU. Nothing is cut until a layout is asked for.
                      properties:
                        strategy:
                          description: 'What pods ask for. single: nvidia.com/gpu, for which all of a
                            node''s GPUs must be cut into one profile. mixed: nvidia.com/mig-1g.10gb and
                            the like. none: a GPU in MIG mode is not offered, and no layout is applied.'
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
                          description: 'The layout of nodes that have no nvidia.com/mig.config label:
                            one of layouts, all-disabled, all-enabled, all-balanced, or all- and a profile,
                            such as all-1g.10gb. Unset leaves their GPUs as they are. A change evicts
                            the pods of the GPUs that it concerns, as rollout allows.'
                        layouts:
                          description: Layouts of your own, each with a name and gpus.
                          items:
                            description: A way to cut a node's GPUs.
                            properties:
                              name:
                                description: What the Node's nvidia.com/mig.config label, or mig.layout,
                                  calls it.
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
                                description: Each has indexes and instances. A GPU follows the first that
                                  names it, and is whole if none does.
                                items:
                                  description: How some of a node's GPUs are cut.
                                  properties:
                                    indexes:
                                      description: The GPUs at these places, counted from 0 in PCI bus
                                        order. Empty means all that have MIG.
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
                                      description: 'How many instances of each profile, such as 1g.10gb:
                                        7. Empty leaves the GPUs whole.'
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
                          description: Offer GPUs through DRA, in place of the device plugin. It takes
                            Kubernetes 1.34 and CDI; a node without them keeps the device plugin and reports
                            Stalled. A change evicts each node's GPU pods, as rollout allows.
                          type: boolean
                        dynamicMIG:
                          description: Where DRA is enabled, also offer every MIG instance that a GPU
                            could have, and make it when a claim needs it. It takes the feature gate DRAPartitionableDevices,
                            and leaves out GPUs that a layout has cut.
                          type: boolean
                      type: object
                    passthrough:
                      description: Binding GPUs to vfio-pci, for virtual machines. Containers cannot have
                        those.
                      properties:
                        enabled:
                          description: Offer virtual machines the GPUs that are set aside here, and those
                            that the host binds to vfio-pci. With DRA and the feature gate DRAPartitionableDevices,
                            a claim of the class vfio.gpu.nvidia.com can also take any idle GPU, for as
                            long as it is in use.
                          type: boolean
                        allGPUs:
                          description: Where passthrough is enabled, set every GPU aside. Their pods are
                            evicted, as rollout allows. A GPU that is no longer set aside returns to containers
                            when its machine has ended.
                          type: boolean
                        addresses:
                          description: The same, for the GPUs at these PCI addresses.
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
                          description: What pods ask the device plugin for. Unset means the model's name
                            in the node's pci.ids, as in nvidia.com/TU104GL_TESLA_T4, or without that
                            its device id, as in nvidia.com/1eb8.
                      type: object
                    computeDomains:
                      description: Letting the pods of a ComputeDomain share GPU memory over multi-node
                        NVLink.
                      properties:
                        enabled:
                          description: Offer each node's IMEX channel, as the driver compute-domain.nvidia.com.
                            It takes Kubernetes 1.34 and CDI, and goes with the device plugin as well
                            as with dra. When it is turned off, pods that have a channel keep it.
                          type: boolean
                        failOnFabricErrors:
                          description: Refuse a domain's pod, with the cause, on a node whose NVLink fabric
                            has an error. When false, the pod starts there with no channel, as on a node
                            with no multi-node NVLink.
                          type: boolean
                      type: object
                    accelerators:
                      description: Offering other vendors' devices to ResourceClaims.
                      properties:
                        drivers:
                          description: 'The DRA drivers to be, each with the DeviceClass of its name:
                            gaudi.intel.com, gpu.intel.com, qat.intel.com. They take Kubernetes 1.34,
                            CDI, and the kernel''s own drivers. When one is removed, pods keep the devices
                            that they have.'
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
                      description: GPU metrics.
                      properties:
                        enabled:
                          description: Serve dcgm-exporter's metrics and Stoker's own, on port 9400 of
                            each agent.
                          type: boolean
                        intervalSeconds:
                          description: How often the GPUs are read. A scrape gets the latest reading.
                          maximum: 300
                          minimum: 1
                          type: integer
                        counters:
                          description: A counters file in dcgm-exporter's format, in place of its default
                            fields.
                          properties:
                            configMap:
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: must be the name of an object in Stoker's namespace
                                rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                              description: The ConfigMap in Stoker's namespace that holds it. An edit
                                takes effect at once.
                            key:
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: must be a key of a ConfigMap, such as dcgm-metrics.csv
                                rule: self.matches('^[-._A-Za-z0-9]+$')
                              description: The file's key in it. Unset means its only key, or else dcgm-metrics.csv
                                or metrics.
                          type: object
                          x-kubernetes-validations:
                          - message: 'key needs configMap: name the ConfigMap that holds the file'
                            rule: '!has(self.key) || has(self.configMap)'
                        podLabels:
                          description: Labels of a GPU's pod, as they were when it started, to put on
                            every series that names it. app.kubernetes.io/name becomes app_kubernetes_io_name.
                          items:
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: must be a label name such as app.kubernetes.io/name
                              rule: self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                          maxItems: 16
                          type: array
                        legacyHostname:
                          description: Beside hostname, emit Hostname, as dcgm-exporter did before it
                            renamed that label.
                          type: boolean
                        memoryGuard:
                          description: For GPUs that share the system's memory, such as GB10. There, CUDA
                            allocations escape a pod's memory limit and can freeze the host.
                          properties:
                            action:
                              description: 'Evict: when less than the reserve is available, the agent
                                kills the pod that is furthest over its memory limit, whatever its priority
                                or disruption budget. Warn: only Events, for a pod over its limit with
                                CUDA counted, or with less than twice the reserve left; the host can freeze.
                                Ignore: no guard. It works also with monitoring.enabled false.'
                              enum:
                              - Warn
                              - Evict
                              - Ignore
                              type: string
                            reserveMiB:
                              description: 'The available memory to keep for the host: less than half
                                of the node''s.'
                              maximum: 1048576
                              minimum: 256
                              type: integer
                          type: object
                      type: object
                    fallback:
                      description: 'What to do with a degraded node: one whose GPUs run CUDA although
                        something is missing.'
                      properties:
                        mode:
                          description: 'Allow: schedule on it as usual. Taint: add stoker.dev/degraded:NoSchedule,
                            so that only pods that tolerate it land there. Refuse: offer none of its GPUs.
                            Running pods stay in any case. A GB10 is always degraded, so Taint and Refuse
                            apply to every DGX Spark.'
                          enum:
                          - Allow
                          - Taint
                          - Refuse
                          type: string
                      type: object
                    health:
                      description: When a GPU is withdrawn, and when it returns. Running pods are never
                        stopped.
                      properties:
                        xids:
                          description: Exceptions to how Xids are judged.
                          properties:
                            ignore:
                              description: Xids that never withdraw a GPU. If the driver then asks for
                                a reset, driverVerdict still applies.
                              items:
                                maximum: 9999
                                minimum: 1
                                type: integer
                              maxItems: 64
                              type: array
                            withdraw:
                              description: Xids that withdraw a GPU, although they are informational or
                                an application's fault.
                              items:
                                maximum: 9999
                                minimum: 1
                                type: integer
                              maxItems: 64
                              type: array
                          type: object
                          x-kubernetes-validations:
                          - message: 'an Xid is in both ignore and withdraw: take it out of one'
                            rule: '!has(self.ignore) || !has(self.withdraw) || !self.ignore.exists(xid,
                              xid in self.withdraw)'
                        ecc:
                          description: What a new uncorrectable memory error does. Report only marks the
                            node as degraded.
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
                          description: What the driver's own request for a drain, a reset or a reboot
                            does.
                          enum:
                          - Withdraw
                          - Report
                          - Ignore
                          type: string
                        quietSeconds:
                          description: How long after its last Xid or ECC error a GPU is checked and may
                            return.
                          maximum: 86400
                          minimum: 10
                          type: integer
                        maxFaultsPerHour:
                          description: How often in an hour a GPU may fail and still return by itself.
                            One fault more keeps it out until an admin restores it.
                          maximum: 100
                          minimum: 0
                          type: integer
                        checkIntervalSeconds:
                          description: 'How often the CUDA check is repeated, on one GPU of the node in
                            turn: from 5 to 86400, or 0 for never. A GPU is also checked when a pod gives
                            it back.'
                          type: integer
                          x-kubernetes-validations:
                          - message: must be from 5 to 86400 seconds, or 0 for never
                            rule: self == 0 || (self >= 5 && self <= 86400)
                        repair:
                          description: Load nvidia-uvm, and make the driver's device nodes, where they
                            are missing.
                          type: boolean
                        taintOnGPULoss:
                          description: Add stoker.dev/gpu-lost:NoSchedule to a node while any of its GPUs
                            is not healthy, for jobs that need whole nodes.
                          type: boolean
                        reset:
                          description: Resetting GPUs that need it.
                          properties:
                            enabled:
                              description: Reset a withdrawn GPU that needs it, once for each fault, when
                                no pod has been given it and no process has it open. No pod is ever evicted
                                for that. Nodes take turns, within disruption.maxGPUResets.
                              type: boolean
                          type: object
                      type: object
                    rollout:
                      description: How changes spread over the fleet.
                      properties:
                        maxUnavailable:
                          description: 'How many GPU nodes may be disrupted at once, by a driver, a MIG
                            layout, DRA, passthrough, a GPU reset, a runtime restart, adoption or leaving
                            nodeSelector, and how many may be changing their agent: a number, or a percentage,
                            which is rounded up. This holds for the whole fleet; a pool''s own value limits
                            the disruptions in that pool further.'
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
                          description: Start no disruption. Nodes that are still draining go back to work;
                            the others finish.
                          type: boolean
                        order:
                          description: A pool starts a change once every pool with a lower order has finished
                            the same change.
                          maximum: 100
                          minimum: -100
                          type: integer
                        canary:
                          description: The nodes that get a change first. For a driver, each pool has
                            its own.
                          properties:
                            nodes:
                              description: How many.
                              maximum: 20
                              minimum: 1
                              type: integer
                            soakSeconds:
                              description: How long they must serve with a new driver without losing a
                                GPU before the others follow.
                              maximum: 2678400
                              minimum: 0
                              type: integer
                          type: object
                        windows:
                          description: When disruptions may start and pods be evicted. Empty means at
                            any time. A rollback does not wait for one.
                          items:
                            description: A time of the week.
                            properties:
                              days:
                                description: The days on which it opens, from Mon to Sun. Empty means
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
                                description: When it opens, such as "22:00".
                                maxLength: 5
                                type: string
                                x-kubernetes-validations:
                                - message: must be a time from "00:00" to "23:59", in quotes
                                  rule: self.matches('^([01][0-9]|2[0-3]):[0-5][0-9]$')
                              end:
                                description: When it closes. A time that is not after the start is on
                                  the next day.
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
                                description: Such as Europe/Berlin. Unset means UTC.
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
                          description: How long a draining node waits for jobs before it evicts them too.
                            Unset never evicts a job. The time starts anew in each window.
                        drainTimeoutSeconds:
                          description: How long a drain waits for a job that may not be evicted, a refused
                            eviction or a process. The node then returns to service and reports DrainBlocked.
                            It doubles each time that a job outlasts it.
                          maximum: 2678400
                          minimum: 10
                          type: integer
                        installTimeoutSeconds:
                          description: How long a new driver may take to install and run CUDA before it
                            counts as failed.
                          maximum: 86400
                          minimum: 10
                          type: integer
                        maxFailures:
                          description: How many nodes of a pool may fail after its canaries have passed.
                            One more stops the pool.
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
                      description: Taking nodes over. One that has another GPU stack is left alone until
                        `stoker adopt`.
                      properties:
                        observeOnly:
                          description: 'Take no node over: change nothing on its host, and say in its
                            GPUNode what Stoker would do. A node that Stoker runs already goes on, and
                            reports Stalled.'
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
                - message: 'two pools have the same name: give each its own'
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
                || (self.?mig.?layouts.hasValue() ? self.mig.layouts.exists(each, each.name == self.mig.layout)
                : false) : true)) && (!has(self.pools) || self.pools.all(pool, pool.?mig.?strategy.orValue(self.?mig.?strategy.orValue(''''))
                == ''none'' || (pool.?mig.?layout.hasValue() ? pool.mig.layout.matches(''^(all-(disabled|enabled|balanced|[1-9]g[.][0-9]{1,4}gb([-+.][a-z.]{1,8})?))?$'')
                || (pool.?mig.?layouts.hasValue() ? pool.mig.layouts.exists(each, each.name == pool.mig.layout)
                : (self.?mig.?layouts.hasValue() ? self.mig.layouts.exists(each, each.name == pool.mig.layout)
                : false)) : (self.?mig.?layout.hasValue() ? self.mig.layout.matches(''^(all-(disabled|enabled|balanced|[1-9]g[.][0-9]{1,4}gb([-+.][a-z.]{1,8})?))?$'')
                || (pool.?mig.?layouts.hasValue() ? pool.mig.layouts.exists(each, each.name == self.mig.layout)
                : (self.?mig.?layouts.hasValue() ? self.mig.layouts.exists(each, each.name == self.mig.layout)
                : false)) : true))))'
            default: {}
          status:
            description: The fleet at a glance. Each node's details are in its GPUNode.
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
              nodes:
                type: integer
                description: How many GPU nodes there are.
              readyNodes:
                type: integer
                description: How many of them can take GPU pods. Degraded nodes count, and cordoned nodes
                  do not.
              degradedNodes:
                type: integer
                description: How many of them are degraded.
              allocatable:
                type: integer
                description: How many GPUs the nodes in readyNodes have allocatable, in use or not. A
                  shared one counts once.
              rollout:
                type: string
                description: How many of the nodes on which Stoker installs the driver have the one they
                  should, and the stage, what is waited for, or Partial if some cannot have it.
              pools:
                items:
                  description: The driver of the nodes of one pool on which Stoker installs it.
                  properties:
                    name:
                      description: The pool. Nodes that are in none make up the pool named default.
                      type: string
                    target:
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
                        repository:
                          default: nvcr.io/nvidia/driver
                          description: Where NVIDIA's driver images are, or a mirror of them. Stoker adds
                            the tag.
                          maxLength: 200
                          type: string
                        image:
                          maxLength: 255
                          type: string
                          description: An installer image of your own, in place of repository and its
                            tags. {version}, {branch}, {os}, {kernel} and {arch} are filled in for each
                            node.
                        precompiled:
                          default: false
                          description: Use the image that is built for the node's kernel, instead of compiling
                            on the node.
                          type: boolean
                        moduleType:
                          default: Auto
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
                              maxItems: 32
                              type: array
                            uvm:
                              description: For nvidia-uvm.
                              items:
                                maxLength: 200
                                type: string
                              maxItems: 32
                              type: array
                            modeset:
                              description: For nvidia-modeset.
                              items:
                                maxLength: 200
                                type: string
                              maxItems: 32
                              type: array
                            peermem:
                              description: For nvidia-peermem.
                              items:
                                maxLength: 200
                                type: string
                              maxItems: 32
                              type: array
                          type: object
                          default: {}
                        rdma:
                          default: Disabled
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
                      type: object
                    lastGood:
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
                        repository:
                          default: nvcr.io/nvidia/driver
                          description: Where NVIDIA's driver images are, or a mirror of them. Stoker adds
                            the tag.
                          maxLength: 200
                          type: string
                        image:
                          maxLength: 255
                          type: string
                          description: An installer image of your own, in place of repository and its
                            tags. {version}, {branch}, {os}, {kernel} and {arch} are filled in for each
                            node.
                        precompiled:
                          default: false
                          description: Use the image that is built for the node's kernel, instead of compiling
                            on the node.
                          type: boolean
                        moduleType:
                          default: Auto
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
                              maxItems: 32
                              type: array
                            uvm:
                              description: For nvidia-uvm.
                              items:
                                maxLength: 200
                                type: string
                              maxItems: 32
                              type: array
                            modeset:
                              description: For nvidia-modeset.
                              items:
                                maxLength: 200
                                type: string
                              maxItems: 32
                              type: array
                            peermem:
                              description: For nvidia-peermem.
                              items:
                                maxLength: 200
                                type: string
                              maxItems: 32
                              type: array
                          type: object
                          default: {}
                        rdma:
                          default: Disabled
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
                      type: object
                    stage:
                      default: Complete
                      description: Canary, Soaking, Rolling, then Complete; or Stopped, after a failure.
                      type: string
                    nodes:
                      default: 0
                      description: How many nodes there are.
                      type: integer
                    updatedNodes:
                      default: 0
                      description: How many of them have the target.
                      type: integer
                    failedNodes:
                      default: 0
                      description: How many of them failed with it.
                      type: integer
                    failures:
                      items:
                        description: Nodes on which the target has failed. It is recorded here to outlive
                          their Node objects.
                        properties:
                          fallback:
                            description: The settings that make one driver differ from another. Changing
                              any starts a rollout.
                            properties:
                              version:
                                maxLength: 32
                                type: string
                                description: The version to install, such as "580.95.05". A branch, such
                                  as "580", is enough for a precompiled image. Unset means the last version
                                  that a pool has completed, and for a new one a current one of branch
                                  580. Ubuntu 26.04 has no image of that branch, and gets 595. A node
                                  whose pre-installed driver has another version keeps serving its GPUs
                                  and reports Stalled.
                              repository:
                                default: nvcr.io/nvidia/driver
                                description: Where NVIDIA's driver images are, or a mirror of them. Stoker
                                  adds the tag.
                                maxLength: 200
                                type: string
                              image:
                                maxLength: 255
                                type: string
                                description: An installer image of your own, in place of repository and
                                  its tags. {version}, {branch}, {os}, {kernel} and {arch} are filled
                                  in for each node.
                              precompiled:
                                default: false
                                description: Use the image that is built for the node's kernel, instead
                                  of compiling on the node.
                                type: boolean
                              moduleType:
                                default: Auto
                                description: 'Which kernel modules to load. Auto: those that the node''s
                                  GPUs need; where either will do, the open ones from branch 560 on.'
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
                                    maxItems: 32
                                    type: array
                                  uvm:
                                    description: For nvidia-uvm.
                                    items:
                                      maxLength: 200
                                      type: string
                                    maxItems: 32
                                    type: array
                                  modeset:
                                    description: For nvidia-modeset.
                                    items:
                                      maxLength: 200
                                      type: string
                                    maxItems: 32
                                    type: array
                                  peermem:
                                    description: For nvidia-peermem.
                                    items:
                                      maxLength: 200
                                      type: string
                                    maxItems: 32
                                    type: array
                                type: object
                                default: {}
                              rdma:
                                default: Disabled
                                description: GPUDirect RDMA. DMABuf makes sure of the open modules and
                                  Linux 5.12. Peermem loads nvidia-peermem on nodes with a Mellanox card.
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
                                description: More environment variables for the installer, such as NVFM_CONFIG_FABRIC_MODE.
                                maxProperties: 16
                                type: object
                            type: object
                          nodes:
                            description: The nodes that went back to that driver.
                            items:
                              type: string
                            type: array
                        required:
                        - fallback
                        - nodes
                        type: object
                      type: array
                      description: Which nodes failed with it, including those whose Node has been deleted
                        since.
                    canaries:
                      description: The nodes that are trying it first. Empty once they have passed.
                      items:
                        type: string
                      type: array
                    lostCanaries:
                      default: 0
                      description: How many left the pool before they had passed.
                      type: integer
                    soakingSince:
                      format: date-time
                      type: string
                      description: When the last canary passed its CUDA check.
                    attempt:
                      default: ''
                      description: Tells this rollout from earlier ones.
                      type: string
                    retry:
                      type: string
                      description: The value of the policy's stoker.dev/retry annotation when it began.
                    message:
                      default: ''
                      description: What it is doing or waiting for, or why it stopped.
                      type: string
                  required:
                  - name
                  - target
                  type: object
                type: array
                description: The driver of each pool that has such nodes.
              changeFailures:
                items:
                  description: A failed change of a MIG layout, DRA, passthrough or the container runtime
                    on one node.
                  properties:
                    node:
                      description: The node.
                      type: string
                    recordUID:
                      description: The GPUNode that has recorded the failure.
                      type: string
                    operation:
                      description: drain or restart.
                      type: string
                    change:
                      description: The digest of the configuration.
                      type: string
                    product:
                      type: string
                      description: The node's GPU model.
                    workingGPUs:
                      default: 0
                      description: How many GPUs worked before the change.
                      type: integer
                    retry:
                      type: string
                      description: The value of the policy's stoker.dev/retry annotation then.
                    message:
                      description: Why it failed.
                      type: string
                  required:
                  - node
                  - recordUID
                  - operation
                  - change
                  - message
                  type: object
                type: array
                description: The failures that can stop a change other than a driver's, which outlive
                  their Node objects here. At most 100 are listed.
              lastUpdateTime:
                format: date-time
                type: string
                description: While nodes apply an edit or replace their agents, when that was last seen
                  to start. For 3 minutes from then, a node that is briefly unavailable does not make
                  Ready or Healthy false.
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
        description: ClusterPolicy describes the cluster's GPU stack. If there are several, the oldest
          counts.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What the cluster's GPU nodes should run. An empty spec does the right thing.
            properties:
              driver:
                description: The NVIDIA kernel driver and its libraries. A driver that the node has of
                  its own is left alone, and only version and searchPaths concern it.
                properties:
                  version:
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a driver version such as "580.95.05", or a branch such as "580"
                      rule: self.matches('^[0-9]{3,4}([.][0-9]{1,3}){0,2}$')
                    description: The version to install, such as "580.95.05". A branch, such as "580",
                      is enough for a precompiled image. Unset means the last version that a pool has
                      completed, and for a new one a current one of branch 580. Ubuntu 26.04 has no image
                      of that branch, and gets 595. A node whose pre-installed driver has another version
                      keeps serving its GPUs and reports Stalled.
                  repository:
                    default: nvcr.io/nvidia/driver
                    description: Where NVIDIA's driver images are, or a mirror of them. Stoker adds the
                      tag.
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
                    description: An installer image of your own, in place of repository and its tags.
                      {version}, {branch}, {os}, {kernel} and {arch} are filled in for each node.
                  precompiled:
                    default: false
                    description: Use the image that is built for the node's kernel, instead of compiling
                      on the node.
                    type: boolean
                  moduleType:
                    default: Auto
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
                          x-kubernetes-validations:
                          - message: must be NAME=VALUE with no space in it
                            rule: self.matches('^[A-Za-z0-9_]+=[!-~]+$')
                        maxItems: 32
                        type: array
                      uvm:
                        description: For nvidia-uvm.
                        items:
                          maxLength: 200
                          type: string
                          x-kubernetes-validations:
                          - message: must be NAME=VALUE with no space in it
                            rule: self.matches('^[A-Za-z0-9_]+=[!-~]+$')
                        maxItems: 32
                        type: array
                      modeset:
                        description: For nvidia-modeset.
                        items:
                          maxLength: 200
                          type: string
                          x-kubernetes-validations:
                          - message: must be NAME=VALUE with no space in it
                            rule: self.matches('^[A-Za-z0-9_]+=[!-~]+$')
                        maxItems: 32
                        type: array
                      peermem:
                        description: For nvidia-peermem.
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
                    default: true
                    description: Install a driver on each node that has none, and keep it up to date.
                      When false, one that Stoker has already installed stays as it is.
                    type: boolean
                  searchPaths:
                    description: Directories on the node to search for the driver's libraries and programs,
                      before the places where distributions put them.
                    items:
                      maxLength: 255
                      type: string
                      x-kubernetes-validations:
                      - message: must be an absolute path in plain ASCII, such as /opt/nvidia/lib
                        rule: self.matches('^/[ -~]*$')
                    maxItems: 16
                    type: array
                  imagePullSecrets:
                    description: Secrets in Stoker's namespace, for pulling the image.
                    items:
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: must be the name of an object in Stoker's namespace
                        rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                    maxItems: 8
                    type: array
                  proxy:
                    description: How the installer reaches package repositories.
                    properties:
                      httpProxy:
                        maxLength: 255
                        type: string
                        x-kubernetes-validations:
                        - message: must be a URL such as http://proxy.example.com:3128; one with a password
                            in it belongs in the Secret that secretEnv names
                          rule: self.matches('^[a-z0-9]+://[!-?A-~]+$')
                        description: For HTTP, such as http://proxy.example.com:3128.
                      httpsProxy:
                        maxLength: 255
                        type: string
                        x-kubernetes-validations:
                        - message: must be a URL such as http://proxy.example.com:3128; one with a password
                            in it belongs in the Secret that secretEnv names
                          rule: self.matches('^[a-z0-9]+://[!-?A-~]+$')
                        description: For HTTPS.
                      noProxy:
                        maxLength: 2048
                        type: string
                        description: Hosts to reach directly, separated by commas.
                    type: object
                    default: {}
                  secretEnv:
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: must be the name of an object in Stoker's namespace
                      rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                    description: A Secret in Stoker's namespace whose keys become environment variables
                      of the installer, such as UBUNTU_PRO_TOKEN, or a proxy address with a password in
                      it.
                  caConfigMap:
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: must be the name of an object in Stoker's namespace
                      rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                    description: A ConfigMap in Stoker's namespace with certificates for the installer
                      to trust.
                  mirrorConfigMap:
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: must be the name of an object in Stoker's namespace
                      rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                    description: A ConfigMap in Stoker's namespace with apt, dnf or zypper repository
                      files for the installer.
                type: object
                default: {}
              toolkit:
                description: How GPUs and the driver's files get into containers.
                properties:
                  enabled:
                    default: true
                    description: 'Write a CDI spec on each node, and use it where the container runtime
                      has CDI on. When false, Stoker writes none, changes no runtime, and pods get their
                      GPUs as plain devices and mounts. After turning it off, recreate the GPU pods: those
                      that got their GPUs through CDI cannot restart.'
                    type: boolean
                  configureRuntime:
                    default: true
                    description: Edit the container runtime's config and restart it, where CDI is off
                      or nvidiaRuntime needs a handler. A change that fails is undone and not tried again;
                      turn this off and on to retry. When false, changes already made stay until the policy
                      is deleted.
                    type: boolean
                  allowDisruptiveRestart:
                    default: false
                    description: 'Also restart a runtime that takes more with it: the control plane on
                      K3s and RKE2, running containers, or Docker. Nodes take turns, within disruption.maxRuntimeRestarts.'
                    type: boolean
                  nvidiaRuntime:
                    default: None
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
                    default: nvcr.io/nvidia/k8s/container-toolkit:v1.20.3
                    description: 'The image for nvidiaRuntime: Image, in version 1.19 or later. It is
                      pulled with the chart''s pull secrets.'
                    maxLength: 255
                    type: string
                    x-kubernetes-validations:
                    - message: must be an image such as registry.example.com/name:tag
                      rule: self.matches('^[A-Za-z0-9][-A-Za-z0-9._/:@]*$')
                type: object
                default: {}
              devicePlugin:
                description: How GPUs are offered to the kubelet.
                properties:
                  enabled:
                    default: true
                    description: Offer GPUs as nvidia.com/gpu, on nodes that do not use DRA. When false,
                      those are validated and labelled, then stand by.
                    type: boolean
                type: object
                default: {}
              sharing:
                description: Offering each GPU, or each MIG instance, to several pods through the device
                  plugin.
                properties:
                  replicas:
                    default: 1
                    description: How many times each shared GPU is offered. With 1 none is shared, and
                      the other fields have nothing to apply to. A change never stops a pod.
                    maximum: 256
                    minimum: 1
                    type: integer
                  strategy:
                    default: TimeSlicing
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
                        default: false
                        description: Let processes of different users work at once. Otherwise one waits
                          until those of another user have ended. Older drivers lack this.
                        type: boolean
                    type: object
                    default: {}
                  rename:
                    default: false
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
                      x-kubernetes-validations:
                      - message: must be a GPU's UUID, as `nvidia-smi -L` prints it
                        rule: self.matches('^GPU-[-0-9a-f]{36}$')
                    maxItems: 64
                    type: array
                  failRequestsGreaterThanOne:
                    default: false
                    description: Fail a container that is given a replica and anything more, as two replicas
                      of a GPU get no more of its time than one. With MPS it always fails.
                    type: boolean
                type: object
                default: {}
              mig:
                description: Multi-Instance GPU. Nothing is cut until a layout is asked for.
                properties:
                  strategy:
                    default: single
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
                    x-kubernetes-validations:
                    - message: 'must be a label value: letters, digits, - _ and ., with a letter or digit
                        at each end'
                      rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                    description: 'The layout of nodes that have no nvidia.com/mig.config label: one of
                      layouts, all-disabled, all-enabled, all-balanced, or all- and a profile, such as
                      all-1g.10gb. Unset leaves their GPUs as they are. A change evicts the pods of the
                      GPUs that it concerns, as rollout allows.'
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
                default: {}
              dra:
                description: Offering GPUs to ResourceClaims, as the driver gpu.nvidia.com.
                properties:
                  enabled:
                    default: false
                    description: Offer GPUs through DRA, in place of the device plugin. It takes Kubernetes
                      1.34 and CDI; a node without them keeps the device plugin and reports Stalled. A
                      change evicts each node's GPU pods, as rollout allows.
                    type: boolean
                  dynamicMIG:
                    default: false
                    description: Where DRA is enabled, also offer every MIG instance that a GPU could
                      have, and make it when a claim needs it. It takes the feature gate DRAPartitionableDevices,
                      and leaves out GPUs that a layout has cut.
                    type: boolean
                type: object
                default: {}
              passthrough:
                description: Binding GPUs to vfio-pci, for virtual machines. Containers cannot have those.
                properties:
                  enabled:
                    default: false
                    description: Offer virtual machines the GPUs that are set aside here, and those that
                      the host binds to vfio-pci. With DRA and the feature gate DRAPartitionableDevices,
                      a claim of the class vfio.gpu.nvidia.com can also take any idle GPU, for as long
                      as it is in use.
                    type: boolean
                  allGPUs:
                    default: false
                    description: Where passthrough is enabled, set every GPU aside. Their pods are evicted,
                      as rollout allows. A GPU that is no longer set aside returns to containers when
                      its machine has ended.
                    type: boolean
                  addresses:
                    description: The same, for the GPUs at these PCI addresses.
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
                    description: What pods ask the device plugin for. Unset means the model's name in
                      the node's pci.ids, as in nvidia.com/TU104GL_TESLA_T4, or without that its device
                      id, as in nvidia.com/1eb8.
                type: object
                default: {}
              computeDomains:
                description: Letting the pods of a ComputeDomain share GPU memory over multi-node NVLink.
                properties:
                  enabled:
                    default: false
                    description: Offer each node's IMEX channel, as the driver compute-domain.nvidia.com.
                      It takes Kubernetes 1.34 and CDI, and goes with the device plugin as well as with
                      dra. When it is turned off, pods that have a channel keep it.
                    type: boolean
                  failOnFabricErrors:
                    default: true
                    description: Refuse a domain's pod, with the cause, on a node whose NVLink fabric
                      has an error. When false, the pod starts there with no channel, as on a node with
                      no multi-node NVLink.
                    type: boolean
                type: object
                default: {}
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
                default: {}
              nodeFeatures:
                description: How GPU nodes are found and labelled.
                properties:
                  enabled:
                    default: true
                    description: Put the nvidia.com/gpu.* and nvidia.com/cuda.* labels on GPU nodes.
                    type: boolean
                  discovery:
                    default: Auto
                    description: 'Who finds the GPU nodes. NFD: Node Feature Discovery. Builtin: the agent
                      visits each node once per boot and leaves if it has no GPU. Auto: NFD on the nodes
                      that it covers, Builtin on the rest. Changing it can replace the agents.'
                    enum:
                    - Auto
                    - NFD
                    - Builtin
                    type: string
                type: object
                default: {}
              monitoring:
                description: GPU metrics.
                properties:
                  enabled:
                    default: true
                    description: Serve dcgm-exporter's metrics and Stoker's own, on port 9400 of each
                      agent.
                    type: boolean
                  intervalSeconds:
                    default: 5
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
                        x-kubernetes-validations:
                        - message: must be the name of an object in Stoker's namespace
                          rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                        description: The ConfigMap in Stoker's namespace that holds it. An edit takes
                          effect at once.
                      key:
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: must be a key of a ConfigMap, such as dcgm-metrics.csv
                          rule: self.matches('^[-._A-Za-z0-9]+$')
                        description: The file's key in it. Unset means its only key, or else dcgm-metrics.csv
                          or metrics.
                    type: object
                    x-kubernetes-validations:
                    - message: 'key needs configMap: name the ConfigMap that holds the file'
                      rule: '!has(self.key) || has(self.configMap)'
                    default: {}
                  podLabels:
                    description: Labels of a GPU's pod, as they were when it started, to put on every
                      series that names it. app.kubernetes.io/name becomes app_kubernetes_io_name.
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
                    description: Beside hostname, emit Hostname, as dcgm-exporter did before it renamed
                      that label.
                    type: boolean
                  memoryGuard:
                    description: For GPUs that share the system's memory, such as GB10. There, CUDA allocations
                      escape a pod's memory limit and can freeze the host.
                    properties:
                      action:
                        default: Evict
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
                        default: 4096
                        description: 'The available memory to keep for the host: less than half of the
                          node''s.'
                        maximum: 1048576
                        minimum: 256
                        type: integer
                    type: object
                    default: {}
                  serviceMonitor:
                    description: How prometheus-operator scrapes the agents and the controller.
                    properties:
                      enabled:
                        default: true
                        description: Keep the ServiceMonitor stoker, from when its CRD exists.
                        type: boolean
                      labels:
                        additionalProperties:
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: 'must be a label value: letters, digits, - _ and ., with a letter
                              or digit at each end'
                            rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                        description: Labels for your Prometheus to select it by, such as kube-prometheus-stack's
                          release.
                        maxProperties: 16
                        type: object
                        x-kubernetes-validations:
                        - message: each key must be a label name such as node.kubernetes.io/instance-type
                          rule: self.all(key, size(key) <= 253 && key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                      interval:
                        default: 15s
                        description: How often to scrape.
                        maxLength: 4
                        type: string
                        x-kubernetes-validations:
                        - message: must be a time from 1s to 120s, or 1m or 2m
                          rule: self.matches('^(([1-9][0-9]?|1[01][0-9]|120)s|[12]m)$')
                      exportedLabels:
                        default: false
                        description: Repeat a GPU's pod, namespace and container as exported_pod, exported_namespace
                          and exported_container, for dashboards that were made for gpu-operator's ServiceMonitor.
                        type: boolean
                      relabelings:
                        description: Applied to each target, after Stoker's own. Each has action, sourceLabels,
                          separator, regex, targetLabel, replacement and modulus, as in a ServiceMonitor.
                        items:
                          description: One step of Prometheus's relabeling, written as in a ServiceMonitor.
                          properties:
                            action:
                              default: replace
                              description: What it does.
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
                              description: The labels whose values are joined and matched.
                            separator:
                              maxLength: 2048
                              type: string
                              description: What joins them. Unset means a semicolon.
                            regex:
                              maxLength: 2048
                              type: string
                              description: What has to match, in RE2 syntax. Unset means (.*).
                            targetLabel:
                              maxLength: 253
                              minLength: 1
                              type: string
                              description: The label to write.
                            replacement:
                              maxLength: 2048
                              type: string
                              description: Its value. Unset means $1.
                            modulus:
                              maximum: 2147483647
                              minimum: 1
                              type: integer
                              description: For hashmod.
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
                        description: The same for each series.
                        items:
                          description: One step of Prometheus's relabeling, written as in a ServiceMonitor.
                          properties:
                            action:
                              default: replace
                              description: What it does.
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
                              description: The labels whose values are joined and matched.
                            separator:
                              maxLength: 2048
                              type: string
                              description: What joins them. Unset means a semicolon.
                            regex:
                              maxLength: 2048
                              type: string
                              description: What has to match, in RE2 syntax. Unset means (.*).
                            targetLabel:
                              maxLength: 253
                              minLength: 1
                              type: string
                              description: The label to write.
                            replacement:
                              maxLength: 2048
                              type: string
                              description: Its value. Unset means $1.
                            modulus:
                              maximum: 2147483647
                              minimum: 1
                              type: integer
                              description: For hashmod.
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
                    description: Stoker's alerts, for prometheus-operator.
                    properties:
                      enabled:
                        default: true
                        description: Keep the PrometheusRule stoker, from when its CRD exists.
                        type: boolean
                      labels:
                        additionalProperties:
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: 'must be a label value: letters, digits, - _ and ., with a letter
                              or digit at each end'
                            rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                        description: Labels for your Prometheus to select it by, such as kube-prometheus-stack's
                          release.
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
                        description: Labels to put on every alert, for Alertmanager to route by.
                        maxProperties: 16
                        type: object
                        x-kubernetes-validations:
                        - message: each key must be letters, digits and _, such as team, and not severity
                          rule: self.all(key, key.matches('^[A-Za-z][A-Za-z0-9_]{0,62}$') && key != 'severity')
                      disabledAlerts:
                        description: Alerts to leave out.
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
                        description: Where your people can read Stoker's docs/alerts.md. Each alert links
                          to its section there.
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
                description: 'What to do with a degraded node: one whose GPUs run CUDA although something
                  is missing.'
                properties:
                  mode:
                    default: Allow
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
                default: {}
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
                    default: {}
                  ecc:
                    default: Withdraw
                    description: What a new uncorrectable memory error does. Report only marks the node
                      as degraded.
                    enum:
                    - Withdraw
                    - Report
                    - Ignore
                    type: string
                  rowRemapping:
                    default: Withdraw
                    description: What a failed row remapping does. A pending one is at most reported.
                    enum:
                    - Withdraw
                    - Report
                    - Ignore
                    type: string
                  nvlink:
                    default: Report
                    description: What an NVLink that has gone down does.
                    enum:
                    - Withdraw
                    - Report
                    - Ignore
                    type: string
                  driverVerdict:
                    default: Withdraw
                    description: What the driver's own request for a drain, a reset or a reboot does.
                    enum:
                    - Withdraw
                    - Report
                    - Ignore
                    type: string
                  quietSeconds:
                    default: 30
                    description: How long after its last Xid or ECC error a GPU is checked and may return.
                    maximum: 86400
                    minimum: 10
                    type: integer
                  maxFaultsPerHour:
                    default: 3
                    description: How often in an hour a GPU may fail and still return by itself. One fault
                      more keeps it out until an admin restores it.
                    maximum: 100
                    minimum: 0
                    type: integer
                  checkIntervalSeconds:
                    default: 60
                    description: 'How often the CUDA check is repeated, on one GPU of the node in turn:
                      from 5 to 86400, or 0 for never. A GPU is also checked when a pod gives it back.'
                    type: integer
                    x-kubernetes-validations:
                    - message: must be from 5 to 86400 seconds, or 0 for never
                      rule: self == 0 || (self >= 5 && self <= 86400)
                  repair:
                    default: true
                    description: Load nvidia-uvm, and make the driver's device nodes, where they are missing.
                    type: boolean
                  taintOnGPULoss:
                    default: false
                    description: Add stoker.dev/gpu-lost:NoSchedule to a node while any of its GPUs is
                      not healthy, for jobs that need whole nodes.
                    type: boolean
                  reset:
                    description: Resetting GPUs that need it.
                    properties:
                      enabled:
                        default: false
                        description: Reset a withdrawn GPU that needs it, once for each fault, when no
                          pod has been given it and no process has it open. No pod is ever evicted for
                          that. Nodes take turns, within disruption.maxGPUResets.
                        type: boolean
                      maxNodes:
                        default: 1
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
                    default: {}
                type: object
                default: {}
              adoption:
                description: Taking nodes over. One that has another GPU stack is left alone until `stoker
                  adopt`.
                properties:
                  observeOnly:
                    default: false
                    description: 'Take no node over: change nothing on its host, and say in its GPUNode
                      what Stoker would do. A node that Stoker runs already goes on, and reports Stalled.'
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
                      description: At least one for In and NotIn, none for Exists and DoesNotExist, and
                        one integer, in quotes, for Gt and Lt.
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
                description: How changes spread over the fleet.
                properties:
                  maxUnavailable:
                    default: 10%
                    description: 'How many GPU nodes may be disrupted at once, by a driver, a MIG layout,
                      DRA, passthrough, a GPU reset, a runtime restart, adoption or leaving nodeSelector,
                      and how many may be changing their agent: a number, or a percentage, which is rounded
                      up. This holds for the whole fleet; a pool''s own value limits the disruptions in
                      that pool further.'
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
                    description: Start no disruption. Nodes that are still draining go back to work; the
                      others finish.
                    type: boolean
                  order:
                    default: 0
                    description: A pool starts a change once every pool with a lower order has finished
                      the same change.
                    maximum: 100
                    minimum: -100
                    type: integer
                  canary:
                    description: The nodes that get a change first. For a driver, each pool has its own.
                    properties:
                      nodes:
                        default: 1
                        description: How many.
                        maximum: 20
                        minimum: 1
                        type: integer
                      soakSeconds:
                        default: 600
                        description: How long they must serve with a new driver without losing a GPU before
                          the others follow.
                        maximum: 2678400
                        minimum: 0
                        type: integer
                    type: object
                    default: {}
                  windows:
                    description: When disruptions may start and pods be evicted. Empty means at any time.
                      A rollback does not wait for one.
                    items:
                      description: A time of the week.
                      properties:
                        days:
                          description: The days on which it opens, from Mon to Sun. Empty means every
                            day.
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
                          description: When it opens, such as "22:00".
                          maxLength: 5
                          type: string
                          x-kubernetes-validations:
                          - message: must be a time from "00:00" to "23:59", in quotes
                            rule: self.matches('^([01][0-9]|2[0-3]):[0-5][0-9]$')
                        end:
                          description: When it closes. A time that is not after the start is on the next
                            day.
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
                          description: Such as Europe/Berlin. Unset means UTC.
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
                    description: How long a draining node waits for jobs before it evicts them too. Unset
                      never evicts a job. The time starts anew in each window.
                  drainTimeoutSeconds:
                    default: 600
                    description: How long a drain waits for a job that may not be evicted, a refused eviction
                      or a process. The node then returns to service and reports DrainBlocked. It doubles
                      each time that a job outlasts it.
                    maximum: 2678400
                    minimum: 10
                    type: integer
                  installTimeoutSeconds:
                    default: 1200
                    description: How long a new driver may take to install and run CUDA before it counts
                      as failed.
                    maximum: 86400
                    minimum: 10
                    type: integer
                  maxFailures:
                    default: 10%
                    description: How many nodes of a pool may fail after its canaries have passed. One
                      more stops the pool.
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
                default: {}
              startupTaint:
                description: Keeping pods off a node until its GPUs have been validated.
                properties:
                  enabled:
                    default: false
                    description: Taint each GPU node, NoSchedule, until it has been validated in its current
                      boot. Have new nodes register with the taint, so that no pod gets in before Stoker
                      sees them.
                    type: boolean
                  key:
                    default: stoker.dev/not-validated
                    description: The taint's key. Name it in Karpenter's startupTaints, or in the cluster
                      autoscaler's --startup-taint. With another key, add it to the chart's controller.tolerations.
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
                description: Groups of nodes with settings of their own. Each field that a pool sets replaces
                  the policy's; a list or a map is replaced whole. What would contradict it is not inherited.
                items:
                  description: A group of nodes with settings of its own. What it leaves unset is as in
                    the policy.
                  properties:
                    name:
                      description: Its name.
                      maxLength: 40
                      type: string
                      x-kubernetes-validations:
                      - message: must be lower-case letters, digits and hyphens, such as h100-west
                        rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                      - message: must not be default, which stands for the nodes that are in no pool
                        rule: self != 'default'
                    nodeSelector:
                      additionalProperties:
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be a label value: letters, digits, - _ and ., with a letter or
                            digit at each end'
                          rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                      description: The nodes that have all of these labels. A label that Stoker changes,
                        such as nvidia.com/gpu.product, matches its unmodified value. A node that matches
                        several pools belongs to the first. The policy reports Stalled, unless that one
                        has just the others' requirements together.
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
                            description: At least one for In and NotIn, none for Exists and DoesNotExist,
                              and one integer, in quotes, for Gt and Lt.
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
                      description: The NVIDIA kernel driver and its libraries. A driver that the node
                        has of its own is left alone, and only version and searchPaths concern it.
                      properties:
                        version:
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a driver version such as "580.95.05", or a branch such as
                              "580"
                            rule: self.matches('^[0-9]{3,4}([.][0-9]{1,3}){0,2}$')
                          description: The version to install, such as "580.95.05". A branch, such as
                            "580", is enough for a precompiled image. Unset means the last version that
                            a pool has completed, and for a new one a current one of branch 580. Ubuntu
                            26.04 has no image of that branch, and gets 595. A node whose pre-installed
                            driver has another version keeps serving its GPUs and reports Stalled.
                        repository:
                          description: Where NVIDIA's driver images are, or a mirror of them. Stoker adds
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
                          description: Use the image that is built for the node's kernel, instead of compiling
                            on the node.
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
                                x-kubernetes-validations:
                                - message: must be NAME=VALUE with no space in it
                                  rule: self.matches('^[A-Za-z0-9_]+=[!-~]+$')
                              maxItems: 32
                              type: array
                            uvm:
                              description: For nvidia-uvm.
                              items:
                                maxLength: 200
                                type: string
                                x-kubernetes-validations:
                                - message: must be NAME=VALUE with no space in it
                                  rule: self.matches('^[A-Za-z0-9_]+=[!-~]+$')
                              maxItems: 32
                              type: array
                            modeset:
                              description: For nvidia-modeset.
                              items:
                                maxLength: 200
                                type: string
                                x-kubernetes-validations:
                                - message: must be NAME=VALUE with no space in it
                                  rule: self.matches('^[A-Za-z0-9_]+=[!-~]+$')
                              maxItems: 32
                              type: array
                            peermem:
                              description: For nvidia-peermem.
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
                        enabled:
                          description: Install a driver on each node that has none, and keep it up to
                            date. When false, one that Stoker has already installed stays as it is.
                          type: boolean
                        searchPaths:
                          description: Directories on the node to search for the driver's libraries and
                            programs, before the places where distributions put them.
                          items:
                            maxLength: 255
                            type: string
                            x-kubernetes-validations:
                            - message: must be an absolute path in plain ASCII, such as /opt/nvidia/lib
                              rule: self.matches('^/[ -~]*$')
                          maxItems: 16
                          type: array
                        imagePullSecrets:
                          description: Secrets in Stoker's namespace, for pulling the image.
                          items:
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: must be the name of an object in Stoker's namespace
                              rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                          maxItems: 8
                          type: array
                        proxy:
                          description: How the installer reaches package repositories.
                          properties:
                            httpProxy:
                              maxLength: 255
                              type: string
                              x-kubernetes-validations:
                              - message: must be a URL such as http://proxy.example.com:3128; one with
                                  a password in it belongs in the Secret that secretEnv names
                                rule: self.matches('^[a-z0-9]+://[!-?A-~]+$')
                              description: For HTTP, such as http://proxy.example.com:3128.
                            httpsProxy:
                              maxLength: 255
                              type: string
                              x-kubernetes-validations:
                              - message: must be a URL such as http://proxy.example.com:3128; one with
                                  a password in it belongs in the Secret that secretEnv names
                                rule: self.matches('^[a-z0-9]+://[!-?A-~]+$')
                              description: For HTTPS.
                            noProxy:
                              maxLength: 2048
                              type: string
                              description: Hosts to reach directly, separated by commas.
                          type: object
                        secretEnv:
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: must be the name of an object in Stoker's namespace
                            rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                          description: A Secret in Stoker's namespace whose keys become environment variables
                            of the installer, such as UBUNTU_PRO_TOKEN, or a proxy address with a password
                            in it.
                        caConfigMap:
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: must be the name of an object in Stoker's namespace
                            rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                          description: A ConfigMap in Stoker's namespace with certificates for the installer
                            to trust.
                        mirrorConfigMap:
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: must be the name of an object in Stoker's namespace
                            rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                          description: A ConfigMap in Stoker's namespace with apt, dnf or zypper repository
                            files for the installer.
                      type: object
                    toolkit:
                      description: How GPUs and the driver's files get into containers.
                      properties:
                        enabled:
                          description: 'Write a CDI spec on each node, and use it where the container
                            runtime has CDI on. When false, Stoker writes none, changes no runtime, and
                            pods get their GPUs as plain devices and mounts. After turning it off, recreate
                            the GPU pods: those that got their GPUs through CDI cannot restart.'
                          type: boolean
                        configureRuntime:
                          description: Edit the container runtime's config and restart it, where CDI is
                            off or nvidiaRuntime needs a handler. A change that fails is undone and not
                            tried again; turn this off and on to retry. When false, changes already made
                            stay until the policy is deleted.
                          type: boolean
                        allowDisruptiveRestart:
                          description: 'Also restart a runtime that takes more with it: the control plane
                            on K3s and RKE2, running containers, or Docker. Nodes take turns, within disruption.maxRuntimeRestarts.'
                          type: boolean
                        nvidiaRuntime:
                          description: 'Where NVIDIA''s runtime comes from, for pods with runtimeClassName:
                            nvidia. Host: the toolkit that is installed on the node. Image: NVIDIA''s
                            toolkit image. It never becomes the default runtime, but any pod on that class
                            can take GPUs by setting NVIDIA_VISIBLE_DEVICES.'
                          enum:
                          - None
                          - Host
                          - Image
                          type: string
                        image:
                          description: 'The image for nvidiaRuntime: Image, in version 1.19 or later.
                            It is pulled with the chart''s pull secrets.'
                          maxLength: 255
                          type: string
                          x-kubernetes-validations:
                          - message: must be an image such as registry.example.com/name:tag
                            rule: self.matches('^[A-Za-z0-9][-A-Za-z0-9._/:@]*$')
                      type: object
                    devicePlugin:
                      description: How GPUs are offered to the kubelet.
                      properties:
                        enabled:
                          description: Offer GPUs as nvidia.com/gpu, on nodes that do not use DRA. When
                            false, those are validated and labelled, then stand by.
                          type: boolean
                      type: object
                    sharing:
                      description: Offering each GPU, or each MIG instance, to several pods through the
                        device plugin.
                      properties:
                        replicas:
                          description: How many times each shared GPU is offered. With 1 none is shared,
                            and the other fields have nothing to apply to. A change never stops a pod.
                          maximum: 256
                          minimum: 1
                          type: integer
                        strategy:
                          description: 'TimeSlicing: pods take turns, and nothing keeps one from using
                            all the memory. MPS: they work side by side, each within the limits in mps.'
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
                              description: Its part of the GPU's threads. Unset means an equal part for
                                each replica.
                            memoryMiB:
                              maximum: 999999
                              minimum: 1
                              type: integer
                              description: 'Its memory. Unset means an equal part for each replica: of
                                the GPU''s memory or, where that is the system''s, of what the memory
                                guard''s reserve leaves.'
                            multiUser:
                              description: Let processes of different users work at once. Otherwise one
                                waits until those of another user have ended. Older drivers lack this.
                              type: boolean
                          type: object
                        rename:
                          description: Offer shared GPUs as nvidia.com/gpu.shared, so that nvidia.com/gpu
                            stays a whole GPU.
                          type: boolean
                        indexes:
                          description: Share the GPUs at these places on each node, counted from 0 in
                            PCI bus order. With neither indexes nor uuids, all are shared.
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
                            x-kubernetes-validations:
                            - message: must be a GPU's UUID, as `nvidia-smi -L` prints it
                              rule: self.matches('^GPU-[-0-9a-f]{36}$')
                          maxItems: 64
                          type: array
                        failRequestsGreaterThanOne:
                          description: Fail a container that is given a replica and anything more, as
                            two replicas of a GPU get no more of its time than one. With MPS it always
                            fails.
                          type: boolean
                      type: object
                    mig:
                      description: Multi-Instance GPU. Nothing is cut until a layout is asked for.
                      properties:
                        strategy:
                          description: 'What pods ask for. single: nvidia.com/gpu, for which all of a
                            node''s GPUs must be cut into one profile. mixed: nvidia.com/mig-1g.10gb and
                            the like. none: a GPU in MIG mode is not offered, and no layout is applied.'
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
                          description: 'The layout of nodes that have no nvidia.com/mig.config label:
                            one of layouts, all-disabled, all-enabled, all-balanced, or all- and a profile,
                            such as all-1g.10gb. Unset leaves their GPUs as they are. A change evicts
                            the pods of the GPUs that it concerns, as rollout allows.'
                        layouts:
                          description: Layouts of your own, each with a name and gpus.
                          items:
                            description: A way to cut a node's GPUs.
                            properties:
                              name:
                                description: What the Node's nvidia.com/mig.config label, or mig.layout,
                                  calls it.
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
                                description: Each has indexes and instances. A GPU follows the first that
                                  names it, and is whole if none does.
                                items:
                                  description: How some of a node's GPUs are cut.
                                  properties:
                                    indexes:
                                      description: The GPUs at these places, counted from 0 in PCI bus
                                        order. Empty means all that have MIG.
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
                                      description: 'How many instances of each profile, such as 1g.10gb:
                                        7. Empty leaves the GPUs whole.'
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
                          description: Offer GPUs through DRA, in place of the device plugin. It takes
                            Kubernetes 1.34 and CDI; a node without them keeps the device plugin and reports
                            Stalled. A change evicts each node's GPU pods, as rollout allows.
                          type: boolean
                        dynamicMIG:
                          description: Where DRA is enabled, also offer every MIG instance that a GPU
                            could have, and make it when a claim needs it. It takes the feature gate DRAPartitionableDevices,
                            and leaves out GPUs that a layout has cut.
                          type: boolean
                      type: object
                    passthrough:
                      description: Binding GPUs to vfio-pci, for virtual machines. Containers cannot have
                        those.
                      properties:
                        enabled:
                          description: Offer virtual machines the GPUs that are set aside here, and those
                            that the host binds to vfio-pci. With DRA and the feature gate DRAPartitionableDevices,
                            a claim of the class vfio.gpu.nvidia.com can also take any idle GPU, for as
                            long as it is in use.
                          type: boolean
                        allGPUs:
                          description: Where passthrough is enabled, set every GPU aside. Their pods are
                            evicted, as rollout allows. A GPU that is no longer set aside returns to containers
                            when its machine has ended.
                          type: boolean
                        addresses:
                          description: The same, for the GPUs at these PCI addresses.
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
                          description: What pods ask the device plugin for. Unset means the model's name
                            in the node's pci.ids, as in nvidia.com/TU104GL_TESLA_T4, or without that
                            its device id, as in nvidia.com/1eb8.
                      type: object
                    computeDomains:
                      description: Letting the pods of a ComputeDomain share GPU memory over multi-node
                        NVLink.
                      properties:
                        enabled:
                          description: Offer each node's IMEX channel, as the driver compute-domain.nvidia.com.
                            It takes Kubernetes 1.34 and CDI, and goes with the device plugin as well
                            as with dra. When it is turned off, pods that have a channel keep it.
                          type: boolean
                        failOnFabricErrors:
                          description: Refuse a domain's pod, with the cause, on a node whose NVLink fabric
                            has an error. When false, the pod starts there with no channel, as on a node
                            with no multi-node NVLink.
                          type: boolean
                      type: object
                    accelerators:
                      description: Offering other vendors' devices to ResourceClaims.
                      properties:
                        drivers:
                          description: 'The DRA drivers to be, each with the DeviceClass of its name:
                            gaudi.intel.com, gpu.intel.com, qat.intel.com. They take Kubernetes 1.34,
                            CDI, and the kernel''s own drivers. When one is removed, pods keep the devices
                            that they have.'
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
                      description: GPU metrics.
                      properties:
                        enabled:
                          description: Serve dcgm-exporter's metrics and Stoker's own, on port 9400 of
                            each agent.
                          type: boolean
                        intervalSeconds:
                          description: How often the GPUs are read. A scrape gets the latest reading.
                          maximum: 300
                          minimum: 1
                          type: integer
                        counters:
                          description: A counters file in dcgm-exporter's format, in place of its default
                            fields.
                          properties:
                            configMap:
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: must be the name of an object in Stoker's namespace
                                rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                              description: The ConfigMap in Stoker's namespace that holds it. An edit
                                takes effect at once.
                            key:
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: must be a key of a ConfigMap, such as dcgm-metrics.csv
                                rule: self.matches('^[-._A-Za-z0-9]+$')
                              description: The file's key in it. Unset means its only key, or else dcgm-metrics.csv
                                or metrics.
                          type: object
                          x-kubernetes-validations:
                          - message: 'key needs configMap: name the ConfigMap that holds the file'
                            rule: '!has(self.key) || has(self.configMap)'
                        podLabels:
                          description: Labels of a GPU's pod, as they were when it started, to put on
                            every series that names it. app.kubernetes.io/name becomes app_kubernetes_io_name.
                          items:
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: must be a label name such as app.kubernetes.io/name
                              rule: self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                          maxItems: 16
                          type: array
                        legacyHostname:
                          description: Beside hostname, emit Hostname, as dcgm-exporter did before it
                            renamed that label.
                          type: boolean
                        memoryGuard:
                          description: For GPUs that share the system's memory, such as GB10. There, CUDA
                            allocations escape a pod's memory limit and can freeze the host.
                          properties:
                            action:
                              description: 'Evict: when less than the reserve is available, the agent
                                kills the pod that is furthest over its memory limit, whatever its priority
                                or disruption budget. Warn: only Events, for a pod over its limit with
                                CUDA counted, or with less than twice the reserve left; the host can freeze.
                                Ignore: no guard. It works also with monitoring.enabled false.'
                              enum:
                              - Warn
                              - Evict
                              - Ignore
                              type: string
                            reserveMiB:
                              description: 'The available memory to keep for the host: less than half
                                of the node''s.'
                              maximum: 1048576
                              minimum: 256
                              type: integer
                          type: object
                      type: object
                    fallback:
                      description: 'What to do with a degraded node: one whose GPUs run CUDA although
                        something is missing.'
                      properties:
                        mode:
                          description: 'Allow: schedule on it as usual. Taint: add stoker.dev/degraded:NoSchedule,
                            so that only pods that tolerate it land there. Refuse: offer none of its GPUs.
                            Running pods stay in any case. A GB10 is always degraded, so Taint and Refuse
                            apply to every DGX Spark.'
                          enum:
                          - Allow
                          - Taint
                          - Refuse
                          type: string
                      type: object
                    health:
                      description: When a GPU is withdrawn, and when it returns. Running pods are never
                        stopped.
                      properties:
                        xids:
                          description: Exceptions to how Xids are judged.
                          properties:
                            ignore:
                              description: Xids that never withdraw a GPU. If the driver then asks for
                                a reset, driverVerdict still applies.
                              items:
                                maximum: 9999
                                minimum: 1
                                type: integer
                              maxItems: 64
                              type: array
                            withdraw:
                              description: Xids that withdraw a GPU, although they are informational or
                                an application's fault.
                              items:
                                maximum: 9999
                                minimum: 1
                                type: integer
                              maxItems: 64
                              type: array
                          type: object
                          x-kubernetes-validations:
                          - message: 'an Xid is in both ignore and withdraw: take it out of one'
                            rule: '!has(self.ignore) || !has(self.withdraw) || !self.ignore.exists(xid,
                              xid in self.withdraw)'
                        ecc:
                          description: What a new uncorrectable memory error does. Report only marks the
                            node as degraded.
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
                          description: What the driver's own request for a drain, a reset or a reboot
                            does.
                          enum:
                          - Withdraw
                          - Report
                          - Ignore
                          type: string
                        quietSeconds:
                          description: How long after its last Xid or ECC error a GPU is checked and may
                            return.
                          maximum: 86400
                          minimum: 10
                          type: integer
                        maxFaultsPerHour:
                          description: How often in an hour a GPU may fail and still return by itself.
                            One fault more keeps it out until an admin restores it.
                          maximum: 100
                          minimum: 0
                          type: integer
                        checkIntervalSeconds:
                          description: 'How often the CUDA check is repeated, on one GPU of the node in
                            turn: from 5 to 86400, or 0 for never. A GPU is also checked when a pod gives
                            it back.'
                          type: integer
                          x-kubernetes-validations:
                          - message: must be from 5 to 86400 seconds, or 0 for never
                            rule: self == 0 || (self >= 5 && self <= 86400)
                        repair:
                          description: Load nvidia-uvm, and make the driver's device nodes, where they
                            are missing.
                          type: boolean
                        taintOnGPULoss:
                          description: Add stoker.dev/gpu-lost:NoSchedule to a node while any of its GPUs
                            is not healthy, for jobs that need whole nodes.
                          type: boolean
                        reset:
                          description: Resetting GPUs that need it.
                          properties:
                            enabled:
                              description: Reset a withdrawn GPU that needs it, once for each fault, when
                                no pod has been given it and no process has it open. No pod is ever evicted
                                for that. Nodes take turns, within disruption.maxGPUResets.
                              type: boolean
                          type: object
                      type: object
                    rollout:
                      description: How changes spread over the fleet.
                      properties:
                        maxUnavailable:
                          description: 'How many GPU nodes may be disrupted at once, by a driver, a MIG
                            layout, DRA, passthrough, a GPU reset, a runtime restart, adoption or leaving
                            nodeSelector, and how many may be changing their agent: a number, or a percentage,
                            which is rounded up. This holds for the whole fleet; a pool''s own value limits
                            the disruptions in that pool further.'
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
                          description: Start no disruption. Nodes that are still draining go back to work;
                            the others finish.
                          type: boolean
                        order:
                          description: A pool starts a change once every pool with a lower order has finished
                            the same change.
                          maximum: 100
                          minimum: -100
                          type: integer
                        canary:
                          description: The nodes that get a change first. For a driver, each pool has
                            its own.
                          properties:
                            nodes:
                              description: How many.
                              maximum: 20
                              minimum: 1
                              type: integer
                            soakSeconds:
                              description: How long they must serve with a new driver without losing a
                                GPU before the others follow.
                              maximum: 2678400
                              minimum: 0
                              type: integer
                          type: object
                        windows:
                          description: When disruptions may start and pods be evicted. Empty means at
                            any time. A rollback does not wait for one.
                          items:
                            description: A time of the week.
                            properties:
                              days:
                                description: The days on which it opens, from Mon to Sun. Empty means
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
                                description: When it opens, such as "22:00".
                                maxLength: 5
                                type: string
                                x-kubernetes-validations:
                                - message: must be a time from "00:00" to "23:59", in quotes
                                  rule: self.matches('^([01][0-9]|2[0-3]):[0-5][0-9]$')
                              end:
                                description: When it closes. A time that is not after the start is on
                                  the next day.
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
                                description: Such as Europe/Berlin. Unset means UTC.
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
                          description: How long a draining node waits for jobs before it evicts them too.
                            Unset never evicts a job. The time starts anew in each window.
                        drainTimeoutSeconds:
                          description: How long a drain waits for a job that may not be evicted, a refused
                            eviction or a process. The node then returns to service and reports DrainBlocked.
                            It doubles each time that a job outlasts it.
                          maximum: 2678400
                          minimum: 10
                          type: integer
                        installTimeoutSeconds:
                          description: How long a new driver may take to install and run CUDA before it
                            counts as failed.
                          maximum: 86400
                          minimum: 10
                          type: integer
                        maxFailures:
                          description: How many nodes of a pool may fail after its canaries have passed.
                            One more stops the pool.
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
                      description: Taking nodes over. One that has another GPU stack is left alone until
                        `stoker adopt`.
                      properties:
                        observeOnly:
                          description: 'Take no node over: change nothing on its host, and say in its
                            GPUNode what Stoker would do. A node that Stoker runs already goes on, and
                            reports Stalled.'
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
                - message: 'two pools have the same name: give each its own'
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
                || (self.?mig.?layouts.hasValue() ? self.mig.layouts.exists(each, each.name == self.mig.layout)
                : false) : true)) && (!has(self.pools) || self.pools.all(pool, pool.?mig.?strategy.orValue(self.?mig.?strategy.orValue(''''))
                == ''none'' || (pool.?mig.?layout.hasValue() ? pool.mig.layout.matches(''^(all-(disabled|enabled|balanced|[1-9]g[.][0-9]{1,4}gb([-+.][a-z.]{1,8})?))?$'')
                || (pool.?mig.?layouts.hasValue() ? pool.mig.layouts.exists(each, each.name == pool.mig.layout)
                : (self.?mig.?layouts.hasValue() ? self.mig.layouts.exists(each, each.name == pool.mig.layout)
                : false)) : (self.?mig.?layout.hasValue() ? self.mig.layout.matches(''^(all-(disabled|enabled|balanced|[1-9]g[.][0-9]{1,4}gb([-+.][a-z.]{1,8})?))?$'')
                || (pool.?mig.?layouts.hasValue() ? pool.mig.layouts.exists(each, each.name == self.mig.layout)
                : (self.?mig.?layouts.hasValue() ? self.mig.layouts.exists(each, each.name == self.mig.layout)
                : false)) : true))))'
            default: {}
          status:
            description: The fleet at a glance. Each node's details are in its GPUNode.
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
              nodes:
                type: integer
                description: How many GPU nodes there are.
              readyNodes:
                type: integer
                description: How many of them can take GPU pods. Degraded nodes count, and cordoned nodes
                  do not.
              degradedNodes:
                type: integer
                description: How many of them are degraded.
              allocatable:
                type: integer
                description: How many GPUs the nodes in readyNodes have allocatable, in use or not. A
                  shared one counts once.
              rollout:
                type: string
                description: How many of the nodes on which Stoker installs the driver have the one they
                  should, and the stage, what is waited for, or Partial if some cannot have it.
              pools:
                items:
                  description: The driver of the nodes of one pool on which Stoker installs it.
                  properties:
                    name:
                      description: The pool. Nodes that are in none make up the pool named default.
                      type: string
                    target:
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
                        repository:
                          default: nvcr.io/nvidia/driver
                          description: Where NVIDIA's driver images are, or a mirror of them. Stoker adds
                            the tag.
                          maxLength: 200
                          type: string
                        image:
                          maxLength: 255
                          type: string
                          description: An installer image of your own, in place of repository and its
                            tags. {version}, {branch}, {os}, {kernel} and {arch} are filled in for each
                            node.
                        precompiled:
                          default: false
                          description: Use the image that is built for the node's kernel, instead of compiling
                            on the node.
                          type: boolean
                        moduleType:
                          default: Auto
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
                              maxItems: 32
                              type: array
                            uvm:
                              description: For nvidia-uvm.
                              items:
                                maxLength: 200
                                type: string
                              maxItems: 32
                              type: array
                            modeset:
                              description: For nvidia-modeset.
                              items:
                                maxLength: 200
                                type: string
                              maxItems: 32
                              type: array
                            peermem:
                              description: For nvidia-peermem.
                              items:
                                maxLength: 200
                                type: string
                              maxItems: 32
                              type: array
                          type: object
                          default: {}
                        rdma:
                          default: Disabled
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
                      type: object
                    lastGood:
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
                        repository:
                          default: nvcr.io/nvidia/driver
                          description: Where NVIDIA's driver images are, or a mirror of them. Stoker adds
                            the tag.
                          maxLength: 200
                          type: string
                        image:
                          maxLength: 255
                          type: string
                          description: An installer image of your own, in place of repository and its
                            tags. {version}, {branch}, {os}, {kernel} and {arch} are filled in for each
                            node.
                        precompiled:
                          default: false
                          description: Use the image that is built for the node's kernel, instead of compiling
                            on the node.
                          type: boolean
                        moduleType:
                          default: Auto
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
                              maxItems: 32
                              type: array
                            uvm:
                              description: For nvidia-uvm.
                              items:
                                maxLength: 200
                                type: string
                              maxItems: 32
                              type: array
                            modeset:
                              description: For nvidia-modeset.
                              items:
                                maxLength: 200
                                type: string
                              maxItems: 32
                              type: array
                            peermem:
                              description: For nvidia-peermem.
                              items:
                                maxLength: 200
                                type: string
                              maxItems: 32
                              type: array
                          type: object
                          default: {}
                        rdma:
                          default: Disabled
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
                      type: object
                    stage:
                      default: Complete
                      description: Canary, Soaking, Rolling, then Complete; or Stopped, after a failure.
                      type: string
                    nodes:
                      default: 0
                      description: How many nodes there are.
                      type: integer
                    updatedNodes:
                      default: 0
                      description: How many of them have the target.
                      type: integer
                    failedNodes:
                      default: 0
                      description: How many of them failed with it.
                      type: integer
                    failures:
                      items:
                        description: Nodes on which the target has failed. It is recorded here to outlive
                          their Node objects.
                        properties:
                          fallback:
                            description: The settings that make one driver differ from another. Changing
                              any starts a rollout.
                            properties:
                              version:
                                maxLength: 32
                                type: string
                                description: The version to install, such as "580.95.05". A branch, such
                                  as "580", is enough for a precompiled image. Unset means the last version
                                  that a pool has completed, and for a new one a current one of branch
                                  580. Ubuntu 26.04 has no image of that branch, and gets 595. A node
                                  whose pre-installed driver has another version keeps serving its GPUs
                                  and reports Stalled.
                              repository:
                                default: nvcr.io/nvidia/driver
                                description: Where NVIDIA's driver images are, or a mirror of them. Stoker
                                  adds the tag.
                                maxLength: 200
                                type: string
                              image:
                                maxLength: 255
                                type: string
                                description: An installer image of your own, in place of repository and
                                  its tags. {version}, {branch}, {os}, {kernel} and {arch} are filled
                                  in for each node.
                              precompiled:
                                default: false
                                description: Use the image that is built for the node's kernel, instead
                                  of compiling on the node.
                                type: boolean
                              moduleType:
                                default: Auto
                                description: 'Which kernel modules to load. Auto: those that the node''s
                                  GPUs need; where either will do, the open ones from branch 560 on.'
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
                                    maxItems: 32
                                    type: array
                                  uvm:
                                    description: For nvidia-uvm.
                                    items:
                                      maxLength: 200
                                      type: string
                                    maxItems: 32
                                    type: array
                                  modeset:
                                    description: For nvidia-modeset.
                                    items:
                                      maxLength: 200
                                      type: string
                                    maxItems: 32
                                    type: array
                                  peermem:
                                    description: For nvidia-peermem.
                                    items:
                                      maxLength: 200
                                      type: string
                                    maxItems: 32
                                    type: array
                                type: object
                                default: {}
                              rdma:
                                default: Disabled
                                description: GPUDirect RDMA. DMABuf makes sure of the open modules and
                                  Linux 5.12. Peermem loads nvidia-peermem on nodes with a Mellanox card.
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
                                description: More environment variables for the installer, such as NVFM_CONFIG_FABRIC_MODE.
                                maxProperties: 16
                                type: object
                            type: object
                          nodes:
                            description: The nodes that went back to that driver.
                            items:
                              type: string
                            type: array
                        required:
                        - fallback
                        - nodes
                        type: object
                      type: array
                      description: Which nodes failed with it, including those whose Node has been deleted
                        since.
                    canaries:
                      description: The nodes that are trying it first. Empty once they have passed.
                      items:
                        type: string
                      type: array
                    lostCanaries:
                      default: 0
                      description: How many left the pool before they had passed.
                      type: integer
                    soakingSince:
                      format: date-time
                      type: string
                      description: When the last canary passed its CUDA check.
                    attempt:
                      default: ''
                      description: Tells this rollout from earlier ones.
                      type: string
                    retry:
                      type: string
                      description: The value of the policy's stoker.dev/retry annotation when it began.
                    message:
                      default: ''
                      description: What it is doing or waiting for, or why it stopped.
                      type: string
                  required:
                  - name
                  - target
                  type: object
                type: array
                description: The driver of each pool that has such nodes.
              changeFailures:
                items:
                  description: A failed change of a MIG layout, DRA, passthrough or the container runtime
                    on one node.
                  properties:
                    node:
                      description: The node.
                      type: string
                    recordUID:
                      description: The GPUNode that has recorded the failure.
                      type: string
                    operation:
                      description: drain or restart.
                      type: string
                    change:
                      description: The digest of the configuration.
                      type: string
                    product:
                      type: string
                      description: The node's GPU model.
                    workingGPUs:
                      default: 0
                      description: How many GPUs worked before the change.
                      type: integer
                    retry:
                      type: string
                      description: The value of the policy's stoker.dev/retry annotation then.
                    message:
                      description: Why it failed.
                      type: string
                  required:
                  - node
                  - recordUID
                  - operation
                  - change
                  - message
                  type: object
                type: array
                description: The failures that can stop a change other than a driver's, which outlive
                  their Node objects here. At most 100 are listed.
              lastUpdateTime:
                format: date-time
                type: string
                description: While nodes apply an edit or replace their agents, when that was last seen
                  to start. For 3 minutes from then, a node that is briefly unavailable does not make
                  Ready or Healthy false.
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
