# Generated from operator/stoker/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nvlinkcliques.stoker.dev
  annotations:
    stoker.dev/revision: '4'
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
        description: NVLinkClique lists the nodes that NVLink joins, and the ComputeDomain that each is
          in. It is named as their label nvidia.com/gpu.clique.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          seats:
            additionalProperties:
              description: A node's place in its clique, which it keeps from one domain to the next.
              properties:
                node:
                  description: Its name.
                  maxLength: 253
                  type: string
                presence:
                  description: The node's part in a domain.
                  properties:
                    domain:
                      description: The ComputeDomain's uid.
                      maxLength: 36
                      type: string
                    address:
                      maxLength: 45
                      type: string
                      description: The IP address of its IMEX daemon.
                    ready:
                      default: false
                      description: Whether the daemon is.
                      type: boolean
                    failure:
                      maxLength: 400
                      type: string
                      description: Why the daemon does not start.
                  required:
                  - domain
                  type: object
              required:
              - node
              type: object
            description: By index, from 0 to 17. Each agent writes its own.
            maxProperties: 18
            type: object
            x-kubernetes-map-type: atomic
