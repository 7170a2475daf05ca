# Generated from operator/stoker/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: computedomainmembers.stoker.dev
  annotations:
    stoker.dev/revision: '6'
spec:
  group: stoker.dev
  scope: Cluster
  names:
    kind: ComputeDomainMember
    plural: computedomainmembers
    singular: computedomainmember
    categories:
    - stoker
  versions:
  - name: v1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Domain
      type: string
      jsonPath: .spec.domain
    - name: Ready
      type: boolean
      jsonPath: .spec.ready
    - name: Index
      type: integer
      jsonPath: .spec.index
    - name: Address
      type: string
      jsonPath: .spec.address
    - name: Clique
      type: string
      jsonPath: .spec.clique
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: ComputeDomainMember exists while the Node with the same name is in a ComputeDomain.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The node's membership in a ComputeDomain. The node's agent writes it.
            properties:
              domain:
                description: The UID of the ComputeDomain.
                maxLength: 36
                type: string
              clique:
                maxLength: 63
                type: string
                description: The node's NVLink clique. Unset if the node has no multi-node NVLink.
              index:
                maximum: 17
                minimum: 0
                type: integer
                description: The index in the clique with which the node's IMEX daemon runs.
              address:
                maxLength: 45
                type: string
                description: The IP address of the IMEX daemon.
              driver:
                maxLength: 32
                type: string
                description: The version of the driver that provides the IMEX daemon.
              ready:
                default: false
                description: True if the IMEX daemon is ready, or the node needs none.
                type: boolean
              failure:
                maxLength: 400
                type: string
                description: Why the IMEX daemon failed to start.
            required:
            - domain
            type: object
        required:
        - spec
