#%Module1.0
module-whatis "Dunlin @PROJECT_VERSION@, an MPI 5.0 library and launcher"
conflict dunlin mpi openmpi mpich

# With a name after it, normalize follows a link to this file too.
set prefix [file normalize $ModulesCurrentModulefile/link]
for {set level 0} {$level < 5} {incr level} {
    set prefix [file dirname $prefix]
}

# The same variables as `dunlin use` sets.
setenv MPI_HOME $prefix
setenv DUNLIN_USE 1
prepend-path LD_AUDIT $prefix/lib/libdunlin_loader.so
prepend-path GLIBC_TUNABLES glibc.rtld.optional_static_tls=0x002000
prepend-path -d " " VALGRIND_OPTS --run-libc-freeres=no
prepend-path PATH $prefix/bin
prepend-path PKG_CONFIG_PATH $prefix/lib/pkgconfig
