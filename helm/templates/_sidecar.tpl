{{/*
The templates that add the proxy to a workload. Each takes this chart's context,
which a parent chart gets with `index .Subcharts "psp-proxy"`.
*/}}

{{/* For the pod's labels. The PodMonitor selects by it. */}}
{{- define "psp-proxy.podLabels" -}}
psp-proxy/fleet: {{ include "psp-proxy.name" . | quote }}
{{- end }}

{{/* For `initContainers`. It starts before the app, stops after it, and lets a Job finish. */}}
{{- define "psp-proxy.sidecar" -}}
{{- include "psp-proxy.container" . }}
  restartPolicy: Always
{{- end }}

{{/* For the first place in `containers`, on Kubernetes before 1.29. A Job with it never finishes. */}}
{{- define "psp-proxy.plainSidecar" -}}
{{- include "psp-proxy.container" . }}
  lifecycle:
    # The kubelet starts the next container only when this hook returns.
    postStart:
      exec:
        command:
          - python3
          - -c
          - |
            import socket, sys, time
            for _ in range(600):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", {{ int .Values.ports.proxy }})) == 0:
                        sys.exit()
                time.sleep(0.2)
            sys.exit("psp-proxy did not start")
    # All containers are told to stop at once, and an idle proxy would leave before the app's last payment.
    preStop:
      exec:
        command: [sleep, {{ int .Values.app.shutdownSeconds | quote }}]
{{- end }}

{{/* For `volumes`. */}}
{{- define "psp-proxy.volumes" -}}
- name: psp-proxy-config
  configMap:
    name: {{ include "psp-proxy.name" . }}
{{- with .Values.extraVolumes }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* For the app's `env`: each PSP's base URL, and NO_PROXY so that an egress proxy is not asked for loopback. */}}
{{- define "psp-proxy.appEnv" -}}
{{- range $name, $text := include "psp-proxy.psps" . | fromJson }}
{{- $psp := fromYaml $text }}
{{- $url := printf "http://127.0.0.1:%d/%s" (int $.Values.ports.proxy) $name }}
{{- if $psp.listen }}
{{- $port := regexFind "[0-9]+$" (toString $psp.listen) }}
{{- $url = printf "%s:%s" (ternary "http://127.0.0.1" "https://localhost" (empty $psp.listen_tls)) $port }}
{{- end -}}
- name: {{ get $.Values.app.baseUrlEnv $name | default (printf "%s_BASE_URL" (regexReplaceAll "[.-]" (upper $name) "_")) | quote }}
  value: {{ $url | quote }}
{{ end }}
{{- $direct := concat (list "127.0.0.1" "localhost") .Values.app.noProxy | uniq | join "," | quote -}}
- name: NO_PROXY
  value: {{ $direct }}
- name: no_proxy
  value: {{ $direct }}
{{- end }}

{{/* For `terminationGracePeriodSeconds`: the app stops, then the proxy drains, with 5 s to record and exit. */}}
{{- define "psp-proxy.gracePeriod" -}}
{{ add .Values.app.shutdownSeconds .Values.drainSeconds 5 }}
{{- end }}

{{- define "psp-proxy.container" -}}
- name: psp-proxy
  {{- include "psp-proxy.runsImage" . | nindent 2 }}
  args: [serve]
  env:
    - name: PSP_PROXY_CONFIG
      value: /etc/psp-proxy
    # For `kubectl exec ... psp-proxy status`.
    - name: PSP_PROXY_ADMIN_URL
      value: "{{ ternary "[::1]" "127.0.0.1" (eq .Values.adminHost "[::]") }}:{{ int .Values.ports.admin }}"
    # Changes, and so rolls the pods, with the settings that a reload cannot apply.
    - name: PSP_PROXY_STARTUP_CHECKSUM
      value: {{ include "psp-proxy.startupChecksum" . | quote }}
    # The default of `service`. It is not in the ConfigMap, which pods of an older version also read.
    - name: PSP_PROXY_NAMESPACE
      valueFrom:
        fieldRef: {fieldPath: metadata.namespace}
    - name: PSP_PROXY_SERVICE
      value: "{{ .Release.Name }}.$(PSP_PROXY_NAMESPACE)"
    # The pod's shared memory outlasts a container's restart, and unlike an emptyDir does not hinder a drain.
    - name: PSP_PROXY_STATE_DIR
      value: /dev/shm/psp-proxy
    {{- include "psp-proxy.secretEnv" . | nindent 4 }}
    {{- with .Values.extraEnv }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  ports:
    - name: psp-admin
      containerPort: {{ int .Values.ports.admin }}
  startupProbe:
    httpGet: {path: /readyz, port: psp-admin}
    periodSeconds: 1
    timeoutSeconds: 1
    failureThreshold: 120
  readinessProbe:
    httpGet: {path: /readyz, port: psp-admin}
    periodSeconds: 5
    timeoutSeconds: 3
  # The probe is patient, because a restart leaves the outcome of every payment in flight unknown.
  livenessProbe:
    httpGet: {path: /healthz, port: psp-admin}
    periodSeconds: 10
    timeoutSeconds: 5
    failureThreshold: 6
  resources:
    {{- toYaml .Values.resources | nindent 4 }}
  volumeMounts:
    # The whole folder: Kubernetes never updates a subPath, so the config would not reload.
    - name: psp-proxy-config
      mountPath: /etc/psp-proxy
      readOnly: true
    {{- with .Values.extraVolumeMounts }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
