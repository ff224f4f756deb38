# Three replicas of `serve` on one PostgreSQL database, behind an ingress that does TLS.
# Replace the image and the two addresses. docs/operations.md makes the Secrets and the ConfigMap.
apiVersion: v1
kind: Service
metadata:
  name: pinfold
spec:
  selector: {app.kubernetes.io/name: pinfold}
  ports:
    - {name: http, port: 8787, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pinfold
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: pinfold}
---
# Not a Deployment: each replica keeps its host id, and so its chain in the journal.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: pinfold
spec:
  replicas: 3
  serviceName: pinfold
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: pinfold}
  template:
    metadata:
      labels: {app.kubernetes.io/name: pinfold}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - &pinfold
          name: sync
          image: registry.example/acme/pinfold:1
          args:
            - sync
            - oci://registry.example/acme/policy:latest
            - --trust=/etc/pinfold/trust/trust.json
            - --log-format=json
          env:
            - {name: PINFOLD_KEY_FILE, value: /etc/pinfold/key/secrets.key}
            - name: PINFOLD_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: pinfold-database, key: url}
          resources:
            requests: {cpu: 20m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/pinfold}
            - {name: scratch, mountPath: /tmp}
            - {name: trust, mountPath: /etc/pinfold/trust, readOnly: true}
            - {name: key, mountPath: /etc/pinfold/key, readOnly: true}
        - <<: *pinfold
          name: serve
          args:
            - serve
            - --listen=0.0.0.0:8787
            - --behind-proxy=https://mcp.example.com
            - --log-format=json
          ports:
            - {name: http, containerPort: 8787}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 1Gi}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            initialDelaySeconds: 10
            timeoutSeconds: 10
      volumes:
        - {name: scratch, emptyDir: {}}
        - {name: trust, configMap: {name: pinfold-trust}}
        - {name: key, secret: {secretName: pinfold-key, defaultMode: 288}} # 0440
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
