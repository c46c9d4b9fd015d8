#pragma once

/* The Makefile reads this line too. */
#define MASSLINE_VERSION "0.1.0"
