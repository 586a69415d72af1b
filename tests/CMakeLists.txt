# Each C file in unit/ is a program that links the core and the launcher: the target tests/unit/NAME.
# A libNAME.c is a library to load: tests/FOLDER/libNAME.so. Any further files of it are in libNAME/.
# Every other C file is an MPI program, built for each ABI: tests/FOLDER/NAME.standard, .openmpi and .mpich.
# Those in shmem/ also link OpenSHMEM.
add_compile_options(-O1)

function(add_test_program source suffix)
    string(REGEX REPLACE "\\.c$" "${suffix}" path ${source})
    string(REPLACE / - target ${path})
    add_executable(${target} ${source})
    cmake_path(GET path FILENAME name)
    cmake_path(GET path PARENT_PATH folder)
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name}
                          RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
    target_include_directories(${target} PRIVATE . mpi)
    target_link_libraries(${target} PRIVATE ${ARGN} m pthread ${CMAKE_DL_LIBS})
    set(target ${target} PARENT_SCOPE)
endfunction()

function(add_mpi_program source abi library headers)
    if(source MATCHES "^shmem/")
        list(PREPEND library shmem_${abi})
    endif()
    add_test_program(${source} .${abi} ${library})
    target_include_directories(${target} BEFORE PRIVATE ${CMAKE_BINARY_DIR}/${headers})
    set_target_properties(${target} PROPERTIES C_VISIBILITY_PRESET default)
endfunction()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
list(FILTER sources EXCLUDE REGEX "/lib[^/]*/")
foreach(source ${sources})
    if(source MATCHES "^(.*)/lib([^/]*)\\.c$")
        file(GLOB parts CONFIGURE_DEPENDS ${CMAKE_MATCH_1}/lib${CMAKE_MATCH_2}/*.c)
        add_library(${CMAKE_MATCH_2} MODULE ${source} ${parts})
        set_target_properties(${CMAKE_MATCH_2} PROPERTIES C_VISIBILITY_PRESET default
                              LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${CMAKE_MATCH_1})
        target_link_libraries(${CMAKE_MATCH_2} PRIVATE ${CMAKE_DL_LIBS})
    elseif(source MATCHES "^unit/")
        add_test_program(${source} "" core launcher)
        target_compile_definitions(${target} PRIVATE TESTS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
    else()
        add_mpi_program(${source} standard mpi_abi include)
        add_mpi_program(${source} openmpi mpi_openmpi lib/dunlin/openmpi/include)
        add_mpi_program(${source} mpich mpi_mpich lib/dunlin/mpich/include)
    endif()
endforeach()
