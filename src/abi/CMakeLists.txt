set(abis standard openmpi mpich)
set(generated ${CMAKE_BINARY_DIR}/generated)
set(generator ${PROJECT_SOURCE_DIR}/tools/generate_bindings.py)

set(generated_files base/constants.h base/predefined.h api/calls.h api/routes.h api/routes.c
    api/coll_moves.inc api/coll_reductions.inc openmpi/cxx_constants.c mpich/cxx_constants.c)
foreach(abi ${abis})
    list(APPEND generated_files ${abi}/values.h ${abi}/values.c ${abi}/hot_calls.c ${abi}/calls.c
         ${abi}/extensions.c)
endforeach()
list(TRANSFORM generated_files PREPEND ${generated}/)
foreach(folder include lib/dunlin/openmpi/include lib/dunlin/mpich/include)
    list(APPEND generated_files ${CMAKE_BINARY_DIR}/${folder}/mpi.h)
    configure_file(mpi-ext.h ${CMAKE_BINARY_DIR}/${folder}/mpi-ext.h COPYONLY)
endforeach()

file(GLOB generator_inputs CONFIGURE_DEPENDS mpi.h.in */vendor.h.in ../../spec/constants.tsv ../../spec/*.txt
     ../../spec/calls/*.txt ../../tools/bindings/*.py)
add_custom_command(
    OUTPUT ${generated}/bindings.stamp
    BYPRODUCTS ${generated_files}
    COMMAND ${Python3_EXECUTABLE} -B ${generator} ${CMAKE_BINARY_DIR}
    COMMAND ${CMAKE_COMMAND} -E touch ${generated}/bindings.stamp
    DEPENDS ${generator} ${generator_inputs}
    COMMENT "Generating the bindings")
add_custom_target(generated_headers DEPENDS ${generated}/bindings.stamp)
target_sources(core PRIVATE ${generated}/api/routes.c)
set_source_files_properties(${generated}/api/routes.c TARGET_DIRECTORY core PROPERTIES COMPILE_OPTIONS "-Os;-g1")

# The other MPIs' names live in a folder of their own, so that an installed Dunlin shadows nothing.
set(foreign_libraries ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/dunlin)
file(MAKE_DIRECTORY ${foreign_libraries})

# Clang leaves a sanitizer's own symbols for the program to supply.
if(NOT SANITIZE)
    add_link_options(LINKER:--no-undefined)
endif()

function(add_mpi_library target abi name version folder)
    file(GLOB sources CONFIGURE_DEPENDS *.c ${abi}/*.c)
    add_library(${target} SHARED ${sources} ${generated}/${abi}/values.c
                ${generated}/${abi}/hot_calls.c ${generated}/${abi}/calls.c ${generated}/${abi}/extensions.c)
    set_source_files_properties(${generated}/${abi}/calls.c ${generated}/${abi}/extensions.c
                                PROPERTIES COMPILE_OPTIONS "-Os;-g1")
    set_source_files_properties(${generated}/${abi}/hot_calls.c PROPERTIES COMPILE_OPTIONS -g1)
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version} DEFINE_SYMBOL ""
                          LIBRARY_OUTPUT_DIRECTORY ${folder})
    target_include_directories(${target} PRIVATE ${abi} ${generated}/${abi})
    target_link_libraries(${target} PRIVATE core)
endfunction()

add_mpi_library(mpi_abi standard mpi_abi 1 ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
add_mpi_library(mpi_openmpi openmpi mpi 40 ${foreign_libraries})
add_mpi_library(mpi_mpich mpich mpich 12 ${foreign_libraries})

function(add_cxx_library target abi name version)
    add_library(${target} SHARED cxx/objects.c cxx/${abi}.c ${generated}/${abi}/cxx_constants.c)
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
                          LIBRARY_OUTPUT_DIRECTORY ${foreign_libraries})
    target_include_directories(${target} PRIVATE ${foreign_libraries}/${abi}/include)
    target_link_libraries(${target} PRIVATE mpi_${abi} ${CMAKE_DL_LIBS})
endfunction()

add_cxx_library(cxx_openmpi openmpi mpi_cxx 40)
add_cxx_library(cxx_mpich mpich mpichcxx 12)

# One file under both names, so that a process which asks for both gets one library.
file(CREATE_LINK libmpichcxx.so.12 ${foreign_libraries}/libmpicxx.so.12 SYMBOLIC)
file(CREATE_LINK libmpich.so.12 ${foreign_libraries}/libmpi.so.12 SYMBOLIC)

include(prefixes.cmake)
add_subdirectory(../shmem shmem)
