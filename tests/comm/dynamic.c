// The parents, children, servers and clients of test_dynamic.py.
#include "scenarios.h"

#include <unistd.h>

// Each side learns the other's ranks, and all are counted in a merged communicator.
static void talk(MPI_Comm inter, int remote_size)
{
    int heard[8], actual = -1, own_rank = -1, own_size = -1, total = 1;
    MPI_Comm merged;
    MPI_Comm_remote_size(inter, &actual);
    EXPECT_EQUAL(actual, remote_size);
    MPI_Comm_rank(inter, &own_rank);
    MPI_Comm_size(inter, &own_size);
    MPI_Allgather(&own_rank, 1, MPI_INT, heard, 1, MPI_INT, inter);
    for (int i = 0; i < remote_size; i++)
        EXPECT_EQUAL(heard[i], i);
    MPI_Intercomm_merge(inter, 0, &merged);
    MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_SUM, merged);
    EXPECT_EQUAL(total, own_size + remote_size);
    MPI_Comm_free(&merged);
}

static void talk_and_part(MPI_Comm inter, int remote_size)
{
    talk(inter, remote_size);
    MPI_Comm_disconnect(&inter);
}

static MPI_Comm start_as_child(void)
{
    MPI_Comm parent;
    start();
    MPI_Comm_get_parent(&parent);
    EXPECT(parent != MPI_COMM_NULL);
    return parent;
}

static MPI_Comm spawn(char *scenario, int count, MPI_Comm comm)
{
    MPI_Comm children;
    MPI_Comm_spawn(program, (char *[]){scenario, NULL}, count, MPI_INFO_NULL, 0, comm, &children,
                   MPI_ERRCODES_IGNORE);
    return children;
}

static void child(void)
{
    char directory[256];
    MPI_Errhandler handler;
    int *app = NULL, *universe = NULL, found = 0, parents = 0;
    MPI_Comm parent = start_as_child();
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &app, &found);
    MPI_Comm_remote_size(parent, &parents);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_UNIVERSE_SIZE, &universe, &found);
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler);
    EXPECT(*app != 1 || handler == MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(parent, MPI_ERRORS_ARE_FATAL);
    EXPECT(*universe >= size + parents);
    const char *colour = getenv("COLOUR");
    printf("child %d of app %d: %s, %s, %s\n", rank, *app, argument, colour ? colour : "no colour",
           getcwd(directory, sizeof directory));
    talk_and_part(parent, parents);
    MPI_Comm_get_parent(&parent);
    EXPECT(parent == MPI_COMM_NULL);
}

static void spawn_two_programs(void)
{
    int codes[3] = {-1, -1, -1};
    MPI_Info hints[2] = {MPI_INFO_NULL, MPI_INFO_NULL};
    MPI_Comm children;
    start();
    MPI_Info_create(&hints[1]);
    MPI_Info_set(hints[1], "wdir", "/");
    MPI_Info_set(hints[1], "mpi_initial_errhandler", "mpi_errors_return");
    MPI_Info_set(hints[1], "env", "SHAPE=round\r\nCOLOUR=sea green\n");
    char **arguments[] = {(char *[]){"child", "a b", NULL}, (char *[]){"child", "'c'", NULL}};
    MPI_Comm_spawn_multiple(2, (char *[]){program, program}, arguments, (int[]){2, 1}, hints, size - 1,
                            MPI_COMM_WORLD, &children, codes);
    EXPECT(codes[0] == MPI_SUCCESS && codes[1] == MPI_SUCCESS && codes[2] == MPI_SUCCESS);
    MPI_Info_free(&hints[1]);
    talk_and_part(children, 3);
}

static void spawn_nothing(void)
{
    char text[MPI_MAX_ERROR_STRING];
    int code = MPI_SUCCESS, length = 0;
    MPI_Comm children;
    start();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    EXPECT_ERROR(
        MPI_Comm_spawn(argument, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &children, &code),
        MPI_ERR_SPAWN);
    EXPECT_EQUAL(code, MPI_ERR_SPAWN);
    MPI_Error_string(code, text, &length);
    puts(text);
}

