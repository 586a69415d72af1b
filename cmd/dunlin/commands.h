// The subcommands of the dunlin tool. Each takes its own name as argv[0], and returns the exit status.
#pragma once

int command_doctor(int argc, char **argv);
int command_exec(int argc, char **argv);
int command_info(int argc, char **argv);
int command_ompi_info(int argc, char **argv); // for when the tool is run by that name
int command_status(int argc, char **argv);
int command_use(int argc, char **argv);
