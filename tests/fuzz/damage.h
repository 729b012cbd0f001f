/* A mutation for binary inputs, of which most changes to single bytes reach nothing new. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* Makes one aligned field extreme, a little off, or a copy of another. */
void damage_field(uint8_t *bytes, size_t size, GRand *chance);