static void aborting_child(void)
{
    start_as_child();
    MPI_Abort(MPI_COMM_WORLD, 9);
}

static void spawn_aborting_child(void)
{
    start();
    MPI_Barrier(spawn("aborting_child", 1, MPI_COMM_WORLD));
}

// The two jobs that one parent spawned come to know each other only through it.
static void younger_sibling(void)
{
    MPI_Comm parent = start_as_child(), merged, family;
    MPI_Intercomm_merge(parent, 1, &merged);
    MPI_Intercomm_create(MPI_COMM_WORLD, 0, merged, 0, 0, &family);
    talk_and_part(family, 3);
}

static void elder_sibling(void)
{
    MPI_Comm parent = start_as_child(), merged, family;
    MPI_Intercomm_merge(parent, 1, &merged);
    MPI_Intercomm_create(merged, 0, MPI_COMM_NULL, 0, 0, &family);
    talk_and_part(family, 2);
}

static void introduce_siblings(void)
{
    MPI_Comm with_elder, with_younger, family;
    start();
    MPI_Intercomm_merge(spawn("elder_sibling", 2, MPI_COMM_SELF), 0, &with_elder);
    MPI_Intercomm_merge(spawn("younger_sibling", 2, MPI_COMM_SELF), 0, &with_younger);
    MPI_Intercomm_create(with_elder, 0, with_younger, 1, 0, &family);
    talk_and_part(family, 2);
}

// The argument says what is left of the connection when the child fails.
static void part_as_told(MPI_Comm inter)
{
    MPI_Comm merged;
    MPI_Intercomm_merge(inter, 0, &merged);
    if (strcmp(argument, "nothing") == 0)
        MPI_Comm_disconnect(&merged);
    MPI_Comm_disconnect(&inter);
}

static void failing_child(void)
{
    part_as_told(start_as_child());
    if (rank == 1)
        _exit(3);
}

// Standard input stays open until the test has seen the report of the child's failure.
static void outlive_child(void)
{
    MPI_Comm children;
    start();
    MPI_Comm_spawn(program, (char *[]){"failing_child", argument, NULL}, 2, MPI_INFO_NULL, 0, WORLD,
                   &children, MPI_ERRCODES_IGNORE);
    part_as_told(children);
    if (rank == 0 && getchar() == EOF)
        talk_and_part(spawn("quiet_child", 1, MPI_COMM_SELF), 1);
    MPI_Barrier(WORLD);
    puts("finished");
}

static void quiet_child(void)
{
    talk_and_part(start_as_child(), 1);
}

// The arguments are a command for the shell, and then keys and values.
static void spawn_shell(void)
{
    MPI_Info hints;
    MPI_Comm children;
    start();
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "ompi_non_mpi", "true");
    for (char **pair = more_arguments; *pair; pair += 2)
        MPI_Info_set(hints, pair[0], pair[1]);
    MPI_Comm_spawn("sh", (char *[]){"-c", argument, NULL}, 2, hints, 0, WORLD, &children,
                   MPI_ERRCODES_IGNORE);
    EXPECT(children == MPI_COMM_NULL);
    MPI_Info_free(&hints);
}

// Each member counts itself twice in rank 0's memory: with a store under a lock, and with an accumulate.
static void share_memory(MPI_Comm inter)
{
    MPI_Comm all, host;
    MPI_Win window;
    MPI_Aint bytes;
    int *count, unit, members, one = 1;
    MPI_Intercomm_merge(inter, 0, &all);
    MPI_Comm_split_type(all, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &members);
    MPI_Win_allocate_shared(sizeof one, sizeof one, MPI_INFO_NULL, host, &count, &window);
    *count = 0;
    MPI_Win_shared_query(window, 0, &bytes, &unit, &count);
    MPI_Barrier(host);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    int before = *count;
    usleep(2000); // a lock that excludes nobody would lose a count
    *count = before + 1;
    MPI_Win_unlock(0, window);
    MPI_Win_fence(0, window);
    MPI_Accumulate(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(0, window);
    printf("%d counted %d\n", members, *count);
    MPI_Win_free(&window);
    MPI_Comm_free(&host);
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&inter);
}

