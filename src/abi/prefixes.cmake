# What `mpicc --abi=NAME` builds against: lib/dunlin/NAME/include and lib/dunlin/NAME/lib. The latter has only the names
# that -l looks for, because "libmpi.so" means another library in each ABI.

# A prebuilt library may name any of an ABI's sonames, and have a runpath to the MPI that it was built with. A program
# that names them all itself gets Dunlin's even when mpirun did not start it. sonames.ld lists them for the linker.
function(add_link_folder abi)
    set(folder ${foreign_libraries}/${abi}/lib)
    file(MAKE_DIRECTORY ${folder})
    set(inputs "")
    foreach(soname ${ARGN})
        string(REGEX REPLACE "\\.[0-9]+$" "" link_name ${soname})
        file(CREATE_LINK ../../${soname} ${folder}/${link_name} SYMBOLIC)
        # The linker records a library's own soname, so a second name for one needs an empty stand-in.
        if(soname IN_LIST second_names)
            add_library(stand_in_${soname} MODULE ${generated}/stand_in.c)
            set_target_properties(stand_in_${soname} PROPERTIES OUTPUT_NAME ${soname} PREFIX "" SUFFIX .stub
                                  LIBRARY_OUTPUT_DIRECTORY ${folder})
            target_link_options(stand_in_${soname} PRIVATE LINKER:-soname,${soname})
            set(link_name ${soname}.stub)
        endif()
        string(APPEND inputs " ${link_name}")
    endforeach()
    file(CONFIGURE OUTPUT ${folder}/sonames.ld CONTENT "INPUT(${inputs} )\n")
endfunction()

file(CONFIGURE OUTPUT ${generated}/stand_in.c CONTENT "")
set(openmpi_sonames libmpi.so.40 libmpi_cxx.so.40)
set(mpich_sonames libmpich.so.12 libmpi.so.12 libmpichcxx.so.12 libmpicxx.so.12)
set(second_names libmpi.so.12 libmpicxx.so.12 libmpifort.so.12)
if(FORTRAN AND NOT SANITIZE)
    list(APPEND openmpi_sonames libmpi_mpifh.so.40 libmpi_usempi_ignore_tkr.so.40 libmpi_usempif08.so.40)
    list(APPEND mpich_sonames libmpichfort.so.12 libmpifort.so.12)
endif()
add_link_folder(openmpi ${openmpi_sonames})
add_link_folder(mpich ${mpich_sonames})
