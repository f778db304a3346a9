# A standing cluster for the KubeRay operator, 1.6 or later, whose CPU and GPU groups grow with the work.
# Build the image from cluster/Dockerfile and put its name below, then:
#
#   kubectl apply -f cluster/kuberay.yaml
#   kubectl wait raycluster/bitsweep --for=condition=RayClusterProvisioned --timeout=20m
#   head=$(kubectl get pod -l ray.io/cluster=bitsweep,ray.io/node-type=head -o name)
#   kubectl exec -it "$head" -c ray -- bitsweep run gpu cluster.address=auto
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
  # The operator makes a token, keeps it in the secret `bitsweep`, and gives it to every Ray container.
  authOptions: {mode: token}
  enableInTreeAutoscaling: true
  autoscalerOptions: {version: v2}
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
            env:
              - &no-statistics {name: RAY_USAGE_STATS_ENABLED, value: "0"}
              - &no-report {name: RAY_USAGE_STATS_REPORT_URL, value: "off:"}
              # Where a job that was submitted with --working-dir keeps its results.
              - {name: BITSWEEP_USER_HOME, value: /runs}
            resources:
              limits: {cpu: "2", memory: 8Gi}
            volumeMounts:
              - {name: runs, mountPath: /runs}
        volumes:
          - name: runs
            persistentVolumeClaim: {claimName: bitsweep-runs}
  workerGroupSpecs:
    - groupName: cpu
      replicas: 1
      minReplicas: 1
      maxReplicas: 4
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray
              image: *image
              env: [*no-statistics, *no-report]
              resources:
                limits: {cpu: "8", memory: 16Gi}
    - groupName: gpu
      # No GPU is held between sweeps. A sweep with no GPU series then does not run on this group's CPUs.
      replicas: 0
      minReplicas: 0
      maxReplicas: 2
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray
              image: *image
              env: [*no-statistics, *no-report]
              resources:
                limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
