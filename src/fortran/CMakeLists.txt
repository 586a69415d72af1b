set(generated ${CMAKE_BINARY_DIR}/generated)
set(generator ${PROJECT_SOURCE_DIR}/tools/generate_fortran.py)
set(foreign_libraries ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/dunlin)

set(generated_files openmpi/f08_names.c openmpi/module_names.c)
foreach(abi standard openmpi mpich)
    list(APPEND generated_files ${abi}/fortran_calls.c ${abi}/hot_fortran_calls.c ${abi}/fortran_names.c
         ${abi}/fortran_via_c.c ${abi}/modules.f90)
endforeach()
list(TRANSFORM generated_files PREPEND ${generated}/)

file(GLOB generator_inputs CONFIGURE_DEPENDS *.in ../../spec/constants.tsv ../../spec/*.txt
     ../../spec/calls/*.txt ../../tools/bindings/*.py)
add_custom_command(
    OUTPUT ${generated}/fortran.stamp
    BYPRODUCTS ${generated_files} ${CMAKE_BINARY_DIR}/include/mpif.h
               ${foreign_libraries}/openmpi/include/mpif.h ${foreign_libraries}/mpich/include/mpif.h
    COMMAND ${Python3_EXECUTABLE} -B ${generator} ${CMAKE_BINARY_DIR}
    COMMAND ${CMAKE_COMMAND} -E touch ${generated}/fortran.stamp
    DEPENDS ${generator} ${generator_inputs}
    COMMENT "Generating the Fortran bindings")
add_custom_target(generated_fortran DEPENDS ${generated}/fortran.stamp)

# forward.h says why the bindings go into the C library.
function(add_bindings library abi)
    file(GLOB sources CONFIGURE_DEPENDS *.c)
    set(cold ${generated}/${abi}/fortran_calls.c ${generated}/${abi}/fortran_via_c.c)
    add_library(fortran_${abi} OBJECT ${sources} ${cold} ${generated}/${abi}/hot_fortran_calls.c)
    set_source_files_properties(${cold} PROPERTIES COMPILE_OPTIONS "-Os;-g1")
    set_source_files_properties(${generated}/${abi}/hot_fortran_calls.c PROPERTIES COMPILE_OPTIONS -g1)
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

# FC chooses the compiler, as in any CMake project. Fortran is not enabled as a language, so it may be missing.
find_program(FORTRAN_COMPILER NAMES $ENV{FC} gfortran DOC "gfortran or flang, for the modules and mpifort")
if(NOT FORTRAN_COMPILER)
    message(NOTICE "No gfortran: there will be no mpifort. Prebuilt Fortran programs still run.")
    return()
endif()

add_names(mpifort_dunlin 1 ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} mpi_abi standard/fortran_names.c)

# -w, because flang warns that the predefined callbacks have an interface in one module and none in the other.
function(add_modules library abi include)
    add_custom_command(
        OUTPUT modules_${abi}.o
        COMMAND ${FORTRAN_COMPILER} -O2 -fPIC -w -c ${generated}/${abi}/modules.f90 -J ${include} -o modules_${abi}.o
        DEPENDS ${generated}/${abi}/modules.f90
        COMMENT "Compiling the Fortran modules (${abi})")
    target_sources(${library} PRIVATE modules_${abi}.o)
endfunction()

add_modules(mpifort_dunlin standard ${CMAKE_BINARY_DIR}/include)

# For the other ABIs the modules' code is static, so that their shared libraries suit any compiler's programs.
foreach(abi openmpi mpich)
    add_library(modules_${abi} STATIC)
    set_target_properties(modules_${abi} PROPERTIES OUTPUT_NAME mpi_modules LINKER_LANGUAGE C
                          ARCHIVE_OUTPUT_DIRECTORY ${foreign_libraries}/${abi}/lib)
    add_modules(modules_${abi} ${abi} ${foreign_libraries}/${abi}/include)
endforeach()
