# Written by `make manifests`. Change the chart or the code instead.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.kube-berth.io
spec:
  group: kube-berth.io
  scope: Cluster
  names:
    kind: Queue
    plural: queues
    singular: queue
    shortNames:
    - bq
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: State
      type: string
      jsonPath: .status.state
    - name: Parent
      type: string
      jsonPath: .spec.parent
    - name: Weight
      type: integer
      jsonPath: .spec.weight
    - name: Running
      type: integer
      jsonPath: .status.runningPods
    - name: Pending
      type: integer
      jsonPath: .status.pendingPods
    - name: Groups
      type: integer
      jsonPath: .status.runningGroups
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            properties:
              weight:
                default: 1
                description: The queue's part of a busy cluster, relative to other
                  queues.
                maximum: 65535
                minimum: 1
                type: integer
              priority:
                default: 0
                description: A higher queue is served first. It does not change shares.
                maximum: 2147483647
                minimum: 0
                type: integer
              capability:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  minimum: 0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  x-kubernetes-int-or-string: true
                description: The most that the queue's pods may use. A resource that
                  is not listed has no limit.
                type: object
              guarantee:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  minimum: 0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  x-kubernetes-int-or-string: true
                description: Kept free for this queue, even while it is idle.
                type: object
              reclaimable:
                default: true
                description: Whether a queue below its share may evict from this one
                  while it is above its own.
                type: boolean
              closed:
                default: false
                description: A closed queue starts no further pod.
                type: boolean
              podGroupNumber:
                maximum: 2147483647
                minimum: 0
                type: integer
                description: The most pod groups that run at once.
              namespaces:
                items:
                  type: string
                type: array
                description: Who may use the queue. Unset means all but those that
                  name another, and an empty list nobody.
              parent:
                type: string
                description: The queue whose share this one divides with its siblings,
                  and whose limits also bind it.
              deserved:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  minimum: 0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  x-kubernetes-int-or-string: true
                description: What the queue may take back from others, in place of
                  its part by weight.
                type: object
              pools:
                additionalProperties:
                  properties:
                    weight:
                      maximum: 65535
                      minimum: 1
                      type: integer
                      description: In place of the queue's weight.
                    deserved:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        minimum: 0
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        x-kubernetes-int-or-string: true
                      description: The queue's entitlement in this pool.
                      type: object
                    capability:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        minimum: 0
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        x-kubernetes-int-or-string: true
                      description: The most that the queue may use of this pool.
                      type: object
                    guarantee:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        minimum: 0
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        x-kubernetes-int-or-string: true
                      description: Kept free for the queue in this pool.
                      type: object
                  type: object
                description: Settings for single pools. The amounts above count over
                  all pools.
                type: object
              reclaimAnyPriority:
                default: false
                description: Whether its reclaim may also take pods of a higher priority.
                type: boolean
              minRuntime:
                pattern: "^(0|(([0-9]+(\\.[0-9]*)?|\\.[0-9]+)(ns|us|\xB5s|ms|s|m|h))+)$"
                type: string
                description: Berth evicts no workload sooner after its start. Inherited.
              yieldAfter:
                pattern: "^(0|(([0-9]+(\\.[0-9]*)?|\\.[0-9]+)(ns|us|\xB5s|ms|s|m|h))+)$"
                type: string
                description: A job that has run this long makes way for one that has
                  run much less. Inherited.
              movable:
                type: boolean
                description: Whether its pods may be moved to gather scattered room.
                  Inherited.
              maxGracePeriod:
                pattern: "^(0|(([0-9]+(\\.[0-9]*)?|\\.[0-9]+)(ns|us|\xB5s|ms|s|m|h))+)$"
                type: string
                description: The most time that its pods get to shut down when Berth
                  evicts them. Inherited.
              maxPriority:
                maximum: 2147483647
                minimum: -2147483648
                type: integer
                description: A pod or pod group of a higher priority waits. Inherited.
              defaultTimeLimit:
                pattern: "^(0|(([0-9]+(\\.[0-9]*)?|\\.[0-9]+)(ns|us|\xB5s|ms|s|m|h))+)$"
                type: string
                description: The time limit of a pod that states none. Inherited.
              maxTimeLimit:
                pattern: "^(0|(([0-9]+(\\.[0-9]*)?|\\.[0-9]+)(ns|us|\xB5s|ms|s|m|h))+)$"
                type: string
                description: A pod that asks for more waits. It is also the default,
                  if there is no other. Inherited.
              shortestFirst:
                type: boolean
                description: Its jobs go by least time limit times devices, and long
                  ones still get their turn. Inherited.
              usageHalfLife:
                pattern: "^(0|(([0-9]+(\\.[0-9]*)?|\\.[0-9]+)(ns|us|\xB5s|ms|s|m|h))+)$"
                type: string
                description: Its children and namespaces go by least past use, which
                  fades with this half-life. Inherited.
            type: object
            default: {}
          status:
            type: object
            properties:
              state:
                type: string
              allocated:
                type: object
                additionalProperties:
                  type: string
                description: What the queue's bound pods were given.
              share:
                type: object
                additionalProperties:
                  type: string
                description: What the queue is due, given what every queue wants now.
              runningPods:
                type: integer
                minimum: 0
              pendingPods:
                type: integer
                minimum: 0
              runningGroups:
                type: integer
                minimum: 0
              problems:
                type: array
                items:
                  type: string
