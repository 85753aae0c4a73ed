{{- $lease := include "berth.lease" . }}
{{- if and $lease (dig "flowSchema" "enabled" true .Values.AsMap) }}
# A busy API server would otherwise queue requests for the Lease behind Berth's own lists and binds.
# A renewal that is late ends the term, and Berth reads the Lease before it binds.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ .Release.Name }}-lease
spec:
  # The level of the cluster's own scheduler's Lease, whose schema has the precedence 100.
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: {{ .Release.Name }}, namespace: {{ quote .Release.Namespace }}}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: [{{ dir $lease | quote }}]
          verbs: [create, get, list, update, watch]
{{- end }}