static void sharing_child(void)
{
    share_memory(start_as_child());
}

static void spawn_sharing_children(void)
{
    start();
    share_memory(spawn("sharing_child", 2, WORLD));
}

static void server(void)
{
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm clients;
    start();
    if (rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Publish_name(argument, MPI_INFO_NULL, port);
    }
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &clients);
    if (rank == 0) {
        MPI_Unpublish_name(argument, MPI_INFO_NULL, port);
        MPI_Close_port(port);
    }
    talk_and_part(clients, 1);
}

static void client(void)
{
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm servers;
    start();
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    while (MPI_Lookup_name(argument, MPI_INFO_NULL, port) == MPI_ERR_NAME)
        usleep(10000);
    MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &servers);
    talk_and_part(servers, 2);
    EXPECT_ERROR(MPI_Lookup_name(argument, MPI_INFO_NULL, port), MPI_ERR_NAME);
}

static void server_that_prints_its_port(void)
{
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm clients;
    start();
    if (rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        puts(port);
        fflush(stdout);
    }
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &clients);
    talk_and_part(clients, 1);
}

static void client_of_port(void)
{
    MPI_Comm servers;
    start();
    MPI_Comm_connect(argument, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &servers);
    talk_and_part(servers, 2);
}

static void failed_connections(void)
{
    char ports[2][MPI_MAX_PORT_NAME] = {"", ""};
    MPI_Info impatient;
    MPI_Comm inter;
    start();
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    if (rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, ports[0]);
        MPI_Open_port(MPI_INFO_NULL, ports[1]);
        MPI_Close_port(ports[0]);
    }
    MPI_Bcast(ports, sizeof ports, MPI_CHAR, 0, MPI_COMM_WORLD);
    if (rank == 1) {
        MPI_Info_create(&impatient);
        MPI_Info_set(impatient, "timeout", "1");
        EXPECT_ERROR(MPI_Comm_connect("rubbish:1", MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter), MPI_ERR_PORT);
        EXPECT_ERROR(MPI_Comm_connect(ports[0], MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter), MPI_ERR_PORT);
        EXPECT_ERROR(MPI_Comm_connect(ports[1], impatient, 0, MPI_COMM_SELF, &inter), MPI_ERR_PORT);
        MPI_Info_free(&impatient);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT_EQUAL(
        (rank ? MPI_Comm_connect : MPI_Comm_accept)(ports[1], MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter),
        MPI_SUCCESS);
    talk_and_part(inter, 1);
}

// The socket is standard input, and is still good afterwards.
static void join(void)
{
    char byte = 'x';
    MPI_Comm inter;
    start();
    MPI_Comm_join(STDIN_FILENO, &inter);
    EXPECT(write(STDIN_FILENO, "y", 1) == 1 && read(STDIN_FILENO, &byte, 1) == 1 && byte == 'y');
    talk_and_part(inter, 1);
}

int main(int argc, char **argv)
{
    (void)argc;
    return play((struct scenario[]){SCENARIO(child),
                                    SCENARIO(spawn_two_programs),
                                    SCENARIO(spawn_nothing),
                                    SCENARIO(aborting_child),
                                    SCENARIO(spawn_aborting_child),
                                    SCENARIO(younger_sibling),
                                    SCENARIO(elder_sibling),
                                    SCENARIO(introduce_siblings),
                                    SCENARIO(failing_child),
                                    SCENARIO(outlive_child),
                                    SCENARIO(quiet_child),
                                    SCENARIO(spawn_shell),
                                    SCENARIO(sharing_child),
                                    SCENARIO(spawn_sharing_children),
                                    SCENARIO(server),
                                    SCENARIO(client),
                                    SCENARIO(server_that_prints_its_port),
                                    SCENARIO(client_of_port),
                                    SCENARIO(failed_connections),
                                    SCENARIO(join),
                                    {0}},
                argv);
}
