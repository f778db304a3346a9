"""What the commands do: around a sweep's passes, the journal, the cluster, MLflow and the published files.

Nothing here prints a finding or ends the process. The user's environment is passed in, and each child process
gets one that is built from it.
"""
