# Generated from operator/stoker/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: computedomains.stoker.dev
  annotations:
    stoker.dev/revision: '6'
spec:
  group: stoker.dev
  scope: Namespaced
  names:
    kind: ComputeDomain
    plural: computedomains
    singular: computedomain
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
      jsonPath: .status.joinedNodes
    - name: Ready Nodes
      type: integer
      jsonPath: .status.readyNodes
    - name: Cliques
      type: integer
      jsonPath: .status.cliques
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
        description: ComputeDomain lets the pods that claim its channel share GPU memory across nodes.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The same as NVIDIA's. It cannot be changed.
            properties:
              numNodes:
                default: 0
                description: The domain is Ready once it has this many ready nodes. No pod waits for that.
                maximum: 2147483647
                minimum: 0
                type: integer
              channel:
                description: What a pod of the domain gets.
                properties:
                  resourceClaimTemplate:
                    description: The ResourceClaimTemplate that Stoker makes in the domain's namespace.
                    properties:
                      name:
                        description: Its name, which pods give as resourceClaimTemplateName.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: must be lower-case letters, digits, hyphens and dots, such as imex-channel-0
                          rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                    required:
                    - name
                    type: object
                  allocationMode:
                    default: Single
                    description: 'Single: IMEX channel 0. All: every channel that the driver has.'
                    enum:
                    - Single
                    - All
                    type: string
                required:
                - resourceClaimTemplate
                type: object
            required:
            - channel
            type: object
            x-kubernetes-validations:
            - message: 'cannot be changed: make a new domain'
              rule: self == oldSelf
          status:
            description: The domain at a glance.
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
              status:
                default: NotReady
                description: The Ready condition, where NVIDIA's ComputeDomain has it.
                enum:
                - Ready
                - NotReady
                type: string
              joinedNodes:
                type: integer
                description: How many nodes have a pod of the domain.
              readyNodes:
                type: integer
                description: How many of them have a daemon that is ready, or need none.
              cliques:
                type: integer
                description: How many NVLink cliques they are in. GPUs share memory only within one.
              nodes:
                items:
                  description: A node that a pod of the domain has landed on.
                  properties:
                    name:
                      description: Its name.
                      type: string
                    ipAddress:
                      type: string
                      description: Its IMEX daemon's.
                    cliqueID:
                      type: string
                      description: Unset if the node has no multi-node NVLink. It then needs no daemon,
                        and has no channel.
                    index:
                      type: integer
                      description: Its place in the clique.
                    status:
                      description: Whether its daemon is ready.
                      enum:
                      - Ready
                      - NotReady
                      type: string
                  required:
                  - name
                  - status
                  type: object
                type: array
                description: Up to 72 of them, those that are not ready first. The ComputeDomainMembers
                  have all.
            type: object
            default:
              observedGeneration: -1
        required:
        - spec
