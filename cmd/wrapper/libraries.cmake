# What a program links with in each ABI, for the wrappers and for pkg-config.
set(c_libraries_standard -lmpi_abi)
set(c_libraries_openmpi -lmpi)
set(c_libraries_mpich -lmpi)
set(fortran_libraries_standard "-lmpifort_dunlin -lmpi_abi")
set(fortran_libraries_openmpi "-lmpi_modules -lmpi_usempif08 -lmpi_usempi_ignore_tkr -lmpi_mpifh -lmpi")
set(fortran_libraries_mpich "-lmpi_modules -lmpifort -lmpi")
