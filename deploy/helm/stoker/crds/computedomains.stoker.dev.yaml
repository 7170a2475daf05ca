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
            description: The domain's settings, which are the same as in NVIDIA's ComputeDomain. They
              are immutable.
            properties:
              numNodes:
                default: 0
                description: The number of ready nodes that the Ready condition requires. Pods do not
                  wait for it.
                maximum: 2147483647
                minimum: 0
                type: integer
              channel:
                description: The IMEX channel that the domain's pods claim.
                properties:
                  resourceClaimTemplate:
                    description: The ResourceClaimTemplate that Stoker creates in the domain's namespace.
                    properties:
                      name:
                        description: The template's name, which pods reference in resourceClaimTemplateName.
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
                    description: Single gives a pod IMEX channel 0. All gives it every channel that the
                      driver has.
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
            - message: 'cannot be changed: create a new ComputeDomain'
              rule: self == oldSelf
          status:
            description: The observed state of the domain.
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
              status:
                default: NotReady
                description: Ready or NotReady. It mirrors the Ready condition, for compatibility with
                  NVIDIA's ComputeDomain.
                enum:
                - Ready
                - NotReady
                type: string
              joinedNodes:
                type: integer
                description: The number of nodes that have a pod of the domain.
              readyNodes:
                type: integer
                description: The number of joined nodes whose IMEX daemon is ready, or that need no daemon.
              cliques:
                type: integer
                description: The number of NVLink cliques that the joined nodes are in. GPUs share memory
                  only within a clique.
              nodes:
                items:
                  description: A node on which a pod of the domain is scheduled.
                  properties:
                    name:
                      description: The node's name.
                      type: string
                    ipAddress:
                      type: string
                      description: The IP address of the node's IMEX daemon.
                    cliqueID:
                      type: string
                      description: The node's NVLink clique. Unset if the node has no multi-node NVLink,
                        in which case it needs no daemon and has no channel.
                    index:
                      type: integer
                      description: The node's index in the clique.
                    status:
                      description: 'Whether the node''s IMEX daemon is ready: Ready or NotReady.'
                      enum:
                      - Ready
                      - NotReady
                      type: string
                  required:
                  - name
                  - status
                  type: object
                type: array
                description: Up to 72 of the joined nodes, with those that are not ready first. The ComputeDomainMember
                  objects list all of them.
            type: object
            default:
              observedGeneration: -1
        required:
        - spec
