address: 127.0.0.1:6379  # the cluster that `make cluster-up` starts
