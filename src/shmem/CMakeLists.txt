set(generated ${CMAKE_BINARY_DIR}/generated/shmem)
set(generator ${PROJECT_SOURCE_DIR}/tools/generate_shmem.py)
set(foreign ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/dunlin)

set(generated_files ${generated}/bindings.c)
foreach(folder ${CMAKE_BINARY_DIR} ${foreign}/openmpi ${foreign}/mpich)
    foreach(name shmem.h pshmem.h shmemx.h mpp/shmem.h mpp/shmemx.h)
        list(APPEND generated_files ${folder}/include/${name})
    endforeach()
    configure_file(shmem-types.h ${folder}/include/shmem-types.h COPYONLY)
endforeach()
add_custom_command(
    OUTPUT ${generated}/bindings.stamp
    BYPRODUCTS ${generated_files}
    COMMAND ${Python3_EXECUTABLE} -B ${generator} ${CMAKE_BINARY_DIR}
    COMMAND ${CMAKE_COMMAND} -E touch ${generated}/bindings.stamp
    DEPENDS ${generator} ${PROJECT_SOURCE_DIR}/spec/shmem.txt
    COMMENT "Generating the OpenSHMEM bindings")
add_custom_target(shmem_headers DEPENDS ${generated}/bindings.stamp)
add_dependencies(generated_headers shmem_headers)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(shmem_layer OBJECT ${sources})
target_link_libraries(shmem_layer PRIVATE core)
add_dependencies(shmem_layer generated_headers)

# Each binding is one call, so a sanitizer would find nothing in them.
add_library(shmem_bindings OBJECT ${generated}/bindings.c)
target_compile_options(shmem_bindings PRIVATE -O1 -g0 -fno-sanitize=all -fno-plt -Wno-unused-parameter)
add_dependencies(shmem_bindings generated_headers)

# The bindings are the same in all ABIs, and each copy names that ABI's MPI library. -loshmem finds it.
function(add_shmem_library abi mpi name version folder link_folder)
    target_sources(${mpi} PRIVATE $<TARGET_OBJECTS:shmem_layer>)
    add_library(shmem_${abi} SHARED $<TARGET_OBJECTS:shmem_bindings>)
    set_target_properties(shmem_${abi} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
                          LIBRARY_OUTPUT_DIRECTORY ${folder})
    target_link_libraries(shmem_${abi} PRIVATE ${mpi})
    file(RELATIVE_PATH library ${link_folder} ${folder}/lib${name}.so.${version})
    file(CREATE_LINK ${library} ${link_folder}/liboshmem.so SYMBOLIC)
endfunction()

add_shmem_library(standard mpi_abi shmem_dunlin 1 ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
add_shmem_library(openmpi mpi_openmpi oshmem 40 ${foreign} ${foreign}/openmpi/lib)
add_shmem_library(mpich mpi_mpich shmem_mpich 1 ${foreign} ${foreign}/mpich/lib)
