# What an installation holds besides programs and libraries. Each file finds the prefix from its own place.
set(share ${CMAKE_BINARY_DIR}/share)

configure_file(module.tcl ${share}/modulefiles/dunlin/${PROJECT_VERSION} @ONLY)
configure_file(../LICENSE ${share}/doc/dunlin/LICENSE COPYONLY)
foreach(name dunlin mpi mpi-c mpi-cxx)
    configure_file(dunlin.pc ${CMAKE_BINARY_DIR}/lib/pkgconfig/${name}.pc @ONLY)
endforeach()
foreach(name dunlin mpirun mpiexec)
    configure_file(completion.bash ${share}/bash-completion/completions/${name} COPYONLY)
endforeach()

find_program(LOWDOWN lowdown)
if(NOT LOWDOWN)
    message(NOTICE "lowdown is not installed, so there will be no man pages")
    return()
endif()

function(add_man_page source section name)
    set(folder ${share}/man/man${section})
    file(MAKE_DIRECTORY ${folder})
    add_custom_command(
        OUTPUT ${folder}/${name}.${section}
        COMMAND ${LOWDOWN} -s -Tman --out-no-smarty -M title=${name} -M section=${section} -M date=${PROJECT_VERSION}
                -M source=Dunlin -o ${folder}/${name}.${section} ${PROJECT_SOURCE_DIR}/docs/${source}
        DEPENDS ${PROJECT_SOURCE_DIR}/docs/${source})
    add_custom_target(man_${name} ALL DEPENDS ${folder}/${name}.${section})
    foreach(other ${ARGN})
        file(CREATE_LINK ${name}.${section} ${folder}/${other}.${section} SYMBOLIC)
    endforeach()
endfunction()

add_man_page(mpirun.md 1 mpirun mpiexec)
add_man_page(compiling.md 1 mpicc mpicxx mpifort)
add_man_page(dunlin.md 1 dunlin)
add_man_page(settings-reference.md 7 dunlin-settings)
