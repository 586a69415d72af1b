# Finds every library that Dunlin uses, under CMAKE_PREFIX_PATH first, and says which optional ones are in.
find_package(PkgConfig REQUIRED)

# Reads MAJOR.MINOR from a header. `macro` names the major number, and the minor one is named alike.
function(read_version result header macro)
    file(READ ${header} text)
    set(numbers "")
    foreach(part MAJOR MINOR)
        string(REPLACE MAJOR ${part} name ${macro})
        if(text MATCHES "#define +${name}[ \t]+([0-9]+)")
            list(APPEND numbers ${CMAKE_MATCH_1})
        endif()
    endforeach()
    list(JOIN numbers . version)
    set(${result} "${version}" PARENT_SCOPE)
endfunction()

# Makes the target `NAME_headers` for a library that is loaded with dlopen. It links nothing, but a library outside
# the system's folders goes on the runpath.
function(add_headers name include_folders library)
    add_library(${name}_headers INTERFACE)
    target_include_directories(${name}_headers SYSTEM INTERFACE ${include_folders})
    if(NOT library OR CMAKE_CROSSCOMPILING)
        return()
    endif()

    # Debian keeps some in folders of their own, with a link from the system's.
    file(REAL_PATH ${library} wanted)
    cmake_path(GET library FILENAME file_name)
    list(TRANSFORM CMAKE_C_IMPLICIT_LINK_DIRECTORIES APPEND /${file_name}* OUTPUT_VARIABLE patterns)
    file(GLOB system_files ${patterns})
    foreach(path ${system_files})
        file(REAL_PATH ${path} path)
        if(path STREQUAL wanted)
            return()
        endif()
    endforeach()
    cmake_path(GET library PARENT_PATH folder)
    target_link_options(${name}_headers INTERFACE LINKER:-rpath,${folder})
endfunction()

# ---- Required

set(missing "")
function(require_library name oldest debian rhel)
    pkg_check_modules(${name} IMPORTED_TARGET ${name}>=${oldest})
    if(NOT ${name}_FOUND)
        set(missing "${missing}\n  ${name} ${oldest} or later (Debian: ${debian}; RHEL: ${rhel})" PARENT_SCOPE)
    endif()
endfunction()

require_library(hwloc 2.1 libhwloc-dev hwloc-devel)
require_library(libevent_core 2.1 libevent-dev libevent-devel)
require_library(jansson 2.11 libjansson-dev jansson-devel)
require_library(libsodium 1.0.16 libsodium-dev "libsodium-devel, from EPEL")

# libdw.pc asks for the files of several compression libraries, which its header does not need.
find_path(LIBDW_INCLUDE_DIR elfutils/libdwfl.h)
find_library(LIBDW_LIBRARY dw)
if(NOT LIBDW_INCLUDE_DIR)
    string(APPEND missing "\n  libdw (Debian: libdw-dev; RHEL: elfutils-devel)")
endif()

if(missing)
    message(FATAL_ERROR "Dunlin needs these libraries, and whatever their pkg-config files require. "
            "Install them, or add their prefixes to CMAKE_PREFIX_PATH:${missing}")
endif()

add_headers(libdw "${LIBDW_INCLUDE_DIR}" "${LIBDW_LIBRARY}")
list(GET hwloc_LINK_LIBRARIES 0 hwloc_library)
add_headers(hwloc "${hwloc_INCLUDE_DIRS}" ${hwloc_library})

# ---- Optional

# Sets HAVE_NAME to the version. That comes from a header, since old releases have no pkg-config file.
function(optional_library title library header macro oldest)
    string(TOUPPER ${title} name)
    string(TOLOWER ${title} module)
    set(WITH_${name} AUTO CACHE STRING "Whether to build with ${title}: ON, OFF or AUTO")
    string(TOUPPER "${WITH_${name}}" wanted)
    if(wanted)
        pkg_check_modules(${module} QUIET ${module})
        find_path(${name}_INCLUDE_DIR ${header} HINTS ${${module}_INCLUDE_DIRS})
        find_library(${name}_LIBRARY ${library} HINTS ${${name}_INCLUDE_DIR}/.. PATH_SUFFIXES lib lib64)
    endif()
    if(wanted AND ${name}_INCLUDE_DIR)
        read_version(version ${${name}_INCLUDE_DIR}/${header} ${macro})
    endif()

    if(NOT wanted)
        set(reason "WITH_${name} is off")
    elseif(NOT ${name}_INCLUDE_DIR)
        set(reason "${header} was not found; add its prefix to CMAKE_PREFIX_PATH")
    elseif(version VERSION_LESS oldest)
        set(reason "${version} in ${${name}_INCLUDE_DIR} is older than ${oldest}")
    else()
        message(NOTICE "${title}: yes: ${version}, from ${${name}_INCLUDE_DIR}")
        add_headers(${module} ${${name}_INCLUDE_DIR} ${${name}_LIBRARY})
        set(HAVE_${name} ${version} PARENT_SCOPE)
        return()
    endif()
    if(wanted AND NOT wanted STREQUAL AUTO)
        message(FATAL_ERROR "WITH_${name} is on, but ${title} cannot be used: ${reason}")
    endif()
    message(NOTICE "${title}: no: ${reason}")
    add_headers(${module} "" "")
endfunction()

optional_library(UCX ucp ucp/api/ucp_version.h UCP_API_MAJOR 1.10)
optional_library(libfabric fabric rdma/fabric.h FI_MAJOR_VERSION 1.9)
optional_library(PMIx pmix pmix_version.h PMIX_VERSION_MAJOR 2.2)
if(HAVE_PMIX AND HAVE_PMIX VERSION_LESS 3.2)
    message(NOTICE "  This PMIx is enough for srun --mpi=pmix. For mpirun to serve PMIx, build with 3.2 or later.")
endif()

configure_file(cmake/dependencies.h.in generated/base/dependencies.h)
