# make            builds into build/, which is usable in place and can be moved
# make NAME       builds one target, such as mpirun or tests/mpi/send.standard
# make check TESTS='tests/mpi/send.c -k standard'    builds and runs some tests
# make demo, test, lint, bench, install, deb, clean

BUILD ?= build
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)
NINJA = ninja -C $(BUILD) -j $(JOBS) -k 0

.PHONY: all configured check clean
.SUFFIXES:

all: configured
	@$(NINJA)

configured:
	@test -f $(BUILD)/build.ninja || cmake -S . -B $(BUILD) -G Ninja --log-level=NOTICE $(CMAKE_FLAGS)

check: configured
	@$(PYTHON) -B -m pytest -q --build $(BUILD) $(TESTS)

clean:
	rm -rf build build-*

.DEFAULT:
	@$(MAKE) --no-print-directory configured
	@$(NINJA) $@
