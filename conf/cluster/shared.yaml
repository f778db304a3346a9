# The cluster at RAY_ADDRESS, where other people's jobs may hold every node for hours.
address: ${oc.env:RAY_ADDRESS}
wait: 86400
