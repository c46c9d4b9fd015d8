/* The end of a process. Nothing is torn down, and the profile does not depend on any of this: it
 * notes how the process ended and, where no launcher will, has `massline recover` write the files.
 */
#pragma once

/* Notes what may be out of reach by the end: the command's path, and which file stderr is. */
void ending_prepare(void);

/* Without a launcher, tells the user what is left to them. */
void ending_before_sandbox(void);

/* Ends the process's recording if the fork was daemon's. */
void ending_after_fork_in_parent(void);
