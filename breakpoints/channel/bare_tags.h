/* Gives a bare lock the tag that history knows it by. */
#pragma once

#include "breakpoints/channel/channel.h"

uint64_t bare_tag(const Channel *channel, const HoldEntry *entry);
