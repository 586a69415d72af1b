# make            builds into build/, which is usable in place and can be moved
# make NAME       builds one target, such as mpirun or tests/mpi/send.standard
# make demo, test, lint, bench, install, deb, clean

BUILD ?= build
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
NINJA = ninja -C $(BUILD) -j $(JOBS) -k 0

.PHONY: all configured clean
.SUFFIXES:

all: configured
	@$(NINJA)

configured:
	@test -f $(BUILD)/build.ninja || cmake -S . -B $(BUILD) -G Ninja --log-level=NOTICE $(CMAKE_FLAGS)

clean:
	rm -rf build build-*

.DEFAULT:
	@$(MAKE) --no-print-directory configured
	@$(NINJA) $@
