set(generated ${CMAKE_BINARY_DIR}/generated)
set(generator ${PROJECT_SOURCE_DIR}/tools/generate_fortran.py)
set(foreign_libraries ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/dunlin)

set(generated_files standard/modules.f90 openmpi/f08_names.c openmpi/module_names.c)
foreach(abi standard openmpi mpich)
    list(APPEND generated_files ${abi}/fortran_calls.c ${abi}/hot_fortran_calls.c ${abi}/fortran_names.c)
endforeach()
list(TRANSFORM generated_files PREPEND ${generated}/)

file(GLOB generator_inputs CONFIGURE_DEPENDS *.in ../../spec/constants.tsv ../../spec/*.txt
     ../../spec/calls/*.txt ../../tools/bindings/*.py)
add_custom_command(
    OUTPUT ${generated}/fortran.stamp
    BYPRODUCTS ${generated_files} ${CMAKE_BINARY_DIR}/include/mpif.h
    COMMAND ${Python3_EXECUTABLE} -B ${generator} ${CMAKE_BINARY_DIR}
    COMMAND ${CMAKE_COMMAND} -E touch ${generated}/fortran.stamp
    DEPENDS ${generator} ${generator_inputs}
    COMMENT "Generating the Fortran bindings")
add_custom_target(generated_fortran DEPENDS ${generated}/fortran.stamp)

# forward.h says why the bindings go into the C library.
function(add_bindings library abi)
    file(GLOB sources CONFIGURE_DEPENDS *.c)
    add_library(fortran_${abi} OBJECT ${sources} ${generated}/${abi}/fortran_calls.c
                ${generated}/${abi}/hot_fortran_calls.c)
    set_source_files_properties(${generated}/${abi}/fortran_calls.c PROPERTIES COMPILE_OPTIONS "-Os;-g1")
    target_include_directories(fortran_${abi} PRIVATE ../abi/${abi} ${generated}/${abi})
    add_dependencies(fortran_${abi} generated_headers generated_fortran)
    target_sources(${library} PRIVATE $<TARGET_OBJECTS:fortran_${abi}>)
endfunction()

function(add_names name version folder library source)
    add_library(${name} SHARED ${generated}/${source})
    set_target_properties(${name} PROPERTIES SOVERSION ${version} LIBRARY_OUTPUT_DIRECTORY ${folder})
    target_link_libraries(${name} PRIVATE ${library})
    add_dependencies(${name} generated_fortran)
endfunction()

add_bindings(mpi_abi standard)
add_bindings(mpi_openmpi openmpi)
add_bindings(mpi_mpich mpich)

# Prebuilt programs need no Fortran compiler here.
add_names(mpi_mpifh 40 ${foreign_libraries} mpi_openmpi openmpi/fortran_names.c)
add_names(mpi_usempi_ignore_tkr 40 ${foreign_libraries} mpi_openmpi openmpi/module_names.c)
add_names(mpi_usempif08 40 ${foreign_libraries} mpi_openmpi openmpi/f08_names.c)
add_names(mpichfort 12 ${foreign_libraries} mpi_mpich mpich/fortran_names.c)
file(CREATE_LINK libmpichfort.so.12 ${foreign_libraries}/libmpifort.so.12 SYMBOLIC)

find_program(GFORTRAN gfortran)
if(NOT GFORTRAN)
    message(NOTICE "No gfortran: there will be no mpifort. Prebuilt Fortran programs still run.")
    return()
endif()

add_names(mpifort_dunlin 1 ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} mpi_abi standard/fortran_names.c)
add_custom_command(
    OUTPUT modules.o
    COMMAND ${GFORTRAN} -O2 -fPIC -c ${generated}/standard/modules.f90 -J ${CMAKE_BINARY_DIR}/include -o modules.o
    DEPENDS ${generated}/standard/modules.f90
    COMMENT "Compiling the Fortran modules")
target_sources(mpifort_dunlin PRIVATE modules.o)
