# What the stock kube-scheduler beside Berth needs. The two share a pod, and so a ServiceAccount.
# The built-in roles follow the cluster's version.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-kube-scheduler
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:kube-scheduler
subjects:
  - {kind: ServiceAccount, name: berth, namespace: berth-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-volume-scheduler
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:volume-scheduler
subjects:
  - {kind: ServiceAccount, name: berth, namespace: berth-system}
---
# kube-scheduler reads the cluster's client CA before it opens its health port.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-authentication-reader
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: extension-apiserver-authentication-reader
subjects:
  - {kind: ServiceAccount, name: berth, namespace: berth-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-lease
  namespace: berth-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [berth]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-lease
  namespace: berth-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: berth-lease
subjects:
  - {kind: ServiceAccount, name: berth, namespace: berth-system}
