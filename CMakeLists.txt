cmake_minimum_required(VERSION 3.20)
project(dunlin VERSION 0.2.0 LANGUAGES C)

set(SANITIZE "" CACHE STRING "What to pass to -fsanitize=, such as address,undefined or thread")
option(FORTRAN "Build the Fortran bindings" ON)
option(WERROR "Treat warnings as errors" OFF)

# Under /usr/local, CMake's default, Dunlin's mpirun would hide that of the system's MPI.
if(CMAKE_INSTALL_PREFIX_INITIALIZED_TO_DEFAULT)
    set_property(CACHE CMAKE_INSTALL_PREFIX PROPERTY VALUE /opt/dunlin)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)

# The system's Python comes before one that a version manager put first on PATH.
find_program(Python3_EXECUTABLE python3 HINTS /usr/bin REQUIRED)
include(cmake/dependencies.cmake)

add_compile_definitions(_GNU_SOURCE DUNLIN_VERSION="${PROJECT_VERSION}")
# Without contraction, reductions give the same bits on every processor.
add_compile_options(-O2 -g -ffp-contract=off -Wall -Wextra $<$<BOOL:${WERROR}>:-Werror>)
add_link_options(LINKER:--as-needed)
include_directories(src spec cmd ${CMAKE_BINARY_DIR}/generated)

# The loader hook runs where there is no C library, so it comes before the sanitizers' flags.
add_subdirectory(src/abi/loader)

# An empty library that needs no other: see src/device/device.c.
file(CONFIGURE OUTPUT generated/bookmark.c CONTENT "")
add_library(dunlin_bookmark MODULE ${CMAKE_BINARY_DIR}/generated/bookmark.c)
target_link_options(dunlin_bookmark PRIVATE -nostdlib)

if(SANITIZE)
    # The instrumentation makes gcc warn of faults that are not there.
    add_compile_options(-O1 -g1 -Wno-error -fsanitize=${SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${SANITIZE})
endif()

add_subdirectory(src)
add_subdirectory(cmd)
add_subdirectory(packaging)
add_subdirectory(tests EXCLUDE_FROM_ALL)
add_subdirectory(bench/scale EXCLUDE_FROM_ALL)

# Users build these with mpicc. They are here for the warnings and the linter.
file(GLOB_RECURSE programs CONFIGURE_DEPENDS examples/*.c bench/*.c)
add_library(programs OBJECT EXCLUDE_FROM_ALL ${programs})
target_include_directories(programs PRIVATE ${CMAKE_BINARY_DIR}/include)
add_dependencies(programs generated_headers)
