# A working install needs `warehouse` and `auth.existingSecret`. No value holds a secret: each names one.

# Location of the default catalog, `lance`: an s3://, gs:// or az:// URI, or a folder on the `persistence` volume.
warehouse: ""
# Location of what the replicas share. Empty means `_lancegate` in the warehouse.
state: ""

# Access to the warehouse's object store.
storage:
  # Object store keys that are no secret, such as `aws_region` and `aws_endpoint`.
  options: {}
  # A Secret whose keys become environment variables, such as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
  # Leave it empty with a cloud identity (see `serviceAccount.annotations`).
  existingSecret: ""

# Who may call. Set `existingSecret`, or `allowAnonymous`, or both.
auth:
  # The Secret that holds the signing secret and the password hashes.
  existingSecret: ""
  # Its key for the signing secret, of at least 32 bytes.
  secretKey: secret
  # Its keys for secrets that are still accepted during a rotation.
  previousSecretKeys: []
  # Alone: anyone who reaches the port may do anything. Beside `existingSecret`: calls without a token get the role `anonymous`.
  allowAnonymous: false
  # Users who log in by password: `ada: {passwordHashKey: ada, roles: [lancegate-reader]}`.
  # `passwordHashKey` is the Secret's key for the output of `lancegate hash-password`. A user may also have `claims`.
  users: {}
  # Roles, each with `read`, `write` and `alter` lists of catalog.database.table patterns, or `admin: true`.
  # A role may also have the policies `rows` and `hide`, and `models`, `running`, `memory_bytes` and `query_timeout`.
  roles:
    # May do anything. Set it to null to remove it.
    lancegate-admin: {admin: true}
    # May read every table. Set it to null to remove it.
    lancegate-reader: {read: ["*.*.*"]}
  # Accept the tokens of an OpenID Connect provider.
  oidc:
    # The provider's issuer URL. Empty means off.
    issuer: ""
    # The audience that its tokens must name.
    audience: ""
    # The claim that lists roles. Dots reach into objects.
    rolesClaim: roles

# TLS for clients, and between the replicas of a cluster. A renewed certificate is used without a restart.
tls:
  # A Secret with `tls.crt` and `tls.key`. Empty means no TLS.
  existingSecret: ""
  # Its key for the issuing authority, which `helm test` trusts. Empty means the public roots.
  caKey: ca.crt
  # Require of each client a certificate from the authority under `caKey`.
  requireClientCertificate: false

# The port for LanceDB clients and the Lance REST namespace. The Ingress and the GRPCRoute carry only Flight.
http:
  # Open it, on the pods and on the Service.
  enabled: false
  # Its number on both.
  port: 10024

# Lets the replicas share the work of one large query. Needs `auth.existingSecret`.
cluster:
  # Make a headless Service through which the replicas find each other.
  enabled: false
  # The port for their calls to each other.
  port: 50052

# Any other server setting, spelled as in the TOML file: `limits: {query_timeout: 10m}`. It wins over what the chart derives.
# Give a secret as "${NAME}", and NAME through `extraEnv`.
config: {}

# The container image. None is published: build the Dockerfile and push it where the cluster can pull it.
image:
  # The image's name, with its registry.
  repository: lancegate
  # Empty means the chart's appVersion.
  tag: ""
  # A `sha256:` digest, which wins over the tag.
  digest: ""
  # When the node pulls the image.
  pullPolicy: IfNotPresent
# Secrets for pulling the image: `- name: registry`.
imagePullSecrets: []

# Number of replicas, unless `autoscaling` is on.
replicaCount: 2
# Replaces the chart's name in labels and object names.
nameOverride: ""
# Replaces the whole name of the objects.
fullnameOverride: ""
# Labels for every object.
commonLabels: {}

# The container's resources. Without a memory limit the server sizes itself by the node's memory.
resources:
  # What the scheduler reserves.
  requests: {cpu: "1", memory: 4Gi}
  # What the container may not pass.
  limits: {memory: 4Gi}

# Percentages of `resources.limits.memory`, at most 90 together. The rest is for buffers and the process itself.
memory:
  # Sorts, joins and aggregations.
  query: 30
  # Opened indexes.
  indexCache: 12
  # Manifests and file footers.
  metadataCache: 3
  # Decoded columns.
  decodedCache: 15
  # All index builds of a replica together.
  indexBuilds: 30

# The one writable folder, /scratch, for spill files and the disk cache.
scratch:
  # The pod is evicted when it writes more than this.
  sizeLimit: 20Gi
  # The part of it that caches blocks from object stores. 0 is off.
  diskCache: 8Gi

# A volume for a local warehouse. Commits need hard links, as block volumes, NFS and CephFS have them.
# Azure Files over SMB, gcsfuse and blobfuse lack them, and the server refuses to start there: use the store's URI.
persistence:
  # Mount a volume at `mountPath`.
  enabled: false
  # Where it is mounted. `warehouse` is this folder or one inside it.
  mountPath: /data
  # A claim to use. Empty means that the chart makes one, which an uninstall keeps.
  existingClaim: ""
  # A class whose volumes have hard links. Empty means the cluster's default class.
  storageClass: ""
  # More than one replica needs ReadWriteMany, on a file system with hard links such as NFS.
  accessMode: ReadWriteMany
  # Size of the claim that the chart makes.
  size: 100Gi

# What follows SIGTERM. The pod's termination grace period is their sum plus 5 seconds.
shutdown:
  # How long a replica keeps serving while balancers notice that it is unready.
  delaySeconds: 5
  # How long streams and commits then get to finish.
  graceSeconds: 30

# Logs, on standard error.
log:
  # `json` or `text`.
  format: json
  # A level, or a `tracing` filter.
  level: info
