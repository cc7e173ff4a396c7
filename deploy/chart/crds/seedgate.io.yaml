# From `seedgate manifests --crds`. Don't edit: run scripts/generate-deploy.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: proxies.seedgate.io
spec:
  group: seedgate.io
  names:
    categories:
    - seedgate
    kind: Proxy
    plural: proxies
    singular: proxy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.workload
      name: Workload
      type: string
    - jsonPath: .status.pods
      name: Pods
      type: string
    - jsonPath: .status.address
      name: Address
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "An installation of seedgate: its pods, their permissions and their LoadBalancer Service."
        properties:
          spec:
            default: {}
            description: What to run, and behind which Service.
            properties:
              commonLabels:
                additionalProperties:
                  type: string
                description: More labels for all objects of the installation, and for the pods.
                nullable: true
                type: object
              disruptionBudget:
                description: The PodDisruptionBudget of the proxy's pods.
                nullable: true
                properties:
                  enabled:
                    description: With false, there is no PodDisruptionBudget.
                    nullable: true
                    type: boolean
                  maxUnavailable:
                    description: The pods that may be unavailable.
                    maxLength: 32
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a number of pods, or a percentage such as 25%
                      rule: "type(self) == int ? self >= 0 && self <= 2147483647 : self.matches('^([1-9]?[0-9]|100)%$')"
                  minAvailable:
                    description: The pods that must stay available.
                    maxLength: 32
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a number of pods, or a percentage such as 25%
                      rule: "type(self) == int ? self >= 0 && self <= 2147483647 : self.matches('^([1-9]?[0-9]|100)%$')"
                type: object
                x-kubernetes-validations:
                - message: set minAvailable or maxUnavailable, not both
                  rule: "!has(self.minAvailable) || !has(self.maxUnavailable)"
              hostNetwork:
                description: The pods listen on their nodes' addresses. A rollout then stops a pod before it starts the next.
                nullable: true
                type: boolean
              hub:
                description: The hub, for clusters behind NAT. Without it, no further pod runs.
                nullable: true
                properties:
                  address:
                    description: The `host:port` that agents dial. By default, the hostname and the SNI port.
                    maxLength: 260
                    nullable: true
                    pattern: ^([-.a-zA-Z0-9]+|\[[:.a-fA-F0-9]+\]):[0-9]{1,5}$
                    type: string
                  certificates:
                    default:
                      additionalSANs: []
                      lifetime: 2160h
                    description: The certificates of the hub and of the agents.
                    properties:
                      additionalSANs:
                        default: []
                        description: DNS names and addresses for the hub's certificate, besides the hostname.
                        items:
                          maxLength: 253
                          pattern: ^(\*\.)?[-.:a-zA-Z0-9]+$
                          type: string
                        maxItems: 32
                        type: array
                      caSecretRef:
                        description: "A Secret of this namespace with the CA in `tls.crt` and `tls.key`. By default, the operator\nmakes a self-signed one."
                        nullable: true
                        properties:
                          name:
                            maxLength: 253
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                        required:
                        - name
                        type: object
                      lifetime:
                        default: 2160h
                        description: How long a certificate is valid. It is renewed when half of that has passed.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration from 10s to 43800h, such as 720h
                          rule: duration(self) >= duration('10s') && duration(self) <= duration('43800h')
                    type: object
                  hostname:
                    description: The name that leads to the hub on the SNI port.
                    maxLength: 253
                    pattern: ^([-a-z0-9]{1,63}\.)*[a-z]([-a-z0-9]{0,61}[a-z0-9])?$
                    type: string
                  maxBufferMemory:
                    description: The most memory that peers can make one pod hold. By default, half of its memory limit.
                    maxLength: 32
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a whole size from 8Mi to 1024Ti, such as 256Mi, 1Gi, 500M or 268435456
                      rule: string(self).matches('^[0-9]+([kMGT]|[KMGT]i)?$') && !quantity(string(self)).isLessThan(quantity('8Mi')) && !quantity(string(self)).isGreaterThan(quantity('1024Ti'))
                  podTemplate:
                    description: A strategic merge patch for the template of the hub's pods, whose container is called seedgate.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  replicas:
                    default: 2
                    description: The number of pods. Each agent connects to each of them.
                    format: uint8
                    maximum: 8.0
                    minimum: 1.0
                    type: integer
                  resources:
                    default:
                      limits:
                        memory: 1Gi
                      requests:
                        cpu: 100m
                        memory: 64Mi
                    description: The resources of each pod.
                    properties:
                      limits:
                        additionalProperties:
                          maxLength: 32
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be a quantity such as 500m or 256Mi
                            rule: string(self).matches('^[0-9]+([.][0-9]+)?([mkMGT]|[KMGT]i)?$')
                        default: {}
                        description: The most that the pod may use. A CPU limit also sets the number of workers.
                        maxProperties: 16
                        type: object
                      requests:
                        additionalProperties:
                          maxLength: 32
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be a quantity such as 500m or 256Mi
                            rule: string(self).matches('^[0-9]+([.][0-9]+)?([mkMGT]|[KMGT]i)?$')
                        default: {}
                        description: What the scheduler sets aside.
                        maxProperties: 16
                        type: object
                    type: object
                required:
                - hostname
                type: object
              image:
                description: The image of the pods. By default the operator's own.
                nullable: true
                pattern: ^\S+$
                type: string
              imagePullSecrets:
                default: []
                description: Names of Secrets that hold credentials for the image's registry.
                items:
                  type: string
                type: array
              nodeSelector:
                additionalProperties:
                  type: string
                default: {}
                description: Labels that a node must have to run the pods.
                type: object
              podAnnotations:
                additionalProperties:
                  type: string
                default: {}
                description: More annotations for the pods.
                type: object
              podLabels:
                additionalProperties:
                  type: string
                default: {}
                description: More labels for the pods. Those that seedgate selects by can't be replaced.
                type: object
              podTemplate:
                description: A strategic merge patch for the template of the proxy's pods, whose container is called seedgate.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              priorityClassName:
                description: The PriorityClass of the pods.
                nullable: true
                type: string
              replicas:
                default: 3
                description: The number of pods in a Deployment. kubectl scale and autoscalers set it.
                format: int32
                minimum: 0.0
                type: integer
              resources:
                default:
                  limits:
                    memory: 1Gi
                  requests:
                    cpu: 100m
                    memory: 64Mi
                description: The CPU and memory of each pod.
                properties:
                  limits:
                    additionalProperties:
                      maxLength: 32
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: must be a quantity such as 500m or 256Mi
                        rule: string(self).matches('^[0-9]+([.][0-9]+)?([mkMGT]|[KMGT]i)?$')
                    default: {}
                    description: The most that the pod may use. A CPU limit also sets the number of workers.
                    maxProperties: 16
                    type: object
                  requests:
                    additionalProperties:
                      maxLength: 32
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: must be a quantity such as 500m or 256Mi
                        rule: string(self).matches('^[0-9]+([.][0-9]+)?([mkMGT]|[KMGT]i)?$')
                    default: {}
                    description: What the scheduler sets aside.
                    maxProperties: 16
                    type: object
                type: object
              serve:
                default:
                  adminPort: 9001
                  alwaysAllowFrom: []
                  drainTimeout: 60s
                  extraArgs: []
                  healthPort: 8002
                  metricsPort: 9002
                  namespaceHosts: []
                  namespaced: false
                  namespaces: []
                  proxyProtocolFrom: []
                  termDelay: 10s
                description: The flags of seedgate serve.
                properties:
                  accessLog:
                    description: The format of the access log.
                    enum:
                    - json
                    - text
                    - "off"
                    - null
                    nullable: true
                    type: string
                  adminPort:
                    default: 9001
                    description: The port of the status page, on loopback.
                    format: uint16
                    maximum: 65535.0
                    minimum: 0.0
                    type: integer
                  alwaysAllowFrom:
                    default: []
                    description: Networks that pass the allow-list of every route.
                    items:
                      maxLength: 49
                      type: string
                      x-kubernetes-validations:
                      - message: must be a CIDR such as 192.0.2.0/24
                        rule: isCIDR(self)
                    maxItems: 1024
                    type: array
                  annotatedServices:
                    description: Whether annotated Services are served. By default they are.
                    nullable: true
                    type: boolean
                  backendDrainTimeout:
                    description: The time over which connections to a backend are closed once it has left. May be off.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 90s or 1h30m
                      rule: self.matches('^(off|0|([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+)$')
                  clusterDomain:
                    description: The cluster's DNS domain, as CONNECT targets spell it.
                    nullable: true
                    type: string
                  connectTimeout:
                    description: How long one attempt to reach a backend may take.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 90s or 1h30m
                      rule: self.matches('^(off|0|([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+)$')
                  defaultRoute:
                    description: The name of the route for clients of the SNI ports that ask for an unknown name or none.
                    maxLength: 512
                    nullable: true
                    type: string
                  downstreamTcpKeepaliveInterval:
                    description: The time between probes of a client.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 90s or 1h30m
                      rule: self.matches('^(off|0|([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+)$')
                  downstreamTcpKeepaliveProbes:
                    description: The unanswered probes after which a client counts as dead.
                    format: uint8
                    maximum: 127.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  downstreamTcpKeepaliveTime:
                    description: The quiet time before a client is probed.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 90s or 1h30m
                      rule: self.matches('^(off|0|([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+)$')
                  drainGrace:
                    description: How long a stopping pod leaves its connections alone, between termDelay and drainTimeout.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 90s or 1h30m
                      rule: self.matches('^(off|0|([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+)$')
                  drainTimeout:
                    default: 60s
                    description: The time over which a stopping pod then closes its connections.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 90s or 1h30m
                      rule: self.matches('^(off|0|([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+)$')
                  exposeAnnotationKey:
                    description: The annotation that exposes a Service.
                    nullable: true
                    type: string
                  extraArgs:
                    default: []
                    description: More arguments, for flags that have no field here.
                    items:
                      type: string
                    type: array
                  extraSniPorts:
                    description: Further ports that serve the same names as sniPort.
                    items:
                      format: uint16
                      maximum: 65535.0
                      minimum: 1.0
                      type: integer
                    maxItems: 16
                    nullable: true
                    type: array
                    x-kubernetes-list-type: set
                  firstByteTimeout:
                    description: How long a backend may leave a ClientHello unanswered before another is tried.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 90s or 1h30m
                      rule: self.matches('^(off|0|([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+)$')
                  gateways:
                    description: Gateways that share these pods and their address, each as NAMESPACE/NAME.
                    items:
                      maxLength: 317
                      pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?/[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    maxItems: 256
                    nullable: true
                    type: array
                    x-kubernetes-list-type: set
                  handshakeTimeout:
                    description: How long a client has to name its route.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 90s or 1h30m
                      rule: self.matches('^(off|0|([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+)$')
                  healthPort:
                    default: 8002
                    description: The port for health checks, which the load balancer publishes.
                    format: uint16
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  ingressClass:
                    description: The class of the Ingresses to serve on the SNI ports, with TLS passed through.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  lbMaxPorts:
                    description: The most ports that the LoadBalancer Service may have, for clouds with a listener quota.
                    format: uint16
                    maximum: 65535.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  leaderElect:
                    description: With false, every pod writes ports, statuses and Events, and there is no Lease.
                    nullable: true
                    type: boolean
                  logFormat:
                    description: The format of the process's own log.
                    enum:
                    - json
                    - text
                    - null
                    nullable: true
                    type: string
                  logLevel:
                    description: The least important messages that are logged.
                    enum:
                    - error
                    - warn
                    - info
                    - debug
                    - trace
                    - null
                    nullable: true
                    type: string
                  maxBufferMemory:
                    description: The most memory that peers can make one pod hold. By default, half of its memory limit.
                    maxLength: 32
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a whole size from 8Mi to 1024Ti, such as 256Mi, 1Gi, 500M or 268435456
                      rule: string(self).matches('^[0-9]+([kMGT]|[KMGT]i)?$') && !quantity(string(self)).isLessThan(quantity('8Mi')) && !quantity(string(self)).isGreaterThan(quantity('1024Ti'))
                  maxConnections:
                    description: The most connections that one pod holds.
                    format: uint32
                    maximum: 2147483647.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  maxConnectionsPerSource:
                    description: The most connections that one pod holds for one client address. By default, no such cap.
                    format: uint32
                    maximum: 2147483647.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  metricsPort:
                    default: 9002
                    description: The port for metrics. It may be the health port.
                    format: uint16
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  namespaceHosts:
                    default: []
                    description: Rules for the host names that each namespace may claim. Without any, all may claim any.
                    items:
                      maxLength: 320
                      type: string
                      x-kubernetes-validations:
                      - message: must be NAMESPACE=HOST, both DNS names in lower case, such as cluster-{id}={id}.seed.example.com, with {id} at most once on each side, and in HOST only if it is in NAMESPACE
                        rule: self.matches('^([a-z0-9]|[{]id[}])(([-a-z0-9]|[{]id[}])*([a-z0-9]|[{]id[}]))?=(([-a-z0-9]|[{]id[}])+[.])*([-a-z0-9]|[{]id[}])+$') && !self.matches('[{].*[{].*=|=.*[{].*[{]|^[^{]*=.*[{]|[^=.]{64}|=.{254}')
                    maxItems: 1024
                    type: array
                  namespaced:
                    default: false
                    description: Serves only the Services of the Proxy's own namespace.
                    type: boolean
                  namespaces:
                    default: []
                    description: Serves only the Services of these namespaces.
                    items:
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: must be a name of at most 63 lower-case letters, digits and inner dashes
                        rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                    maxItems: 256
                    type: array
                    x-kubernetes-list-type: set
                  portIdleTimeout:
                    description: Closes quiet connections on a route's own port. May be off.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 90s or 1h30m
                      rule: self.matches('^(off|0|([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+)$')
                  proxyProtocolFrom:
                    default: []
                    description: Networks that must send a PROXY protocol header.
                    items:
                      maxLength: 49
                      type: string
                      x-kubernetes-validations:
                      - message: must be a CIDR such as 192.0.2.0/24
                        rule: isCIDR(self)
                    maxItems: 1024
                    type: array
                  proxyProtocolOptionalFrom:
                    description: Networks that may send a PROXY protocol header or not, while a balancer is being switched.
                    items:
                      maxLength: 49
                      type: string
                      x-kubernetes-validations:
                      - message: must be a CIDR such as 192.0.2.0/24
                        rule: isCIDR(self)
                    maxItems: 1024
                    nullable: true
                    type: array
                  publishAddress:
                    description: The address or host name for the status of Gateways and Ingresses. By default the Service's.
                    maxLength: 1024
                    nullable: true
                    pattern: ^([-.a-zA-Z0-9]+|([0-9a-fA-F]*:){2}[.:0-9a-fA-F]*)(,([-.a-zA-Z0-9]+|([0-9a-fA-F]*:){2}[.:0-9a-fA-F]*))*$
                    type: string
                  revokeAfter:
                    description: How long a connection outlives its route, or its place on the route's allow-list.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 90s or 1h30m
                      rule: self.matches('^(off|0|([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+)$')
                  sniListenerIdleTimeout:
                    description: Closes quiet connections on the SNI port. May be off.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 90s or 1h30m
                      rule: self.matches('^(off|0|([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+)$')
                  sniPort:
                    description: "The port for TLS by server name: 6443, or off when namespaced. 0 turns it off."
                    format: uint16
                    maximum: 65535.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  splice:
                    description: Whether bulk data is spliced in the kernel.
                    nullable: true
                    type: boolean
                  stateDir:
                    description: "Where the emptyDir for the last table is mounted: /var/lib/seedgate. Empty turns it off."
                    maxLength: 256
                    nullable: true
                    pattern: ^(/[-._a-zA-Z0-9]+)*$
                    type: string
                  termDelay:
                    default: 10s
                    description: How long a stopping pod keeps accepting connections.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 90s or 1h30m
                      rule: self.matches('^(off|0|([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+)$')
                  tunnelingConnectionIdleTimeout:
                    description: Closes quiet connections on the tunneling port. May be off.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 90s or 1h30m
                      rule: self.matches('^(off|0|([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+)$')
                  tunnelingPort:
                    description: "The port for HTTP CONNECT: 8088, or off when namespaced. 0 turns it off."
                    format: uint16
                    maximum: 65535.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  tunnelingStreamIdleTimeout:
                    description: Closes quiet tunnels. May be off.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 90s or 1h30m
                      rule: self.matches('^(off|0|([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+)$')
                  upstreamTcpKeepaliveInterval:
                    description: The time between probes of a backend.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 90s or 1h30m
                      rule: self.matches('^(off|0|([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+)$')
                  upstreamTcpKeepaliveProbes:
                    description: The unanswered probes after which a backend counts as dead.
                    format: uint8
                    maximum: 127.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  upstreamTcpKeepaliveTime:
                    description: The quiet time before a backend is probed.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 90s or 1h30m
                      rule: self.matches('^(off|0|([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+)$')
                  workers:
                    description: The number of threads that carry traffic.
                    format: uint16
                    maximum: 1024.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  zone:
                    description: The zone whose backends all pods prefer. By default, each pod's own.
                    maxLength: 63
                    nullable: true
                    type: string
                type: object
                x-kubernetes-validations:
                - message: "two listeners have the same port: only metricsPort and healthPort may be equal"
                  rule: "[has(self.sniPort) ? self.sniPort : self.namespaced ? 0 : 6443, has(self.tunnelingPort) ? self.tunnelingPort : self.namespaced ? 0 : 8088, self.healthPort, self.adminPort, self.metricsPort == self.healthPort ? 0 : self.metricsPort].all(p, p == 0 || [has(self.sniPort) ? self.sniPort : self.namespaced ? 0 : 6443, has(self.tunnelingPort) ? self.tunnelingPort : self.namespaced ? 0 : 8088, self.healthPort, self.adminPort, self.metricsPort == self.healthPort ? 0 : self.metricsPort].exists_one(q, q == p))"
                - message: set namespaced or namespaces, not both
                  rule: "!self.namespaced || self.namespaces.size() == 0"
                - fieldPath: .termDelay
                  message: must be a duration such as 500ms, 90s or 1h30m
                  rule: "!has(self.termDelay) || self.termDelay != 'off'"
                - fieldPath: .drainTimeout
                  message: must be a duration such as 500ms, 90s or 1h30m
                  rule: "!has(self.drainTimeout) || self.drainTimeout != 'off'"
                - fieldPath: .handshakeTimeout
                  message: must be a duration such as 500ms, 90s or 1h30m
                  rule: "!has(self.handshakeTimeout) || self.handshakeTimeout != 'off'"
                - fieldPath: .connectTimeout
                  message: must be a duration such as 500ms, 90s or 1h30m
                  rule: "!has(self.connectTimeout) || self.connectTimeout != 'off'"
                - fieldPath: .revokeAfter
                  message: must be a duration such as 500ms, 90s or 1h30m
                  rule: "!has(self.revokeAfter) || self.revokeAfter != 'off'"
                - fieldPath: .downstreamTcpKeepaliveTime
                  message: must be a duration such as 500ms, 90s or 1h30m
                  rule: "!has(self.downstreamTcpKeepaliveTime) || self.downstreamTcpKeepaliveTime != 'off'"
                - fieldPath: .downstreamTcpKeepaliveInterval
                  message: must be a duration such as 500ms, 90s or 1h30m
                  rule: "!has(self.downstreamTcpKeepaliveInterval) || self.downstreamTcpKeepaliveInterval != 'off'"
                - fieldPath: .upstreamTcpKeepaliveTime
                  message: must be a duration such as 500ms, 90s or 1h30m
                  rule: "!has(self.upstreamTcpKeepaliveTime) || self.upstreamTcpKeepaliveTime != 'off'"
                - fieldPath: .upstreamTcpKeepaliveInterval
                  message: must be a duration such as 500ms, 90s or 1h30m
                  rule: "!has(self.upstreamTcpKeepaliveInterval) || self.upstreamTcpKeepaliveInterval != 'off'"
                - fieldPath: .firstByteTimeout
                  message: must be a duration such as 500ms, 90s or 1h30m
                  rule: "!has(self.firstByteTimeout) || self.firstByteTimeout != 'off'"
                - fieldPath: .drainGrace
                  message: must be a duration such as 500ms, 90s or 1h30m
                  rule: "!has(self.drainGrace) || self.drainGrace != 'off'"
                - message: "two listeners have the same port: only metricsPort and healthPort may be equal"
                  rule: "!has(self.extraSniPorts) || self.extraSniPorts.all(p, !(p in [has(self.sniPort) ? self.sniPort : self.namespaced ? 0 : 6443, has(self.tunnelingPort) ? self.tunnelingPort : self.namespaced ? 0 : 8088, self.healthPort, self.adminPort, self.metricsPort == self.healthPort ? 0 : self.metricsPort]))"
              service:
                default:
                  adopt: false
                  updatePorts: true
                description: The LoadBalancer Service. It is never deleted, and never made a second time.
                properties:
                  adopt:
                    default: false
                    description: The Service exists already. Nothing but its ports is written, not even its selector.
                    type: boolean
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations for the Service, such as those of a cloud's load balancer.
                    nullable: true
                    type: object
                  externalTrafficPolicy:
                    description: Local keeps the client's address, which allow-lists need.
                    enum:
                    - Cluster
                    - Local
                    - null
                    nullable: true
                    type: string
                  extraPorts:
                    description: Further TCP ports, such as 443 in front of the SNI port, or the port of a sidecar.
                    items:
                      description: A port of the Service that no listener or route asks for.
                      properties:
                        port:
                          description: The Service's port.
                          format: uint16
                          maximum: 65535.0
                          minimum: 1.0
                          type: integer
                        targetPort:
                          description: The pods' port. By default the same.
                          format: uint16
                          maximum: 65535.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                      required:
                      - port
                      type: object
                    maxItems: 16
                    nullable: true
                    type: array
                    x-kubernetes-list-map-keys:
                    - port
                    x-kubernetes-list-type: map
                  ipFamilies:
                    description: The Service's IP families, the primary one first.
                    items:
                      description: A value of a Service's `ipFamilies`.
                      enum:
                      - IPv4
                      - IPv6
                      type: string
                    maxItems: 2
                    minItems: 1
                    nullable: true
                    type: array
                    x-kubernetes-list-type: set
                  ipFamilyPolicy:
                    description: Whether the Service gets addresses of both families.
                    enum:
                    - SingleStack
                    - PreferDualStack
                    - RequireDualStack
                    - null
                    nullable: true
                    type: string
                  labels:
                    additionalProperties:
                      type: string
                    description: More labels for the Service.
                    nullable: true
                    type: object
                  loadBalancerClass:
                    description: The load balancer implementation. Kubernetes refuses to change it later.
                    nullable: true
                    type: string
                  name:
                    description: The Service's name. By default the Proxy's.
                    maxLength: 63
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a name of at most 63 lower-case letters, digits and inner dashes
                      rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                  publishHealthPort:
                    description: Whether the Service has the health port. By default it has.
                    nullable: true
                    type: boolean
                  sourceRanges:
                    description: The networks that the load balancer admits. An empty list admits all.
                    items:
                      maxLength: 49
                      type: string
                      x-kubernetes-validations:
                      - message: must be a CIDR such as 192.0.2.0/24
                        rule: isCIDR(self)
                    maxItems: 1024
                    nullable: true
                    type: array
                  type:
                    description: By default LoadBalancer. A change to another type gives up the load balancer's address.
                    enum:
                    - LoadBalancer
                    - NodePort
                    - ClusterIP
                    - null
                    nullable: true
                    type: string
                  updatePorts:
                    default: true
                    description: Whether the pods keep the Service's ports in step with the routes.
                    type: boolean
                type: object
                x-kubernetes-validations:
                - message: "an adopted Service keeps its own settings: with adopt, set only name, updatePorts, extraPorts and publishHealthPort"
                  rule: "!self.adopt || !(has(self.annotations) || has(self.sourceRanges) || has(self.ipFamilies) || has(self.ipFamilyPolicy) || has(self.externalTrafficPolicy) || has(self.loadBalancerClass) || has(self.type) || has(self.labels))"
                - message: sourceRanges and loadBalancerClass need the type LoadBalancer
                  rule: "!has(self.type) || self.type == 'LoadBalancer' || !(has(self.sourceRanges) || has(self.loadBalancerClass))"
                - message: externalTrafficPolicy needs the type LoadBalancer or NodePort
                  rule: "!has(self.type) || self.type != 'ClusterIP' || !has(self.externalTrafficPolicy)"
              template:
                description: Nothing is installed. The Proxy only holds settings for the parametersRef of a GatewayClass or a Gateway.
                type: boolean
              tolerations:
                default: []
                description: Taints that the pods tolerate.
                items:
                  description: The pod this Toleration is attached to tolerates any taint that matches the triple <key,value,effect> using the matching operator <operator>.
                  properties:
                    effect:
                      description: Effect indicates the taint effect to match. Empty means match all taint effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                      type: string
                    key:
                      description: Key is the taint key that the toleration applies to. Empty means match all taint keys. If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                      type: string
                    operator:
                      description: Operator represents a key's relationship to the value. Valid operators are Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so that a pod can tolerate all taints of a particular category.
                      type: string
                    tolerationSeconds:
                      description: TolerationSeconds represents the period of time the toleration (which must be of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default, it is not set, which means tolerate the taint forever (do not evict). Zero and negative values will be treated as 0 (evict immediately) by the system.
                      format: int64
                      type: integer
                    value:
                      description: Value is the taint value the toleration matches to. If the operator is Exists, the value should be empty, otherwise just a regular string.
                      type: string
                  type: object
                type: array
              workload:
                default: Deployment
                description: Deployment runs a number of replicas; DaemonSet runs one pod on each node.
                enum:
                - Deployment
                - DaemonSet
                type: string
            type: object
            x-kubernetes-validations:
            - message: "agents reach the hub through the SNI port: set serve.sniPort"
              rule: "!has(self.hub) || (has(self.serve.sniPort) ? self.serve.sniPort != 0 : !self.serve.namespaced)"
            - message: "template can't be changed: create another Proxy"
              rule: (has(self.template) && self.template) == (has(oldSelf.template) && oldSelf.template)
            - message: a DaemonSet has no replica count, so its disruptionBudget takes only a number in minAvailable
              rule: self.workload != 'DaemonSet' || !has(self.disruptionBudget) || !(has(self.disruptionBudget.maxUnavailable) || has(self.disruptionBudget.minAvailable) && type(self.disruptionBudget.minAvailable) != int)
          status:
            description: What the operator last saw.
            nullable: true
            properties:
              address:
                description: The load balancer's first address or host name.
                nullable: true
                type: string
              conditions:
                default: []
                description: Ready, and the conditions that it sums up.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              pods:
                description: Available pods and wanted pods, such as 2/3.
                nullable: true
                type: string
              replicas:
                description: The number of pods that exist, for autoscalers.
                format: int32
                nullable: true
                type: integer
              selector:
                description: The label selector of the pods, for autoscalers.
                nullable: true
                type: string
              service:
                description: The Service that has been seen to exist. While it is named here, it is not created again.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Proxy
        type: object
        x-kubernetes-validations:
        - message: metadata.name must be at most 50 lower-case letters, digits and dashes, and start with a letter
          rule: self.metadata.name.size() <= 50 && self.metadata.name.matches('^[a-z][-a-z0-9]*$')
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: remoteclusters.seedgate.io
spec:
  group: seedgate.io
  names:
    categories:
    - seedgate
    kind: RemoteCluster
    plural: remoteclusters
    singular: remotecluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.tunnel.agents
      name: Agents
      type: integer
    - jsonPath: .status.tunnel.agentVersion
      name: Agent version
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A cluster hosted elsewhere, whose API is served through the proxy.
        properties:
          spec:
            description: How the cluster is reached, and under which names.
            properties:
              allowFrom:
                description: The CIDRs that may connect through the proxy. Unset admits all.
                items:
                  maxLength: 49
                  type: string
                  x-kubernetes-validations:
                  - message: must be a CIDR such as 192.0.2.0/24
                    rule: isCIDR(self)
                maxItems: 1024
                nullable: true
                type: array
              healthCheck:
                description: "How the proxy checks each address: tcp, or an HTTPS path such as /readyz. Unset is no check."
                maxLength: 256
                nullable: true
                pattern: ^(tcp|/[!-~]*)$
                type: string
              hostnames:
                description: The names that lead to the cluster on the proxy's SNI port.
                items:
                  description: A DNS name, or `*.` and a DNS name.
                  maxLength: 253
                  pattern: ^(\*\.)?([-_a-zA-Z0-9]{1,63}\.)*[-_a-zA-Z0-9]{1,63}\.?$
                  type: string
                maxItems: 64
                type: array
              kubeconfigSecretRef:
                description: "For a cluster that accepts connections: a Secret of this namespace with its kubeconfig."
                nullable: true
                properties:
                  key:
                    default: kubeconfig
                    description: The key that holds the kubeconfig. A Secret without `kubeconfig` may have it in `value`.
                    maxLength: 253
                    minLength: 1
                    type: string
                  name:
                    description: The Secret's name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              tunnel:
                description: "For a cluster behind NAT: its agents dial the hub. `seedgate join` prints them."
                nullable: true
                properties:
                  certificateAuthorityData:
                    description: The CA of the cluster's apiserver, in base64 as in a kubeconfig. Only a ClusterProfile uses it.
                    format: byte
                    maxLength: 16384
                    nullable: true
                    type: string
                  proxyRef:
                    description: The Proxy whose hub the agents dial. By default, the oldest one that has a hub.
                    nullable: true
                    properties:
                      name:
                        type: string
                      namespace:
                        type: string
                    required:
                    - name
                    - namespace
                    type: object
                  services:
                    description: What the tunnel carries beside the apiserver. The agents must list each name too.
                    items:
                      description: A named service, which is published as the Service `<cluster>-<name>`.
                      properties:
                        connect:
                          description: Whether the proxy's tunneling port leads to it, by HTTP CONNECT.
                          type: boolean
                        hostnames:
                          description: The names that lead to it on the proxy's SNI port. It must then speak TLS.
                          items:
                            description: A DNS name, or `*.` and a DNS name.
                            maxLength: 253
                            pattern: ^(\*\.)?([-_a-zA-Z0-9]{1,63}\.)*[-_a-zA-Z0-9]{1,63}\.?$
                            type: string
                          maxItems: 64
                          type: array
                        name:
                          description: The name that `seedgate join --service` gives it.
                          maxLength: 32
                          pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                          type: string
                          x-kubernetes-validations:
                          - message: "the tunnel always carries the apiserver: choose another name"
                            rule: self != 'apiserver'
                        port:
                          description: The port of its Service in the seed.
                          format: uint16
                          maximum: 65535.0
                          minimum: 1.0
                          type: integer
                      required:
                      - name
                      - port
                      type: object
                    maxItems: 16
                    type: array
                    x-kubernetes-validations:
                    - message: two services have the same name
                      rule: self.all(a, self.exists_one(b, a.name == b.name))
                type: object
            type: object
            x-kubernetes-validations:
            - message: "set exactly one of kubeconfigSecretRef and tunnel (write `tunnel: {}` for the defaults)"
              rule: has(self.kubeconfigSecretRef) != has(self.tunnel)
          status:
            description: What the operator last saw of the cluster.
            nullable: true
            properties:
              addresses:
                description: "Where connections go: the cluster's apiservers, or the hubs that hold its tunnel."
                items:
                  type: string
                type: array
              conditions:
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              hasBeenReady:
                description: Whether `Ready` has ever been true. It tells a lost cluster from one that has yet to join.
                type: boolean
              observedGeneration:
                format: int64
                nullable: true
                type: integer
              tunnel:
                nullable: true
                properties:
                  agentName:
                    description: The name of the agents' objects in the remote cluster, which `seedgate join` prints.
                    nullable: true
                    type: string
                  agentVersion:
                    description: The version of the agent that has been connected the longest. The first release tells none.
                    nullable: true
                    type: string
                  agents:
                    description: The most agents that any hub is connected to.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  certificateExpires:
                    description: When the newest certificate of the agents expires.
                    format: date-time
                    nullable: true
                    type: string
                  hub:
                    description: The `host:port` that agents dial.
                    type: string
                  image:
                    description: The image that the hub runs.
                    type: string
                  port:
                    description: The cluster's port on the hub's pods. It never changes.
                    format: uint16
                    maximum: 65535.0
                    minimum: 0.0
                    type: integer
                  proxy:
                    description: The Proxy whose hub serves the cluster, as `namespace/name`.
                    type: string
                  serverName:
                    description: The name that agents ask for, and expect in the hub's certificate.
                    type: string
                  services:
                    description: Each of `spec.tunnel.services`.
                    items:
                      properties:
                        message:
                          type: string
                        name:
                          type: string
                        port:
                          description: Its port on the hub's pods.
                          format: uint16
                          maximum: 65535.0
                          minimum: 0.0
                          nullable: true
                          type: integer
                        ready:
                          description: Whether it is published, and a connected agent lists it.
                          type: boolean
                        reason:
                          description: Why it is ready or not, in one word.
                          type: string
                      required:
                      - name
                      - ready
                      - reason
                      type: object
                    type: array
                required:
                - agents
                - hub
                - image
                - port
                - proxy
                - serverName
                type: object
              version:
                description: The version of Kubernetes. For a tunnel, the agents report it unless they have `--target`.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: RemoteCluster
        type: object
        x-kubernetes-validations:
        - message: "the name becomes a Service's: at most 63 lower-case letters, digits and '-', starting with a letter"
          rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')
        - message: each of spec.tunnel.services becomes the Service <cluster>-<name>, of at most 63 characters
          rule: "!has(self.spec.tunnel) || !has(self.spec.tunnel.services) || self.spec.tunnel.services.all(it, size(self.metadata.name) + size(it.name) < 63)"
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: globalservices.seedgate.io
spec:
  group: seedgate.io
  names:
    categories:
    - seedgate
    kind: GlobalService
    plural: globalservices
    singular: globalservice
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Members
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One address for a LoadBalancer Service that runs in several RemoteClusters.
        properties:
          spec:
            description: Which Service of which clusters, and under which names.
            properties:
              allowFrom:
                description: The CIDRs that may connect through the proxy. Unset admits all.
                items:
                  maxLength: 49
                  type: string
                  x-kubernetes-validations:
                  - message: must be a CIDR such as 192.0.2.0/24
                    rule: isCIDR(self)
                maxItems: 1024
                nullable: true
                type: array
              clusterSelector:
                description: Chooses the members among the RemoteClusters of this namespace. `{}` chooses all.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                    items:
                      description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
              healthCheck:
                description: "How the proxy checks each address: tcp, or an HTTPS path such as /readyz. Unset is no check."
                maxLength: 256
                nullable: true
                pattern: ^(tcp|/[!-~]*)$
                type: string
              ports:
                description: The TCP ports of that Service to publish.
                items:
                  properties:
                    hostnames:
                      description: The names that lead to this port on the proxy's SNI port.
                      items:
                        description: A DNS name, or `*.` and a DNS name.
                        maxLength: 253
                        pattern: ^(\*\.)?([-_a-zA-Z0-9]{1,63}\.)*[-_a-zA-Z0-9]{1,63}\.?$
                        type: string
                      maxItems: 64
                      type: array
                    port:
                      description: The port's number, here and in the members.
                      format: uint16
                      maximum: 65535.0
                      minimum: 1.0
                      type: integer
                    tunnelService:
                      description: "For members behind a tunnel: the named service, which must have this port. By default, the\none that is called like the Service."
                      maxLength: 32
                      nullable: true
                      pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                      type: string
                  required:
                  - port
                  type: object
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - port
                x-kubernetes-list-type: map
              service:
                description: The LoadBalancer Service in each member.
                properties:
                  name:
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  namespace:
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                - namespace
                type: object
            required:
            - clusterSelector
            - ports
            - service
            type: object
          status:
            description: What the operator last saw of the members.
            nullable: true
            properties:
              conditions:
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              members:
                description: Each RemoteCluster that the selector chooses.
                items:
                  properties:
                    addresses:
                      description: The published addresses. While the member's API can't be read, the last known ones.
                      items:
                        type: string
                      type: array
                    message:
                      type: string
                    name:
                      description: The RemoteCluster's name.
                      type: string
                    ports:
                      description: The published ports that the member has.
                      items:
                        format: uint16
                        maximum: 65535.0
                        minimum: 0.0
                        type: integer
                      type: array
                    ready:
                      description: Whether its Service was read, and has addresses.
                      type: boolean
                    reason:
                      description: Why it is ready or not, in one word.
                      type: string
                    source:
                      description: The UID of the RemoteCluster and the Service that the addresses were read from.
                      type: string
                  required:
                  - name
                  - ready
                  - reason
                  type: object
                type: array
              observedGeneration:
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: GlobalService
        type: object
        x-kubernetes-validations:
        - message: "the name becomes a Service's: at most 63 lower-case letters, digits and '-', starting with a letter"
          rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')
    served: true
    storage: true
    subresources:
      status: {}
