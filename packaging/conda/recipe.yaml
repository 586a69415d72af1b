# rattler-build build -c conda-forge -r packaging/conda
package:
  name: dunlin
  version: 0.2.0

source:
  path: ../..

build:
  # Programs in an environment link its Open MPI or MPICH, so Dunlin installs beside those and takes none of their names.
  script:
    - >-
      cmake $CMAKE_ARGS -B build -G Ninja -DCMAKE_PREFIX_PATH="$PREFIX" -DCMAKE_INSTALL_PREFIX="$PREFIX/opt/dunlin"
      -DPython3_EXECUTABLE="$BUILD_PREFIX/bin/python3" -DWITH_UCX=ON -DWITH_LIBFABRIC=ON -DWITH_PMIX=OFF
      -DWRAPPER_CC="${CC##*/}" -DWRAPPER_CXX="$HOST-c++" -DWRAPPER_FC="${FC##*/}"
    - cmake --build build -j "$CPU_COUNT"
    - cmake --install build
    - packaging/add-links.sh "" "$PREFIX/opt/dunlin" "$PREFIX"
  dynamic_linking:
    missing_dso_allowlist: ["libmpi*"]

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ compiler("fortran") }}
    - ${{ stdlib("c") }}
    - cmake >=3.20
    - ninja
    - pkg-config
    - python
  host:
    - elfutils
    - jansson
    - libevent
    - libfabric 1.15.* # a release that still holds its headers
    - libhwloc >=2.1
    - libsodium
    - libxml2-devel # for hwloc.pc
    - ucx
  # These are loaded only when a job needs them, in whichever version the environment or the system has.
  ignore_run_exports:
    from_package: [libfabric, libxml2-devel, ucx]

tests:
  - requirements:
      run:
        - ${{ compiler("c") }}
    script:
      - dunlin info
      - mpicc.dunlin "$PREFIX/share/doc/dunlin/examples/heat.c" -o heat -lm
      - mpirun.dunlin -n 2 --oversubscribe ./heat 50 100

about:
  summary: MPI 5.0 library and launcher
  license: MIT
  license_file: LICENSE