# An OTLP collector's gRPC address, such as http://collector:4317. Empty means no traces.
otlpEndpoint: ""

# Where the container listens.
listen:
  # "[::]" for IPv6.
  address: 0.0.0.0
  # Flight SQL.
  grpcPort: 50051
  # Metrics and probes, in plain HTTP.
  metricsPort: 9090

# The Service for clients. Metrics have a separate one, which never leaves the cluster.
service:
  # ClusterIP, NodePort or LoadBalancer.
  type: ClusterIP
  # The port that clients use.
  port: 50051
  # Resolve to the pods' own addresses, for clients that balance by themselves.
  headless: false
  # Annotations, such as a cloud balancer's.
  annotations: {}

# The pods' identity.
serviceAccount:
  # Make a service account.
  create: true
  # Empty means the release's name, or `default` if none is made.
  name: ""
  # For a cloud identity, such as `eks.amazonaws.com/role-arn` or `iam.gke.io/gcp-service-account`.
  annotations: {}

# Annotations for the pods.
podAnnotations: {}
# Labels for the pods, such as `azure.workload.identity/use`.
podLabels: {}
# The pods' security context.
podSecurityContext:
  # Refuse to start as root.
  runAsNonRoot: true
  # The image's user.
  runAsUser: 65532
  # The image's group.
  runAsGroup: 65532
  # Lets that user read the TLS key and write the volumes.
  fsGroup: 65532
  # Spares a large warehouse a walk at every start.
  fsGroupChangePolicy: OnRootMismatch
  # The runtime's filter of system calls.
  seccompProfile: {type: RuntimeDefault}
# The container's security context.
securityContext:
  # No setuid programs.
  allowPrivilegeEscalation: false
  # Only /scratch and the warehouse volume are written.
  readOnlyRootFilesystem: true
  # The server needs none.
  capabilities: {drop: [ALL]}

# Timing of the probes. They ask the metrics port, so TLS does not affect them.
probes:
  # Until the first answer.
  startup: {periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 60}
  # Never depends on storage.
  liveness: {periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6}
  # Fails from SIGTERM on.
  readiness: {periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 3}

# Limits voluntary evictions when there is more than one replica.
podDisruptionBudget:
  # Make the budget.
  enabled: true
  # A number or a percentage of the replicas.
  maxUnavailable: 1

# Empty means spread over nodes and zones where possible.
topologySpreadConstraints: []
# Node labels that the pods require.
nodeSelector: {}
# Taints that the pods tolerate.
tolerations: []
# The pods' affinity rules.
affinity: {}
# The pods' priority class.
priorityClassName: ""

# More environment variables, as in a container.
extraEnv: []
# More volumes, as in a pod.
extraVolumes: []
# Their mounts, as in a container.
extraVolumeMounts: []

# A HorizontalPodAutoscaler.
autoscaling:
  # Scale by CPU, and ignore `replicaCount`.
  enabled: false
  # The fewest replicas.
  minReplicas: 2
  # The most replicas.
  maxReplicas: 8
  # The target, as a percentage of the CPU request.
  targetCPUUtilizationPercentage: 70
  # A new replica starts with cold caches, so shrink slowly.
  scaleDownStabilizationSeconds: 600

# An Ingress. It carries the annotations that ingress-nginx needs for gRPC.
ingress:
  # Make the Ingress.
  enabled: false
  # Its class.
  className: ""
  # The host name that clients use.
  host: ""
  # The Secret with that host's certificate. Most controllers speak HTTP/2 only over TLS.
  tlsSecret: ""
  # More annotations, which win over the chart's.
  annotations: {}

# A Gateway API GRPCRoute.
grpcRoute:
  # Make the route.
  enabled: false
  # The gateways to attach to: `- name: public`.
  parentRefs: []
  # The host names that clients use.
  hostnames: []
  # What runs those gateways: `envoy` for Envoy Gateway, or `other`, whose timeouts you lift yourself.
  # Empty means `envoy` if the cluster has Envoy Gateway's kinds, and `other` if not.
  gateway: ""
  # With `envoy`, the spec of the route's BackendTrafficPolicy, without its target.
  envoyPolicy:
    # Envoy would end each call after 15 seconds. The server has its own limit, `limits.query_timeout`.
    timeout: {http: {requestTimeout: 0s}}

# A NetworkPolicy.
networkPolicy:
  # Make the policy.
  enabled: false
  # Peers that may reach the Flight and HTTP ports. The default is the release's namespace.
  clients: [{podSelector: {}}]
  # Peers that may reach the metrics port. The default is every namespace.
  scrapers: [{namespaceSelector: {}}]
  # Egress rules, to which DNS is added. Empty leaves egress open.
  egress: []

# A ServiceMonitor for the Prometheus operator.
serviceMonitor:
  # Make the monitor.
  enabled: false
  # Time between scrapes.
  interval: 30s
  # Labels by which Prometheus selects it.
  labels: {}

# Alert rules for the Prometheus operator.
prometheusRule:
  # Make the rules.
  enabled: false
  # Labels by which Prometheus selects them.
  labels: {}

# A Grafana dashboard, in a ConfigMap.
dashboard:
  # Make the ConfigMap.
  enabled: false
  # Labels by which Grafana's sidecar finds it.
  labels: {grafana_dashboard: "1"}

# What `helm test` runs.
test:
  # The statement. The default one reads the warehouse.
  query: SHOW DATABASES
  # The role of the short-lived token that it uses.
  role: lancegate-reader
  # The name to connect to, which a certificate must cover. Empty means NAME.NAMESPACE.svc.
  host: ""
