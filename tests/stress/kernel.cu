#include "kernel.c" /* NOLINT(bugprone-suspicious-include) */
