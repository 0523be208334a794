# docs/reference/commands.md describes the targets and their variables.

BIN := .venv/bin
export PATH := $(PATH):$(CURDIR)/.cache/bin

# Only the command line counts: DATA or CONFIG in the environment is likely meant for another tool.
given = $(if $(filter command line,$(origin $1)),$($1))
# Quoted for the shell, with the leading ~ that some shells leave alone in NAME=~/folder.
quoted = '$(subst ','\'',$(if $(filter ~/%,$(firstword $1)),$(subst ^~/,$(HOME)/,^$1),$1))'
option = $(if $(call given,$2),$1 $(call quoted,$($2)))

.PHONY: run install test benchmarks

run: install
	@exec $(BIN)/orthanc-cbir serve $(or $(call option,--load,DATA),--samples) \
		$(call option,--data,STATE) $(call option,--config,CONFIG) \
		$(call option,--http-port,HTTP_PORT) $(call option,--dicom-port,DICOM_PORT) \
		$(call option,--orthanc,ORTHANC)

install:
	@scripts/install-python run $(if $(call given,CONFIG),$(call quoted,$(CONFIG)))
	@$(if $(call given,ORTHANC),,scripts/install-orthanc)

test:
	@scripts/install-python test
	@scripts/install-test-tools
	@scripts/install-ohif
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	scripts/check-javascript
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup

benchmarks:
	@scripts/install-python test
	@scripts/install-test-tools
	$(BIN)/python -m benchmarks
