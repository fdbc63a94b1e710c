# Two servers on one Redis and one bucket. The secret holds the file that `stoker token` wrote:
#   kubectl create secret generic stoker-server --from-file=tokens --from-file=redis-password
#   kubectl create secret generic stoker-s3 --from-env-file=aws.env
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stoker
spec:
  replicas: 2
  selector:
    matchLabels: {app: stoker}
  template:
    metadata:
      labels: {app: stoker}
    spec:
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532}
      containers:
        - name: server
          image: registry.example/stoker:0.1.0
          command:
            - stoker
            - serve
            - --dir=/var/tmp/stoker
            - --listen=0.0.0.0:7878
            - --tokens=/etc/stoker/tokens
            - --redis=redis://redis:6379
            - --redis-password-file=/etc/stoker/redis-password
            - --s3=s3://my-bucket/stoker
            - --max-size=500G
            - --hot-size=2G
            - --drain-time=10s
          envFrom:
            - secretRef: {name: stoker-s3}
          ports:
            - {name: http, containerPort: 7878}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 4Gi}
          volumeMounts:
            - {name: uploads, mountPath: /var/tmp/stoker}
            - {name: secrets, mountPath: /etc/stoker, readOnly: true}
      volumes:
        - name: uploads
          emptyDir: {}
        - name: secrets
          secret: {secretName: stoker-server}
---
# Plain HTTP, for the cluster's own network. Put TLS in front of it for CI.
apiVersion: v1
kind: Service
metadata:
  name: stoker
spec:
  selector: {app: stoker}
  ports:
    - {name: http, port: 7878, targetPort: http}
