# What an installation holds besides programs and libraries. Each file finds the prefix from its own place.
set(share ${CMAKE_BINARY_DIR}/share)

configure_file(module.tcl ${share}/modulefiles/dunlin/${PROJECT_VERSION} @ONLY)
configure_file(../LICENSE ${share}/doc/dunlin/LICENSE COPYONLY)

file(GLOB examples CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ../examples/*.*)
foreach(path ${examples})
    configure_file(../${path} ${share}/doc/dunlin/${path} COPYONLY)
endforeach()

include(../cmd/wrapper/libraries.cmake)
function(add_pkg_config abi language)
    set(libraries ${${language}_libraries_${abi}})
    set(home ${CMAKE_BINARY_DIR})
    set(runpath "\${libdir}")
    if(language STREQUAL fortran AND FORTRAN_COMPILER MATCHES gfortran)
        set(cflags " -frecord-gcc-switches") # as in mpifort
    endif()
    if(NOT abi STREQUAL standard)
        set(home ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/dunlin/${abi})
        set(runpath "\${prefix}/..")
        string(APPEND libraries " -Wl,--push-state,--no-as-needed,\${libdir}/sonames.ld,--pop-state"
               " -Wl,--allow-shlib-undefined")
    endif()
    foreach(name ${ARGN})
        configure_file(dunlin.pc ${home}/lib/pkgconfig/${name}.pc @ONLY)
    endforeach()
endfunction()

# Meson asks for Open MPI's names first, and would take the system's.
foreach(abi standard openmpi mpich)
    add_pkg_config(${abi} c dunlin mpi mpi-c mpi-cxx ompi-c ompi-cxx)
    if(TARGET mpifort_dunlin)
        add_pkg_config(${abi} fortran dunlin-fort mpi-fort ompi-fort)
    endif()
endforeach()

# The system's libraries require their MPI by these names.
add_pkg_config(openmpi c ompi)
add_pkg_config(mpich c mpich)

foreach(name dunlin mpirun mpiexec)
    configure_file(completion.bash ${share}/bash-completion/completions/${name} COPYONLY)
endforeach()

# The build tree is laid out as an installation, and its runpaths are relative, so installing copies its folders.
# The modes are given, so that the builder's umask does not carry over. A new prefix itself follows the umask.
set(readable OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
set(runnable ${readable} OWNER_EXECUTE GROUP_EXECUTE WORLD_EXECUTE)
install(DIRECTORY ${CMAKE_BINARY_DIR}/bin DESTINATION . MESSAGE_NEVER FILE_PERMISSIONS ${runnable})
install(DIRECTORY ${CMAKE_BINARY_DIR}/include ${CMAKE_BINARY_DIR}/lib ${share} DESTINATION . MESSAGE_NEVER
        FILE_PERMISSIONS ${readable} REGEX "\\.so(\\.[0-9]+)?$|/lib/dunlin/dunlin-[a-z]+$" PERMISSIONS ${runnable})

find_program(LOWDOWN lowdown)
if(NOT LOWDOWN)
    message(NOTICE "lowdown is not installed, so there will be no man pages")
    return()
endif()

function(add_man_page source section summary name)
    set(folder ${share}/man/man${section})
    file(MAKE_DIRECTORY ${folder})
    add_custom_command(
        OUTPUT ${folder}/${name}.${section}
        COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/man_page.py ${LOWDOWN} ${PROJECT_VERSION}
                ${PROJECT_SOURCE_DIR}/docs/${source} ${folder}/${name}.${section} ${summary} ${name} ${ARGN}
        DEPENDS ${PROJECT_SOURCE_DIR}/docs/${source} man_page.py
        VERBATIM)
    add_custom_target(man_${name} ALL DEPENDS ${folder}/${name}.${section})
    foreach(other ${ARGN})
        file(CREATE_LINK ${name}.${section} ${folder}/${other}.${section} SYMBOLIC)
    endforeach()
endfunction()

add_man_page(mpirun.md 1 "start an MPI job" mpirun mpiexec)
add_man_page(compiling.md 1 "compile a program for Dunlin" mpicc mpicxx mpic++ mpiCC mpifort mpif90 mpif77)
add_man_page(dunlin.md 1 "check hosts, watch jobs and run programs on Dunlin" dunlin)
add_man_page(settings-reference.md 7 "what each of Dunlin's settings does" dunlin-settings)
