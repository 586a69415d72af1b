find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)

# The generator also reads src/api, to learn which calls are built.
file(GLOB generator_inputs CONFIGURE_DEPENDS
     ${PROJECT_SOURCE_DIR}/spec/*.tsv ${PROJECT_SOURCE_DIR}/spec/calls/* ${PROJECT_SOURCE_DIR}/tools/bindings/*.py
     ${PROJECT_SOURCE_DIR}/src/api/*.c)
set(generator ${PROJECT_SOURCE_DIR}/tools/generate_bindings.py)
set(generated ${CMAKE_BINARY_DIR}/generated)
add_custom_command(
    OUTPUT ${generated}/bindings.stamp
    COMMAND Python3::Interpreter ${generator} ${CMAKE_BINARY_DIR}
    COMMAND ${CMAKE_COMMAND} -E touch ${generated}/bindings.stamp
    DEPENDS ${generator} ${generator_inputs}
    COMMENT "Generating the bindings")
add_custom_target(generated_headers DEPENDS ${generated}/bindings.stamp)
