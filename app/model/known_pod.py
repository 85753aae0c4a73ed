"""The fields of a pod's spec in Kubernetes 1.29 to 1.37, as deep as they could close a node to it.

Preferences, probes, the environment and the like close none, so anything may stand in them. Containers,
their mounts and security contexts are looked into, since kubelets declare features for what is new there.
"""

from app.model.known_fields import LABEL_SELECTOR, NODE_SELECTOR, Known, one_of, words

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

# An effect that Berth does not know is harmless here: it only matches taints that have the same.
TOLERATION: Known = words("key value effect tolerationSeconds") | {
    "operator": one_of("Equal", "Exists", "Gt", "Lt")
}
AFFINITY_TERM: Known = words("topologyKey namespaces matchLabelKeys mismatchLabelKeys") | {
    "labelSelector": LABEL_SELECTOR,
    "namespaceSelector": LABEL_SELECTOR,
}
SPREAD: Known = words("topologyKey maxSkew minDomains matchLabelKeys") | {
    "labelSelector": LABEL_SELECTOR,
    "whenUnsatisfiable": one_of("DoNotSchedule", "ScheduleAnyway"),
    "nodeAffinityPolicy": one_of("Honor", "Ignore"),
    "nodeTaintsPolicy": one_of("Honor", "Ignore"),
}
PREEMPTION_POLICY = one_of("PreemptLowerPriority", "Never")

# The kinds of storage that both a pod and a PersistentVolume can name.
VOLUME_SOURCES = words(
    "awsElasticBlockStore azureDisk azureFile cephfs cinder csi fc flexVolume flocker gcePersistentDisk "
    "glusterfs hostPath iscsi nfs photonPersistentDisk portworxVolume quobyte rbd scaleIO storageos "
    "vsphereVolume"
)
_VOLUME: Known = (
    VOLUME_SOURCES
    | words("name configMap downwardAPI emptyDir gitRepo image projected secret")
    | {"persistentVolumeClaim": words("claimName readOnly"), "ephemeral": words("volumeClaimTemplate")}
)

_SECURITY = words(
    "appArmorProfile runAsGroup runAsNonRoot runAsUser seLinuxOptions seccompProfile windowsOptions"
)
_RESOURCES: Known = words("requests limits") | {"claims": words("name request")}
_CONTAINER: Known = words(
    "name image imagePullPolicy command args workingDir env envFrom lifecycle livenessProbe readinessProbe "
    "startupProbe resizePolicy volumeDevices terminationMessagePath terminationMessagePolicy stdin stdinOnce "
    "tty"
) | {
    "resources": _RESOURCES,
    "ports": words("name containerPort hostPort hostIP protocol"),
    "restartPolicy": one_of("Always", "OnFailure", "Never"),
    "restartPolicyRules": words("exitCodes") | {"action": one_of("Restart", "RestartAllContainers")},
    "volumeMounts": words(
        "name mountPath mountPropagation readOnly recursiveReadOnly subPath subPathExpr bindMountOptions"
    ),
    "securityContext": _SECURITY
    | words("allowPrivilegeEscalation capabilities privileged procMount readOnlyRootFilesystem"),
}
_AFFINITY: Known = {
    "nodeAffinity": {REQUIRED: NODE_SELECTOR, PREFERRED: None},
    "podAffinity": {REQUIRED: AFFINITY_TERM, PREFERRED: None},
    "podAntiAffinity": {REQUIRED: AFFINITY_TERM, PREFERRED: None},
}
_CLAIM_SOURCE = words("resourceClaimName resourceClaimTemplateName")

POD_SPEC: Known = words(
    "activeDeadlineSeconds automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks "
    "ephemeralContainers evictionResponders hostAliases hostIPC hostNetwork hostPID hostUsers hostname "
    "hostnameOverride imagePullSecrets nodeName nodeSelector os overhead priority priorityClassName "
    "readinessGates restartPolicy runtimeClassName schedulerName schedulingGates serviceAccount "
    "serviceAccountName setHostnameAsFQDN shareProcessNamespace subdomain terminationGracePeriodSeconds"
) | {
    "affinity": _AFFINITY,
    "containers": _CONTAINER,
    "initContainers": _CONTAINER,
    "preemptionPolicy": PREEMPTION_POLICY,
    "resourceClaims": words("name") | _CLAIM_SOURCE | {"source": _CLAIM_SOURCE},
    "resources": _RESOURCES,
    "schedulingGroup": words("podGroupName"),
    "securityContext": _SECURITY
    | words("fsGroup fsGroupChangePolicy seLinuxChangePolicy supplementalGroups supplementalGroupsPolicy")
    | words("sysctls"),
    "tolerations": TOLERATION,
    "topologySpreadConstraints": SPREAD,
    "volumes": _VOLUME,
    "workloadRef": words("name podGroup podGroupReplicaKey"),
}
