# Both programs are the product's own code, with the named functions replaced by the linker.
add_executable(simulated_host simulated_host.c)
target_link_libraries(simulated_host PRIVATE launcher)
target_link_options(simulated_host PRIVATE LINKER:--wrap=daemon_run,--wrap=link_send,--wrap=link_attach_remote)

add_executable(real_rank real_rank.c simulated_peers.c)
target_link_libraries(real_rank PRIVATE core)
target_link_options(real_rank PRIVATE LINKER:--wrap=fabric_attach,--wrap=boot_publish_address)

set_target_properties(simulated_host real_rank PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
