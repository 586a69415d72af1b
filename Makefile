# make                 builds into build/, which is usable in place and can be moved
# make demo            installs what is missing, builds, and runs examples/heat.c
# make test            installs what is missing, and runs every test, under the sanitizers too
# make check TESTS='tests/mpi/messages.c -k standard-host'
#                      builds and runs some tests
# make NAME            builds one target, such as mpirun or tests/mpi/messages.standard
# make ports           builds with clang and flang, for aarch64 and for RHEL 8, and runs some tests of each
# make gpu             on a host with an NVIDIA GPU: runs the GPU tests against its driver, and times messages
# make lab             boots two QEMU guests with Soft-RoCE adapters, and runs jobs over UCX and libfabric there
# make lint, docs, bench, install [PREFIX=...] [DESTDIR=...], deb, rpm, clean

BUILD ?= build
JOBS ?= $(shell nproc)
PREFIX ?= /opt/dunlin
PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3) -B
NINJA = ninja -C $(BUILD) -j $(JOBS) -k 0
CONFIGURE = cmake -S . -B $(BUILD) -G Ninja --log-level=NOTICE $(CMAKE_FLAGS)
RECURSE = $(MAKE) --no-print-directory

.PHONY: all configured demo test check ports gpu lab lint docs bench install deb rpm clean
.SUFFIXES:

all: configured
	@$(NINJA)

configured:
	@test -f $(BUILD)/build.ninja || $(CONFIGURE) || \
	    { echo "On Debian, tools/install-packages.sh build installs what the build needs." >&2; exit 1; }

demo:
	@tools/install-packages.sh build
	@$(RECURSE) all
	$(BUILD)/bin/mpicc -O2 examples/heat.c -o $(BUILD)/heat -lm
	$(BUILD)/bin/mpirun -n 4 $(BUILD)/heat

test:
	@tools/install-packages.sh build test
	@$(CONFIGURE) -DWERROR=ON
	@$(PYTHON) tools/run_tests.py $(BUILD)

check: configured
	@$(PYTHON) -m pytest -q --build=$(BUILD) $(TESTS)

ports:
	@tools/install-packages.sh build test ports
	@tools/check-ports.sh $(BUILD) clang
	@tools/check-ports.sh $(BUILD) aarch64
	@tools/check-ports.sh $(BUILD) rhel8

gpu:
	@$(RECURSE) dunlin mpirun tests/gpu/benchmark.standard
	@$(BUILD)/bin/dunlin info | awk '/^GPU memory/ { print; exit !/cuda: yes/ }'
	@DUNLIN_TEST_REAL_GPU=1 $(RECURSE) check TESTS=tests/gpu
	$(BUILD)/bin/mpirun -n 2 $(BUILD)/tests/gpu/benchmark.standard

lab:
	@tools/install-packages.sh build test lab
	@$(RECURSE) check TESTS='tests/lab/jobs.py --timeout=3600 -rsP $(TESTS)'

lint:
	@tools/install-packages.sh build lint
	@$(RECURSE) generated_headers CMAKE_FLAGS='$(CMAKE_FLAGS) -DWERROR=ON'
	@$(PYTHON) tools/lint.py --build $(BUILD) $(FILES)

docs:
	@$(RECURSE) dunlin
	$(BUILD)/bin/dunlin info --settings >docs/settings-reference.md

bench: all
	@$(PYTHON) bench/run.py --dunlin $(BUILD) $(BENCH)

install: all
	DESTDIR='$(DESTDIR)' cmake --install $(BUILD) --prefix '$(PREFIX)'

deb: all
	@tools/install-packages.sh deb
	@packaging/make-deb.sh $(BUILD)

rpm: NAME = $(shell rpmspec -q --srpm --qf '%{name}-%{version}' packaging/dunlin.spec)
rpm:
	mkdir -p $(BUILD)/rpm/SOURCES
	git archive --prefix=$(NAME)/ -o $(BUILD)/rpm/SOURCES/$(NAME).tar.gz HEAD
	rpmbuild -ba --define '_topdir $(abspath $(BUILD))/rpm' $(RPM_FLAGS) packaging/dunlin.spec

clean:
	rm -rf build build-*

.DEFAULT:
	@$(RECURSE) configured
	@$(NINJA) $@
