#ifndef TESTS_INSTALL_OWN_RUNTIME_H
#define TESTS_INSTALL_OWN_RUNTIME_H

#include <stddef.h>

/* A copy in device memory, or NULL without a GPU. */
float *own_upload(const float *values, size_t count);

#endif
