# Your service. deploy.yml fills in DIGEST once the gate has passed.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: search
spec:
  replicas: 8
  selector:
    matchLabels: {app: search}
  template:
    metadata:
      labels: {app: search}
    spec:
      nodeSelector: {pool: search}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      runtimeClassName: nvidia
      initContainers:
        # For a node that joined after the gate, or a fleet without agents. Where the release is
        # already whole, this makes no request. The tag is the node's own: with a fixed one, each
        # release takes over the pin of an earlier one.
        - name: prewarm
          image: registry.example/stoker:0.1.0
          command: [stoker, prewarm, "search:serving@${DIGEST}"]
          env:
            - {name: STOKER_CACHE_URL, value: "http://stoker:7878"}
            - {name: STOKER_CACHE_DIR, value: /var/lib/stoker}
            - {name: STOKER_TOKEN_FILE, value: /etc/stoker/token}
          resources:
            limits: {nvidia.com/gpu: 1}
          volumeMounts:
            - {name: store, mountPath: /var/lib/stoker}
            - {name: token, mountPath: /etc/stoker, readOnly: true}
      containers:
        - name: search
          image: registry.example/search:1.0
          env:
            # For stoker.load or stoker::Model::load.
            - {name: MODEL, value: "stoker://search@${DIGEST}/encoder"}
            - {name: STOKER_CACHE_DIR, value: /var/lib/stoker}
            - {name: STOKER_OFFLINE, value: "1"}
          resources:
            limits: {nvidia.com/gpu: 1}
          volumeMounts:
            - {name: store, mountPath: /var/lib/stoker, readOnly: true}
      volumes:
        - name: store
          hostPath: {path: /var/lib/stoker, type: DirectoryOrCreate}
        - name: token
          secret: {secretName: stoker-agent}
