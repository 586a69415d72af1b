file(GLOB_RECURSE base_sources CONFIGURE_DEPENDS base/*.c device/*.c net/*.c)
add_library(base STATIC ${base_sources})
target_link_libraries(base PUBLIC PkgConfig::libsodium libdw_headers ${CMAKE_DL_LIBS} pthread)

# mpirun shares this layer's protocol.
file(GLOB_RECURSE boot_sources CONFIGURE_DEPENDS boot/*.c)
add_library(boot STATIC ${boot_sources})
target_link_libraries(boot PUBLIC base pmix_headers)

set(core_layers engine transport comm datatype op p2p coll rma io dynamic profile api check start)
list(TRANSFORM core_layers APPEND /*.c OUTPUT_VARIABLE core_patterns)
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS ${core_patterns})
add_library(core STATIC ${core_sources})
target_link_libraries(core PUBLIC boot m hwloc_headers ucx_headers libfabric_headers)

# The core leaves signal and exit handlers behind, so a library that holds it stays loaded.
# It has its own copy of the unwinder: see engine/backtrace.c.
target_link_options(core INTERFACE LINKER:-z,nodelete -static-libgcc)

add_subdirectory(abi)
if(FORTRAN AND NOT SANITIZE)
    add_subdirectory(fortran)
endif()
add_dependencies(base generated_headers dunlin_bookmark)
