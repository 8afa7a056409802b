{{- if .Values.disruptionBudget }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "eksflow.name" . }}
  labels: {{- include "eksflow.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  # No worker is Ready while Temporal is down, and that must not block a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "eksflow.selector" . | nindent 6 }}
{{- end }}
