# An agent on each GPU node of one pool. Its token has the role `agent`:
#   kubectl create secret generic stoker-agent --from-file=token=agent.token
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: stoker-agent
spec:
  selector:
    matchLabels: {app: stoker-agent}
  template:
    metadata:
      labels: {app: stoker-agent}
    spec:
      nodeSelector: {pool: search}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      runtimeClassName: nvidia
      automountServiceAccountToken: false
      containers:
        - name: agent
          image: registry.example/stoker:0.1.0
          command: [stoker, agent, --name=$(NODE_NAME), --label=pool=search, --max-size=100G]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - {name: STOKER_CACHE_URL, value: "http://stoker:7878"}
            - {name: STOKER_CACHE_DIR, value: /var/lib/stoker}
            - {name: STOKER_TOKEN_FILE, value: /etc/stoker/token}
            # It sees every GPU and claims none. A request for one would take it from the replicas.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: compute}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          volumeMounts:
            - {name: store, mountPath: /var/lib/stoker}
            - {name: token, mountPath: /etc/stoker, readOnly: true}
      volumes:
        - name: store
          hostPath: {path: /var/lib/stoker, type: DirectoryOrCreate}
        - name: token
          secret: {secretName: stoker-agent}
