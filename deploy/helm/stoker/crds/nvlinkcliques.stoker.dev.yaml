# Generated from operator/stoker/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nvlinkcliques.stoker.dev
  annotations:
    stoker.dev/revision: '6'
spec:
  group: stoker.dev
  scope: Cluster
  names:
    kind: NVLinkClique
    plural: nvlinkcliques
    singular: nvlinkclique
    categories:
    - stoker
  versions:
  - name: v1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: NVLinkClique lists the nodes that are connected by NVLink, and the ComputeDomain
          of each. Its name is the value of their nvidia.com/gpu.clique label.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          seats:
            additionalProperties:
              description: A node's slot in its clique, which it keeps from one ComputeDomain to the next.
              properties:
                node:
                  description: The node's name.
                  type: string
                domain:
                  type: string
                  description: The UID of the ComputeDomain for which the node runs an IMEX daemon.
                address:
                  type: string
                  description: The IP address of the node's IMEX daemon.
              required:
              - node
              type: object
            description: The clique's slots, keyed by index from 0 to 17.
            maxProperties: 18
            type: object
            x-kubernetes-map-type: atomic
