apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rocpmc.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "rocpmc.selector" . | nindent 6 }}
  updateStrategy: {{ toJson .Values.updateStrategy }}
  template:
    metadata:
      labels: {{- include "rocpmc.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        checksum/config: {{ include "rocpmc.config" . | sha256sum | quote }}
        kubectl.kubernetes.io/default-container: daemon
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      # Holds and profilers are known by their pids, and only a caller in the daemon's PID namespace can administer it.
      hostPID: true
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 15
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      affinity: {{ toJson .Values.affinity }}
      tolerations: {{ toJson .Values.tolerations }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      {{- if not .Values.mock }}
      initContainers:
        - name: wait-for-driver
          {{- include "rocpmc.image" . | nindent 10 }}
          command: [/bin/sh, -c, "until sh /etc/rocpmc/has-driver.sh --on-host; do sleep 5; done"]
          securityContext:
            runAsUser: 65534
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          resources: {{ toJson .Values.resources.follower }}
          volumeMounts:
            - { name: config, mountPath: /etc/rocpmc, readOnly: true }
      {{- end }}
      containers:
        - name: daemon
          {{- include "rocpmc.image" . | nindent 10 }}
          args: [serve, --config, /etc/rocpmc/rocpmc.toml]
          securityContext:
            runAsUser: 0
            {{- if .Values.mock }}
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            {{- else }}
            # Nothing less lets a container open GPUs that it has not taken away from other pods.
            privileged: true
            {{- end }}
          ports:
            {{- if .Values.metrics.enabled }}
            - { name: metrics, containerPort: {{ int .Values.metrics.port }} }
            {{- end }}
            {{- with .Values.tls.hostPort }}
            - { name: grpc, containerPort: 9465, hostPort: {{ int . }} }
            {{- end }}
          {{- $driver := ternary "" "sh /etc/rocpmc/has-driver.sh && " (not (empty .Values.mock)) }}
          # `plan` fails unless the daemon has loaded the SDK, and found a GPU that it can count on.
          readinessProbe:
            exec:
              command: [/bin/sh, -c, "{{ $driver }}rocpmc --server unix:/run/rocpmc/rocpmc.sock plan GRBM_COUNT"]
            periodSeconds: 20
            timeoutSeconds: 30
          # Only a new container gets the device files of a driver that was loaded again.
          livenessProbe:
            exec:
              command: [/bin/sh, -c, "{{ $driver }}rocpmc status"]
            periodSeconds: 30
            timeoutSeconds: 20
          resources: {{ toJson .Values.resources.daemon }}
          volumeMounts:
            - { name: config, mountPath: /etc/rocpmc, readOnly: true }
            - { name: socket, mountPath: /run/rocpmc }
            - { name: state, mountPath: /var/lib/rocpmc }
            - { name: locks, mountPath: /run/lock }
            {{- if not .Values.mock }}
            # Before it replaces the driver, AMD's GPU operator evicts the pods that mount this path.
            - { name: render-nodes, mountPath: /dev/dri }
            {{- end }}
            {{- if .Values.hostRocmPath }}
            - { name: rocm, mountPath: /host/rocm, readOnly: true }
            {{- end }}
            {{- if .Values.tls.secretName }}
            - { name: tls, mountPath: /etc/rocpmc-tls, readOnly: true }
            {{- end }}
        - name: follower
          {{- include "rocpmc.image" . | nindent 10 }}
          args: [job, follow-kubelet]
          securityContext:
            # Only root may open the kubelet's socket. The image's group `rocpmc` may start and stop jobs.
            runAsUser: 0
            runAsGroup: 9465
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          resources: {{ toJson .Values.resources.follower }}
          volumeMounts:
            # Both are folders, since each side makes its socket anew when it starts.
            - { name: socket, mountPath: /run/rocpmc, readOnly: true }
            - { name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true }
      volumes:
        - name: config
          configMap: { name: {{ .Release.Name | quote }} }
        - name: socket
          hostPath: { path: /run/rocpmc, type: DirectoryOrCreate }
        - name: state
          hostPath: { path: /var/lib/rocpmc, type: DirectoryOrCreate }
        - name: locks
          hostPath: { path: /run/lock, type: DirectoryOrCreate }
        {{- if not .Values.mock }}
        - name: render-nodes
          hostPath: { path: /dev/dri }
        {{- end }}
        - name: pod-resources
          hostPath: { path: {{ printf "%s/pod-resources" .Values.kubeletRoot | quote }}, type: Directory }
        {{- with .Values.hostRocmPath }}
        - name: rocm
          hostPath: { path: {{ quote . }}, type: Directory }
        {{- end }}
        {{- with .Values.tls.secretName }}
        - name: tls
          secret: { secretName: {{ quote . }}, defaultMode: 256 }
        {{- end }}
