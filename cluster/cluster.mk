.PHONY: cluster-up cluster-down sweep-slurm

cluster-up: $(VENV)/.installed
	@$(BIN)/python cluster/local.py up $(ARGS)

cluster-down:
	@$(BIN)/python cluster/local.py down $(ARGS)

# CPU_NODES and GPU_NODES are options of sbatch. With both, they are the two components of a heterogeneous job.
# The script's own #SBATCH lines reach only the first component.
WHOLE_NODES := --nodes=1 --ntasks-per-node=1 --exclusive --mem=0
SLURM_COMPONENTS = $(WHOLE_NODES) $(CPU_NODES) $(and $(CPU_NODES),$(GPU_NODES),: $(WHOLE_NODES)) $(GPU_NODES)
COMMAND := run

# The dry run refuses a mistyped sweep now, and not after hours in the queue.
sweep-slurm: $(VENV)/.installed
	@$(if $(filter run,$(COMMAND)),$(BIN)/bitsweep run $(if $(SWEEP),"$(SWEEP)") $(ARGS) --dry-run >/dev/null)
	@sbatch $(SLURM_COMPONENTS) cluster/slurm.sbatch $(COMMAND) $(if $(SWEEP),"$(SWEEP)") $(ARGS)
