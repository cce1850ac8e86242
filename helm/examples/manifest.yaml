# The sidecar without Helm, on Kubernetes 1.29 or newer. It needs a Secret:
#   kubectl create secret generic psp-proxy \
#     --from-literal=redis-url=redis://HOST:6379/0 --from-literal=secret-key=$(openssl rand -hex 32)
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop-psp-proxy
data:
  proxy.yaml: |
    listen: 127.0.0.1:18080
    admin: 0.0.0.0:19090  # Other pods get only health and metrics from it.
    drain: 25s
    redis:
      url: ${PSP_PROXY_REDIS_URL}
    secret_key:
      - ${PSP_PROXY_KEY_SECRET_KEY}
  psp-stripe.yaml: |
    psps:
      stripe:
        profile: stripe
        mode: observe
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 3
  selector:
    matchLabels:
      app: shop
  template:
    metadata:
      labels:
        app: shop
        psp-proxy/fleet: shop-psp-proxy
    spec:
      terminationGracePeriodSeconds: 60  # 30 s for the app to stop, the proxy's drain, and 5 s to spare.
      initContainers:
        - name: psp-proxy
          restartPolicy: Always  # A native sidecar: it starts before the app and stops after it.
          image: psp-proxy:0.1.0
          imagePullPolicy: IfNotPresent
          args: [serve]
          env:
            - {name: PSP_PROXY_CONFIG, value: /etc/psp-proxy}
            - {name: PSP_PROXY_ADMIN_URL, value: "127.0.0.1:19090"}
            - name: PSP_PROXY_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            # Each app on one Redis needs a name of its own.
            - {name: PSP_PROXY_SERVICE, value: "shop.$(PSP_PROXY_NAMESPACE)"}
            # The pod's shared memory outlasts a restart of the container.
            - {name: PSP_PROXY_STATE_DIR, value: /dev/shm/psp-proxy}
            - name: PSP_PROXY_REDIS_URL
              valueFrom:
                secretKeyRef: {name: psp-proxy, key: redis-url}
            - name: PSP_PROXY_KEY_SECRET_KEY
              valueFrom:
                secretKeyRef: {name: psp-proxy, key: secret-key}
          ports:
            - {name: psp-admin, containerPort: 19090}
          startupProbe:
            httpGet: {path: /readyz, port: psp-admin}
            periodSeconds: 1
            timeoutSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: psp-admin}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: psp-admin}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 20m, memory: 96Mi}
            limits: {memory: 768Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            # No subPath, or the config would not reload.
            - {name: psp-proxy-config, mountPath: /etc/psp-proxy, readOnly: true}
      containers:
        - name: shop
          image: shop:1.0
          env:
            - {name: STRIPE_BASE_URL, value: "http://127.0.0.1:18080/stripe"}
            # Add the app's own entries to both.
            - {name: NO_PROXY, value: "127.0.0.1,localhost"}
            - {name: no_proxy, value: "127.0.0.1,localhost"}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: psp-proxy-config
          configMap:
            name: shop-psp-proxy
