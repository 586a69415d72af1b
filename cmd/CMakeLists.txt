find_package(PkgConfig REQUIRED)
pkg_check_modules(command_libraries REQUIRED IMPORTED_TARGET hwloc>=2.1 libevent_core jansson)

# All of mpirun but its main, which the dunlin tool and the unit tests share.
file(GLOB_RECURSE launcher_sources CONFIGURE_DEPENDS mpirun/*.c)
list(FILTER launcher_sources EXCLUDE REGEX "/mpirun/main\\.c$")
add_library(launcher STATIC ${launcher_sources})
target_link_libraries(launcher PUBLIC boot PkgConfig::command_libraries)

add_executable(mpirun mpirun/main.c)
target_link_libraries(mpirun PRIVATE launcher)
# Debuggers find the MPIR symbols in a stripped mpirun too.
set_target_properties(mpirun PROPERTIES ENABLE_EXPORTS ON)
add_dependencies(mpirun dunlin_loader)

# The page that --profile adds its data to.
set(page_files page.html page.css model.js text.js charts.js sections.js)
list(TRANSFORM page_files PREPEND mpirun/profile/page/)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_files})
foreach(path ${page_files})
    cmake_path(GET path FILENAME name)
    file(READ ${path} ${name})
endforeach()
configure_file(mpirun/profile/page/page.html ${CMAKE_BINARY_DIR}/share/dunlin/profile.html @ONLY)

file(GLOB_RECURSE tool_sources CONFIGURE_DEPENDS dunlin/*.c)
add_executable(dunlin ${tool_sources})
target_link_libraries(dunlin PRIVATE launcher)
add_dependencies(dunlin dunlin_loader mpirun dunlin-probe)

file(GLOB probe_sources CONFIGURE_DEPENDS probe/*.c)
add_executable(dunlin-probe ${probe_sources})
set_target_properties(dunlin-probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/dunlin)
target_include_directories(dunlin-probe PRIVATE ${CMAKE_BINARY_DIR}/include)
target_link_libraries(dunlin-probe PRIVATE mpi_abi launcher core)

function(add_other_names command)
    foreach(name ${ARGN})
        file(CREATE_LINK ${command} ${CMAKE_BINARY_DIR}/bin/${name} SYMBOLIC)
    endforeach()
endfunction()

# `libraries` begins the names of the variables of wrapper/libraries.cmake.
function(add_wrapper name language compiler libraries)
    foreach(abi standard openmpi mpich)
        set(${abi}_libraries ${${libraries}_${abi}})
    endforeach()
    configure_file(wrapper/wrapper.sh ${CMAKE_BINARY_DIR}/bin/${name} @ONLY)
    add_other_names(${name} ${ARGN})
endfunction()

include(wrapper/libraries.cmake)
configure_file(wrapper/check-link.sh ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/dunlin/check-link.sh COPYONLY)
add_wrapper(mpicc CC cc c_libraries)
add_wrapper(mpicxx CXX c++ c_libraries mpic++ mpiCC)
if(TARGET mpifort_dunlin)
    string(REGEX REPLACE ".*/gfortran$" gfortran fortran_command ${FORTRAN_COMPILER})
    add_wrapper(mpifort FC ${fortran_command} fortran_libraries mpif90 mpif77)
endif()
add_other_names(mpirun mpiexec)
add_other_names(dunlin ompi_info)
