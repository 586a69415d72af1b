// Maps the error messages of ssh, the remote login, mpirun and MPI_Init to advice.
#include "base/memory.h"
#include "dunlin/doctor/checks.h"
#include "dunlin/doctor/findings.h"

#include <string.h>

// The first row that matches is taken, so specific causes stand before general messages.
static const struct {
    const char *signs; // any of these pieces of text, which '|' separates
    struct finding_kind kind;
} known[] = {
    {"Could not resolve hostname|unknown host",
     {PROBLEM, "the host's name is not known",
      "Check its spelling in the hostfile, or add it to DNS, /etc/hosts or ~/.ssh/config."}},
    {"Host key verification failed",
     {PROBLEM, "ssh does not trust the host's key",
      "Log in once with `ssh HOST`, and accept the key if it is right. If the host was reinstalled, first "
      "remove its old key with `ssh-keygen -R HOST`."}},
    {"Permission denied (|Too many authentication failures",
     {PROBLEM, "ssh cannot log in without a password",
      "Make a key with `ssh-keygen` and install it with `ssh-copy-id HOST`. If the key has a passphrase, "
      "load it with `ssh-add`."}},
    {"connect to host|kex_exchange_identification",
     {PROBLEM, "ssh cannot reach the host",
      "Check that the host is up, that sshd runs there, and that no firewall blocks its port."}},
    {"but the job runs Dunlin",
     {PROBLEM, "another version of Dunlin is installed",
      "Install Dunlin " DUNLIN_VERSION " at the same path on every host, or name its folder with --prefix."}},
    {"error while loading shared libraries|not found (required by",
     {PROBLEM, "a library that Dunlin needs is missing or too old",
      "Install the library that is named, or build Dunlin on the oldest system among the hosts."}},
    {"Exec format error",
     {PROBLEM, "Dunlin was built for another kind of processor", "Build and install Dunlin on that host."}},
    {"/bin/mpirun: |cannot start dunlin-probe",
     {PROBLEM, "Dunlin is not installed, or not readable, at the same path",
      "Install it there or on a shared file system, for all users to read; or name its folder with "
      "--prefix."}},
    {": cannot run ",
     {PROBLEM, "the remote shell is not installed",
      "Install an ssh client on the host that starts jobs, or name another with --mca remote_shell."}},
    {"got no secret",
     {PROBLEM, "the remote shell does not pass its input on",
      "Take -n out of remote_shell_args, and whatever reads input out of the login scripts."}},
    {"cannot connect back",
     {PROBLEM, "the host cannot connect back to the one that starts jobs",
      "Open a range of TCP ports in the starting host's firewall, and name it with --mca launch_ports "
      "50000-50099. If the hosts share only one network, name it with --mca launch_if_include."}},
    {"the setting launch_timeout",
     {PROBLEM, "logging in hangs, or is slow",
      "Try `ssh -v HOST true`: the host may be down, or its login may wait for DNS or a file system. If it "
      "is only slow, raise --mca launch_timeout."}},
    {"no network interface is left",
     {PROBLEM, "the settings leave the host no network interface",
      "Name a subnet that every host is on, as in --mca tcp_if_include 10.1.0.0/16; `dunlin info` shows "
      "where the present lists were set."}},
    {"no TCP port from",
     {PROBLEM, "the range of TCP ports is too small",
      "Make tcp_port_range larger than the number of ranks on a host, and open it in the firewall."}},
    {" asks for |no network joins",
     {PROBLEM, "the network that the settings ask for does not work",
      "Install its library and driver on every host, or let Dunlin choose: `dunlin info` shows where pml, "
      "mtl and btl were set."}},
    {"ulimit",
     {PROBLEM, "a limit is too low for the host's slots",
      "Raise the limit that is named, in /etc/security/limits.conf or the batch system's service, and log in "
      "again."}},
    {"cannot start the daemon",
     {PROBLEM, "the remote shell fails", "Make `ssh HOST true` succeed without asking anything."}},
    {"reached its timeout|lost its|has been silent",
     {PROBLEM, "a job starts, but its messages stop arriving",
      "If only long ones are lost, give the hosts and the switches between them the same MTU; "
      "`ping -M do -s SIZE HOST` shows what passes. Otherwise check the cables and the hosts' load."}},
};

static const struct finding_kind other = {
    PROBLEM, "a test job fails",
    "Mend what its message names. `mpirun -v --explain -H HOSTS PROGRAM` shows each step of a start."};

static bool shows(const char *text, const char *signs)
{
    SCOPED char *copy = duplicate_string(signs);
    for (char *rest = copy, *sign; (sign = strsep(&rest, "|"));)
        if (strstr(text, sign))
            return true;
    return false;
}

// A login's banner may come first, so the evidence starts at the line that matches.
static bool report_if_shown(const struct trial *trial, const char *signs, const struct finding_kind *kind)
{
    for (struct strings rest = trial->errors; rest.count > 0; rest.items++, rest.count--) {
        if (shows(*rest.items, signs)) {
            SCOPED char *name = trial_name(trial), *evidence = words_join(&rest, '\n');
            findings_add(kind, name, "%s", evidence);
            return true;
        }
    }
    return false;
}

void diagnose_failure(const struct trial *trial)
{
    for (size_t i = 0; i < LENGTH(known); i++)
        if (report_if_shown(trial, known[i].signs, &known[i].kind))
            return;
    if (!report_if_shown(trial, "dunlin: ", &other))
        report_if_shown(trial, "", &other);
}
