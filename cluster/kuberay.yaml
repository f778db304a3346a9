# A CPU and a GPU worker group for the KubeRay operator. Build the image from cluster/Dockerfile, then:
#
#   kubectl create secret generic bitsweep-ray --from-literal=auth_token="$(openssl rand -hex 32)"
#   kubectl apply -f cluster/kuberay.yaml
#   head=$(kubectl get pod -l ray.io/cluster=bitsweep,ray.io/node-type=head -o name)
#   kubectl exec -it "$head" -- bitsweep run gpu cluster.address=auto
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: bitsweep-runs
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: bitsweep
spec:
  rayVersion: "2.61.0"
  # bitsweep uses the nodes that are up when a sweep starts.
  enableInTreeAutoscaling: false
  headGroupSpec:
    # The head drives the sweep and measures nothing.
    rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
    template:
      spec:
        securityContext: {fsGroup: 100}
        containers:
          - name: ray
            image: &image registry.example.com/bitsweep:latest
            workingDir: /runs
            env: &env
              - {name: RAY_AUTH_MODE, value: token}
              - name: RAY_AUTH_TOKEN
                valueFrom:
                  secretKeyRef: {name: bitsweep-ray, key: auth_token}
              - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
              - {name: RAY_USAGE_STATS_REPORT_URL, value: "off:"}
            resources:
              limits: {cpu: "2", memory: 8Gi}
            volumeMounts:
              - {name: runs, mountPath: /runs}
        volumes:
          - name: runs
            persistentVolumeClaim: {claimName: bitsweep-runs}
  workerGroupSpecs:
    - groupName: cpu
      replicas: 2
      minReplicas: 2
      maxReplicas: 2
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray
              image: *image
              env: *env
              resources:
                limits: {cpu: "8", memory: 16Gi}
    - groupName: gpu
      replicas: 1
      minReplicas: 1
      maxReplicas: 1
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray
              image: *image
              env: *env
              resources:
                limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
