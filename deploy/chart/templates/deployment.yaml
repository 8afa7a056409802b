{{- $tls := .Values.temporal.tls -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "eksflow.name" . }}
  labels: {{- include "eksflow.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "eksflow.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "eksflow.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: {{ include "eksflow.serviceAccount" . }}
      # The service account has no RBAC permissions. A teardown uses the mounted CA to detect the worker's own cluster.
      automountServiceAccountToken: true
      # A Service named temporal would otherwise add TEMPORAL_* variables.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: {{ quote .Values.image }}
          args: {{- include "eksflow.args" . | nindent 12 }}
          env: {{- include "eksflow.env" . | nindent 12 }}
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            {{- if $tls.caSecret.name }}
            - {name: temporal-ca, mountPath: /etc/eksflow/ca, readOnly: true}
            {{- end }}
            {{- if $tls.clientSecret }}
            - {name: temporal-client, mountPath: /etc/eksflow/client, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- with $tls.caSecret.name }}
        - name: temporal-ca
          secret:
            secretName: {{ quote . }}
            items: [{key: {{ quote $tls.caSecret.key }}, path: {{ quote $tls.caSecret.key }}}]
        {{- end }}
        {{- with $tls.clientSecret }}
        - name: temporal-client
          secret: {secretName: {{ quote . }}, defaultMode: 288} # 0440
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
      topologySpreadConstraints:
        {{- range .Values.spreadOver }}
        - topologyKey: {{ quote . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "eksflow.selector" $ | nindent 14 }}
        {{- end }}
      {{- range $field, $value := pick .Values "affinity" "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" }}
      {{- with $value }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
