#include "analyzer/commands/inspect_at_exit.h"

#include "analyzer/base/status.h"
#include "analyzer/inspection/inspect.h"
#include "analyzer/process/finish.h"

/* It says nothing: its stderr is the program's, and whoever finishes the recording tells. */
int run_inspect_at_exit(char **words)
{
    struct error error;
    finishing_prepare_process();
    struct recording *recording = words[0] ? recording_open(words[0], &error) : NULL;
    bool succeeded = recording && inspect_at_exit(recording, &error);
    recording_close(recording);
    return succeeded ? STATUS_OK : STATUS_FAILED;
}
