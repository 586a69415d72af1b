add_library(dunlin_loader MODULE loader.c)
target_compile_options(dunlin_loader PRIVATE -ffreestanding -fno-stack-protector)
target_link_options(dunlin_loader PRIVATE -nostdlib LINKER:-z,defs,-z,noseparate-code,-z,norelro)
