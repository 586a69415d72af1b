file(GLOB base_sources CONFIGURE_DEPENDS base/*.c)
add_library(base STATIC ${base_sources})

set(core_layers boot engine transport comm datatype op p2p coll rma io api)
list(TRANSFORM core_layers APPEND /*.c OUTPUT_VARIABLE core_patterns)
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS ${core_patterns})
add_library(core STATIC ${core_sources})
target_link_libraries(core PUBLIC base)
