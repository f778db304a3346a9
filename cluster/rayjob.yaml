# One sweep on a cluster of its own, for the KubeRay operator, 1.6 or later. The operator waits for every pod, runs
# the sweep and removes the cluster. Build the image from cluster/Dockerfile and put its name below, then:
#
#   kubectl apply -f cluster/rayjob.yaml
#   kubectl logs --follow job/bitsweep-sweep     # once the pods are up
#   kubectl delete rayjob bitsweep-sweep         # before the next one; `delete -f` would remove the results too
#
# The results and the MLflow store stay in the volume, under bitsweep-runs/.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: bitsweep-job-runs
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: bitsweep-sweep
spec:
  # `bitsweep resume` here finishes the volume's latest sweep.
  entrypoint: bitsweep run gpu
  shutdownAfterJobFinishes: true
  # Time to copy the results out of the head with `kubectl cp`.
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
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
                # Where the results go if runtimeEnvYAML names a working_dir.
                - {name: BITSWEEP_USER_HOME, value: /runs}
              resources:
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts:
                - {name: runs, mountPath: /runs}
          volumes:
            - name: runs
              persistentVolumeClaim: {claimName: bitsweep-job-runs}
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
                env: [*no-statistics, *no-report]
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
                env: [*no-statistics, *no-report]
                resources:
                  limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
