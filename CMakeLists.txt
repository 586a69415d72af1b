cmake_minimum_required(VERSION 3.20)
project(dunlin VERSION 0.1.0 LANGUAGES C)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE DUNLIN_VERSION="${PROJECT_VERSION}")
add_compile_options(-O2 -g -Wall -Wextra -Werror)
include_directories(src spec cmd ${CMAKE_BINARY_DIR}/generated)

add_subdirectory(src)
