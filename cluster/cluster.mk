.PHONY: cluster-up cluster-down

cluster-up: $(VENV)/.installed
	@$(BIN)/python cluster/local.py up $(ARGS)

cluster-down:
	@$(BIN)/python cluster/local.py down $(ARGS)
