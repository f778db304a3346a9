# The image for kuberay.yaml and rayjob.yaml. From the top of the checkout: docker build -f cluster/Dockerfile .
FROM rayproject/ray:2.61.0-py311
COPY --chown=ray pyproject.toml constraints.txt README.md /tmp/bitsweep/
COPY --chown=ray src /tmp/bitsweep/src
COPY --chown=ray conf /tmp/bitsweep/conf
COPY --chown=ray sweeps /tmp/bitsweep/sweeps
COPY --chown=ray tasks /tmp/bitsweep/tasks
COPY --chown=ray cluster /tmp/bitsweep/cluster
# For drivers before 580, or cards before Turing:
#   --build-arg CUDA=12 --build-arg TORCH_INDEX=https://download.pytorch.org/whl/cu126
ARG CUDA=13
ARG TORCH_INDEX=https://pypi.org/simple
RUN pip install --no-cache-dir --constraint /tmp/bitsweep/constraints.txt --index-url "$TORCH_INDEX" torch \
    && pip install --no-cache-dir --constraint /tmp/bitsweep/constraints.txt "/tmp/bitsweep[cuda$CUDA]" \
    && echo 'provider: {type: local}' > ~/ray_bootstrap_config.yaml
