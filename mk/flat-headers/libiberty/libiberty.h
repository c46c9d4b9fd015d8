/* Fedora and RHEL have no folder for libiberty, and ship only the two headers that are here. */
#include <libiberty.h>
