{{- $served := semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- if and (include "berth.admissionPort" .) (dig "policy" true .Values.admission) $served }}
{{- $name := printf "%s-tenants" .Release.Name }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ list .Release.Namespace "kube-system" | uniq | toJson }}
  variables:
    # Only Berth, other schedulers and device plugins write these annotations.
    - name: records
      expression: >-
        ['kube-berth.io/admitted', 'kube-berth.io/backfill', 'kube-berth.io/bound-as', 'kube-berth.io/nominated',
         'kube-berth.io/bound-limit', 'hami.io/bind-phase', 'hami.io/bind-time', 'hami.io/vgpu-devices-allocated',
         'hami.io/vgpu-devices-to-allocate', 'hami.io/vgpu-mig-allocations', 'hami.io/vgpu-node', 'hami.io/vgpu-time',
         'hami.io/amd-devices-allocated', 'hami.io/amd-devices-to-allocate', 'hami.io/amd-cu-allocated',
         'hami.io/dcu-devices-allocated', 'hami.io/dcu-devices-to-allocate', 'predicate-time',
         {{- range list "310P" "910A" "910B2" "910B3" "910B4" "910B4-1" "910C" }}
         'hami.io/Ascend{{ . }}-devices-allocated', 'hami.io/Ascend{{ . }}-devices-to-allocate', 'huawei.com/Ascend{{ . }}',
         {{- end }}
         'volcano.sh/bind-phase', 'volcano.sh/bind-time', 'volcano.sh/devices-to-allocate',
         'volcano.sh/vgpu-ids-new', 'volcano.sh/vgpu-node', 'volcano.sh/vgpu-time',
         'volcano.sh/gpu-assigned', 'volcano.sh/gpu-index', 'volcano.sh/predicate-time',
         'ALIYUN_COM_GPU_MEM_ASSIGNED', 'ALIYUN_COM_GPU_MEM_ASSUME_TIME', 'ALIYUN_COM_GPU_MEM_DEV',
         'ALIYUN_COM_GPU_MEM_IDX', 'ALIYUN_COM_GPU_MEM_POD']
    # A pod's owner writes these, as annotations or labels, until the pod is bound. An operator's other keys stay
    # free, since some are written on running pods with a namespace's rights, as by JobSet's restart agent.
    - name: standing
      expression: >-
        ['scheduling.volcano.sh/queue-name', 'volcano.sh/preemptable', 'volcano.sh/task-priority',
         'scheduling.k8s.io/group-name', 'scheduling.volcano.sh/group-name', 'scheduling.x-k8s.io/pod-group',
         'kube-berth.io/min-member', 'volcano.sh/task-spec', 'kube-berth.io/subgroup',
         'kube-berth.io/required-topology', 'kube-berth.io/preferred-topology', 'kube-berth.io/subgroup-topology',
         'kueue.x-k8s.io/podset-required-topology', 'kueue.x-k8s.io/podset-preferred-topology',
         'kube-berth.io/time-limit', 'kueue.x-k8s.io/max-exec-time-seconds',
         'kube-berth.io/gang', 'job-name', 'batch.kubernetes.io/job-name', 'batch.kubernetes.io/job-completion-index',
         'jobset.sigs.k8s.io/jobset-name', 'jobset.sigs.k8s.io/jobset-uid', 'jobset.sigs.k8s.io/restart-attempt',
         'jobset.sigs.k8s.io/replicatedjob-name', 'jobset.sigs.k8s.io/job-index',
         'alpha.jobset.sigs.k8s.io/exclusive-topology', 'alpha.jobset.sigs.k8s.io/node-selector',
         'leaderworkerset.sigs.k8s.io/name', 'leaderworkerset.sigs.k8s.io/size',
         'leaderworkerset.sigs.k8s.io/group-index', 'leaderworkerset.sigs.k8s.io/worker-index',
         'leaderworkerset.sigs.k8s.io/template-revision-hash', 'leaderworkerset.sigs.k8s.io/exclusive-topology',
         'leaderworkerset.sigs.k8s.io/subgroup-index', 'leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology',
         'ray.io/cluster', 'ray.io/group', 'ray.io/node-type', 'ray.io/worker-group-replica-name',
         'training.kubeflow.org/job-name', 'training.kubeflow.org/job-role', 'training.kubeflow.org/operator-name',
         'training.kubeflow.org/replica-type', 'training.kubeflow.org/replica-index',
         'grove.io/podgang', 'grove.io/podclique',
         'kueue.x-k8s.io/managed', 'kueue.x-k8s.io/workload', 'kueue.x-k8s.io/podset',
         'kueue.x-k8s.io/cluster-queue-name', 'kueue.x-k8s.io/local-queue-name',
         'kueue.x-k8s.io/pod-group-name', 'kueue.x-k8s.io/pod-group-total-count',
         'kueue.x-k8s.io/pod-group-fast-admission', 'kueue.x-k8s.io/pod-group-pod-index',
         'kueue.x-k8s.io/pod-index-offset', 'kueue.x-k8s.io/podset-slice-size',
         'kueue.x-k8s.io/podset-slice-required-topology', 'kueue.x-k8s.io/podset-slice-required-topology-constraints']
    - name: isNew
      expression: request.operation == 'CREATE'
    - name: isServed
      expression: object.spec.schedulerName in {{ include "berth.schedulerNames" . }}
    - name: notes
      expression: object.metadata.?annotations.orValue({})
    - name: oldNotes
      expression: "variables.isNew ? {} : oldObject.metadata.?annotations.orValue({})"
    - name: controllers
      expression: object.metadata.?ownerReferences.orValue([]).filter(owner, owner.?controller.orValue(false))
    # The names of plugins' and controllers' accounts vary, so they are known by their rights in all namespaces.
    - name: isTrusted
      expression: >-
        authorizer.group('').resource('pods').check('patch').allowed() ||
        authorizer.group('').resource('pods').check('update').allowed()
    - name: forged
      expression: variables.records.filter(key, variables.notes[?key] != variables.oldNotes[?key])
    - name: wasBound
      expression: "!variables.isNew && variables.isServed && oldObject.spec.?nodeName.orValue('') != ''"
    - name: changed
      expression: >-
        !variables.wasBound ? [] :
        variables.standing.filter(key, variables.notes[?key] != variables.oldNotes[?key] ||
          object.metadata.?labels[?key] != oldObject.metadata.?labels[?key])
    # Such a pod's gang goes by the Job that controls it.
    - name: changesJob
      expression: >-
        variables.wasBound && (variables.notes[?'kube-berth.io/gang'].orValue('') == 'true' ||
          object.metadata.?labels[?'scheduling.x-k8s.io/pod-group'].hasValue()) &&
        variables.controllers.filter(owner, owner.kind == 'Job') !=
        oldObject.metadata.?ownerReferences.orValue([]).filter(owner,
          owner.?controller.orValue(false) && owner.kind == 'Job')
    - name: hasDevices
      expression: >-
        size(object.spec.?resourceClaims.orValue([])) > 0 ||
        (object.spec.containers + object.spec.?initContainers.orValue([])).exists(container,
          container.?resources.?limits.orValue({}).exists(name,
            name.contains('/') && string(container.resources.limits[name]) != '0'))
    # Anybody can write an owner reference, so the maker must also be the controller of DaemonSets.
    - name: isOfItsNode
      expression: >-
        'system:nodes' in request.userInfo.?groups.orValue([]) ||
        variables.controllers.exists(owner, owner.kind == 'DaemonSet') &&
        authorizer.group('apps').resource('daemonsets').subresource('status').check('update').allowed()
    - name: isBerths
      expression: >-
        variables.isNew && namespaceObject.metadata.?labels[?'kube-berth.io/managed'].orValue('') == 'true' &&
        !variables.isOfItsNode
    - name: mustGoThroughBerth
      expression: variables.isBerths && variables.hasDevices
  validations:
    # A controller is trusted with its own writes, but makes pods from a tenant's template.
    - expression: >-
        size(variables.forged) == 0 ||
        !(variables.isNew && size(variables.controllers) > 0) && variables.isTrusted
      messageExpression: >-
        'only Berth and device plugins write ' + variables.forged.join(', ') +
        '; leave these annotations out of a pod that you copy'
      reason: Forbidden
    - expression: size(variables.changed) == 0 || variables.isTrusted
      messageExpression: >-
        'a pod keeps the queue, gang and protection that it was bound with, so ' +
        variables.changed.join(', ') + ' cannot change; recreate the pod'
      reason: Forbidden
    - expression: "!variables.changesJob || variables.isTrusted"
      message: a gang's member keeps the Job that it was bound with; recreate the pod
      reason: Forbidden
    - expression: >-
        variables.isNew || !variables.isServed ||
        !oldObject.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'kube-berth.io/queue') ||
        object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'kube-berth.io/queue') ||
        variables.isTrusted
      message: Berth lifts the gate kube-berth.io/queue once the pod's queue admits it; `berth explain` says why it waits
      reason: Forbidden
    # The webhook leaves a DaemonSet's pod to the default scheduler, which preempts with no regard to queues.
    - expression: >-
        !object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'DaemonSet') || !variables.isBerths
      message: in a namespace that Berth manages, only the controller of DaemonSets makes their pods
      reason: Forbidden
    - expression: object.spec.?nodeName.orValue('') == '' || !variables.mustGoThroughBerth
      message: in a namespace that Berth manages, a pod with devices cannot set nodeName; use a nodeSelector
      reason: Forbidden
    - expression: variables.isServed || object.spec.schedulerName != 'default-scheduler' || !variables.mustGoThroughBerth
      message: >-
        in a namespace that Berth manages, a pod with devices goes to Berth, whose webhook did not take this one;
        try again, or set schedulerName: {{ include "berth.schedulerNames" . | fromJsonArray | first }}
      reason: Forbidden
---
# Without its finalizer, a ResourceClaim can be deleted while its pod runs, or is never freed.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-claims
  labels:
    {{- include "berth.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [resource.k8s.io], apiVersions: ["*"], resources: [resourceclaims], operations: [UPDATE]}
  validations:
    - expression: >-
        !oldObject.?status.?allocation.hasValue() ||
        !('resource.kubernetes.io/delete-protection' in oldObject.metadata.?finalizers.orValue([])) ||
        'resource.kubernetes.io/delete-protection' in object.metadata.?finalizers.orValue([]) ||
        authorizer.group('resource.k8s.io').resource('resourceclaims').check('update').allowed() ||
        authorizer.group('resource.k8s.io').resource('resourceclaims').check('patch').allowed()
      message: an allocated ResourceClaim keeps its finalizer until its devices are freed; delete its pods
      reason: Forbidden
{{- range list $name (print $name "-claims") }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ . }}
  labels:
    {{- include "berth.labels" $ | nindent 4 }}
spec:
  policyName: {{ . }}
  validationActions: [Deny]
{{- end }}
{{- end }}
