# A real call: through the Service and the network policy, with TLS and a key, down to Redis.
apiVersion: v1
kind: Pod
metadata:
  {{- include "ritmo.metadata" (list . "test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "ritmo.pod" (list . .Values.coordinator) | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: status
      args: [status]
      {{- include "ritmo.container" (list . "coordinator") | nindent 6 }}
  {{- include "ritmo.volumes" (list . "coordinator") | nindent 2 }}
